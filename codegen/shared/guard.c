#include "codegen/shared/guard.h"

#include <llvm-c/ErrorHandling.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/mman.h>

// Room

// For a target machine, a context and the passes, or for building a function.
enum { LEAST_ROOM = GUARD_THREAD_BYTES + (16 << 20) };

// The pages are never touched, so only the limits on addresses and on commitments count.
bool guard_has_room(size_t bytes) {
  bytes += LEAST_ROOM;
  void *probe =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

xrt_error *guard_expect_room(size_t bytes) {
  if (guard_has_room(bytes)) return NULL;
  return error_new(XRT_OUT_OF_MEMORY, "out of memory: generating code needs %zu MB more",
                   (bytes + LEAST_ROOM) >> 20);
}

// Fatal errors. LLVM has one handler for them, which takes no context and must not return. So here
// alone XRT has a variable of the thread's, and a long jump.

typedef struct landing {
  jmp_buf place;
  xrt_error *volatile error;
} landing;

static _Thread_local landing *current;

static void escape(const char *reason) {
  if (!current) { // the host shares this LLVM, and the error is its own
    fprintf(stderr, "LLVM ERROR: %s\n", reason);
    return;
  }
  current->error = error_new(XRT_INTERNAL, "LLVM has failed: %.1000s", reason);
  longjmp(current->place, 1);
}

void guard_install(void) { LLVMInstallFatalErrorHandler(escape); }

xrt_error *guard_run(xrt_error *(*work)(void *context), void *context, bool *is_wrecked) {
  landing here = {.error = NULL};
  current = &here;
  if (setjmp(here.place) == 0)
    here.error = work(context);
  else
    *is_wrecked = true;
  current = NULL;
  return here.error;
}
