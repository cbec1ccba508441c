// A call: from the caller's buffers to a workspace that is ready to run, and back.
#include "runtime/execute.h"

#include "base/dtype.h"
#include "runtime/async.h"
#include "runtime/buffer.h"
#include "runtime/event.h"
#include "runtime/late.h"
#include "runtime/mesh/team.h"

#include <inttypes.h>

typedef struct call {
  xrt_executable *executable;
  workspace *workspace;
  const program *program;
  xrt_buffer *const *arguments;
  xrt_buffer **results;
} call;

static xrt_error *check_count(const char *what, const void *list, size_t count, size_t expected) {
  if (count != expected)
    return INVALID("expected %zu %s%s, got %zu", expected, what, expected == 1 ? "" : "s", count);
  return count && !list ? INVALID("expected a list of %ss, got NULL", what) : NULL;
}

static xrt_error *check_type(const call *c, const xrt_buffer *b, const xrt_tensor_type *type) {
  if (!b) return INVALID("expected a buffer, got NULL");
  if (b->device->client != c->workspace->client)
    return INVALID("expected a buffer of the executable's %s, got one of another",
                   b->device->client->root == c->workspace->client->root ? "device" : "client");
  if (b->dtype != type->dtype)
    return INVALID("expected type %s, got %s", xrt_dtype_name(type->dtype),
                   xrt_dtype_name(b->dtype));
  return b->rank == type->rank ? NULL : INVALID("expected rank %zu, got %zu", type->rank, b->rank);
}

// Before the sizes are known, `values` is NULL and only the static dimensions are checked.
static xrt_error *check_dims(const xrt_buffer *b, const program_tensor *t, const int64_t *values) {
  for (size_t axis = 0; axis < b->rank; axis++) {
    bool is_static = t->type.dims[axis] >= 0;
    if (!is_static && !values) continue;
    int64_t expected = is_static ? t->type.dims[axis] : values[t->dims[axis]];
    if (b->dims[axis] != expected)
      return INVALID("expected dimension %zu to be %s%s%" PRId64 ", got %" PRId64, axis,
                     is_static ? "" : t->type.sizes[axis], is_static ? "" : " = ", expected,
                     b->dims[axis]);
  }
  return NULL;
}

// From a GPU, this waits for the call that writes the element.
__attribute__((noinline)) static xrt_error *read_element(const xrt_buffer *b, size_t position,
                                                         int64_t *out) {
  XRT_TRY(buffer_await_contents(b));
  char *address = b->data;
  if (!b->byte_strides) address += position * xrt_dtype_size(b->dtype);
  for (size_t axis = b->rank; b->byte_strides && axis-- > 0; position /= (size_t)b->dims[axis])
    address += (int64_t)(position % (size_t)b->dims[axis]) * b->byte_strides[axis];
  char item[sizeof *out];
  XRT_TRY(buffer_fetch(&(xrt_buffer){.device = b->device,
                                     .dtype = b->dtype,
                                     .remote = b->remote,
                                     .data = address,
                                     .size = xrt_dtype_size(b->dtype)},
                       item));
  *out = scalar_to_int(b->dtype, scalar_load(b->dtype, item));
  return NULL;
}

// Checks the arguments, and leaves the value of every size in the workspace.
static xrt_error *find_sizes(const call *c) {
  const program *p = c->program;
  workspace *w = c->workspace;
  for (size_t i = 0; i < p->arguments.n; i++) {
    xrt_error *error = check_type(c, c->arguments[i], &p->arguments.at[i].type);
    if (!error) error = check_dims(c->arguments[i], &p->arguments.at[i], NULL);
    if (error) return error_prefix(error, "argument %zu", i);
  }
  vec_each (input, p->inputs) {
    const xrt_buffer *b = c->arguments[input->argument];
    int64_t value = input->is_element ? 0 : b->dims[input->position];
    if (input->is_element) XRT_TRY(read_element(b, input->position, &value));
    w->laid_out &= w->values[input->value] == value;
    w->values[input->value] = value;
  }
  if (p->late_sizes.n) late_sizes_reset(w);
  if (!w->laid_out) XRT_TRY(workspace_find_sizes(w));
  for (size_t i = 0; i < p->arguments.n; i++) {
    xrt_error *error = check_dims(c->arguments[i], &p->arguments.at[i], w->values);
    if (error) return error_prefix(error, "argument %zu", i);
  }
  return NULL;
}

