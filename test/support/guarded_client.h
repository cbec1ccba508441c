// Puts guard pages around the memory that a "cpu" client's calls work in: each constant, each slot,
// and each thread's tile of each local. The runtime packs these side by side, where a stray access
// would land in a neighbour.
#pragma once

#include "guarded.h"
#include "runtime/client.h"

typedef struct client_guards {
  platform_ops ops; // first, so that the client's pointer to it leads here
  guarded_pool pool;
} client_guards;

// `guards` must outlive the client. Calls on it may not overlap. A program with late sizes lays out
// its own memory as it runs, so there only whole blocks are guarded.
void client_guards_install(client_guards *guards, xrt_client *client);
void client_guards_free(client_guards *guards);
