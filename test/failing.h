// Refuses XRT's own requests to the system, and keeps count of what it holds. The linker's --wrap
// sends them here, and leaves those of LLVM and of the C library as they are. mk/test.mk takes the
// names to wrap from the WRAP lines, and one file of a test includes this.
#pragma once

#include <cjson/cJSON.h>
#include <dirent.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

// Which requests fail

static struct {
  atomic_bool is_armed, persists, refused_a_thread;
  atomic_long requests, first_refused, refusals;
} failing;

// From now, refuses request `number` and, if it `persists`, all that follow.
static inline void failing_arm(long number, bool persists) {
  failing.requests = failing.refusals = 0;
  failing.refused_a_thread = false;
  failing.first_refused = number;
  failing.persists = persists;
  failing.is_armed = true;
}

static inline bool is_refused(void) {
  if (!failing.is_armed) return false;
  long late = failing.requests++ - failing.first_refused;
  if (late < 0 || (late > 0 && !failing.persists)) return false;
  failing.refusals++;
  errno = ENOMEM;
  return true;
}

// What is held

typedef struct holdings {
  long blocks, mapped_pages, threads, descriptors;
} holdings;

enum { MOST_BLOCKS = 1 << 18, PAGE_BYTES = 4096 };

// Blocks are listed, as XRT also frees some that the C library has made.
static struct {
  pthread_mutex_t lock;
  void *blocks[MOST_BLOCKS];
  long block_count;
  atomic_long mapped_pages, threads;
} held = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void *hold(void *memory) {
  pthread_mutex_lock(&held.lock);
  if (held.block_count == MOST_BLOCKS) abort();
  if (memory) held.blocks[held.block_count++] = memory;
  pthread_mutex_unlock(&held.lock);
  return memory;
}

static inline void forget(const void *memory) {
  pthread_mutex_lock(&held.lock);
  long i = memory ? held.block_count : 0;
  while (i > 0 && held.blocks[i - 1] != memory) i--;
  if (i > 0) held.blocks[i - 1] = held.blocks[--held.block_count];
  pthread_mutex_unlock(&held.lock);
}

static inline long pages_in(size_t bytes) { return (long)((bytes + PAGE_BYTES - 1) / PAGE_BYTES); }

static inline holdings holdings_now(void) {
  holdings now = {held.block_count, held.mapped_pages, held.threads, 0};
  DIR *descriptors = opendir("/proc/self/fd");
  while (descriptors && readdir(descriptors)) now.descriptors++;
  if (descriptors) closedir(descriptors);
  return now;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,misc-definitions-in-headers)

#define WRAP(result, name, ...)                                                                    \
  result __real_##name(__VA_ARGS__);                                                               \
  result __wrap_##name(__VA_ARGS__)

// Memory

WRAP(void *, malloc, size_t size) { return is_refused() ? NULL : hold(__real_malloc(size)); }

WRAP(void *, calloc, size_t count, size_t size) {
  return is_refused() ? NULL : hold(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
  return is_refused() ? NULL : hold(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *memory, size_t size) {
  if (is_refused()) return NULL;
  forget(memory);
  return hold(__real_realloc(memory, size));
}

WRAP(void, free, void *memory) {
  forget(memory);
  __real_free(memory);
}

WRAP(void *, mmap, void *at, size_t size, int access, int flags, int file, off_t offset) {
  void *start = is_refused() ? MAP_FAILED : __real_mmap(at, size, access, flags, file, offset);
  if (start != MAP_FAILED) held.mapped_pages += pages_in(size);
  return start;
}

WRAP(void *, mremap, void *old, size_t old_size, size_t size, int flags) {
  void *start = is_refused() ? MAP_FAILED : __real_mremap(old, old_size, size, flags);
  if (start != MAP_FAILED) held.mapped_pages += pages_in(size) - pages_in(old_size);
  return start;
}

WRAP(int, munmap, void *start, size_t size) {
  held.mapped_pages -= pages_in(size);
  return __real_munmap(start, size);
}

// Threads

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *),
     void *argument) {
  if (is_refused()) {
    failing.refused_a_thread = true;
    return EAGAIN;
  }
  held.threads++;
  return __real_pthread_create(thread, how, run, argument);
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
  held.threads--;
  return __real_pthread_join(thread, result);
}

WRAP(int, pthread_timedjoin_np, pthread_t thread, void **result, const struct timespec *end) {
  int fault = __real_pthread_timedjoin_np(thread, result, end);
  held.threads -= !fault;
  return fault;
}

// What the C library allocates for its caller

WRAP(char *, strdup, const char *string) {
  return is_refused() ? NULL : hold(__real_strdup(string));
}

WRAP(int, vasprintf, char **out, const char *format, va_list arguments) {
  int length = is_refused() ? -1 : __real_vasprintf(out, format, arguments);
  if (length >= 0) hold(*out);
  return length;
}

WRAP(FILE *, fopen, const char *path, const char *mode) {
  return is_refused() ? NULL : __real_fopen(path, mode);
}

WRAP(locale_t, newlocale, int categories, const char *name, locale_t base) {
  return is_refused() ? NULL : __real_newlocale(categories, name, base);
}

WRAP(int, __cxa_atexit, void (*function)(void *), void *argument, void *owner) {
  return is_refused() ? -1 : __real___cxa_atexit(function, argument, owner);
}

// A stream in memory, each of whose growths may fail.

typedef struct growing {
  char **data;
  size_t *size, capacity;
} growing;

static ssize_t grow(void *cookie, const char *bytes, size_t size) {
  growing *g = cookie;
  if (*g->size + size >= g->capacity) {
    char *larger = __wrap_realloc(*g->data, 2 * (*g->size + size));
    if (!larger) return 0;
    *g->data = larger;
    g->capacity = 2 * (*g->size + size);
  }
  *(char *)mempcpy(*g->data + *g->size, bytes, size) = '\0';
  *g->size += size;
  return (ssize_t)size;
}

static int end_growing(void *cookie) {
  __wrap_free(cookie);
  return 0;
}

WRAP(FILE *, open_memstream, char **data, size_t *size) {
  growing *g = __wrap_malloc(sizeof *g);
  if (!g) return NULL;
  *g = (growing){data, size, 1};
  *data = hold(__real_calloc(1, 1));
  *size = 0;
  FILE *stream = fopencookie(g, "w", (cookie_io_functions_t){.write = grow, .close = end_growing});
  setbuf(stream, NULL);
  return stream;
}

// What zlib and cJSON allocate for theirs

static void *take_for_zlib(void *context, unsigned count, unsigned size) {
  (void)context;
  return __wrap_calloc(count, size);
}

static void give_for_zlib(void *context, void *memory) {
  (void)context;
  __wrap_free(memory);
}

WRAP(int, inflateInit2_, z_stream *z, int window, const char *version, int size) {
  z->zalloc = take_for_zlib;
  z->zfree = give_for_zlib;
  return __real_inflateInit2_(z, window, version, size);
}

__attribute__((constructor)) static void watch_cjson(void) {
  cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, __wrap_free});
}

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,misc-definitions-in-headers)
