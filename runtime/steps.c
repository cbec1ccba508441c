#include "runtime/steps.h"

#include "runtime/functions.h"
#include "runtime/late.h"
#include "runtime/launch.h"

#include <string.h>

// Doubles what is filled until a block of it is as large as suits the cache.
static void fill(char *target, size_t bytes, const void *item, size_t item_size) {
  enum { BLOCK = 8 << 10 };
  if (bytes) memcpy(target, item, item_size);
  for (size_t done = item_size; done < bytes;) {
    size_t size = done < BLOCK ? done : BLOCK;
    size = size < bytes - done ? size : bytes - done;
    memcpy(target + done, target, size);
    done += size;
  }
}

typedef struct move {
  char *target;
  const char *source;
  size_t item_size; // of a fill; 0 for a copy
  size_t bytes, parts;
} move;

static void move_range(const move *m, size_t begin, size_t end) {
  if (m->item_size)
    fill(m->target + begin, end - begin, m->source, m->item_size);
  else
    memcpy(m->target + begin, m->source + begin, end - begin);
}

static size_t part_start(const move *m, size_t part) {
  return part == m->parts ? m->bytes : round_up_to_line(m->bytes / m->parts * part);
}

static void move_part(void *context, size_t part, size_t worker) {
  (void)worker;
  const move *m = context;
  move_range(m, part_start(m, part), part_start(m, part + 1));
}

// Threads share a large move as they do a kernel, so that each keeps its part in its own cache.
static void move_in_parts(thread_pool *threads, move m) {
  enum { LEAST_PART = 64 << 10 };
  m.parts = (size_t)min_i64((int64_t)(m.bytes / LEAST_PART), (int64_t)thread_pool_size(threads));
  if (m.parts > 1)
    thread_pool_run(threads, m.parts, move_part, &m);
  else
    move_range(&m, 0, m.bytes);
}

static void move_bytes(const workspace *w, const program_step *s) {
  bool copies = s->kind != STEP_FILL;
  if (copies && w->addresses[s->target] == w->addresses[s->source]) return;
  size_t bytes = (size_t)w->values[s->bytes];
  int64_t begin = observer_now(&w->observer);
  move_in_parts(w->client->threads, (move){.target = w->addresses[s->target],
                                           .source = w->addresses[s->source],
                                           .item_size = copies ? 0 : s->item_size,
                                           .bytes = bytes});
  if (!w->observer.observe) return;
  observer_tell(&w->observer, (xrt_span){.name = copies ? "copy" : "fill",
                                         .kernel = -1,
                                         .stage = -1,
                                         .begin = begin,
                                         .bytes = (double)bytes * (1 + copies)});
}

static xrt_error *run_block(workspace *w, const program_block *steps);

static void swap_addresses(workspace *w, const program_step *s) {
  void *source = w->addresses[s->source];
  w->addresses[s->source] = w->addresses[s->target];
  w->addresses[s->target] = source;
}

static xrt_error *run_trips(workspace *w, const program_step *s) {
  for (;;) {
    XRT_TRY(run_block(w, &s->blocks.at[0]));
    if (!*(const char *)w->addresses[s->source]) return NULL;
    XRT_TRY(run_block(w, &s->blocks.at[1]));
    XRT_TRY(watch_trip(w->watch));
  }
}

// A carry that ends in its partner's place goes home, and so do both addresses, even after an
// error.
static xrt_error *run_loop(workspace *w, const program_step *s) {
  const program_step *swaps[MOST_SWAPS];
  void *homes[MOST_SWAPS];
  size_t count = 0;
  vec_each (step, s->blocks.at[1]) {
    if (step->kind != STEP_SWAP || count == MOST_SWAPS) continue;
    swaps[count] = step;
    homes[count++] = w->addresses[step->target];
  }
  xrt_error *error = run_trips(w, s);
  for (size_t i = 0; i < count; i++) {
    if (w->addresses[swaps[i]->target] == homes[i]) continue;
    swap_addresses(w, swaps[i]);
    if (!error) move_bytes(w, swaps[i]);
  }
  return error;
}

static xrt_error *run_branch(workspace *w, const program_step *s) {
  uint32_t index = *(const uint32_t *)w->addresses[s->source];
  return run_block(w, &s->blocks.at[index < s->blocks.n ? index : s->blocks.n - 1]);
}

static xrt_error *define_size(workspace *w, const program_block *steps, const program_step *s) {
  XRT_TRY(late_size_define(w, s->index, *(const int64_t *)w->addresses[s->source]));
  return late_size_retile(w, steps, s);
}

// A host's function may take any time, so even a short program looks before each.
static xrt_error *run_call(workspace *w, const program_step *s) {
  if (w->watch && watch_poll(w->watch)) return watch_error(w->watch);
  return call_function(w, &w->program->calls.at[s->index], NULL, NULL);
}

static xrt_error *run_block(workspace *w, const program_block *steps) {
  vec_each (s, *steps) {
    switch (s->kind) {
    case STEP_LAUNCH:
      launch(w, s->kernel);
      if (w->watch && w->watch->verdict) return watch_error(w->watch);
      break;
    case STEP_COPY:
    case STEP_FILL: move_bytes(w, s); break;
    case STEP_SWAP: swap_addresses(w, s); break;
    case STEP_LOOP: XRT_TRY(run_loop(w, s)); break;
    case STEP_BRANCH: XRT_TRY(run_branch(w, s)); break;
    case STEP_CHECK: XRT_TRY(workspace_check(w, &s->checks)); break;
    case STEP_DEFINE: XRT_TRY(define_size(w, steps, s)); break;
    case STEP_RAISE: XRT_TRY(workspace_raise(w, w->addresses[s->source])); break;
    case STEP_CALL: XRT_TRY(run_call(w, s)); break;
    }
  }
  return NULL;
}

xrt_error *run_program(workspace *w) {
  const program *p = w->program;
  if (!p->interpreter) return run_block(w, &p->steps);
  return p->interpreter(p->context, w);
}
