// The description is built once, as JSON, and the text for people is read off it.
#include "api/explain.h"

#include "api/explain_shardings.h"
#include "codegen/gpu/plain.h"
#include "ir/print.h"
#include "kernel/measure.h"
#include "partition/exchange.h"

#include <cjson/cJSON.h>
#include <stdlib.h>
#include <string.h>

typedef struct describer {
  const plan *plan;
  const cpu_code *code; // or else `gpu`
  const gpu_code *gpu;
  arena *arena;
  uint32_t flags;
  cJSON *kernels;
  int kernel_count;
  bool failed; // memory ran out
} describer;

// Adds `item` to an object, or with no name to an array.
static cJSON *add(describer *d, cJSON *to, const char *name, cJSON *item) {
  if (name ? cJSON_AddItemToObject(to, name, item) : cJSON_AddItemToArray(to, item)) return item;
  cJSON_Delete(item);
  d->failed = true;
  return NULL;
}

static void add_string(describer *d, cJSON *to, const char *name, const char *string) {
  add(d, to, name, cJSON_CreateString(string));
}

static void add_types(describer *d, cJSON *to, const char *name, const ir_nodes *nodes) {
  cJSON *types = add(d, to, name, cJSON_CreateArray());
  vec_each (n, *nodes) add_string(d, types, NULL, ir_type_string(d->plan->graph, (*n)->type));
}

static void add_ops(describer *d, cJSON *ops, const stage *s) {
  if (s->purpose) add_string(d, ops, NULL, s->purpose);
  vec_each (n, s->nodes) add_string(d, ops, NULL, op_info((*n)->op)->name);
}

// On a GPU a stage may take several functions, in turn or by the sizes of the call.
static const char *functions_of(const describer *d, const kernel *k, const stage *s) {
  if (!d->gpu) return cpu_function_of(d->code, s)->name;
  text names = {.arena = d->arena};
  vec_each (task, *gpu_tasks_of(d->gpu, k)) {
    vec_each (own, task->stages)
      if (*own == s) text_add(&names, "%s%s", names.n ? ", " : "", task->function);
  }
  return text_string(&names);
}

static void add_launches(describer *d, cJSON *to, const kernel *k) {
  cJSON *launches = add(d, to, "launches", cJSON_CreateArray());
  vec_each (task, *gpu_tasks_of(d->gpu, k)) {
    cJSON *entry = add(d, launches, NULL, cJSON_CreateObject());
    add_string(d, entry, "function", task->function);
    add_string(d, entry, "kind", task_kind_name(task->kind));
    add_string(d, entry, "blocks", expr_string(task->blocks));
    add(d, entry, "threads", cJSON_CreateNumber(BLOCK_THREADS));
  }
  add(d, to, "plain_product", cJSON_CreateBool(find_plain_product(k, &(plain_product){0})));
}

static void add_stage(describer *d, cJSON *stages, const kernel *k, const stage *s) {
  cJSON *entry = add(d, stages, NULL, cJSON_CreateObject());
  add_string(d, entry, "function", functions_of(d, k, s));
  add_string(d, entry, "kind", stage_role(s));
  add_string(d, entry, "loops", stage_loops(d->arena, s));
  add_ops(d, add(d, entry, "ops", cJSON_CreateArray()), s);
  if (!(d->flags & XRT_EXPLAIN_IR)) return;
  text listing = {.arena = d->arena};
  stage_print(&listing, s);
  add_string(d, entry, "body", text_string(&listing));
}

static void add_kernel(describer *d, const kernel *k) {
  cJSON *entry = add(d, d->kernels, NULL, cJSON_CreateObject());
  add_string(d, entry, "rows", expr_string(k->rows));
  cJSON *ops = add(d, entry, "ops", cJSON_CreateArray());
  cJSON *stages = add(d, entry, "stages", cJSON_CreateArray());
  vec_each (s, k->stages) {
    add_ops(d, ops, *s);
    add_stage(d, stages, k, *s);
  }
  if (d->gpu) add_launches(d, entry, k);
  cJSON *locals = add(d, entry, "local_bytes_per_row", cJSON_CreateArray());
  vec_each (bytes, k->local_slots) add_string(d, locals, NULL, expr_string(*bytes));
}

// An exchange has a reason for each collective that it stands for.
static void add_call(describer *d, cJSON *entry, const ir_node *n) {
  add_string(d, entry, "function", ((const ir_callee *)n->data)->name);
  exchange e;
  if (!exchange_read(n, &e)) return;
  add_string(d, entry, "collective", e.kind);
  cJSON *reasons = add(d, entry, "reasons", cJSON_CreateArray());
  for (char *rest = arena_format(d->arena, "%s", e.reason); rest;)
    add_string(d, reasons, NULL, strsep(&rest, "\n"));
}

