#include "runner/supervisor.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/title.h"
#include "runner/command.h"
#include "runner/lookout.h"
#include "runner/signals.h"
#include "runner/tree.h"
#include "runner/watchdog.h"

#define ANSWER_PATIENCE (400 * GT_MILLISECOND)
#define PENDING_PATIENCE (5 * GT_SECOND) /* while it looks for devices */
#define CANCEL_GRACE (5 * GT_SECOND)
#define KILL_REPEAT (100 * GT_MILLISECOND) /* for processes that fork as they are killed */

enum phase {
    PHASE_QUEUED,
    PHASE_RUNNING,
    PHASE_ORPHANS, /* the command has ended, and some of its descendants have not */
    PHASE_OVER,
};

struct supervisor {
    const struct gt_run_options *options;
    const struct gt_inherited *inherited;
    enum phase phase;
    int signals;
    int relay; /* -1 once the front is gone, or done with */
    pid_t front;
    pid_t command;
    bool front_is_stopped;
    bool has_no_daemon;
    bool cancelled;
    bool stalled; /* and is being ended for it */
    struct gt_session session;
    struct gt_lookout lookout;
    struct gt_watchdog watchdog;
    struct gt_signal_memory signal_memory;

    /* GT_NEVER when they do not apply. */
    gt_nanos answer_due;
    gt_nanos give_up_at;
    gt_nanos kill_at;
    char waiting_for[512]; /* empty until the job is known to wait */
};

/* A supervisor that blocked on a line could no longer pass signals on. */
#define TELL(supervisor, ...) \
    ((supervisor)->options->quiet || !gt_stderr_has_room() ? (void)0 : gt_warn(__VA_ARGS__))

static void set_front_stopped(struct supervisor *supervisor, bool stopped)
{
    if (supervisor->relay >= 0 && stopped != supervisor->front_is_stopped) {
        kill(supervisor->front, stopped ? SIGSTOP : SIGCONT);
    }
    supervisor->front_is_stopped = stopped;
}

/* Standard error is closed first: whoever reads it to its end must not wait for the orphans. */
static void release_front(struct supervisor *supervisor, int status)
{
    gt_silence_fd(STDERR_FILENO);
    set_front_stopped(supervisor, false);
    const enum gt_relay_kind kind =
        supervisor->phase == PHASE_OVER ? GT_RELAY_ENDED : GT_RELAY_ORPHANS;
    gt_relay_send(supervisor->relay, (struct gt_relay){.kind = kind, .value = status});
    gt_close(&supervisor->relay);
}

static void report_exit(struct supervisor *supervisor, int status)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    const gt_nanos cpu_time = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * GT_SECOND +
                              (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * GT_MICROSECOND;
    const bool killed = WIFSIGNALED(status);
    gt_session_report(
        &supervisor->session, &supervisor->session.exited,
        json_pack("{ss si so sI sb}", "op", "exited", killed ? "signal" : "exit_status",
                  killed ? WTERMSIG(status) : WEXITSTATUS(status), "cpu_time",
                  gt_json_seconds(cpu_time), "peak_ram", (json_int_t)usage.ru_maxrss * 1024, "last",
                  supervisor->phase == PHASE_OVER));
}

static void end_unstarted(struct supervisor *supervisor, int status)
{
    supervisor->phase = PHASE_OVER;
    report_exit(supervisor, status);
    release_front(supervisor, status);
}

static void fail(struct supervisor *supervisor, const char *text)
{
    gt_warn("%s", text);
    end_unstarted(supervisor, W_EXITCODE(GT_RUN_FAILED, 0));
}

