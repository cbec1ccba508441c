// The pipeline.
#include "api/compile.h"

#include "api/explain.h"
#include "api/link.h"
#include "api/variants.h"
#include "base/draft.h"
#include "codegen/cpu/map.h"
#include "codegen/gpu/map.h"
#include "codegen/gpu/plain.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "runtime/cuda/load.h"
#include "runtime/functions.h"

#include <string.h>
#include <sys/stat.h>

typedef struct compiler {
  ir_graph *graph;
  const char *dump_directory;
  cpu_target target;
  plan plan;
  bool lowered;
  int passes;
} compiler;

static xrt_error *dump(compiler *c, const char *pass) {
  text t = {.arena = &c->graph->arena};
  if (c->lowered)
    plan_print(&t, &c->plan);
  else
    ir_print_graph(&t, c->graph);
  const char *path = arena_format(t.arena, "%s/%02d-%s.ir", c->dump_directory, c->passes, pass);
  mkdir(c->dump_directory, 0777);
  draft d = draft_open(path, 0666);
  draft_write(&d, t.at, t.n);
  int fault = draft_finish(&d, false);
  return fault ? error_new(XRT_UNAVAILABLE, "cannot write %s: %s", path, strerror(fault)) : NULL;
}

static xrt_error *after_pass(compiler *c, const char *pass, xrt_error *outcome) {
  XRT_TRY(outcome);
  XRT_TRY(ir_check_resources(c->graph));
  c->passes++;
  if (c->dump_directory) XRT_TRY(dump(c, pass));
  return c->lowered ? NULL : error_prefix(ir_verify(c->graph), "after %s", pass);
}

static xrt_error *run_shared_passes(compiler *c, bool has_vectors) {
  enum { BYTES_A_NODE = 4 << 10 }; // twice what the hungriest pass takes for a deep network
  reserve_grow(c->graph->arena.reserve, c->graph->nodes.n * BYTES_A_NODE);
  XRT_TRY(after_pass(c, "import", NULL));
  XRT_TRY(after_pass(c, "simplify", simplify(c->graph)));
  XRT_TRY(after_pass(c, "layouts", choose_layouts(c->graph)));
  XRT_TRY(after_pass(c, "hoist", hoist_products(c->graph)));
  plan_init(&c->plan, c->graph);
  c->plan.has_vectors = has_vectors;
  c->lowered = true;
  XRT_TRY(after_pass(c, "fuse", lower(&c->plan)));
  return after_pass(c, "merge-maps", merge_maps(&c->plan));
}

static xrt_error *run_cpu_passes(compiler *c) {
  plan *p = &c->plan;
  XRT_TRY(run_shared_passes(c, true));
  if (!c->target.exact) XRT_TRY(after_pass(c, "winograd", cpu_winograd(p)));
  XRT_TRY(after_pass(c, "shape-loops", shape_loops(p)));
  XRT_TRY(after_pass(c, "map", cpu_map(p, &c->target)));
  XRT_TRY(after_pass(c, "remove-copies", remove_copies(p)));
  XRT_TRY(after_pass(c, "swap-carries", swap_carries(p)));
  XRT_TRY(after_pass(c, "share-copies", cpu_share_copies(p, &c->target)));
  XRT_TRY(after_pass(c, "group-rows", group_rows(p)));
  XRT_TRY(after_pass(c, "overlap", cpu_overlap(p)));
  XRT_TRY(after_pass(c, "generalise", cpu_generalise(p)));
  return after_pass(c, "plan-memory", plan_memory(p));
}

static xrt_error *open_compiler(compiler *c, ir_graph *g, const xrt_compile_options *options) {
  *c = (compiler){.graph = g, .dump_directory = options ? options->dump_directory : NULL};
  XRT_TRY(cpu_target_find(options ? options->target : NULL, &g->arena, &c->target));
  c->target.exact = options && options->exact;
  return NULL;
}

// Releases the executable after an error.
static xrt_error *finish(xrt_executable *e, const ir_graph *g, const compile_job *job,
                         xrt_error *error, xrt_executable **out) {
  if (!error && !job->for_file) error = executable_find_functions(e);
  if (!error) error = ir_check_resources(g);
  if (error) xrt_executable_release(e);
  *out = error ? NULL : e;
  return error;
}

xrt_error *compile_graph_for(xrt_client *client, ir_graph *g, const cpu_target *target,
                             compile_job *job, xrt_executable **out) {
  job = job ? job : arena_new(&g->arena, compile_job, 1);
  if (!target->runs_here && !job->for_file)
    return error_new(XRT_UNAVAILABLE, "this CPU cannot run code for the target \"%s\"",
                     target->name);
  compiler *c = arena_new(&g->arena, compiler, 1); // the job's code points into it
  *c = (compiler){.graph = g, .dump_directory = job->dump_directory, .target = *target};
  XRT_TRY(run_cpu_passes(c));
  cpu_code code = cpu_find_functions(&c->plan, &c->target);
  job->code = arena_copy(&g->arena, &code, sizeof code);
  xrt_executable *e = executable_create(client, g->arena.reserve);
  if (!e) return error_out_of_memory();
  xrt_error *error = (job->for_file ? keep_variants : load_variants)(e, &code, job->batch_sizes);
  return finish(e, g, job, error, out);
}