// The copy of a donated argument to its result is skipped when the two are one buffer.
static const char *step_name(const describer *d, const plan_step *step) {
  if (step->kind != PLAN_COPY) return plan_step_name(step->kind);
  const tensor *from = tensor_find(step->source), *to = tensor_find(step->target);
  vec_each (pair, d->plan->graph->donations)
    if (from->kind == TENSOR_ARGUMENT && from->index == (size_t)pair->argument &&
        to->kind == TENSOR_RESULT && to->index == (size_t)pair->result)
      return "donation";
  return plan_step_name(step->kind);
}

static void add_steps(describer *d, cJSON *steps, const plan_block *block) {
  vec_each (step, *block) {
    cJSON *entry = add(d, steps, NULL, cJSON_CreateObject());
    add_string(d, entry, "step", step_name(d, step));
    if (step->kind == PLAN_CALL) add_call(d, entry, step->node);
    if (step->target) add_string(d, entry, "bytes", expr_string(tensor_bytes(step->target)));
    if (step->kernel) {
      add(d, entry, "kernel", cJSON_CreateNumber(d->kernel_count++));
      add_kernel(d, step->kernel);
    }
    cJSON *blocks = step->blocks.n ? add(d, entry, "blocks", cJSON_CreateArray()) : NULL;
    vec_each (inner, step->blocks) add_steps(d, add(d, blocks, NULL, cJSON_CreateArray()), inner);
  }
}

static void add_memory(describer *d, cJSON *slots) {
  vec_each (slot, d->plan->slots) {
    const expr *bytes = tensor_bytes(slot->at[0]);
    vec_each (t, *slot) bytes = expr_max(bytes, tensor_bytes(*t));
    cJSON *entry = add(d, slots, NULL, cJSON_CreateObject());
    add_string(d, entry, "bytes", expr_string(bytes));
    add(d, entry, "tensors", cJSON_CreateNumber((double)slot->n));
  }
}

static xrt_error *add_listing(describer *d, cJSON *root, const char *name, cg_output output) {
  cg_bytes listing;
  XRT_TRY(d->gpu ? gpu_write(d->gpu, output, &listing) : cpu_write(d->code, output, &listing));
  add_string(d, root, name, listing.data);
  free(listing.data);
  return NULL;
}

static void add_shardings(describer *d, cJSON *to) {
  sharding_entries all = list_shardings(d->plan->graph);
  vec_each (each, all) {
    cJSON *entry = add(d, to, NULL, cJSON_CreateObject());
    add_string(d, entry, "value", each->value);
    add_string(d, entry, "type", each->type);
    add_string(d, entry, "sharding", each->sharding);
  }
}

static xrt_error *describe(describer *d, cJSON *root) {
  const plan *p = d->plan;
  add_string(d, root, "target", d->gpu ? d->gpu->target->name : d->code->target->name);
  add_types(d, root, "arguments", &p->graph->main->parameters);
  add_types(d, root, "results", &p->graph->main->results);
  add_shardings(d, add(d, root, "shardings", cJSON_CreateArray()));
  d->kernels = add(d, root, "kernels", cJSON_CreateArray());
  add_steps(d, add(d, root, "steps", cJSON_CreateArray()), &p->steps);
  cJSON *setup = add(d, root, "setup", cJSON_CreateArray());
  for (size_t i = 0; i < p->setup.n; i++)
    add_stage(d, setup, d->gpu ? d->gpu->setup.at[i].kernel : NULL, p->setup.at[i]);
  size_t functions = d->gpu ? d->gpu->functions.n : d->code->functions.n;
  add(d, root, "functions", cJSON_CreateNumber((double)functions));
  add_memory(d, add(d, root, "slots", cJSON_CreateArray()));
  if (d->flags & XRT_EXPLAIN_IR) {
    text graph = {.arena = d->arena};
    ir_print_graph(&graph, p->graph);
    add_string(d, root, "graph", text_string(&graph));
    XRT_TRY(add_listing(d, root, "llvm_ir", CG_LLVM_IR));
  }
  if (d->flags & XRT_EXPLAIN_ASSEMBLY) XRT_TRY(add_listing(d, root, "assembly", CG_ASSEMBLY));
  return d->failed ? error_out_of_memory() : NULL;
}

// For people

static const cJSON *field(const cJSON *object, const char *name) {
  return cJSON_GetObjectItemCaseSensitive(object, name);
}

static const char *string_field(const cJSON *object, const char *name) {
  return cJSON_GetStringValue(field(object, name));
}

static void print_strings(text *t, const char *before, const cJSON *strings, const char *after) {
  for (const cJSON *s = strings->child; s; s = s->next)
    text_add(t, "%s%s%s", s == strings->child ? before : ", ", s->valuestring,
             s->next ? "" : after);
}

