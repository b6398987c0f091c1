/* The program's user events, which are how its commands come to wait for the program itself. */
#pragma once

#include <stdbool.h>

/* With the client's lock held: whether it has made one that it has not set yet. */
bool gt_cl_events_owed(void);
