#include "runtime/cores.h"

#include "runtime/threads.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

// Reads the numbers that start a file. Those that are missing, or are "max", become 0.
static void read_numbers(const char *folder, const char *name, long long *numbers, int count) {
  char path[PATH_MAX];
  char line[64] = "";
  int length = snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = length < (int)sizeof path ? fopen(path, "re") : NULL;
  if (file) {
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    fclose(file);
  }
  char *at = line;
  for (int i = 0; i < count; i++) numbers[i] = strtoll(at, &at, 10);
}

static size_t folder_cores(const char *folder, bool unified) {
  long long limit[2]; // the quota and its period
  if (unified) {
    read_numbers(folder, "cpu.max", limit, 2);
  } else {
    read_numbers(folder, "cpu.cfs_quota_us", &limit[0], 1);
    read_numbers(folder, "cpu.cfs_period_us", &limit[1], 1);
  }
  return limit[0] > 0 && limit[1] > 0 ? (size_t)((limit[0] - 1) / limit[1]) + 1 : SIZE_MAX;
}

// A container often sees its own group as the root, so folders that are missing are passed over.
static size_t hierarchy_cores(const char *root, const char *group, bool unified) {
  char folder[PATH_MAX];
  int length = snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu", group);
  if (length >= (int)sizeof folder) return SIZE_MAX;
  char *below_root = folder + length - strlen(group);
  for (size_t cores = SIZE_MAX;;) {
    cores = least(cores, folder_cores(folder, unified));
    char *slash = strrchr(below_root, '/');
    if (!slash) return cores;
    *slash = '\0';
  }
}

static bool lists_cpu(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, "cpu") == 0) return true;
  return false;
}

size_t cgroup_cores(const char *membership, const char *root) {
  FILE *file = fopen(membership, "re");
  if (!file) return SIZE_MAX;
  size_t cores = SIZE_MAX;
  char line[PATH_MAX];
  while (fgets(line, sizeof line, file)) { // "id:controllers:group", with no controllers in v2
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    const char *group = strsep(&rest, "\n");
    if (!group) continue;
    bool unified = controllers[0] == '\0';
    if (unified || lists_cpu(controllers))
      cores = least(cores, hierarchy_cores(root, group, unified));
  }
  fclose(file);
  return cores;
}

static size_t affinity_cores(void) {
  cpu_set_t sets[8]; // the kernel refuses a mask shorter than its own, which may hold 8192 cores
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
  return (size_t)CPU_COUNT_S(sizeof sets, sets);
}

size_t threads_available(void) {
  return least(affinity_cores(), cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