// For a GPU

static xrt_error *run_gpu_passes(compiler *c, const gpu_target *target, gpu_code *code) {
  plan *p = &c->plan;
  XRT_TRY(run_shared_passes(c, false));
  XRT_TRY(after_pass(c, "split-epilogues", split_epilogues(p, target)));
  XRT_TRY(after_pass(c, "shape-loops", shape_loops(p)));
  XRT_TRY(after_pass(c, "map", gpu_map(p)));
  XRT_TRY(after_pass(c, "remove-copies", remove_copies(p)));
  XRT_TRY(after_pass(c, "group-rows", gpu_group_rows(p)));
  XRT_TRY(after_pass(c, "schedule", gpu_schedule(code, p, target)));
  XRT_TRY(after_pass(c, "plan-memory", plan_memory(p)));
  return gpu_find_functions(code);
}

static xrt_error *find_gpu_target(const xrt_client *client, const xrt_compile_options *options,
                                  gpu_target *out) {
  const char *name = options ? options->target : NULL;
  XRT_TRY(gpu_target_find(name, name ? 0 : cuda_properties(client).capability, out));
  out->allow_tf32 = options && options->allow_tf32;
  return NULL;
}

xrt_error *compile_graph_for_gpu(xrt_client *client, ir_graph *g, const gpu_target *target,
                                 compile_job *job, xrt_executable **out) {
  job = job ? job : arena_new(&g->arena, compile_job, 1);
  if (!job->for_file && target->capability > cuda_properties(client).capability)
    return error_new(XRT_UNAVAILABLE, "this GPU cannot run code for the target \"%s\"",
                     target->name);
  compiler c = {.graph = g, .dump_directory = job->dump_directory};
  gpu_code code;
  XRT_TRY(run_gpu_passes(&c, target, &code));
  xrt_executable *e = executable_create(client, g->arena.reserve);
  if (!e) return error_out_of_memory();
  xrt_error *error = link_gpu_executable(e, &code);
  if (!error) error = ir_check_resources(g);
  if (!error && !job->for_file) error = cuda_load(e);
  return finish(e, g, job, error, out);
}

xrt_error *explain_graph_for_gpu(const xrt_client *client, ir_graph *g,
                                 const xrt_compile_options *options, uint32_t flags, char **out) {
  compiler c = {.graph = g, .dump_directory = options->dump_directory};
  gpu_target target;
  gpu_code code;
  XRT_TRY(find_gpu_target(client, options, &target));
  XRT_TRY(run_gpu_passes(&c, &target, &code));
  return explain_gpu_code(&code, flags, out);
}

// For the client's platform

static xrt_error *run_job(xrt_client *client, ir_graph *g, const xrt_compile_options *options,
                          compile_job *job, xrt_executable **out) {
  job->dump_directory = options->dump_directory;
  XRT_TRY(batch_sizes_parse(batch_sizes_text(options->batch_sizes), &g->arena, &job->batch_sizes));
  if (job->for_file ? gpu_target_is_named(options->target) : client->platform == PLATFORM_CUDA) {
    gpu_target target;
    XRT_TRY(find_gpu_target(client, options, &target));
    return compile_graph_for_gpu(client, g, &target, job, out);
  }
  compiler c;
  XRT_TRY(open_compiler(&c, g, options));
  if (job->for_file) cpu_target_make_portable(&c.target);
  return compile_graph_for(client, g, &c.target, job, out);
}

xrt_error *compile_graph_keeping(xrt_client *client, ir_graph *g,
                                 const xrt_compile_options *options, const cpu_code **code,
                                 xrt_executable **out) {
  compile_job job = {0};
  xrt_error *error = run_job(client, g, options, &job, out);
  *code = job.code;
  return error;
}

xrt_error *compile_graph(xrt_client *client, ir_graph *g, const xrt_compile_options *options,
                         xrt_executable **out) {
  return run_job(client, g, options ? options : &(xrt_compile_options){0}, &(compile_job){0}, out);
}

xrt_error *compile_graph_for_file(xrt_client *client, ir_graph *g,
                                  const xrt_compile_options *options, xrt_executable **out) {
  return run_job(client, g, options, &(compile_job){.for_file = true}, out);
}

xrt_error *default_target(const xrt_client *client, arena *a, const char **out) {
  gpu_target for_gpu = {0};
  cpu_target for_cpu = {0};
  bool is_gpu = client->platform == PLATFORM_CUDA;
  XRT_TRY(is_gpu ? find_gpu_target(client, NULL, &for_gpu) : cpu_target_find(NULL, a, &for_cpu));
  *out = is_gpu ? for_gpu.name : for_cpu.name;
  return NULL;
}

xrt_error *explain_graph(ir_graph *g, const xrt_compile_options *options, uint32_t flags,
                         char **out) {
  compiler c;
  XRT_TRY(open_compiler(&c, g, options));
  XRT_TRY(run_cpu_passes(&c));
  cpu_code code = cpu_find_functions(&c.plan, &c.target);
  return explain_code(&code, flags, out);
}
