// Saving a program, and compiling again what a saved file was made from.
#include "api/compile.h"
#include "api/source.h"
#include "base/float_mode.h"
#include "runtime/executable.h"
#include "runtime/saved/describe.h"
#include "runtime/saved/load.h"

// The source. Every later release must read what these functions have ever written: a new field
// needs a new SOURCE_FORMAT, and is absent from older ones.

typedef struct bound_value {
  xrt_dtype dtype; // 0 if the argument is not bound
  VEC(int64_t) dims;
  program_bytes elements;
} bound_value;

typedef struct recipe {
  program_bytes program;
  const char *name, *batch, *batch_sizes;
  uint64_t allow_tf32, exact, donate_marked;
  VEC(xrt_donation) donations;
  VEC(bound_value) bound;
} recipe;

static void describe_bound_value(codec *c, bound_value *v) {
  NUMBER(v->dtype);
  LIST(v->dims, describe_i64);
  PART(v->elements, describe_bytes);
}

static void describe_donation(codec *c, xrt_donation *d) {
  NUMBER(d->argument);
  NUMBER(d->result);
}

static void describe_recipe(codec *c, recipe *r) {
  PART(r->program, describe_bytes);
  STRING(r->name);
  STRING(r->batch);
  STRING(r->batch_sizes);
  NUMBER(r->allow_tf32);
  NUMBER(r->exact);
  NUMBER(r->donate_marked);
  LIST(r->donations, describe_donation);
  LIST(r->bound, describe_bound_value);
}

_Static_assert(sizeof(xrt_compile_options) == offsetof(xrt_compile_options, mesh) + 8,
               "a new option that changes the code belongs in the recipe too");

// Saving

typedef struct saver {
  xrt_client *client; // the caller's
  xrt_client *host;   // runs the compiler
  program_bytes program;
  xrt_compile_options options;
  reserve reserve;
  arena arena;
  saved_writer writer;
  VEC(source *) sources; // the writer borrows from these two
  VEC(xrt_executable *) executables;
} saver;

static xrt_error *add_recipe(saver *s, const import_binding *bindings) {
  const xrt_compile_options *o = &s->options;
  recipe r = {s->program,
              o->name,
              o->batch,
              batch_sizes_text(o->batch_sizes),
              o->allow_tf32,
              o->exact,
              .donate_marked = o->donate_marked};
  for (size_t i = 0; i < o->donation_count; i++) vec_push(&s->arena, &r.donations, o->donations[i]);
  for (size_t i = 0; i < o->bound_count; i++) {
    bound_value v = {bindings[i].dtype,
                     .elements = {bindings[i].data, xrt_buffer_size(o->bound[i])}};
    for (size_t k = 0; k < bindings[i].rank; k++) vec_push(&s->arena, &v.dims, bindings[i].dims[k]);
    vec_push(&s->arena, &r.bound, v);
  }
  codec writer = codec_for_writing(&s->writer), *c = &writer;
  PART(r, describe_recipe);
  return codec_end_writing(c, SECTION_SOURCE, SOURCE_FORMAT, NULL);
}

static xrt_error *add_target(saver *s, const char *target) {
  source *read = NULL;
  xrt_error *error = read_source(s->client, s->program.data, s->program.size, &s->options, &read);
  vec_push(&s->arena, &s->sources, read);
  XRT_TRY(error);
  read->options.target = target;
  xrt_executable *e;
  XRT_TRY(compile_graph_for_file(s->host, &read->graph, &read->options, &e));
  vec_push(&s->arena, &s->executables, e);
  return write_program(&s->writer, &e->program, target);
}

static xrt_error *add_targets(saver *s) {
  const char *list = s->options.target;
  if (!list || !*list) XRT_TRY(default_target(s->client, &s->arena, &list));
  for (;; list++) {
    list += strspn(list, " ");
    const char *target = arena_format(&s->arena, "%.*s", (int)strcspn(list, ", "), list);
    list += strlen(target);
    list += strspn(list, " ");
    if (!*target || (*list && *list != ','))
      return error_new(XRT_INVALID_ARGUMENT, "expected targets such as \"avx2,sm_90\", got \"%s\"",
                       s->options.target);
    XRT_TRY(add_target(s, target));
    if (!*list) return NULL;
  }
}

