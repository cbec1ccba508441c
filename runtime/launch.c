#include "runtime/launch.h"

enum {
  TASK_CYCLES = 4000,     // less work than this is not worth handing to another thread
  LONG_CYCLES = 1 << 16,  // a kernel with this much work looks whether its call should stop
  LONGEST_TASK = 1 << 26, // in cycles, so that it looks often enough
  MOST_TASKS = 1 << 30,   // so that its square does not overflow
  TASKS_PER_THREAD = 4,   // so that a thread that falls behind can be helped
  TILE_BYTES = 64 << 10,  // that a tile of rows touches; smaller ones lose more between stages
  LEAST_TILE = 1000,      // in cycles; a stage may touch far less of a row than its length
  SMALL_LOCALS = 1 << 20, // bytes, of all threads
  FEWEST_AMPLE = 24,      // rows, in a kernel that has weights
  MOST_AMPLE = 96,
  AMPLE_FRACTION = 4, // below this share of the ample rows, threads had better split columns
};

static int64_t size_of(const workspace *w, size_ref ref) { return max_i64(w->values[ref], 0); }

static int64_t grains_in(const workspace *w, const program_range *r) {
  return ceil_divide(size_of(w, r->extent), r->grain);
}

// Layout

// Cuts the longer side each time, so that a task reads little for the work that it does.
static stage_layout lay_out_stage(const workspace *w, const program_stage *s, int64_t threads) {
  int64_t tasks = size_of(w, s->work) / TASK_CYCLES;
  int64_t major_grains = grains_in(w, &s->major), minor_grains = grains_in(w, &s->minor);
  double major_length = (double)size_of(w, s->major.extent) * (double)s->major.width;
  double minor_length = (double)size_of(w, s->minor.extent) * (double)s->minor.width;
  stage_layout l = {1, 1};
  tasks = threads > 1 ? min_i64(tasks, threads * TASKS_PER_THREAD) : 1;
  tasks = min_i64(max_i64(tasks, size_of(w, s->work) / LONGEST_TASK), MOST_TASKS);
  for (int64_t factor = max_i64(min_i64(threads, tasks), 2);; factor = 2) {
    if (l.major_parts * l.minor_parts * factor > tasks) break;
    int64_t major_room = major_grains / l.major_parts, minor_room = minor_grains / l.minor_parts;
    if (major_room < 2 && minor_room < 2) break;
    bool longer = major_length * (double)l.minor_parts >= minor_length * (double)l.major_parts;
    if (min_i64(major_room, minor_room) < factor ? major_room >= minor_room : longer)
      l.major_parts *= min_i64(factor, major_room);
    else
      l.minor_parts *= min_i64(factor, minor_room);
  }
  return l;
}

// 0 if there are too few rows to keep the threads busy with tiles.
static int64_t count_tiles(const workspace *w, const program_kernel *k, int64_t work,
                           int64_t threads) {
  int64_t rows = size_of(w, k->rows);
  if (k->stages.n == 1 || rows < 2) return 0;
  int64_t ample = k->ample_rows ? min_i64(max_i64(k->ample_rows, FEWEST_AMPLE), MOST_AMPLE) : 1;
  if (threads > 1 && rows < threads * max_i64(ample / AMPLE_FRACTION, 1)) return 0;
  if (rows < threads * TASKS_PER_THREAD && rows % threads != 0) return 0;
  int64_t wanted = max_i64(TILE_BYTES / max_i64(size_of(w, k->row_footprint), 1), ample);
  int64_t tiles = min_i64(ceil_divide(rows, wanted), 1 + work / LEAST_TILE);
  tiles = ceil_divide(tiles, threads) * threads;
  return min_i64(min_i64(tiles, MOST_TASKS), ceil_divide(rows, k->row_grain));
}

// Small locals stay where all kernels have theirs, which is warm in the cache.
static int64_t borrow(const workspace *w, const program_kernel *k, int64_t bytes) {
  if (!k->has_spare || bytes <= SMALL_LOCALS || size_of(w, k->spare_offset) > EXPR_MAX_SIZE)
    return -1;
  int64_t offset = (int64_t)round_up_to_line((size_t)size_of(w, k->spare_offset));
  return bytes <= workspace_slot_bytes(w, k->spare_slot) - offset ? offset : -1;
}

int64_t launch_lay_out(workspace *w, const program_kernel *k) {
  int64_t threads = (int64_t)thread_pool_size(w->client->threads), work = 0;
  vec_each (s, k->stages) {
    w->stages[s->id] = lay_out_stage(w, s, threads);
    work += min_i64(size_of(w, s->work), INT32_MAX);
  }
  kernel_layout *l = &w->kernels[k->id];
  l->is_long = work >= LONG_CYCLES;
  l->parallel = threads > 1 && work / TASK_CYCLES >= 2;
  l->tiles = count_tiles(w, k, work, l->parallel ? threads : 1);
  l->tile_bytes = 0;
  int64_t rows = size_of(w, k->rows), grains = ceil_divide(rows, k->row_grain), bytes;
  l->tile_rows = min_i64(rows, ceil_divide(grains, max_i64(l->tiles, 1)) * k->row_grain);
  for (size_t i = 0; i < k->local_slots.n; i++) {
    if (__builtin_mul_overflow(l->tile_rows, size_of(w, k->local_slots.at[i]), &bytes) ||
        bytes > EXPR_MAX_SIZE || l->tile_bytes > EXPR_MAX_SIZE)
      return INT64_MAX;
    w->local_offsets[k->first_local + i] = l->tile_bytes;
    l->tile_bytes += round_up_to_line((size_t)bytes);
  }
  bytes = (int64_t)l->tile_bytes * (l->tiles && l->parallel ? threads : 1);
  l->borrowed = borrow(w, k, bytes);
  return l->borrowed < 0 ? bytes : 0;
}

