#pragma once

/* Whether long kernels are sliced. The values travel between versions: never renumber them. */
enum gt_slicing {
    GT_SLICING_ON = 0,
    GT_SLICING_OFF = 1,
    GT_SLICING_ALWAYS = 2, /* short ones too, and whatever the priority */
};
