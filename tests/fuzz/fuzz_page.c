/* A process writes anything to its page, alone and then beside a job that wants what it has. */
#include <string.h>

#include "rig.h"

#define MOST_ROUNDS 8
/* Each round overwrites the page's head and its first two lanes. */
#define ROUND_SIZE offsetof(struct gt_page, lanes[2])

bool make_example(size_t index, struct input *input)
{
    static struct gt_page page;
    for (uint32_t round = 0; index < 2 && round < 4; round++) {
        memset(&page, index == 0 ? 0 : 0x7f + 0x40 * (int)round, sizeof page);
        if (index == 0) {
            page.version = GT_PAGE_VERSION;
            page.lanes[0] = (struct gt_page_lane){.device_ns = round * GT_MILLISECOND,
                                                  .memory = 600 * GT_MIB,
                                                  .memory_pinned = round * GT_MIB,
                                                  .memory_peak = 600 * GT_MIB,
                                                  .activity = round,
                                                  .busy_permille = 500,
                                                  .label = {7, "worker", "kernel"}};
        }
        input_add(input, &page, ROUND_SIZE);
    }
    return index < 2;
}

static void join(struct client *client, const struct gt_join *frame, gt_bytes held)
{
    client_send(client, GT_FRAME_JOIN, frame, sizeof *frame);
    for (uint32_t lane = 0; lane < 2; lane++) {
        const struct gt_attach attach = {.lane = lane, .held = held / 2, .device = EXAMPLE_DEVICE};
        client_send(client, GT_FRAME_ATTACH, &attach, sizeof attach);
    }
    rig_settle();
}

static void contend(struct client *supervisor, struct client *rival)
{
    static const char submission[] = SUBMISSION(TOKEN_B, "\"priority\":\"urgent\"");
    const struct gt_demand demand = {.flags = GT_DEMAND_WANTS};
    const struct gt_ask ask = {.may_wait = 1, .ticket = 1, .bytes = 700 * GT_MIB};
    client_send(supervisor, GT_FRAME_JSON, submission, strlen(submission));
    rig_settle();
    join(rival, &(struct gt_join){.process = 2, .job = TOKEN_B}, 0);
    client_send(rival, GT_FRAME_DEMAND, &demand, sizeof demand);
    client_send(rival, GT_FRAME_ASK, &ask, sizeof ask);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct client writer = NO_CLIENT;
    struct client supervisor = NO_CLIENT;
    struct client rival = NO_CLIENT;
    rig_begin();
    join(&writer, &(struct gt_join){.process = 1, .job = TOKEN_A}, 600 * GT_MIB);
    for (size_t round = 0; round < MOST_ROUNDS && round * ROUND_SIZE < size; round++) {
        if (round == 2) {
            contend(&supervisor, &rival);
        }
        const size_t at = round * ROUND_SIZE;
        memcpy(writer.page, data + at, GT_MIN(ROUND_SIZE, size - at));
        rig_check_reports();
        CHECK(!rival.page || !(atomic_load(&rival.page->lanes[0].gate) & GT_GATE_HELD));
    }
    client_close(&writer);
    rig_check_reports();
    client_close(&rival);
    client_close(&supervisor);
    rig_end();
    return 0;
}