static void write_result_dims(const call *c, size_t i, int64_t *dims) {
  const program_tensor *t = &c->program->results.at[i];
  for (size_t axis = 0; axis < t->type.rank; axis++)
    dims[axis] = c->workspace->values[t->dims[axis]];
}

static size_t result_bytes(const call *c, size_t i) {
  return (size_t)c->workspace->values[c->program->results.at[i].bytes];
}

static extent result_extent(const call *c, size_t i) {
  return buffer_extent(c->results[i], result_bytes(c, i));
}

static bool is_updated_in_place(const call *c, size_t result, size_t argument) {
  const xrt_buffer *to = c->results[result], *from = c->arguments[argument];
  // A strided buffer has a stand-in, so any overlap with its donor is harmless.
  return xrt_executable_donor(c->executable, result) == (int64_t)argument &&
         (to->data == from->data || to->byte_strides || from->byte_strides);
}

// Results are checked in order, but the late ones last.
static bool is_checked_before(const program *p, size_t a, size_t b) {
  bool a_is_late = p->results.at[a].is_late, b_is_late = p->results.at[b].is_late;
  return a_is_late == b_is_late ? a < b : b_is_late;
}

static xrt_error *check_callers_result(const call *c, size_t i) {
  const program *p = c->program;
  const xrt_buffer *b = c->results[i];
  XRT_TRY(check_type(c, b, &p->results.at[i].type));
  if (!b->writable) return INVALID("expected a writable buffer, got one that is read-only");
  if (b->byte_strides) XRT_TRY(check_dims(b, &p->results.at[i], c->workspace->values));
  if (b->capacity < result_bytes(c, i))
    return INVALID("expected room for %zu bytes, got %zu", result_bytes(c, i), b->capacity);
  extent written = result_extent(c, i);
  for (size_t j = 0; j < p->arguments.n; j++) {
    const xrt_buffer *argument = c->arguments[j];
    bool overlaps =
        b == argument || extents_overlap(written, buffer_extent(argument, argument->capacity));
    if (overlaps && !is_updated_in_place(c, i, j)) return INVALID("it overlaps argument %zu", j);
  }
  for (size_t j = 0; j < p->results.n; j++)
    if (c->results[j] && is_checked_before(p, j, i) &&
        (b == c->results[j] || extents_overlap(written, result_extent(c, j))))
      return INVALID("it overlaps result %zu", j);
  return NULL;
}

// Of the late results, or of the others.
static xrt_error *find_result_buffers(const call *c, bool late) {
  const program *p = c->program;
  for (size_t i = 0; i < p->results.n; i++) {
    if (!c->results[i] || p->results.at[i].is_late != late) continue;
    xrt_error *error = check_callers_result(c, i);
    if (error) return error_prefix(error, "result %zu", i);
  }
  for (size_t i = 0; i < p->results.n; i++) {
    const xrt_tensor_type *type = &p->results.at[i].type;
    xrt_buffer **buffer = &c->workspace->results[i];
    if (p->results.at[i].is_late != late || (*buffer = c->results[i])) continue;
    int64_t dims[BUFFER_MAX_RANK];
    write_result_dims(c, i, dims);
    xrt_error *error =
        xrt_buffer_create(&c->workspace->client->device, type->dtype, type->rank, dims, buffer);
    if (error) return error_prefix(error, "result %zu", i);
  }
  return NULL;
}

static void set_result_size(const call *c, size_t i, xrt_buffer *b) {
  if (b->byte_strides) return;
  write_result_dims(c, i, b->dims);
  b->size = result_bytes(c, i);
}

// A late result is computed in the workspace, and gets its buffer when its size is known. Until
// then, the platform sees an empty one.
__attribute__((noinline)) static xrt_error *run_late(const call *c, xrt_event **done) {
  const program *p = c->program;
  workspace *w = c->workspace;
  xrt_buffer none = {.remote = w->client->ops->is_remote, .data = w->memory.data};
  for (size_t i = 0; i < p->results.n; i++)
    if (p->results.at[i].is_late) w->results[i] = &none;
  xrt_error *error = w->client->ops->run(w, c->arguments, w->results, NULL);
  for (size_t i = 0; i < p->results.n; i++)
    if (p->results.at[i].is_late) w->results[i] = NULL;
  XRT_TRY(error);
  XRT_TRY(find_result_buffers(c, true));
  for (size_t i = 0; i < p->results.n; i++) {
    if (!p->results.at[i].is_late) continue;
    set_result_size(c, i, w->results[i]);
    XRT_TRY(w->client->ops->deliver(w->results[i], w->addresses[p->arguments.n + i]));
  }
  if (done) *done = event_ready();
  return NULL;
}

