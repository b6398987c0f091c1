/* The program's executable and libraries. Call with the tracker's lock held. */
#pragma once

#include <stdbool.h>

#include "client/track/cfi.h"
#include "wire/records.h"

enum gt_module_role {
    GT_MODULE_PROGRAM,
    GT_MODULE_LOADER, /* an OpenCL loader, which only passes calls on */
    GT_MODULE_SHIM,
};

/* What there is to know about a return address. */
struct gt_code {
    gt_place place;
    struct gt_frame_rule rule;
    enum gt_module_role role;
};

/* Adds its module to the records, if that is new. */
struct gt_code gt_modules_describe(struct gt_records *records, uintptr_t return_address);

/* Changes whenever a library is loaded or unloaded, after which an address may mean other code. */
uint64_t gt_modules_generation(void);
