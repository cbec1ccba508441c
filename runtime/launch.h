// Cuts a kernel into tasks, and runs them.
#pragma once

#include "runtime/workspace.h"

// Chooses the tiles for the workspace's sizes. Returns the bytes that its locals need of
// `w->locals`, or more than EXPR_MAX_SIZE if they are too large.
int64_t launch_lay_out(workspace *w, const program_kernel *k);
void launch(const workspace *w, const program_kernel *k);
