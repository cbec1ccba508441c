// A stand-in for NCCL on the simulated driver, for communicators within one process. It holds its
// caller to NCCL's rules, and moves each message through the host at the end of its group.
//
// With XRT_MOCK_NCCL_FAILS=N, the groups of rank N fail and the others' receives never happen.
// With XRT_MOCK_NCCL_REFUSES=N, rank N cannot start, and the others wait for it until a new id is
// made.
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

enum { OK = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };

typedef struct {
  char bytes[128];
} unique_id;

typedef struct {
  unique_id id;
  int rank, size, device;
} communicator;

typedef struct transfer {
  struct transfer *next;
  communicator owner;
  int peer;
  bool is_send;
  void *address, *stream;
  size_t size;
  char bytes[];
} transfer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static transfer *mail; // oldest first
static _Atomic int64_t ids, live_communicators, messages, aborts;
static _Thread_local transfer *group;
static _Thread_local bool is_in_group;

static void *driver_function(const char *name) {
  const char *path = getenv("XRT_CUDA_DRIVER");
  return dlsym(dlopen(path ? path : "", RTLD_NOW), name);
}

#define DRIVER(name, ...) (__extension__(int (*)(__VA_ARGS__)) driver_function(#name))

static int current_device(void) {
  int device = -1;
  return DRIVER(cuCtxGetDevice, int *)(&device) ? -1 : device;
}

EXPORT int64_t nccl_mock_counter(const char *name) {
  if (strcmp(name, "messages") == 0) return messages;
  return strcmp(name, "aborts") == 0 ? aborts : live_communicators;
}

EXPORT const char *ncclGetErrorString(unsigned result) {
  return result == SYSTEM_ERROR ? "unhandled system error" : "invalid usage";
}

// Communicators

EXPORT unsigned ncclGetUniqueId(unique_id *out) {
  pthread_mutex_lock(&lock);
  int64_t number = ++ids;
  pthread_cond_broadcast(&posted);
  pthread_mutex_unlock(&lock);
  *out = (unique_id){{0}};
  memcpy(out->bytes, &number, sizeof number);
  return OK;
}

static unsigned wait_in_vain(unique_id id) {
  int64_t number;
  memcpy(&number, id.bytes, sizeof number);
  pthread_mutex_lock(&lock);
  while (ids == number) pthread_cond_wait(&posted, &lock);
  pthread_mutex_unlock(&lock);
  return SYSTEM_ERROR;
}

EXPORT unsigned ncclCommInitRank(communicator **out, int size, unique_id id, int rank) {
  if (rank < 0 || rank >= size || current_device() < 0) return INVALID_ARGUMENT;
  const char *refused = getenv("XRT_MOCK_NCCL_REFUSES");
  if (refused) return strtol(refused, NULL, 10) == rank ? SYSTEM_ERROR : wait_in_vain(id);
  *out = malloc(sizeof **out);
  if (!*out) return SYSTEM_ERROR;
  **out = (communicator){id, rank, size, current_device()};
  live_communicators++;
  return OK;
}

EXPORT unsigned ncclCommDestroy(communicator *c) {
  free(c);
  live_communicators--;
  return OK;
}

EXPORT unsigned ncclCommAbort(communicator *c) {
  aborts++;
  return ncclCommDestroy(c);
}

// Groups

static void append(transfer **list, transfer *t) {
  while (*list) list = &(*list)->next;
  t->next = NULL;
  *list = t;
}

static unsigned add(transfer prototype, unsigned type) {
  const communicator *c = &prototype.owner;
  if (type > 1 || prototype.peer < 0 || prototype.peer >= c->size) return INVALID_ARGUMENT;
  if (!is_in_group || c->device != current_device()) return INVALID_USAGE;
  transfer *t = malloc(sizeof *t + prototype.size);
  if (!t) return SYSTEM_ERROR;
  *t = prototype;
  append(&group, t);
  return OK;
}

EXPORT unsigned ncclSend(const void *from, size_t size, unsigned type, int peer, communicator *c,
                         void *stream) {
  return add((transfer){NULL, *c, peer, true, (void *)from, stream, size}, type);
}

EXPORT unsigned ncclRecv(void *to, size_t size, unsigned type, int peer, communicator *c,
                         void *stream) {
  return add((transfer){NULL, *c, peer, false, to, stream, size}, type);
}

EXPORT unsigned ncclGroupStart(void) {
  is_in_group = true;
  return OK;
}

// The mail takes over `t`.
static bool send(transfer *t) {
  bool ok = !DRIVER(cuMemcpyDtoHAsync_v2, void *, void *, size_t, void *)(t->bytes, t->address,
                                                                          t->size, t->stream) &&
            !DRIVER(cuStreamSynchronize, void *)(t->stream);
  pthread_mutex_lock(&lock);
  append(&mail, t);
  messages++;
  pthread_cond_broadcast(&posted);
  pthread_mutex_unlock(&lock);
  return ok;
}

static transfer *take_letter(const transfer *wanted) {
  for (transfer **at = &mail, *t; (t = *at); at = &t->next) {
    if (t->peer != wanted->owner.rank || t->owner.rank != wanted->peer ||
        memcmp(&t->owner.id, &wanted->owner.id, sizeof(unique_id)) != 0)
      continue;
    *at = t->next;
    return t;
  }
  return NULL;
}

static bool receive(const transfer *t) {
  transfer *letter;
  pthread_mutex_lock(&lock);
  while (!(letter = take_letter(t))) pthread_cond_wait(&posted, &lock);
  pthread_mutex_unlock(&lock);
  bool ok =
      letter->size == t->size && !DRIVER(cuMemcpyHtoDAsync_v2, void *, void *, size_t,
                                         void *)(t->address, letter->bytes, t->size, t->stream);
  free(letter);
  return ok;
}

EXPORT unsigned ncclGroupEnd(void) {
  const char *failing = getenv("XRT_MOCK_NCCL_FAILS");
  unsigned result = is_in_group ? OK : INVALID_USAGE;
  transfer *rest = NULL;
  for (transfer *t = group, *next; t; t = next) {
    next = t->next;
    if (failing && strtol(failing, NULL, 10) == t->owner.rank) result = SYSTEM_ERROR;
    if (failing || !t->is_send)
      append(&rest, t);
    else if (!send(t))
      result = INVALID_ARGUMENT;
  }
  for (transfer *t = rest, *next; t; t = next) {
    next = t->next;
    if (!failing && !receive(t)) result = INVALID_ARGUMENT;
    free(t);
  }
  group = NULL;
  is_in_group = false;
  return result;
}
