#pragma once

#include <elfutils/libdwfl.h>

#include "base/util.h"

/* For Dwfl_Callbacks, where there is no time to open a separate file of debugging information. */
static inline int gt_find_no_debuginfo(Dwfl_Module *module GT_UNUSED, void **data GT_UNUSED,
                                       const char *name GT_UNUSED, Dwarf_Addr base GT_UNUSED,
                                       const char *file GT_UNUSED, const char *link GT_UNUSED,
                                       GElf_Word checksum GT_UNUSED, char **found GT_UNUSED)
{
    return -1;
}
