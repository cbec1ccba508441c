// The driver's state, counters, handles and complaints.
#include "driver.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

Driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

void *zeroed(size_t bytes) {
  void *memory = calloc(1, bytes ? bytes : 1);
  if (!memory) abort();
  return memory;
}

// The capacity is the next power of two.
void *grown(void *items, size_t count, size_t item_size) {
  if (count & (count - 1)) return items;
  void *larger = realloc(items, (count ? 2 * count : 1) * item_size);
  if (!larger) abort();
  return larger;
}

// Complaints

static char complaint[640];

CUresult complain(CUresult result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(complaint, sizeof complaint, format, arguments);
  va_end(arguments);
  fprintf(stderr, "cuda-sim: %s\n", complaint);
  driver.count.complaints++;
  return result;
}

const char *xrt_sim_complaint(void) { return complaint; }

int64_t xrt_sim_counter(const char *name) {
  int64_t value = -1;
  pthread_mutex_lock(&driver.lock);
#define X(counter)                                                                                 \
  if (!strcmp(name, #counter)) value = driver.count.counter;
  SIM_COUNTERS(X)
#undef X
  pthread_mutex_unlock(&driver.lock);
  return value;
}

// Handles

typedef struct {
  const void *pointer;
  HandleKind kind;
} Handle;

static void *handles;

static int compare_handles(const void *a, const void *b) {
  uintptr_t x = (uintptr_t)((const Handle *)a)->pointer,
            y = (uintptr_t)((const Handle *)b)->pointer;
  return (x > y) - (x < y);
}

static Handle *find_handle(const void *pointer) {
  Handle **found = tfind(&(Handle){.pointer = pointer}, &handles, compare_handles);
  return found ? *found : NULL;
}

void handle_add(HandleKind kind, const void *handle) {
  Handle *entry = zeroed(sizeof *entry);
  *entry = (Handle){handle, kind};
  if (!tsearch(entry, &handles, compare_handles)) abort();
}

void handle_remove(const void *handle) {
  Handle *entry = find_handle(handle);
  tdelete(entry, &handles, compare_handles);
  free(entry);
}

bool handle_is(HandleKind kind, const void *handle) {
  const Handle *entry = find_handle(handle);
  return entry && entry->kind == kind;
}

CUresult handle_check(HandleKind kind, const void *handle) {
  static const char *const names[] = {
      "stream", "event", "pool", "module", "function", "graph", "instantiated graph"};
  if (handle_is(kind, handle)) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_HANDLE, "%p is not a live %s", handle, names[kind]);
}
