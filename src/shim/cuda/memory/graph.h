/* Memory that graphs allocate. Call without the client's lock. */
#pragma once

#include "shim/cuda/device.h"

/* A graph is being given a node that allocates. False, with a word on why, if it never could. */
bool gt_cu_graph_may_take(const char *call, struct gt_cu_device *device, gt_bytes bytes);
