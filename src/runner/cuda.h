/* Gets the CUDA interposer into a job, through this process's environment. */
#pragma once

#include "base/error.h"

bool gt_cuda_preload(const char *config_path, struct gt_error *error);
