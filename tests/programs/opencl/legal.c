/*
 * Legal OpenCL that an interposer could break. `legal CASE` runs one case, and prints results and
 * error codes that do not depend on timing, so that two runs can be compared byte for byte.
 * `legal --list` names the cases.
 */
#include "legal.h"

static const struct legal_case *const tables[] = {
    trap_cases, event_cases, queue_cases, thread_cases, process_cases, memory_cases, api_cases,
};

struct lane new_lane(const struct rig *rig, cl_command_queue_properties properties)
{
    return (struct lane){*rig, new_queue(rig, properties), new_stirrer(rig, "stir")};
}

struct lane first_lane(cl_command_queue_properties properties)
{
    const struct rig rig = open_rig(nth_device(0));
    return new_lane(&rig, properties);
}

void pile_up(struct lane *lane)
{
    stir_many(&lane->stirrer, lane->queue, 40, 0.5);
}

void show_state(const struct lane *lane)
{
    printf("state %08x after %u launches\n",
           hash_buffer(lane->queue, lane->stirrer.state, STATE_BYTES), lane->stirrer.launches);
}

int main(int argc, char *argv[])
{
    return run_case(argc, argv, tables, COUNT(tables));
}
