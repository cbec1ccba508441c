// The way from a program's bytes to a graph, and the signature of its entry function.
#include "import/import.h"

#include "import/export.h"
#include "import/translate.h"

#include <string.h>

// The reader's choice, or else @main, or else the only public function.
static const mlir_op *find_entry(translator *t) {
  if (t->module->entry) return t->module->entry;
  const char *only = NULL;
  size_t n_public = 0;
  for (size_t i = 0; i < t->module->body.ops.n; i++) {
    const mlir_op *op = t->module->body.ops.at[i];
    const char *name = mlir_string(mlir_find(&op->attributes, "sym_name"));
    const char *visibility = mlir_string(mlir_find(&op->attributes, "sym_visibility"));
    if (!name || strcmp(op->name, "func.func") != 0) continue;
    if (strcmp(name, "main") == 0) return find_function(t, name);
    if (visibility && strcmp(visibility, "public") != 0) continue;
    only = name;
    n_public++;
  }
  return find_function(t, n_public == 1 ? only : "main");
}

// Each `?` is a symbol of its own, until the checks merge them.
static const ir_node *free_argument(translator *t, const mlir_type *type) {
  ir_graph *g = t->b->graph;
  size_t parameter = t->b->region->parameters.n;
  ir_sizes dims = {.n = type->rank};
  for (int k = 0; k < dims.n; k++) {
    if (type->dims[k] != MLIR_DYNAMIC) {
      dims.at[k] = ir_int(t->b, type->dims[k]);
      continue;
    }
    const char *name = arena_format(t->arena, "arg%zu_dim%d", parameter, k);
    dims.at[k] = expr_symbol(&g->exprs, name, 0, EXPR_MAX_SIZE);
    vec_push(&g->arena, &g->symbols,
             (ir_symbol){dims.at[k], SYMBOL_DIMENSION, parameter, .position = (size_t)k});
  }
  return ir_parameter(t->b, complex_stored_type(t->b, type->dtype, dims));
}

static const ir_node *bound_argument(ir_builder *b, const mlir_type *type,
                                     const import_binding *binding, size_t index) {
  if (binding->dtype != type->dtype) {
    const char *given = xrt_dtype_name(binding->dtype);
    return ir_fail(b, XRT_INVALID_ARGUMENT, "expected bound argument %zu to be %s, got %s", index,
                   xrt_dtype_name(type->dtype), given ? given : "an unknown type");
  }
  if (binding->rank != (size_t)type->rank)
    return ir_fail(b, XRT_INVALID_ARGUMENT, "expected bound argument %zu to have rank %d, got %zu",
                   index, type->rank, binding->rank);
  ir_sizes dims = {.n = type->rank};
  for (int k = 0; k < dims.n; k++) {
    int64_t expected = type->dims[k] == MLIR_DYNAMIC ? max_i64(binding->dims[k], 0) : type->dims[k];
    if (binding->dims[k] != expected)
      return ir_fail(b, XRT_INVALID_ARGUMENT,
                     "expected bound argument %zu dimension %d to be %lld, got %lld", index, k,
                     (long long)expected, (long long)binding->dims[k]);
    dims.at[k] = ir_int(b, expected);
  }
  return ir_constant(b, complex_stored_type(b, type->dtype, dims), binding->data);
}

// JAX marks an argument that its caller gives up, and may name the result that takes its place.
static void note_mark(ir_graph *g, const mlir_attr *notes, size_t parameter) {
  const mlir_attr *result = mlir_find(notes, "tf.aliasing_output");
  const mlir_attr *donor = mlir_find(notes, "jax.buffer_donor");
  if (result || (donor && donor->integer))
    vec_push(&g->arena, &g->marks,
             (xrt_donation){(int64_t)parameter, result ? result->integer : -1});
}

static ir_nodes entry_arguments(translator *t, const mlir_op *entry,
                                const import_options *options) {
  mlir_types types = leaves_of(t, entry->regions.at[0].parameters);
  for (size_t i = types.n; i < options->binding_count; i++)
    if (options->bindings[i].data)
      ir_fail(t->b, XRT_INVALID_ARGUMENT, "argument %zu is bound, but the program takes %zu", i,
              types.n);
  ir_graph *g = t->b->graph;
  ir_nodes arguments = {0};
  for (size_t i = 0; i < types.n && expect_supported(t->b, types.at[i]); i++) {
    const mlir_type *type = types.at[i];
    bool is_bound = i < options->binding_count && options->bindings[i].data;
    const ir_node *x =
        is_bound ? bound_argument(t->b, type, &options->bindings[i], i) : free_argument(t, type);
    if (!is_bound && types.n == entry->regions.at[0].parameters.n)
      note_mark(g, mlir_at(mlir_find(&entry->attributes, "arg_attrs"), i), g->complex_parameters.n);
    if (!is_bound) vec_push(&g->arena, &g->complex_parameters, is_complex(type));
    complex_node z = is_complex(type) ? complex_deinterleave(t->b, x) : complex_from_real(x);
    vec_push(t->arena, &arguments, z.re);
    if (z.im) vec_push(t->arena, &arguments, z.im);
  }
  return arguments;
}

static ir_nodes entry_results(translator *t, const mlir_op *entry, ir_nodes flat) {
  ir_graph *g = t->b->graph;
  ir_nodes results = {0};
  mlir_types types = result_leaves(t, entry);
  for (size_t i = 0, at = 0; i < types.n && !ir_failed(t->b); i++) {
    const ir_node *x = flat.at[at++];
    if (is_complex(types.at[i])) x = complex_interleave(t->b, (complex_node){x, flat.at[at++]});
    vec_push(&g->arena, &g->complex_results, is_complex(types.at[i]));
    vec_push(t->arena, &results, x);
  }
  return results;
}

