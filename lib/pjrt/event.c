// Work on the CPU is done when its call returns, so only a GPU's events are ever waited for.
#include "plugin.h"

#include <signal.h>
#include <stdlib.h>

struct PJRT_Event {
  atomic_size_t references;
  pjrt_watcher *watcher;
  xrt_event *call;
};

static const PJRT_Event ready = {0};

PJRT_Event *pjrt_event_ready(void) { return (PJRT_Event *)&ready; }

PJRT_Error *pjrt_event_of(pjrt_watcher *w, xrt_event *call, PJRT_Event **out) {
  *out = call ? malloc(sizeof **out) : pjrt_event_ready();
  if (!*out) {
    xrt_event_release(call);
    return pjrt_out_of_memory();
  }
  if (call) **out = (PJRT_Event){1, w, call};
  return NULL;
}

PJRT_Event *pjrt_event_retain(PJRT_Event *event) {
  if (event->call) atomic_fetch_add(&event->references, 1);
  return event;
}

void pjrt_event_release(PJRT_Event *event) {
  if (!event || !event->call || atomic_fetch_sub(&event->references, 1) != 1) return;
  xrt_event_release(event->call);
  free(event);
}

PJRT_Error *pjrt_event_wait(PJRT_Event *event) {
  return event->call ? pjrt_error_from(xrt_event_wait(event->call)) : NULL;
}

static bool is_ready(const PJRT_Event *event) {
  return !event->call || xrt_event_is_ready(event->call);
}

// The watcher. A GPU ends its calls in order, so one queue serves them all.

typedef struct pjrt_watch {
  struct pjrt_watch *next;
  PJRT_Event *event;
  pjrt_listener *listener;
  void *context;
} watch;

// NULL once the watcher is closing and idle.
static watch *next_watch(pjrt_watcher *w) {
  pthread_mutex_lock(&w->lock);
  while (!w->first && !w->closing) pthread_cond_wait(&w->changed, &w->lock);
  watch *next = w->first;
  if (next) w->first = next->next;
  pthread_mutex_unlock(&w->lock);
  return next;
}

static void *keep_watch(void *watcher) {
  for (watch *one; (one = next_watch(watcher)); free(one)) {
    one->listener(pjrt_event_wait(one->event), one->context);
    pjrt_event_release(one->event);
  }
  return NULL;
}

// The thread takes none of the host's signals but its own faults.
static bool start_watching(pjrt_watcher *w) {
  sigset_t blocked, before;
  sigfillset(&blocked);
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool started = pthread_create(&w->thread, NULL, keep_watch, w) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return started;
}

// False if the system refuses the memory or the thread.
static bool add_watch(PJRT_Event *event, pjrt_listener *listener, void *context) {
  pjrt_watcher *w = event->watcher;
  pthread_mutex_lock(&w->lock);
  if (!w->running) w->running = start_watching(w);
  watch *one = w->running ? malloc(sizeof *one) : NULL;
  if (one) {
    *one = (watch){NULL, pjrt_event_retain(event), listener, context};
    *(w->first ? &w->last->next : &w->first) = one;
    w->last = one;
    pthread_cond_signal(&w->changed);
  }
  bool added = one;
  pthread_mutex_unlock(&w->lock);
  return added;
}

void pjrt_watcher_open(pjrt_watcher *w) {
  *w = (pjrt_watcher){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

void pjrt_watcher_close(pjrt_watcher *w) {
  pthread_mutex_lock(&w->lock);
  w->closing = true;
  pthread_cond_signal(&w->changed);
  pthread_mutex_unlock(&w->lock);
  if (w->running) pthread_join(w->thread, NULL);
}

// The interface

PJRT_Error *PJRT_Event_Destroy(PJRT_Event_Destroy_Args *a) {
  pjrt_event_release(a->event);
  return NULL;
}

PJRT_Error *PJRT_Event_IsReady(PJRT_Event_IsReady_Args *a) {
  a->is_ready = is_ready(a->event);
  return NULL;
}

PJRT_Error *PJRT_Event_Error(PJRT_Event_Error_Args *a) { return pjrt_event_wait(a->event); }

PJRT_Error *PJRT_Event_Await(PJRT_Event_Await_Args *a) { return pjrt_event_wait(a->event); }

PJRT_Error *PJRT_Event_OnReady(PJRT_Event_OnReady_Args *a) {
  if (is_ready(a->event) || !add_watch(a->event, a->callback, a->context))
    a->callback(pjrt_event_wait(a->event), a->context);
  return NULL;
}