static void start(struct supervisor *supervisor, const json_t *devices)
{
    struct gt_session *session = &supervisor->session;
    struct gt_error error;
    supervisor->answer_due = supervisor->give_up_at = GT_NEVER;
    gt_child_place(devices);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!gt_child_prepare(session, &error)) {
        fail(supervisor, error.text);
        return;
    }
    supervisor->command = gt_child_start(supervisor->options->command, supervisor->inherited);
    if (supervisor->command < 0) {
        gt_fail_errno(&error, "cannot start a process for the command (see ulimit -u)");
        fail(supervisor, error.text);
        return;
    }
    supervisor->phase = PHASE_RUNNING;
    gt_relay_send(supervisor->relay,
                  (struct gt_relay){.kind = GT_RELAY_STARTED, .pid = supervisor->command});
    gt_session_report(session, &session->started,
                      json_pack("{ss si si}", "op", "started", "pid", supervisor->command,
                                "supervisor", getpid()));
    const int keep[] = {supervisor->signals, supervisor->relay, session->channel.fd};
    gt_close_others(STDERR_FILENO + 1, keep, GT_COUNT(keep));
    gt_silence_fd(STDIN_FILENO);
    gt_silence_fd(STDOUT_FILENO);
    gt_lookout_start(&supervisor->lookout);
    gt_watchdog_start(&supervisor->watchdog, supervisor->options->stall);
    for (size_t i = 0; i < supervisor->options->repairs.count; i++) {
        gt_session_note(session, "repair", supervisor->options->repairs.items[i]);
    }
}

static void cancel(struct supervisor *supervisor)
{
    if (supervisor->cancelled) {
        return;
    }
    supervisor->cancelled = true;
    TELL(supervisor, "job %" PRIu64 " is cancelled", supervisor->session.id);
    if (supervisor->phase == PHASE_QUEUED) {
        end_unstarted(supervisor, W_EXITCODE(0, SIGTERM));
    } else {
        gt_tree_signal(SIGTERM);
        supervisor->kill_at = gt_now() + CANCEL_GRACE;
    }
}

static void note_wait(struct supervisor *supervisor, const char *what)
{
    supervisor->answer_due = GT_NEVER;
    if (strcmp(what, supervisor->waiting_for) != 0 && supervisor->give_up_at > gt_now()) {
        TELL(supervisor, "%s waits for %s",
             gt_json_string(supervisor->session.submission, "name", ""), what);
    }
    gt_copy(supervisor->waiting_for, sizeof supervisor->waiting_for, what);
}

static void on_daemon_message(struct supervisor *supervisor, const json_t *message)
{
    const char *event = gt_json_string(message, "event", "");
    if (strcmp(event, "notice") == 0) {
        TELL(supervisor, "%s", gt_json_string(message, "text", ""));
    } else if (strcmp(event, "cancel") == 0) {
        cancel(supervisor);
    } else if (strcmp(event, "joined") == 0) {
        gt_lookout_acquit(&supervisor->lookout, (pid_t)gt_json_count(message, "pid"));
    } else if (supervisor->phase != PHASE_QUEUED) {
        return;
    } else if (strcmp(event, "admitted") == 0) {
        start(supervisor, json_object_get(message, "devices"));
    } else if (strcmp(event, "queued") == 0) {
        note_wait(supervisor, gt_json_string(message, "text", "its turn"));
    } else if (strcmp(event, "stopping") == 0) {
        note_wait(supervisor, "a daemon, since the last was stopped; 'gputurn status' starts one");
    } else if (gt_json_flag(message, "pending")) {
        supervisor->answer_due = gt_now() + PENDING_PATIENCE;
    } else if (gt_json_has(message, "error")) {
        fail(supervisor, gt_json_string(message, "error", "the daemon refused the job"));
    }
}

/* Returns whether that was the answer to a ping. */
static bool hear_daemon(struct supervisor *supervisor, gt_nanos deadline, bool *heard)
{
    json_auto_t *message = NULL;
    struct gt_error error;
    const enum gt_reception reception =
        gt_session_receive(&supervisor->session, deadline, &message, &error);
    *heard = reception == GT_RECEIVED;
    if (reception == GT_RECEIVED) {
        on_daemon_message(supervisor, message);
    } else if (reception == GT_GARBLED && supervisor->phase == PHASE_QUEUED) {
        fail(supervisor, error.text);
    }
    return strcmp(gt_json_string(message, "event", ""), "ping") == 0;
}

/* A job that declared what it needs has asked to be kept from the others, and so keeps waiting. */
static void on_silent_daemon(struct supervisor *supervisor)
{
    if (gt_session_has_needs(&supervisor->session)) {
        note_wait(supervisor, "the daemon, which does not answer; 'gputurn status' says more");
        return;
    }
    TELL(supervisor, "the daemon does not answer; running unmanaged until it does");
    start(supervisor, NULL);
}