// For each tensor among `types`, its part of the sharding that the entry's `list` gives it.
static const ir_sharding **boundary_shardings(translator *t, const mlir_op *entry, const char *list,
                                              mlir_types types) {
  VEC(const ir_sharding *) all = {0};
  for (size_t i = 0; i < types.n; i++) {
    const ir_sharding *s = read_sharding(t, mlir_at(mlir_find(&entry->attributes, list), i));
    mlir_types leaves = types.at[i]->leaves;
    for (size_t k = 0; k < leaves.n; k++) vec_push(t->arena, &all, leaf_sharding(t, s, leaves, k));
  }
  return all.at;
}

static void keep_boundary_shardings(translator *t, const mlir_op *entry,
                                    const import_options *options) {
  ir_graph *g = t->b->graph;
  if (ir_failed(t->b) || !g->shardings.n) return;
  mlir_types types = {0};
  vec_each (value, entry->regions.at[0].parameters) vec_push(t->arena, &types, value->type);
  const ir_sharding **all = boundary_shardings(t, entry, "arg_attrs", types);
  for (size_t i = 0; all && g->parameter_shardings.n < g->complex_parameters.n; i++)
    if (i >= options->binding_count || !options->bindings[i].data)
      vec_push(&g->arena, &g->parameter_shardings, all[i]);
  types = mlir_find(&entry->attributes, "function_type")->type->parts;
  all = boundary_shardings(t, entry, "res_attrs", types);
  for (size_t i = 0; all && i < g->complex_results.n; i++)
    vec_push(&g->arena, &g->result_shardings, all[i]);
}

static xrt_error *translate_module(ir_graph *g, const mlir_module *module,
                                   const import_options *options, arena *scratch) {
  ir_builder b;
  translator t;
  ir_builder_init(&b, g);
  translator_init(&t, &b, module, scratch);
  ir_nodes results = {0};
  const mlir_op *entry = find_entry(&t);
  if (entry && expect_affordable(&t, entry)) {
    b.location = (ir_location){entry->line, entry->column, NULL, entry->file};
    results = inline_function(&t, entry, entry_arguments(&t, entry, options));
    results = entry_results(&t, entry, results);
    keep_boundary_shardings(&t, entry, options);
    if (__builtin_mul_overflow(module_count(&t, "mhlo.num_replicas"),
                               module_count(&t, "mhlo.num_partitions"), &g->device_count))
      g->device_count = INT64_MAX;
  }
  xrt_error *error = ir_finish(&b, results.at, results.n);
  if (!error) error = symbols_merge(&t.symbols, options->batch);
  translator_free(&t);
  return error;
}

static mlir_reader *reader_for(const void *program, size_t size) {
  if (mlir_is_bytecode(program, size)) return mlir_read_bytecode;
  return mlir_is_export(program, size) ? mlir_read_export : mlir_parse_text;
}

xrt_error *import_program(ir_graph *g, const void *program, size_t size,
                          const import_options *options) {
  static const import_options defaults = {0};
  arena scratch = arena_scratch(&g->arena);
  mlir_module module;
  mlir_reader *reader = reader_for(program, size);
  xrt_error *error = reader(g->name, program, size, &scratch, &g->arena, &module);
  if (!error) error = translate_module(g, &module, options ? options : &defaults, &scratch);
  arena_free(&scratch);
  return error;
}

// The signature alone

// With symbolic sizes, JAX's @main only checks them, and the names are in the function that it
// calls. NOLINTNEXTLINE(misc-no-recursion): `calls` limits it
static const char *parameter_name(translator *t, const mlir_region *body, size_t index, int calls) {
  if (index >= body->names.n) return NULL;
  if (body->names.at[index] || calls == 0) return body->names.at[index];
  vec_each (op, body->ops) {
    const char *callee = mlir_string(mlir_find(&(*op)->attributes, "callee"));
    if (!callee || (strcmp(callee, "main") != 0 && strcmp(callee, "_wrapped_jax_export_main") != 0))
      continue;
    const mlir_op *function = find_function(t, callee);
    for (size_t k = 0; function && k < (*op)->operands.n; k++)
      if ((*op)->operands.at[k].id == body->parameters.at[index].id)
        return parameter_name(t, &function->regions.at[0], k, calls - 1);
  }
  return NULL;
}

static void list_arguments(translator *t, const mlir_op *entry, import_arguments *out) {
  const mlir_region *body = &entry->regions.at[0];
  mlir_types types = leaves_of(t, body->parameters);
  for (size_t i = 0; i < types.n && expect_supported(t->b, types.at[i]); i++) {
    const mlir_type *type = types.at[i];
    const char *name = types.n == body->names.n ? parameter_name(t, body, i, 2) : NULL;
    vec_push(t->arena, out,
             (import_argument){name, type->dtype, (size_t)type->rank, .dims = type->dims});
  }
  const jax_export *export = t->module->export;
  if (!export || export->trees.n != out->n || export->arguments.n != out->n) return;
  for (size_t i = 0; i < out->n; i++) {
    out->at[i].tree = export->trees.at[i];
    out->at[i].is_dropped = true;
  }
  vec_each (kept, export->kept) out->at[*kept].is_dropped = false;
}

xrt_error *import_signature(ir_graph *g, const void *program, size_t size, import_arguments *out) {
  mlir_module module;
  XRT_TRY(reader_for(program, size)(g->name, program, size, &g->arena, &g->arena, &module));
  ir_builder b;
  translator t;
  ir_builder_init(&b, g);
  translator_init(&t, &b, &module, &g->arena);
  const mlir_op *entry = find_entry(&t);
  if (entry) list_arguments(&t, entry, out);
  translator_free(&t);
  return b.error;
}
