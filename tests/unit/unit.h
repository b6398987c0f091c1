/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"

#define TEST(name) static void name(void **state GT_UNUSED)

#define assert_contains(text, part)                      \
    do {                                                 \
        if (!strstr((text), (part))) {                   \
            fail_msg("'%s' lacks '%s'", (text), (part)); \
        }                                                \
    } while (0)
