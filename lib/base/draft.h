// A file that takes its name only when it is whole. Where the file system allows, it has no name
// at all until then, and a process that is killed leaves nothing behind.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct draft {
  const char *path;
  char spare_path[PATH_MAX]; // a hidden name in the same folder
  int descriptor;
  size_t size;
  bool is_named;
  int error; // the first errno, after which nothing more is done
} draft;

draft draft_open(const char *path, mode_t mode);
void draft_write(draft *d, const void *data, size_t size);
// Replaces what is at the path, unless there was an error. Returns 0 or an errno. If `durable`, not
// even a loss of power can leave a part of the file under its name.
int draft_finish(draft *d, bool durable);

// Whether the process's limit allows it. To write past that raises SIGXFSZ, which ends most hosts.
bool file_may_have(size_t bytes);