// Hands the results to the caller or, after an error, drops the new ones.
static xrt_error *conclude(const call *c, xrt_error *error) {
  for (size_t i = 0; i < c->program->results.n; i++) {
    xrt_buffer *b = c->workspace->results[i];
    c->workspace->results[i] = NULL;
    if (!error && c->results[i]) set_result_size(c, i, b);
    if (!error)
      c->results[i] = b;
    else if (!c->results[i])
      xrt_buffer_release(b);
  }
  return error;
}

// A call that runs now comes after those in the background that use its buffers.
static xrt_error *await_buffers(const call *c) {
  for (size_t i = 0; i < c->program->arguments.n; i++) {
    const xrt_buffer *b = c->arguments[i];
    xrt_error *error = b->writers || b->failed ? buffer_await_contents(b) : NULL;
    if (error) return error_prefix(error, "argument %zu", i);
  }
  for (size_t i = 0; i < c->program->results.n; i++) {
    const xrt_buffer *b = c->results[i];
    if (b && (b->writers || b->readers)) buffer_await_disuse(b);
  }
  return NULL;
}

static void choose_variant(const call *c) {
  xrt_executable *e = c->executable;
  workspace *w = c->workspace;
  size_t count = e->variant_count;
  if (count > 1 && (!w->laid_out || w->variants_seen != count)) {
    w->variant = variant_match(&e->general, w->values[c->program->batch_size]);
    w->variants_seen = count;
  }
}

static void count_call(const call *c) {
  const xrt_executable *e = c->executable;
  variant *v = c->workspace->variant;
  atomic_fetch_add_explicit(&v->calls, 1, memory_order_relaxed);
  if (e->note_batch && v->least_batch != v->most_batch)
    e->note_batch(e->listener, c->workspace->values[c->program->batch_size]);
}

static xrt_error *find_early_results(const call *c) { return find_result_buffers(c, false); }

static xrt_error *find_memory(const call *c) {
  if (!c->workspace->laid_out) XRT_TRY(workspace_lay_out(c->workspace));
  return find_early_results(c);
}

// What earlier calls have left in workspaces must never be the reason why this one fails. So when
// memory has run out, this gives all of that back, and says so.
static bool made_room_after(const call *c, const xrt_error *error) {
  if (xrt_error_code(error) != XRT_OUT_OF_MEMORY) return false;
  workspace_shed(c->workspace);
  executable_drop_idle_workspaces(c->executable);
  return true;
}

typedef xrt_error *attempt(const call *c);

__attribute__((noinline)) static xrt_error *try_again(const call *c, xrt_error *error, attempt *f) {
  if (!made_room_after(c, error)) return error;
  xrt_error_release(conclude(c, error));
  return f(c);
}

static xrt_error *at_any_cost(const call *c, attempt *f) {
  xrt_error *error = f(c);
  return error ? try_again(c, error, f) : NULL;
}

static xrt_error *run(const call *c, xrt_event **done) {
  workspace *w = c->workspace;
  if (c->program->late_sizes.n) return run_late(c, done);
  return w->client->ops->run(w, c->arguments, w->results, done);
}

// Late sizes and stand-ins take their memory on the way. A program may then start again, unless it
// may have left a mark.
__attribute__((noinline)) static xrt_error *run_again(const call *c, xrt_error *error,
                                                      xrt_event **done) {
  if (!made_room_after(c, error) || c->program->calls.n || c->program->donations.n) return error;
  xrt_error_release(conclude(c, error));
  XRT_TRY(find_sizes(c));
  XRT_TRY(find_memory(c));
  return run(c, done);
}

static xrt_error *run_now(const call *c, xrt_event **done) {
  workspace *w = c->workspace;
  if (w->observer.observe && w->client->platform != PLATFORM_CPU)
    return error_new(XRT_UNSUPPORTED, "only a call on the CPU can be profiled");
  XRT_TRY(find_sizes(c));
  XRT_TRY(await_buffers(c));
  choose_variant(c);
  XRT_TRY(at_any_cost(c, find_memory));
  count_call(c);
  xrt_error *error = run(c, done);
  if (error) XRT_TRY(run_again(c, error, done));
  for (size_t i = 0; i < c->program->results.n; i++)
    if (w->results[i]->failed) w->results[i]->failed = false;
  return NULL;
}

