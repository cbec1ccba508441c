// An executable: a program, what it owns, and the workspaces of its calls.
#pragma once

#include "runtime/workspace.h"

enum { IDLE_WORKSPACES = 64 };

struct xrt_executable {
  xrt_client *client;
  arena arena; // holds the program
  program program;
  VEC(block) constants;
  void *code; // what its stage functions, or its interpreter, live in
  void (*free_code)(void *code);
  _Atomic(workspace *) idle[IDLE_WORKSPACES];
};

// An empty executable, for a compiler to fill while the reserve is open. NULL if memory runs out.
xrt_executable *executable_create(xrt_client *client, reserve *r);
// A block of host memory that lives as long as the executable. NULL if memory runs out.
void *executable_add_constant(xrt_executable *e, size_t size);

// An idle workspace, or else a new one. NULL if memory runs out.
workspace *executable_take_workspace(xrt_executable *e);
void executable_give_workspace(xrt_executable *e, workspace *w);
