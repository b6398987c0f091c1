/*
 * Some libraries keep the driver's functions in global variables of the same names, as cuew does.
 * The dynamic loader binds those to our functions, and the first store to one would crash.
 */
#pragma once

#include <stdbool.h>

/* Gives the object that holds `code` back those of its own variables that `is_taken` names. */
void gt_cu_restore_variables(const void *code, bool (*is_taken)(const char *name, const void *now));
