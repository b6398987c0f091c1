/*
 * Some libraries keep the driver's functions in global variables of the same names, as cuew does.
 * The dynamic loader binds those to our functions, and the first store to one would crash.
 */
#pragma once

#include <stdbool.h>

typedef bool (*gt_cu_name_test)(const char *name);

/* Gives the object that holds `code`, or every one for NULL, its variables of such names back. */
void gt_cu_restore_variables(const void *code, gt_cu_name_test is_wrapped);

/* What the object that holds `code` exports under a name, without the loader's help. */
void *gt_cu_find_exported(const void *code, const char *name);