// Running

typedef struct job {
  const workspace *workspace;
  const program_kernel *kernel;
  const program_stage *stage;
  watch *watch; // or NULL
  const char *locals;
} job;

// A stage indexes a local as if all of its rows were there, so the address that it gets is that of
// row 0, which may lie before the tile.
static inline const frame *fill_frame(const job *j, const program_stage *s, size_t worker,
                                      const char *locals, int64_t first_row) {
  const workspace *w = j->workspace;
  frame *f = (frame *)(w->frames + worker * w->frame_bytes);
  f->batch_size = w->values[w->program->batch_size];
  for (size_t i = 0; i < s->operands.n; i++) {
    const program_operand *o = &s->operands.at[i];
    if (o->is_local) {
      uintptr_t tile = (uintptr_t)locals + w->local_offsets[j->kernel->first_local + o->index];
      f->buffers[i] = (void *)(tile - (uintptr_t)(first_row * w->values[o->row_bytes]));
    } else {
      f->buffers[i] = w->addresses[o->index];
    }
  }
  return f;
}

typedef struct part {
  int64_t major_begin, major_end, minor_begin, minor_end;
} part;

static void tell_of_part(const job *j, const program_stage *s, part p, size_t worker,
                         int64_t begin) {
  const workspace *w = j->workspace;
  double whole = (double)size_of(w, s->major.extent) * (double)size_of(w, s->minor.extent);
  double own = (double)(p.major_end - p.major_begin) * (double)(p.minor_end - p.minor_begin);
  double share = whole > 0 ? own / whole : 0;
  observer_tell(&w->observer, (xrt_span){.name = s->name,
                                         .kernel = j->kernel->id,
                                         .stage = s - j->kernel->stages.at,
                                         .thread = worker,
                                         .begin = begin,
                                         .flops = share * (double)size_of(w, s->flops),
                                         .bytes = share * (double)size_of(w, s->bytes)});
}

static inline void call(const job *j, const program_stage *s, const frame *f, part p,
                        size_t worker) {
  const observer *o = &j->workspace->observer;
  int64_t begin = observer_now(o);
  if (p.major_begin < p.major_end)
    j->workspace->variant->functions[s->function](f, p.major_begin, p.major_end, p.minor_begin,
                                                  p.minor_end);
  if (o->observe) tell_of_part(j, s, p, worker, begin);
}

// Where one of `parts` begins. The grains that are left over are spread evenly among them.
static int64_t cut(int64_t extent, int64_t grain, int64_t number, int64_t parts) {
  if (number == 0 || number == parts) return number ? extent : 0;
  int64_t grains = ceil_divide(extent, grain);
  return min_i64((grains / parts * number + grains % parts * number / parts) * grain, extent);
}

static bool has_stopped(const job *j) { return j->watch && watch_poll(j->watch); }

static void run_tile(void *context, size_t tile, size_t worker) {
  const job *j = context;
  const workspace *w = j->workspace;
  const kernel_layout *l = &w->kernels[j->kernel->id];
  int64_t rows = w->values[j->kernel->rows], grain = j->kernel->row_grain;
  int64_t first = cut(rows, grain, (int64_t)tile, l->tiles);
  int64_t end = cut(rows, grain, (int64_t)tile + 1, l->tiles);
  vec_each (s, j->kernel->stages) {
    if (has_stopped(j)) return;
    int64_t per_row = w->values[s->major_per_row];
    const frame *f = fill_frame(j, s, worker, j->locals + worker * l->tile_bytes, first);
    call(j, s, f, (part){first * per_row, end * per_row, 0, w->values[s->minor.extent]}, worker);
  }
}

static int64_t cut_range(const workspace *w, const program_range *r, int64_t number,
                         int64_t parts) {
  return cut(size_of(w, r->extent), r->grain, number, parts);
}

static void run_part(void *context, size_t number, size_t worker) {
  const job *j = context;
  const workspace *w = j->workspace;
  const program_stage *s = j->stage;
  if (has_stopped(j)) return;
  stage_layout l = w->stages[s->id];
  int64_t major = (int64_t)number / l.minor_parts, minor = (int64_t)number % l.minor_parts;
  part p = {cut_range(w, &s->major, major, l.major_parts),
            cut_range(w, &s->major, major + 1, l.major_parts),
            cut_range(w, &s->minor, minor, l.minor_parts),
            cut_range(w, &s->minor, minor + 1, l.minor_parts)};
  call(j, s, fill_frame(j, s, worker, j->locals, 0), p, worker);
}

static void run_stage(job *j, const program_stage *s) {
  const workspace *w = j->workspace;
  int64_t parts = w->stages[s->id].major_parts * w->stages[s->id].minor_parts;
  j->stage = s;
  if (parts > 1)
    thread_pool_run_watched(w->client->threads, (size_t)parts, run_part, j, j->watch);
  else if (!has_stopped(j))
    call(j, s, fill_frame(j, s, 0, j->locals, 0),
         (part){0, w->values[s->major.extent], 0, w->values[s->minor.extent]}, 0);
}

void launch(const workspace *w, const program_kernel *k) {
  const kernel_layout *l = &w->kernels[k->id];
  job j = {w, k, NULL, l->is_long ? w->watch : NULL, w->locals};
  if (l->borrowed >= 0) j.locals = workspace_slot(w, k->spare_slot) + l->borrowed;
  if (!l->tiles)
    vec_each (s, k->stages) run_stage(&j, s);
  else if (l->parallel)
    thread_pool_run_watched(w->client->threads, (size_t)l->tiles, run_tile, &j, j.watch);
  else
    for (int64_t tile = 0; tile < l->tiles; tile++) run_tile(&j, (size_t)tile, 0);
}
