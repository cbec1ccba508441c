// Gives an export's module the signature of the function that was exported.
//
// The module's @main takes the index of a platform, if there are several, and then only the
// arguments that it uses. So calls go through a new function that takes them all and calls @main.
#include "import/export.h"

#include <string.h>

static const mlir_op *find_main(const mlir_module *module) {
  for (size_t i = 0; i < module->body.ops.n; i++) {
    const mlir_op *op = module->body.ops.at[i];
    const char *name = mlir_string(mlir_find(&op->attributes, "sym_name"));
    if (name && strcmp(name, "main") == 0 && op->regions.n == 1) return op;
  }
  return NULL;
}

typedef struct entry_writer {
  arena *tree;
  mlir_module *module;
  const mlir_op *main;
  mlir_region body;
  mlir_attr parameter_attributes; // a list
} entry_writer;

static mlir_op *new_op(entry_writer *w, const char *name) {
  mlir_op *op = arena_new(w->tree, mlir_op, 1);
  *op = (mlir_op){name, w->main->line, w->main->column, .file = w->main->file};
  op->attributes.kind = ATTR_DICTIONARY;
  return op;
}

static mlir_op *add_op(entry_writer *w, const char *name) {
  mlir_op *op = new_op(w, name);
  vec_push(w->tree, &w->body.ops, op);
  return op;
}

static void set(entry_writer *w, mlir_op *op, const char *name, mlir_attr value) {
  const mlir_attr *copy = arena_copy(w->tree, &value, sizeof value);
  vec_push(w->tree, &op->attributes.items, (mlir_item){name, copy});
}

static mlir_value add_value(entry_writer *w, mlir_values *to, const mlir_type *type) {
  mlir_value value = {w->module->n_values++, type};
  vec_push(w->tree, to, value);
  return value;
}

static bool is_index(const mlir_type *type) {
  return type->kind == TYPE_TENSOR && type->rank == 0 && dtype_is(type->dtype, CLASS_SIGNED);
}

static mlir_value add_index(entry_writer *w, const mlir_type *type, int index) {
  scalar *data = arena_new(w->tree, scalar, 1);
  scalar_store(type->dtype, data, scalar_from_int(type->dtype, index));
  mlir_op *op = add_op(w, "stablehlo.constant");
  set(w, op, "value", (mlir_attr){ATTR_ELEMENTS, .type = type, .data = data, .is_splat = true});
  return add_value(w, &op->results, type);
}

// One that is kept has the name and the attributes that it has in @main.
static void describe_parameter(entry_writer *w, bool is_kept, size_t position) {
  static const mlir_attr none = {.kind = ATTR_DICTIONARY};
  const mlir_region *own = &w->main->regions.at[0];
  const mlir_attr *attributes = mlir_at(mlir_find(&w->main->attributes, "arg_attrs"), position);
  vec_push(w->tree, &w->body.names,
           is_kept && position < own->names.n ? own->names.at[position] : NULL);
  vec_push(w->tree, &w->parameter_attributes.items,
           (mlir_item){NULL, is_kept && attributes ? attributes : &none});
}

// Adds the entry's parameters, and returns what to pass for `taken`, which are those of @main.
static mlir_values add_parameters(entry_writer *w, const jax_export *export, mlir_values taken) {
  mlir_values passed = {0};
  if (export->platform >= 0)
    vec_push(w->tree, &passed, add_index(w, taken.at[0].type, export->platform));
  for (size_t i = 0, next = 0; i < export->arguments.n; i++) {
    bool is_kept = next < export->kept.n && export->kept.at[next] == i;
    const mlir_type *type = is_kept ? taken.at[passed.n].type : export->arguments.at[i];
    mlir_value parameter = add_value(w, &w->body.parameters, type);
    describe_parameter(w, is_kept, passed.n);
    if (is_kept) vec_push(w->tree, &passed, parameter);
    next += is_kept;
  }
  return passed;
}

// False if the module does not fit the export.
static bool add_entry(arena *tree, mlir_module *module, const jax_export *export) {
  entry_writer w = {.tree = tree,
                    .module = module,
                    .main = find_main(module),
                    .parameter_attributes.kind = ATTR_LIST};
  if (!w.main) return false;
  const mlir_attr *signature = mlir_find(&w.main->attributes, "function_type");
  mlir_values taken = w.main->regions.at[0].parameters;
  bool has_index = export->platform >= 0;
  if (!signature || signature->kind != ATTR_TYPE || taken.n != has_index + export->kept.n ||
      (has_index && !is_index(taken.at[0].type)))
    return false;

  mlir_values passed = add_parameters(&w, export, taken);
  mlir_op *call = add_op(&w, "func.call");
  set(&w, call, "callee", (mlir_attr){ATTR_STRING, .string = "main"});
  call->operands = passed;
  vec_each (type, signature->type->parts) add_value(&w, &call->results, *type);
  add_op(&w, "func.return")->operands = call->results;

  mlir_op *entry = new_op(&w, "func.func");
  set(&w, entry, "function_type", *signature);
  set(&w, entry, "arg_attrs", w.parameter_attributes);
  const mlir_attr *result_attributes = mlir_find(&w.main->attributes, "res_attrs");
  if (result_attributes) set(&w, entry, "res_attrs", *result_attributes);
  vec_push(tree, &entry->regions, w.body);
  module->entry = entry;
  module->export = arena_copy(tree, export, sizeof *export);
  return true;
}

xrt_error *mlir_read_export(const char *name, const void *bytes, size_t size, arena *tree,
                            arena *constants, mlir_module *out) {
  jax_export export;
  XRT_TRY(jax_export_read(name, bytes, size, tree, &export));
  const char *inner = arena_format(tree, "%s: the StableHLO in it", name);
  XRT_TRY(mlir_read_bytecode(inner, export.module, export.module_size, tree, constants, out));
  if (add_entry(tree, out, &export)) return NULL;
  return error_new(XRT_INVALID_PROGRAM,
                   "%s: the JAX export is damaged: it lists %s%zu arguments, and its StableHLO has "
                   "no @main that takes those",
                   name, export.platform >= 0 ? "a platform index and " : "", export.kept.n);
}
