#pragma once

/* How much is read to name an address. */
enum gt_symbol_detail {
    GT_SYMBOL_TABLE,     /* of the file itself: a function's name, and no more */
    GT_SYMBOL_DEBUGGING, /* lines and inlined functions too */
};