static void report_sightings(struct supervisor *supervisor, bool at_end)
{
    for (const struct gt_sighting *seen; (seen = gt_lookout_next(&supervisor->lookout, at_end));) {
        char text[512];
        gt_format(
            text, sizeof text,
            "process %d (%s) is unmanaged: it %s, and not through gputurn, so it neither yields "
            "nor is counted. CUDA, a cleared environment and a driver linked directly do that",
            seen->process.pid, seen->process.name, seen->evidence);
        TELL(supervisor, "%s", text);
        gt_session_send(&supervisor->session,
                        json_pack("{ss si so}", "op", "unmanaged", "pid", seen->process.pid, "text",
                                  gt_json_text(text)));
    }
}

/* A suspect that has ended was innocent if it joined the daemon, which may not have said so yet. */
static void settle_suspects(struct supervisor *supervisor)
{
    if (!gt_lookout_has_suspects(&supervisor->lookout)) {
        return;
    }
    const gt_nanos deadline = gt_now() + ANSWER_PATIENCE;
    gt_session_send(&supervisor->session, json_pack("{ss}", "op", "ping"));
    for (bool heard = true; heard;) {
        if (hear_daemon(supervisor, deadline, &heard)) {
            report_sightings(supervisor, true);
            return;
        }
    }
}

static bool has_descendants(void)
{
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
        return false;
    }
    struct gt_process_list tree = gt_tree_list();
    const bool any = tree.count > 0;
    gt_process_list_free(&tree);
    return any;
}

static void on_children(struct supervisor *supervisor)
{
    bool ended = false;
    int command_status = 0;
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != supervisor->command || supervisor->phase != PHASE_RUNNING) {
            continue;
        }
        if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
            set_front_stopped(supervisor, WIFSTOPPED(status));
        } else {
            ended = true;
            command_status = status;
        }
    }
    if (ended) {
        const bool last = !has_descendants();
        if (last && !WIFSIGNALED(command_status)) {
            settle_suspects(supervisor);
        }
        supervisor->phase = last ? PHASE_OVER : PHASE_ORPHANS;
        report_exit(supervisor, command_status);
        if (!supervisor->stalled) {
            release_front(supervisor, command_status);
        }
    } else if (supervisor->phase == PHASE_ORPHANS && !has_descendants()) {
        settle_suspects(supervisor);
        supervisor->phase = PHASE_OVER;
    }
}

static void on_signal_while_queued(struct supervisor *supervisor, int number)
{
    if (gt_signal_is_fatal(number, supervisor->inherited)) {
        end_unstarted(supervisor, W_EXITCODE(0, number));
    } else if (number == (supervisor->front_is_stopped ? SIGCONT : SIGTSTP)) {
        gt_session_set_paused(&supervisor->session, number == SIGTSTP);
        set_front_stopped(supervisor, number == SIGTSTP);
    }
}

static void read_own_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;
    while (supervisor->phase != PHASE_OVER &&
           read(supervisor->signals, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD) {
            on_children(supervisor);
        } else if (info.ssi_signo == SIGTERM && supervisor->phase == PHASE_ORPHANS &&
                   !supervisor->cancelled) {
            supervisor->phase = PHASE_OVER;
        } else if (supervisor->phase == PHASE_RUNNING) {
            gt_signals_remember(&supervisor->signal_memory, (int)info.ssi_signo,
                                (pid_t)info.ssi_pid, supervisor->front_is_stopped);
        }
    }
}

static void hear_front(struct supervisor *supervisor)
{
    struct gt_relay message;
    if (!gt_relay_receive(supervisor->relay, &message)) {
        /* Only SIGKILL ends the front early, and it stands for the command. */
        gt_close(&supervisor->relay);
        message = (struct gt_relay){.value = SIGKILL};
    }
    read_own_signals(supervisor);
    if (supervisor->phase == PHASE_QUEUED) {
        on_signal_while_queued(supervisor, message.value);
    } else if (supervisor->phase == PHASE_RUNNING) {
        gt_signals_pass_on(&supervisor->signal_memory, &message, supervisor->command);
    }
}

/* Even --wait 0 leaves the daemon time to say that the job need not wait. */
static gt_nanos giving_up_time(const struct supervisor *supervisor)
{
    return *supervisor->waiting_for ? supervisor->give_up_at : GT_NEVER;
}

