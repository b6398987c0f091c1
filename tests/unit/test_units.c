#include "unit.h"

#include "base/priority.h"
#include "base/text.h"
#include "base/units.h"

TEST(sizes_read_the_same_however_spelled)
{
    static const struct {
        const char *text;
        gt_bytes size;
    } cases[] = {
        {"8G", 8 * GT_GIB},
        {"8 GiB", 8 * GT_GIB},
        {"8gb", 8 * GT_GIB},
        {"0.5G", 512 * GT_MIB},
        {".25 m", 256 * GT_KIB},
        {"100B", 100},
        {"0", 0},
    };
    for (size_t i = 0; i < GT_COUNT(cases); i++) {
        struct gt_error error;
        gt_bytes size = 1;
        assert_true(gt_parse_size(cases[i].text, &size, &error));
        assert_int_equal(size, cases[i].size);
    }
}

TEST(bad_sizes_say_what_to_write)
{
    static const char *const cases[][2] = {
        {"8", "8M or 8G"},       {"1,5G", "ambiguous"},      {"8 Gig", "'8 GiB'"},
        {"-1G", "not a size"},   {"", "not a size"},         {"nan", "not a size"},
        {"99999T", "too large"}, {"1.2.3G", "unknown unit"},
    };
    for (size_t i = 0; i < GT_COUNT(cases); i++) {
        struct gt_error error;
        gt_bytes size = 0;
        assert_false(gt_parse_size(cases[i][0], &size, &error));
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(durations_default_to_seconds)
{
    struct gt_error error;
    gt_nanos duration = 0;
    assert_true(gt_parse_duration("1.5", &duration, &error));
    assert_int_equal(duration, 1500 * GT_MILLISECOND);
    assert_true(gt_parse_duration("250ms", &duration, &error));
    assert_int_equal(duration, 250 * GT_MILLISECOND);
    assert_true(gt_parse_duration("2 min", &duration, &error));
    assert_int_equal(duration, 120 * GT_SECOND);
    assert_false(gt_parse_duration("soon", &duration, &error));
    assert_false(gt_parse_duration("-1s", &duration, &error));
    assert_false(gt_parse_duration("99999d", &duration, &error));
}

TEST(counts_do_not_wrap)
{
    struct gt_error error;
    uint64_t count = 0;
    assert_true(gt_parse_count("12", 12, &count, &error));
    assert_int_equal(count, 12);
    assert_false(gt_parse_count("13", 12, &count, &error));
    assert_false(gt_parse_count("18446744073709551617", 12, &count, &error));
    assert_false(gt_parse_count("", 12, &count, &error));
}

TEST(quantities_are_short)
{
    assert_string_equal(gt_size_text(0).text, "0 B");
    assert_string_equal(gt_size_text(1536 * GT_MIB).text, "1.5 GiB");
    assert_string_equal(gt_size_text(400 * GT_MIB).text, "400 MiB");
    assert_string_equal(gt_duration_text(41260 * GT_MICROSECOND).text, "41.3 ms");
    assert_string_equal(gt_duration_text(90 * GT_SECOND).text, "1.5 min");
}

TEST(misspelt_priorities_get_the_nearest)
{
    struct gt_error error;
    enum gt_priority priority = GT_PRIORITY_LOW;
    assert_true(gt_parse_priority("URGENT", &priority, &error));
    assert_int_equal(priority, GT_PRIORITY_URGENT);
    assert_false(gt_parse_priority("hihg", &priority, &error));
    assert_contains(error.text, "did you mean 'high'");
}

TEST(foreign_text_cannot_steer_a_terminal)
{
    char out[64];
    assert_string_equal(gt_escape(out, sizeof out, "a\033[2J\n\xff\xc2\x9b\xc3\xa9"),
                        "a\\x1b[2J\\x0a\\xff\\xc2\\x9b\xc3\xa9");
    assert_string_equal(gt_valid_utf8(out, sizeof out, "\n\xed\xa0\x80"), "\n\\xed\\xa0\\x80");
    assert_string_equal(gt_escape(out, 3, "a\xc3\xa9"), "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_the_same_however_spelled),
        cmocka_unit_test(bad_sizes_say_what_to_write),
        cmocka_unit_test(durations_default_to_seconds),
        cmocka_unit_test(counts_do_not_wrap),
        cmocka_unit_test(quantities_are_short),
        cmocka_unit_test(misspelt_priorities_get_the_nearest),
        cmocka_unit_test(foreign_text_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
