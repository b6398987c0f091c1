/* Whoever waits for an event lends its rank to that event's queue. Call without the lock. */
#pragma once

#include "client/gate.h"
#include "shim/opencl/driver.h"

/* For an unmet prerequisite of a blocked batch. */
void gt_cl_lend_to(cl_event event, struct gt_batch *batch);

void gt_cl_hook_waits(cl_icd_dispatch *hooks);
