#include "rig.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "daemon/daemon.h"
#include "os/clock.h"
#include "os/socket.h"

#define PATIENCE (60 * GT_SECOND)

static const char configuration[] = "[class one]\nmax = 1\nshare = 10%\n[machine]\ncpus = 4\n";

static struct gt_instance instance;
static struct gt_channel control = {.fd = -1};
static pthread_t thread;

/* An input can name any pid, and then cancel its job. No signal may leave this process. */
static void forbid_signals(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_kill, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_send_signal, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog program = {GT_COUNT(steps), steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void *run_daemon(void *ready)
{
    struct gt_error error;
    forbid_signals();
    const struct gt_daemon_options options = {.ready_fd = *(const int *)ready};
    if (!gt_daemon_run(&instance, &options, &error)) {
        fail_check(error.text, __FILE__, __LINE__);
    }
    return NULL;
}

static void start(void)
{
    static int ends[2];
    struct gt_error error;
    CHECK(pipe2(ends, O_CLOEXEC) == 0 && pthread_create(&thread, NULL, run_daemon, &ends[1]) == 0);
    CHECK(read(ends[0], error.text, 1) == 0);
    close(ends[0]);
    CHECK(gt_channel_open(&control, &instance, &error));
}

/* NULL if the daemon has stopped, as an input may ask it to. Takes `request` over. */
static json_t *ask(json_t *request)
{
    struct gt_error error;
    json_t *reply = NULL;
    gt_channel_send(&control, request);
    do {
        json_decref(reply);
        const enum gt_reception reception =
            gt_channel_receive(&control, gt_now() + PATIENCE, &reply, &error);
        CHECK(reception == GT_RECEIVED || reception == GT_HUNG_UP);
    } while (gt_json_flag(reply, "pending"));
    return reply;
}

static void stop(void)
{
    json_decref(ask(json_pack("{ss}", "op", "stop")));
    CHECK(pthread_join(thread, NULL) == 0);
    gt_channel_close(&control);
}

void rig_begin(void)
{
    struct gt_error error;
    empty_scratch();
    write_scratch("gputurn.conf", configuration, strlen(configuration));
    CHECK(setenv("GPUTURN_DIR", scratch_path(""), 1) == 0 && gt_instance_find(&instance, &error));
    start();
}

void rig_end(void)
{
    stop();
}

void rig_restart(void)
{
    stop();
    start();
}

/* Takes `request` over. */
static json_t *insist(json_t *request)
{
    json_t *reply = ask(json_incref(request));
    if (!reply) {
        rig_restart();
        reply = ask(json_incref(request));
    }
    json_decref(request);
    CHECK(reply && !gt_json_has(reply, "error"));
    return reply;
}

void rig_settle(void)
{
    json_decref(insist(json_pack("{ss}", "op", "ping")));
}

static void check_status(const json_t *status)
{
    const json_t *devices = json_object_get(status, "devices");
    const json_t *jobs = json_object_get(status, "jobs");
    CHECK(json_is_array(devices) && json_is_array(jobs));
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const double busy = json_number_value(json_object_get(device, "busy"));
        CHECK(busy >= 0 && busy <= 1);
        CHECK(json_integer_value(json_object_get(device, "memory_used")) >= 0);
    }
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        static const char *const amounts[] = {"gpu_memory", "gpu_memory_pinned", "gpu_memory_peak",
                                              "gpu_memory_evicted", "device_time"};
        for (size_t j = 0; j < GT_COUNT(amounts); j++) {
            const json_t *amount = json_object_get(json_array_get(jobs, i), amounts[j]);
            CHECK(json_is_number(amount) && json_number_value(amount) >= 0);
        }
    }
}

void rig_check_reports(void)
{
    json_auto_t *status = insist(json_pack("{ss}", "op", "status"));
    json_auto_t *metrics = insist(json_pack("{ss}", "op", "metrics"));
    check_status(status);
    CHECK(json_array_size(json_object_get(metrics, "metrics")) > 0);
    json_decref(insist(json_pack("{ss sb}", "op", "sync", "timeline", true)));
}

static void connect_if_need_be(struct client *client)
{
    struct gt_error error;
    if (client->channel.fd < 0) {
        gt_channel_open(&client->channel, &instance, &error);
    }
}

static int share_page(struct client *client)
{
    const size_t size = sizeof *client->page;
    const int fd = memfd_create("page", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    client->page = mmap(client->page, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (client->page ? MAP_FIXED : 0), fd, 0);
    CHECK(client->page != MAP_FAILED);
    client->page->version = GT_PAGE_VERSION;
    return fd;
}

void client_send(struct client *client, uint32_t type, const void *body, size_t size)
{
    connect_if_need_be(client);
    GT_AUTO_CLOSE int page = type == GT_FRAME_JOIN ? share_page(client) : -1;
    struct gt_frame_header header = {(uint32_t)size, type};
    const struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    gt_socket_send(client->channel.fd, parts, GT_COUNT(parts), page);
}

void client_send_raw(struct client *client, const void *bytes, size_t size)
{
    if (client->channel.fd < 0) {
        client->channel.fd = gt_socket_connect(instance.socket.text); /* with no hello */
    }
    gt_socket_send(client->channel.fd, &(struct iovec){(void *)bytes, size}, 1, -1);
}

void client_close(struct client *client)
{
    gt_channel_close(&client->channel);
    if (client->page) {
        munmap(client->page, sizeof *client->page);
    }
    *client = NO_CLIENT;
}