static void watch_for_stall(struct supervisor *supervisor)
{
    if (gt_watchdog_check(&supervisor->watchdog, &supervisor->session) &&
        supervisor->options->kill_on_stall) {
        supervisor->stalled = supervisor->cancelled = true;
        supervisor->watchdog.due = GT_NEVER;
        gt_tree_signal(SIGTERM);
        supervisor->kill_at = GT_MIN(supervisor->kill_at, gt_now() + CANCEL_GRACE);
    }
}

static void reconnect(struct supervisor *supervisor)
{
    struct gt_error error;
    const enum gt_contact contact = gt_session_retry(&supervisor->session, &error);
    if (contact == GT_CONTACT_FAILED && !supervisor->has_no_daemon) {
        TELL(supervisor, "this job %s until a daemon can start: %s",
             supervisor->phase == PHASE_QUEUED ? "waits" : "is unmanaged", error.text);
    }
    supervisor->has_no_daemon = contact == GT_CONTACT_FAILED;
    if (contact == GT_CONTACT_MADE && supervisor->answer_due != GT_NEVER) {
        supervisor->answer_due = GT_MAX(supervisor->answer_due, gt_now() + ANSWER_PATIENCE / 2);
    }
}

/* Does what is due, and returns when the next thing is. */
static gt_nanos keep_time(struct supervisor *supervisor)
{
    const gt_nanos now = gt_now();
    if (now >= giving_up_time(supervisor)) {
        gt_warn("gave up after --wait %s: it waited for %s",
                gt_duration_text(supervisor->options->wait).text, supervisor->waiting_for);
        end_unstarted(supervisor, W_EXITCODE(GT_RUN_LIMIT_REACHED, 0));
    } else if (now >= supervisor->session.retry_at) {
        reconnect(supervisor);
    } else if (now >= supervisor->answer_due) {
        on_silent_daemon(supervisor);
    } else if (now >= supervisor->kill_at) {
        gt_tree_signal(SIGKILL);
        supervisor->kill_at = now + KILL_REPEAT;
    } else if (now >= supervisor->lookout.due) {
        gt_lookout_look(&supervisor->lookout);
        report_sightings(supervisor, false);
    } else if (now >= supervisor->watchdog.due) {
        watch_for_stall(supervisor);
    }
    const gt_nanos deadlines[] = {giving_up_time(supervisor), supervisor->session.retry_at,
                                  supervisor->answer_due,     supervisor->kill_at,
                                  supervisor->lookout.due,    supervisor->watchdog.due};
    gt_nanos next = GT_NEVER;
    for (size_t i = 0; i < GT_COUNT(deadlines); i++) {
        next = GT_MIN(next, deadlines[i]);
    }
    return next;
}

void gt_supervise(const struct gt_run_options *options, const struct gt_inherited *inherited,
                  int signals, int relay)
{
    static struct supervisor self;
    self.options = options;
    self.inherited = inherited;
    self.signals = signals;
    self.relay = relay;
    self.front = getppid();
    self.give_up_at = options->wait == GT_NEVER ? GT_NEVER : gt_now() + options->wait;
    self.kill_at = self.lookout.due = self.watchdog.due = GT_NEVER;
    /* A signal sent to "gputurn" by name must reach only the front, or it looks like the group's.
     */
    gt_set_title("gt-supervisor");

    struct gt_error error;
    if (!gt_session_open(&self.session, options, &error)) {
        fail(&self, error.text);
    }
    self.answer_due = gt_now() + ANSWER_PATIENCE;
    for (gt_nanos next = gt_now(); self.phase != PHASE_OVER;) {
        struct pollfd watched[] = {{self.signals, POLLIN, 0},
                                   {self.relay, POLLIN, 0},
                                   {self.session.channel.fd, POLLIN, 0}};
        poll(watched, GT_COUNT(watched), gt_poll_timeout(next));
        bool heard = false;
        if (watched[0].revents) {
            read_own_signals(&self);
        } else if (watched[1].revents) {
            hear_front(&self);
        } else if (watched[2].revents) {
            hear_daemon(&self, 0, &heard);
        }
        next = self.phase == PHASE_OVER ? 0 : keep_time(&self);
    }
    if (self.stalled) {
        /* Only now, so that whoever starts the job again finds all of it gone. */
        release_front(&self, W_EXITCODE(GT_RUN_LIMIT_REACHED, 0));
    }
}
