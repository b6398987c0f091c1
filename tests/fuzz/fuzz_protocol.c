/* Several clients say anything, in any order, and the daemon still answers another in full. */
#include <string.h>

#include "rig.h"

#define CLIENTS 6
#define MOST_STEPS 64

/* An input is a row of these, each followed by its bytes. */
struct step {
    uint8_t client;
    uint8_t type; /* of the frame, or an enum deed */
    uint16_t size;
};

enum deed {
    DEED_RAW = 253,
    DEED_CLOSE,
    DEED_RESTART,
};

static void add(struct input *input, uint8_t client, uint8_t type, const void *body, size_t size)
{
    const struct step step = {client, type, (uint16_t)size};
    input_add(input, &step, sizeof step);
    input_add(input, body, size);
}

static void add_json(struct input *input, uint8_t client, const char *text)
{
    add(input, client, GT_FRAME_JSON, text, strlen(text));
}

#define ADD_FRAME(client, type, name, ...) \
    add(input, client, type, &(struct name){__VA_ARGS__}, sizeof(struct name))

static void add_two_jobs(struct input *input)
{
    add_json(input, 0,
             SUBMISSION(TOKEN_A, "\"name\":\"a\",\"class\":\"one\",\"priority\":\"low\""));
    add_json(input, 0, "{\"op\":\"started\",\"pid\":1,\"supervisor\":1}");
    ADD_FRAME(1, GT_FRAME_JOIN, gt_join, .process = 1, .job = TOKEN_A);
    ADD_FRAME(1, GT_FRAME_ATTACH, gt_attach, .held = 600 * GT_MIB, .device = EXAMPLE_DEVICE);
    add_json(input, 2,
             SUBMISSION(TOKEN_B, "\"name\":\"b\",\"command\":\"b -x\",\"priority\":\"urgent\","
                                 "\"deadline\":0.001,\"due\":1.5,\"cpus\":1,\"ram\":1024"));
    ADD_FRAME(3, GT_FRAME_JOIN, gt_join, .process = 2, .job = TOKEN_B);
    ADD_FRAME(3, GT_FRAME_ATTACH, gt_attach, .lane = 1, .device = EXAMPLE_DEVICE);
}

static void add_turns(struct input *input)
{
    const struct gt_label label = {7, "worker", "kernel"};
    ADD_FRAME(3, GT_FRAME_DEMAND, gt_demand, .lane = 1, .flags = GT_DEMAND_WANTS, .running = label);
    ADD_FRAME(1, GT_FRAME_DEMAND, gt_demand, .flags = 15, .running = label, .waiting = label);
    add_json(input, 4, "{\"op\":\"set\",\"job\":\"a\",\"priority\":\"urgent\"}");
    add_json(input, 4, "{\"op\":\"pause\",\"job\":\"2\"}");
    add_json(input, 4, "{\"op\":\"resume\",\"job\":\"b\"}");
    add_json(input, 4, "{\"op\":\"cancel\",\"job\":\"a\"}");
    ADD_FRAME(3, GT_FRAME_DEMAND, gt_demand, .lane = 1);
}

static void add_memory(struct input *input)
{
    ADD_FRAME(3, GT_FRAME_ASK, gt_ask, .lane = 1, .may_wait = 1, .ticket = 1,
              .bytes = 700 * GT_MIB);
    ADD_FRAME(1, GT_FRAME_HOLDING, gt_holding, .change = -(400 << 20), .away = 400 * GT_MIB);
    ADD_FRAME(1, GT_FRAME_EVICTED, gt_eviction, .bytes = 400 * GT_MIB);
    ADD_FRAME(1, GT_FRAME_ASK, gt_ask, .may_wait = 1, .ticket = 2, .bytes = GT_MIB);
    ADD_FRAME(1, GT_FRAME_WITHDRAW, gt_ask, .ticket = 2);
    ADD_FRAME(4, GT_FRAME_RESERVE, gt_reserve, .job = TOKEN_A, .task = 1, .gpu_memory = GT_MIB,
              .class_name = "one", .name = "task", .device = "GPU-1");
    add_json(input, 5,
             SUBMISSION("cccccccccccccccccccccccccccccccc",
                        "\"parent\":\"" TOKEN_A "\",\"gpu_memory\":500000000,\"gpus\":1,"
                        "\"devices\":[\"GPU\"],\"visible\":{\"CUDA_VISIBLE_DEVICES\":\"0\"}"));
}

static void add_endings(struct input *input)
{
    add_json(input, 0, "{\"op\":\"note\",\"kind\":\"stall\",\"text\":\"it sleeps\"}");
    add_json(input, 0, "{\"op\":\"unmanaged\",\"pid\":9,\"text\":\"libcuda\"}");
    add_json(input, 2, "{\"op\":\"exited\",\"exit_status\":1,\"cpu_time\":0.5,\"last\":true}");
    add(input, 3, DEED_CLOSE, "", 0);
    add_json(input, 4,
             "{\"op\":\"past\",\"table\":\"events\",\"job\":\"a\",\"since\":1,\"limit\":5}");
    add(input, 0, DEED_RESTART, "", 0);
    ADD_FRAME(1, GT_FRAME_JOIN, gt_join, .process = 1, .job = TOKEN_A);
    add_json(input, 0, SUBMISSION(TOKEN_A, "\"running\":true"));
    ADD_FRAME(5, DEED_RAW, gt_frame_header, sizeof(struct gt_hello), GT_FRAME_HELLO);
    add(input, 5, DEED_RAW, &GT_HELLO, sizeof GT_HELLO);
    add_json(input, 5, "{\"op\":\"stop\"}");
}

bool make_example(size_t index, struct input *input)
{
    static void (*const sequels[])(struct input *) = {add_turns, add_memory, add_endings};
    if (index > GT_COUNT(sequels)) {
        return false;
    }
    add_two_jobs(input);
    for (size_t i = 0; i < GT_COUNT(sequels); i++) {
        if (index == i || index == GT_COUNT(sequels)) {
            sequels[i](input);
        }
    }
    return true;
}

static void close_all(struct client clients[CLIENTS])
{
    for (size_t i = 0; i < CLIENTS; i++) {
        client_close(&clients[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct client clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = NO_CLIENT;
    }
    rig_begin();
    struct step step;
    for (size_t at = 0, steps = 0; at + sizeof step <= size && steps < MOST_STEPS; steps++) {
        memcpy(&step, data + at, sizeof step);
        at += sizeof step;
        const size_t length = GT_MIN(step.size, size - at);
        struct client *client = &clients[step.client % CLIENTS];
        if (step.type == DEED_RESTART) {
            rig_restart();
            close_all(clients);
        } else if (step.type == DEED_CLOSE) {
            client_close(client);
        } else if (step.type == DEED_RAW) {
            client_send_raw(client, data + at, length);
        } else {
            client_send(client, step.type, data + at, length);
        }
        at += length;
        rig_settle();
    }
    rig_check_reports();
    close_all(clients);
    rig_check_reports();
    rig_end();
    return 0;
}