static xrt_error *save(saver *s, const char *path) {
  if (s->options.hot_calls)
    return error_new(XRT_INVALID_ARGUMENT, "hot_calls is not saved: give it to xrt_load");
  XRT_TRY(reserve_open(&s->reserve));
  s->arena.reserve = &s->reserve;
  s->writer.arena = &s->arena;
  if (s->client->platform == PLATFORM_CPU)
    client_retain(s->host = s->client);
  else
    XRT_TRY(xrt_client_create(NULL, &s->host));
  XRT_TRY(add_targets(s));
  XRT_TRY(add_recipe(s, s->sources.at[0]->bindings));
  return s->reserve.tapped ? error_out_of_memory() : saved_write(&s->writer, path);
}

xrt_error *xrt_save(xrt_client *client, const void *bytes, size_t size,
                    const xrt_compile_options *options, const char *path) {
  if (!client) return error_new(XRT_INVALID_ARGUMENT, "expected a client, got NULL");
  if (!path || !*path) return error_new(XRT_INVALID_ARGUMENT, "expected a path to save to");
  saver s = {.client = client, .program = {bytes, size}};
  XRT_TRY(read_compile_options(options, &s.options));
  if (s.options.mesh) return error_new(XRT_UNSUPPORTED, "a program for a mesh cannot be saved");
  uint64_t mode = float_mode_enter();
  xrt_error *error = save(&s, path);
  float_mode_leave(mode);
  vec_each (e, s.executables) xrt_executable_release(*e);
  vec_each (read, s.sources) free_source(*read);
  arena_free(&s.arena);
  reserve_close(&s.reserve);
  xrt_client_release(s.host);
  return error;
}

// Compiling again

static xrt_error *read_recipe(const saved_file *f, arena *a, recipe *out) {
  for (size_t i = 0; i < f->header->section_count; i++) {
    if (f->sections[i].kind != SECTION_SOURCE || f->sections[i].format > SOURCE_FORMAT) continue;
    codec reader = codec_for_reading(f, i, a), *c = &reader;
    PART(*out, describe_recipe);
    return codec_end_reading(c);
  }
  return error_new(XRT_UNSUPPORTED,
                   "XRT " XRT_VERSION " cannot read the source that XRT %.32s saved",
                   f->header->release);
}

static xrt_error *lend_value(xrt_client *client, const bound_value *v, xrt_buffer **out) {
  xrt_host_array array = {.struct_size = sizeof array,
                          .data = v->elements.data,
                          .dtype = v->dtype,
                          .use = XRT_HOST_BORROW,
                          .rank = v->dims.n,
                          .dims = v->dims.at};
  XRT_TRY(xrt_buffer_from_host(&client->device, &array, out));
  return xrt_buffer_size(*out) == v->elements.size ? NULL
                                                   : saved_damage("a weight has the wrong size");
}

static xrt_error *follow_recipe(xrt_client *client, const recipe *r, xrt_compile_options o,
                                arena *a, xrt_executable **out) {
  if (is_saved_file(r->program.data, r->program.size))
    return saved_damage("its source is no program");
  xrt_buffer **bound = arena_try_alloc(a, r->bound.n * sizeof(xrt_buffer *));
  if (!bound) return error_out_of_memory();
  xrt_error *error = NULL;
  for (size_t i = 0; i < r->bound.n && !error; i++)
    if (r->bound.at[i].dtype) error = lend_value(client, &r->bound.at[i], &bound[i]);
  o.name = r->name;
  o.bound = bound;
  o.bound_count = r->bound.n;
  o.batch = r->batch;
  o.batch_sizes = r->batch_sizes;
  o.allow_tf32 = r->allow_tf32;
  o.exact = r->exact;
  o.donations = r->donations.at;
  o.donation_count = r->donations.n;
  o.donate_marked = r->donate_marked;
  if (!error) error = xrt_compile(client, r->program.data, r->program.size, &o, out);
  for (size_t i = 0; i < r->bound.n; i++) xrt_buffer_release(bound[i]);
  return error;
}

xrt_error *compile_saved_source(xrt_client *client, const saved_file *f,
                                const xrt_compile_options *options, xrt_error *why,
                                xrt_executable **out) {
  xrt_error_release(why);
  arena a = {0};
  recipe r = {0};
  xrt_error *error = read_recipe(f, &a, &r);
  if (!error) error = follow_recipe(client, &r, *options, &a, out);
  arena_free(&a);
  return error;
}
