#pragma once

/* Sets the name and the command line that ps shows, writing over the process's own arguments. */
void gt_set_title(const char *title);
