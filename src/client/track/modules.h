/* The program's executable and libraries. Call with the tracker's lock held. */
#pragma once

#include <stdbool.h>

#include "client/track/cfi.h"
#include "wire/records.h"

/* What there is to know about a return address. */
struct gt_code {
    gt_place place;
    struct gt_frame_rule rule;
    bool hidden; /* it is gputurn's or an OpenCL loader's, and only passes calls on */
};

/* Adds its module to the records, if that is new. */
struct gt_code gt_modules_describe(struct gt_records *records, uintptr_t return_address);

/* Changes whenever a library is loaded or unloaded, after which an address may mean other code. */
uint64_t gt_modules_generation(void);