// A tiny call is mostly checks, which are much quicker as one function.
__attribute__((flatten)) static xrt_error *run_watched(const call *c, watch *w, observer o,
                                                       xrt_event **done) {
  c->workspace->watch = w;
  c->workspace->observer = o;
  xrt_error *error = conclude(c, run_now(c, done));
  if (error && xrt_error_code(error) == XRT_OUT_OF_MEMORY) workspace_shed(c->workspace);
  return error;
}

static xrt_error *queue(const call *c, const xrt_execute_options *o) {
  XRT_TRY(find_sizes(c));
  XRT_TRY(at_any_cost(c, find_early_results));
  return async_submit(c->executable, c->arguments, c->workspace->results, o);
}

static xrt_error *run_with_options(const call *c, const xrt_execute_options *o) {
  if (o->background && !o->done) return INVALID("a call in the background needs `done`");
  if (o->background && !c->workspace->client->ops->is_remote && !c->program->late_sizes.n)
    return conclude(c, queue(c, o));
  watch w = {.deadline = watch_deadline(o->timeout_nanoseconds),
             .should_stop = o->should_stop,
             .context = o->context,
             .caller = pthread_self()};
  return run_watched(c, w.deadline || w.should_stop ? &w : NULL,
                     (observer){o->observe, o->observe_context}, o->done);
}

static inline xrt_error *open_call(call *c, xrt_executable *e, size_t argument_count,
                                   const void *results, size_t result_count) {
  if (!e) return INVALID("expected an executable, got NULL");
  c->executable = e;
  c->program = &e->program;
  XRT_TRY(check_count("argument", c->arguments, argument_count, e->program.arguments.n));
  XRT_TRY(check_count("result", results, result_count, e->program.results.n));
  c->workspace = executable_take_workspace(e);
  return c->workspace ? NULL : error_out_of_memory();
}

xrt_error *xrt_execute(xrt_executable *executable, xrt_buffer *const *arguments,
                       size_t argument_count, xrt_buffer **results, size_t result_count,
                       const xrt_execute_options *options) {
  if (executable && executable->team)
    return team_execute(executable, arguments, argument_count, results, result_count, options);
  xrt_execute_options o;
  if (options) XRT_TRY(read_options(options, &o, sizeof o, "xrt_execute_options"));
  if (options && o.done) *o.done = NULL;
  call c = {.arguments = arguments, .results = results};
  XRT_TRY(open_call(&c, executable, argument_count, results, result_count));
  xrt_error *error =
      options ? run_with_options(&c, &o) : run_watched(&c, NULL, (observer){0}, NULL);
  executable_give_workspace(executable, c.workspace);
  return error;
}

xrt_error *execute_watched(xrt_executable *e, xrt_buffer *const *arguments, xrt_buffer **results,
                           watch *w, observer o) {
  call c = {.arguments = arguments, .results = results};
  XRT_TRY(open_call(&c, e, e->program.arguments.n, results, e->program.results.n));
  xrt_error *error = run_watched(&c, w, o, NULL);
  executable_give_workspace(e, c.workspace);
  return error;
}

xrt_error *xrt_executable_result_dims(xrt_executable *executable, xrt_buffer *const *arguments,
                                      size_t argument_count, int64_t *const *dims,
                                      size_t result_count) {
  if (executable && executable->team)
    return error_new(XRT_UNSUPPORTED, "xrt_executable_result_dims is not supported on a mesh");
  call c = {.arguments = arguments};
  XRT_TRY(open_call(&c, executable, argument_count, dims, result_count));
  xrt_error *error = find_sizes(&c);
  for (size_t i = 0; !error && i < result_count; i++) {
    if (!dims[i] && c.program->results.at[i].type.rank > 0)
      error = INVALID("result %zu: expected room for its dims, got NULL", i);
    else
      write_result_dims(&c, i, dims[i]);
  }
  if (!error && c.program->late_sizes.n) error = late_result_bounds(c.workspace, dims);
  executable_give_workspace(executable, c.workspace);
  return error;
}
