// How much of the machine this process may use.
#pragma once

#include <stddef.h>

// The least CPU quota of a process's cgroups and their ancestors, rounded up to whole cores, or
// SIZE_MAX if none has one. `membership` is a file in the form of /proc/self/cgroup, and `root` is
// where the hierarchies are mounted.
size_t cgroup_cores(const char *membership, const char *root);
