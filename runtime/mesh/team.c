#include "runtime/mesh/team.h"

#include "runtime/buffer.h"
#include "runtime/event.h"
#include "runtime/execute.h"
#include "runtime/mesh/exchange.h"

#include <stdlib.h>

// Making

static void release_team(void *thing) {
  team *t = thing;
  for (team_member *m = t->members; m < t->members + t->mesh->seat_count; m++) {
    xrt_executable_release(m->executable);
    free(m->arguments);
    free(m->sizes);
  }
  xrt_mesh_release(t->mesh);
}

team *team_create(xrt_executable *e, xrt_mesh *mesh) {
  team *t = e->team = arena_new(&e->arena, team, 1);
  *t = (team){.mesh = mesh, .members = arena_new(&e->arena, team_member, mesh->seat_count)};
  mesh->references++;
  executable_own(e, t, release_team);
  return t;
}

xrt_error *team_join(team *t, seat *s, xrt_executable *own, const mesh_boundary *boundary) {
  size_t arguments = boundary->arguments.n + 1, sizes = boundary->sizes.n;
  team_member *m = &t->members[s->index];
  m->executable = own;
  m->arguments = calloc(arguments + boundary->results.n, sizeof(xrt_buffer *));
  m->sizes = calloc(sizes * (s->transport.size + 1) + 1, sizeof *m->sizes);
  if (!m->arguments || !m->sizes) return error_out_of_memory();
  m->results = m->arguments + arguments;
  m->all_sizes = m->sizes + sizes;
  vec_each (call, own->program.calls)
    if (is_exchange_name(call->name)) call->function = &s->exchange;
  return NULL;
}

const xrt_sharding *xrt_executable_argument_sharding(const xrt_executable *e, size_t index) {
  if (!e || !e->team || index >= e->team->boundary.arguments.n) return NULL;
  return &e->team->boundary.arguments.at[index];
}

const xrt_sharding *xrt_executable_result_sharding(const xrt_executable *e, size_t index) {
  if (!e || !e->team || index >= e->team->boundary.results.n) return NULL;
  return &e->team->boundary.results.at[index];
}

// A call

typedef struct team_call {
  const xrt_executable *whole;
  xrt_buffer *const *arguments;
  xrt_buffer **results;
  watch watch;
} team_call;

static xrt_error *take_lists(const team_call *c, const seat *s, team_member *m) {
  const program *p = &c->whole->program;
  for (size_t i = 0; i < p->results.n; i++) m->results[i] = c->results[s->index * p->results.n + i];
  for (size_t i = 0; i < p->arguments.n; i++) {
    const xrt_buffer *b = m->arguments[i] = c->arguments[s->index * p->arguments.n + i];
    if (!b) return INVALID("argument %zu: expected a buffer, got NULL", i);
    if (b->device->client != s->client)
      return INVALID("argument %zu: expected a shard on %s, got one on %s", i,
                     s->client->device.name, b->device->name);
    if (b->rank != p->arguments.at[i].type.rank)
      return INVALID("argument %zu: expected rank %zu, got %zu", i, p->arguments.at[i].type.rank,
                     b->rank);
  }
  return NULL;
}

static xrt_error *find_whole_sizes(const mesh_boundary *boundary, seat *s, team_member *m) {
  size_t n = boundary->sizes.n;
  const mesh_size *places = boundary->sizes.at;
  for (size_t i = 0; i < n; i++)
    m->all_sizes[s->transport.rank * n + i] =
        m->arguments[places[i].argument]->dims[places[i].axis];
  XRT_TRY(seat_share(s, m->all_sizes, n * sizeof *m->all_sizes));
  for (size_t i = 0; i < n; i++) {
    xrt_error *error = whole_size(&boundary->arguments.at[places[i].argument], places[i].axis,
                                  m->all_sizes + i, n, &m->sizes[i]);
    if (error) return error_prefix(error, "argument %zu", places[i].argument);
  }
  return NULL;
}

static xrt_error *run_member(seat *s, void *context) {
  const team_call *c = context;
  const team *t = c->whole->team;
  team_member *m = &t->members[s->index];
  XRT_TRY(seat_meet(s, take_lists(c, s, m), t->fingerprint, 0));
  XRT_TRY(find_whole_sizes(&t->boundary, s, m));
  int64_t count = (int64_t)t->boundary.sizes.n;
  xrt_buffer sizes = {.device = &s->client->device,
                      .dtype = XRT_I64,
                      .rank = 1,
                      .dims = &count,
                      .data = m->sizes,
                      .size = (size_t)count * sizeof *m->sizes};
  m->arguments[t->boundary.arguments.n] = &sizes;
  watch w = c->watch;
  xrt_error *error = execute_watched(m->executable, m->arguments, m->results, &w, (observer){0});
  m->arguments[t->boundary.arguments.n] = NULL;
  return error;
}

// The caller gets the results of all devices or of none.
static void hand_over(void *context, bool has_failed) {
  const team_call *c = context;
  const team *t = c->whole->team;
  size_t n = t->boundary.results.n;
  for (size_t i = 0; i < n * t->mesh->seat_count; i++) {
    xrt_buffer **own = &t->members[i / n].results[i % n];
    if (!has_failed)
      c->results[i] = *own;
    else if (!c->results[i])
      xrt_buffer_release(*own);
    *own = NULL;
  }
}

static xrt_error *check_shards(const char *what, const void *list, size_t count, size_t each,
                               size_t devices) {
  if (count == each * devices) return check_list(list, count, what);
  return INVALID("expected %zu %s for each of %zu devices, got %zu in all", each, what, devices,
                 count);
}

xrt_error *team_execute(xrt_executable *e, xrt_buffer *const *arguments, size_t argument_count,
                        xrt_buffer **results, size_t result_count,
                        const xrt_execute_options *options) {
  xrt_mesh *mesh = e->team->mesh;
  xrt_execute_options o;
  xrt_error *error = read_options(options, &o, sizeof o, "xrt_execute_options");
  if (o.done) *o.done = NULL;
  if (!error && o.observe)
    error = error_new(XRT_UNSUPPORTED, "a call on a mesh cannot be profiled");
  if (!error)
    error = check_shards("arguments", arguments, argument_count, e->program.arguments.n,
                         mesh->seat_count);
  if (!error)
    error = check_shards("results", results, result_count, e->program.results.n, mesh->seat_count);
  if (error) return mesh_decline(mesh, error);
  team_call c = {e, arguments, results,
                 .watch = {.deadline = watch_deadline(o.timeout_nanoseconds),
                           .cancelled = &mesh->has_failed,
                           .should_stop = o.should_stop,
                           .context = o.context,
                           .caller = pthread_self()}};
  XRT_TRY(mesh_run(mesh, run_member, hand_over, &c));
  if (o.done) *o.done = event_ready();
  return NULL;
}