static void print_stages(text *t, const cJSON *stages, int indent) {
  for (const cJSON *s = stages->child; s; s = s->next) {
    text_add(t, "%*s%s [%s] in %s", indent, "", string_field(s, "kind"), string_field(s, "loops"),
             string_field(s, "function"));
    print_strings(t, ": ", field(s, "ops"), "\n");
    if (field(s, "body")) text_add(t, "%s", string_field(s, "body"));
  }
}

static void print_steps(text *t, const cJSON *steps, const cJSON **next_kernel, int indent) {
  for (const cJSON *step = steps->child; step; step = step->next) {
    const cJSON *k = *next_kernel, *blocks = field(step, "blocks");
    if (field(step, "kernel")) {
      text_add(t, "%*skernel %d", indent, "", field(step, "kernel")->valueint);
      if (strcmp(string_field(k, "rows"), "1") != 0)
        text_add(t, ", %s rows", string_field(k, "rows"));
      print_strings(t, ", with locals of ", field(k, "local_bytes_per_row"), " bytes a row");
      text_add(t, "\n");
      print_stages(t, field(k, "stages"), indent + 2);
      *next_kernel = k->next;
      continue;
    }
    if (field(step, "collective")) {
      text_add(t, "%*s%s\n", indent, "", string_field(step, "collective"));
      for (const cJSON *reason = field(step, "reasons")->child; reason; reason = reason->next)
        text_add(t, "%*s%s\n", indent + 2, "", reason->valuestring);
      continue;
    }
    text_add(t, "%*s%s", indent, "", string_field(step, "step"));
    if (field(step, "function")) text_add(t, " @%s", string_field(step, "function"));
    if (field(step, "bytes")) text_add(t, " %s bytes", string_field(step, "bytes"));
    text_add(t, "\n");
    for (const cJSON *inner = blocks ? blocks->child : NULL; inner; inner = inner->next) {
      text_add(t, "%*s{\n", indent, "");
      print_steps(t, inner, next_kernel, indent + 2);
      text_add(t, "%*s}\n", indent, "");
    }
  }
}

static void print_description(text *t, const cJSON *root) {
  text_add(t, "target: %s\n", string_field(root, "target"));
  print_strings(t, "arguments: ", field(root, "arguments"), "\n");
  print_strings(t, "results: ", field(root, "results"), "\n");
  text_add(t, "kernels: %d\nfunctions: %d\n", cJSON_GetArraySize(field(root, "kernels")),
           field(root, "functions")->valueint);
  if (field(root, "shardings")->child) text_add(t, "\nshardings:\n");
  for (const cJSON *s = field(root, "shardings")->child; s; s = s->next)
    text_add(t, "  %s: %s %s\n", string_field(s, "value"), string_field(s, "type"),
             string_field(s, "sharding"));
  if (field(root, "setup")->child) text_add(t, "\nonce, at compile time:\n");
  print_stages(t, field(root, "setup"), 2);
  text_add(t, "\neach call:\n");
  print_steps(t, field(root, "steps"), &(const cJSON *){field(root, "kernels")->child}, 2);
  text_add(t, "\nmemory:%s\n", field(root, "slots")->child ? "" : " no slots");
  int number = 0;
  for (const cJSON *slot = field(root, "slots")->child; slot; slot = slot->next)
    text_add(t, "  slot %d: %s bytes, for %d of the temporaries\n", number++,
             string_field(slot, "bytes"), field(slot, "tensors")->valueint);
  static const char *const listings[] = {"graph", "llvm_ir", "assembly"};
  for (size_t i = 0; i < COUNT_OF(listings); i++)
    if (field(root, listings[i]))
      text_add(t, "\n%s:\n%s", listings[i], string_field(root, listings[i]));
}

static xrt_error *explain(describer d, char **out) {
  d.arena = d.plan->arena;
  cJSON *root = cJSON_CreateObject();
  xrt_error *error = describe(&d, root);
  text t = {.arena = d.arena};
  if (!error && (d.flags & XRT_EXPLAIN_JSON)) {
    char *json = cJSON_Print(root);
    if (json) text_add(&t, "%s\n", json);
    cJSON_free(json);
  } else if (!error) {
    print_description(&t, root);
  }
  cJSON_Delete(root);
  if (error) return error;
  *out = t.n ? strdup(t.at) : NULL;
  return *out ? NULL : error_out_of_memory();
}

xrt_error *explain_code(const cpu_code *code, uint32_t flags, char **out) {
  return explain((describer){.plan = code->plan, .code = code, .flags = flags}, out);
}

xrt_error *explain_gpu_code(const gpu_code *code, uint32_t flags, char **out) {
  return explain((describer){.plan = code->plan, .gpu = code, .flags = flags}, out);
}
