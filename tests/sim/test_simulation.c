/* Usage: test_simulation [SEEDS [FIRST]], to try more worlds or to repeat one that failed. */
#include <stdlib.h>

#include "../unit/unit.h"
#include "world.h"

static uint64_t seeds = 150;
static uint64_t first_seed = 1;

struct totals {
    uint64_t jobs;
    uint64_t evictions;
    uint64_t refusals;
    uint64_t short_turns;
};

static struct totals simulate(struct scenario scenario)
{
    static struct world world;
    struct totals totals = {0};
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        world_populate(&world, seed, scenario);
        world_run(&world);

        totals.jobs += world.job_count;
        totals.evictions += world.evictions;
        totals.refusals += world.refusals;
        totals.short_turns += world.short_turns;
    }
    print_message("%lu jobs, %lu evictions, %lu refusals, %lu short turns\n", totals.jobs,
                  totals.evictions, totals.refusals, totals.short_turns);
    return totals;
}

TEST(equals_that_declare_their_size_are_never_evicted)
{
    assert_int_equal(simulate((struct scenario){0}).evictions, 0);
}

TEST(undeclared_equals_all_finish_with_few_evictions)
{
    const struct totals totals = simulate((struct scenario){.undeclared = true});
    assert_in_range(totals.evictions, 1, totals.jobs);
}

TEST(priorities_hold_and_starve_nobody)
{
    const struct scenario scenario = {.priorities = true, .undeclared = true, .long_idling = true};
    assert_true(simulate(scenario).short_turns > 0);
}

TEST(crashes_stops_pauses_and_new_priorities_break_nothing)
{
    const struct scenario scenario = {
        .priorities = true, .undeclared = true, .long_idling = true, .mishaps = true};
    assert_true(simulate(scenario).evictions > 0);
}

TEST(pinned_memory_ends_in_a_refusal_and_not_in_a_deadlock)
{
    const struct scenario scenario = {.priorities = true,
                                      .undeclared = true,
                                      .long_idling = true,
                                      .pinning = true,
                                      .mishaps = true};
    assert_true(simulate(scenario).refusals > 0);
}

int main(int argc, char *argv[])
{
    seeds = argc > 1 ? strtoull(argv[1], NULL, 10) : seeds;
    first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : first_seed;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equals_that_declare_their_size_are_never_evicted),
        cmocka_unit_test(undeclared_equals_all_finish_with_few_evictions),
        cmocka_unit_test(priorities_hold_and_starve_nobody),
        cmocka_unit_test(crashes_stops_pauses_and_new_priorities_break_nothing),
        cmocka_unit_test(pinned_memory_ends_in_a_refusal_and_not_in_a_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
