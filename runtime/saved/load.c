#include "runtime/saved/load.h"

#include "runtime/cuda/load.h"
#include "runtime/functions.h"
#include "runtime/saved/describe.h"
#include "runtime/saved/relocate.h"
#include "runtime/saved/targets.h"

#include <stdio.h>
#include <stdlib.h>

// Choosing the code

static const char *wanted_target(const xrt_client *client, const xrt_compile_options *o) {
  const char *name = o->target;
  if (!name && client->platform == PLATFORM_CPU) name = getenv("XRT_CPU_TARGET");
  return name && *name ? name : NULL;
}

static xrt_error *no_code(const xrt_client *client, const saved_file *f, const char *wanted) {
  char list[128] = "";
  for (size_t i = 0; i < f->header->section_count; i++) {
    const saved_section *s = &f->sections[i];
    if (s->kind != SECTION_CODE) continue;
    if (s->format != CODE_FORMAT)
      return error_new(XRT_UNAVAILABLE,
                       "XRT %.32s compiled its code in format %u, and XRT " XRT_VERSION
                       " runs format %d",
                       f->header->release, s->format, CODE_FORMAT);
    snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", *list ? ", " : "", s->target);
  }
  if (wanted && target_merit(client, wanted))
    return error_new(XRT_UNAVAILABLE, "it has code for %s, and none for %s", list, wanted);
  return error_new(XRT_UNAVAILABLE, "it has code for %s, and %s lacks the instructions of %s", list,
                   client->device.name,
                   wanted              ? wanted
                   : strchr(list, ',') ? "each"
                                       : list);
}

static xrt_error *choose_code(const xrt_client *client, const saved_file *f,
                              const xrt_compile_options *o, size_t *section) {
  if (o->hot_calls && client->platform == PLATFORM_CPU)
    return error_new(XRT_UNSUPPORTED, "the option hot_calls makes new code");
  const char *wanted = wanted_target(client, o);
  int best = 0;
  for (size_t i = 0; i < f->header->section_count; i++) {
    const saved_section *s = &f->sections[i];
    if (s->kind != SECTION_CODE || s->format != CODE_FORMAT) continue;
    int merit = wanted && strcmp(wanted, s->target) != 0 ? 0 : target_merit(client, s->target);
    if (merit > best) best = merit, *section = i;
  }
  return best ? NULL : no_code(client, f, wanted);
}

// Loading it

static xrt_error *cpu_load_variants(xrt_executable *e) {
  const program *p = &e->program;
  if (!p->code.n) return saved_damage("it has no machine code");
  e->general.functions = arena_new(&e->arena, stage_function *, p->function_count);
  XRT_TRY(relocate_code(&p->code.at[0], p->function_count, &e->general));
  for (const program_code *code = p->code.at + 1; code < p->code.at + p->code.n; code++) {
    variant *v =
        variant_create(&e->general, p->function_count, code->least_batch, code->most_batch);
    if (!v) return error_out_of_memory();
    executable_add_variant(e, v);
    XRT_TRY(relocate_code(code, p->function_count, v));
  }
  return NULL;
}

static void close_file(void *f) { saved_close(f); }

static xrt_error *fill_executable(xrt_executable *e, saved_file *f, size_t section) {
  executable_own(e, f, close_file);
  XRT_TRY(read_program(f, section, &e->arena, &e->program));
  XRT_TRY(executable_find_functions(e));
  if (e->client->platform == PLATFORM_CUDA) return cuda_load(e);
  vec_each (constant, e->program.constants) e->mapped_bytes += f->is_shared ? constant->size : 0;
  return cpu_load_variants(e);
}

// Takes over the file.
static xrt_error *load_code(xrt_client *client, saved_file *f, size_t section,
                            xrt_executable **out) {
  reserve r;
  xrt_error *error = reserve_open(&r);
  xrt_executable *e = error ? NULL : executable_create(client, &r);
  if (!e) saved_close(f);
  error = e ? fill_executable(e, f, section) : error_out_of_memory();
  if (!error && r.tapped) error = error_out_of_memory();
  if (error)
    xrt_executable_release(e);
  else
    *out = e;
  reserve_close(&r);
  return error;
}

// Takes over the file.
static xrt_error *load(xrt_client *client, saved_file *f, const xrt_compile_options *o,
                       xrt_executable **out) {
  size_t section = 0;
  xrt_error *why = choose_code(client, f, o, &section);
  if (!why) return load_code(client, f, section, out);
  xrt_error *error = compile_saved_source(client, f, o, why, out);
  saved_close(f);
  return error;
}

// The ways in

static const char *fixed_option(const xrt_compile_options *o) {
  for (size_t i = 0; i < o->bound_count; i++)
    if (o->bound[i]) return "bound arguments";
  if (o->batch) return "batch symbol";
  if (o->batch_sizes) return "batch sizes";
  if (o->donation_count || o->donate_marked) return "donations";
  return o->exact || o->allow_tf32 ? "precision" : NULL;
}

static xrt_error *read_load_options(const xrt_client *client, const xrt_compile_options *given,
                                    xrt_compile_options *out) {
  XRT_TRY(read_compile_options(given, out));
  if (!client) return error_new(XRT_INVALID_ARGUMENT, "expected a client, got NULL");
  if (out->mesh) return error_new(XRT_UNSUPPORTED, "a saved program cannot be put on a mesh");
  if (!fixed_option(out)) return NULL;
  return error_new(XRT_INVALID_ARGUMENT, "a saved program's %s cannot be changed: save it again",
                   fixed_option(out));
}

xrt_error *load_saved_bytes(xrt_client *client, const void *bytes, size_t size,
                            const xrt_compile_options *options, xrt_executable **out) {
  xrt_compile_options o;
  XRT_TRY(read_load_options(client, options, &o));
  saved_file *f;
  xrt_error *error = saved_open_bytes(bytes, size, &f);
  return error_prefix(f ? load(client, f, &o, out) : error, "%s", o.name ? o.name : "program");
}

xrt_error *xrt_load(xrt_client *client, const char *path, const xrt_compile_options *options,
                    xrt_executable **out) {
  if (!out) return error_new(XRT_INVALID_ARGUMENT, "expected a place for the result, got NULL");
  *out = NULL;
  if (!path) return error_new(XRT_INVALID_ARGUMENT, "expected a path, got NULL");
  xrt_compile_options o;
  XRT_TRY(read_load_options(client, options, &o));
  saved_file *f;
  xrt_error *error = saved_open(path, &f);
  return error_prefix(f ? load(client, f, &o, out) : error, "%s", o.name ? o.name : path);
}
