#include "runtime/background.h"

#include "runtime/threads.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

// Zero means "unlocked, empty, not yet started".
typedef struct queue {
  pthread_mutex_t lock;
  pthread_cond_t added, ended;
  errand *first, *last; // that wait
  size_t unfinished;
  pthread_t thread;
  bool has_thread, stopping;
  bool is_orphaned; // an errand has destroyed it, and left the freeing to the thread
} queue;

// The child of a fork knows its parent's queue by the process. As those numbers come round again,
// the kernel also zeroes all this in a child, where it can.
struct background {
  _Atomic pid_t process; // negative while that process is emptying the queue
  queue queue;
};

static queue *lock_queue(background *b) {
  pid_t self = getpid();
  for (pid_t owner; (owner = b->process) != self;) {
    if (owner != -self && atomic_compare_exchange_strong(&b->process, &owner, -self)) {
      b->queue = (queue){0};
      b->process = self;
    } else {
      sched_yield();
    }
  }
  pthread_mutex_lock(&b->queue.lock);
  return &b->queue;
}

static void *run_errands(void *argument) {
  background *b = argument;
  queue *q = &b->queue;
  thread_begin("xrt-background");
  pthread_mutex_lock(&q->lock);
  while (!q->stopping) {
    errand *e = q->first;
    if (!e) {
      pthread_cond_wait(&q->added, &q->lock);
      continue;
    }
    q->first = e->next;
    pthread_mutex_unlock(&q->lock);
    e->run(e);
    pthread_mutex_lock(&q->lock);
    q->unfinished--;
    pthread_cond_broadcast(&q->ended);
  }
  pthread_mutex_unlock(&q->lock);
  if (q->is_orphaned) munmap(b, sizeof *b);
  return NULL;
}

xrt_error *background_create(background **out) {
  void *page = mmap(NULL, sizeof **out, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *out = page == MAP_FAILED ? NULL : page;
  if (!*out) return error_out_of_memory();
  madvise(page, sizeof **out, MADV_WIPEONFORK);
  return NULL;
}

void background_destroy(background *b) {
  if (!b) return;
  queue *q = lock_queue(b);
  q->stopping = true;
  pthread_cond_signal(&q->added);
  pthread_mutex_unlock(&q->lock);
  if (background_is_this_thread(b)) {
    q->is_orphaned = true;
    pthread_detach(q->thread);
    return;
  }
  if (q->has_thread) pthread_join(q->thread, NULL);
  munmap(b, sizeof *b);
}

bool background_add(background *b, errand *e) {
  queue *q = lock_queue(b);
  if (!q->has_thread) q->has_thread = thread_start(&q->thread, run_errands, b);
  bool started = q->has_thread;
  if (started) {
    e->next = NULL;
    *(q->first ? &q->last->next : &q->first) = e;
    q->last = e;
    q->unfinished++;
    pthread_cond_signal(&q->added);
  }
  pthread_mutex_unlock(&q->lock);
  return started;
}

bool background_await(background *b, const atomic_uint *count) {
  if (*count == 0) return true;
  queue *q = lock_queue(b);
  while (*count && q->unfinished) pthread_cond_wait(&q->ended, &q->lock);
  pthread_mutex_unlock(&q->lock);
  return *count == 0;
}

bool background_is_idle(background *b) {
  queue *q = lock_queue(b);
  bool idle = q->unfinished == 0;
  pthread_mutex_unlock(&q->lock);
  return idle;
}

bool background_is_this_thread(background *b) {
  queue *q = lock_queue(b);
  bool is = q->has_thread && pthread_equal(q->thread, pthread_self());
  pthread_mutex_unlock(&q->lock);
  return is;
}
