/* The only part of `top` that knows curses. */
#pragma once

#include "cli/top/canvas.h"
#include "cli/top/view.h"

bool gt_terminal_open(struct gt_canvas *canvas, struct gt_error *error);
void gt_terminal_close(void);

/* Blanks the canvas, at the terminal's size. False if there is no memory. */
bool gt_terminal_measure(struct gt_canvas *canvas);
void gt_terminal_show(const struct gt_canvas *canvas);

/* Does not wait. False if there is none. */
bool gt_terminal_key(enum gt_key *key);
