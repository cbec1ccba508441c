// Walks regions and calls, finds each op's rule, and holds results to their declared types.
#include "import/translate.h"

#include "ir/print.h"

#include <string.h>

// Rules, functions and meshes, by name

typedef struct entry {
  const char *name;
  const void *value;
} entry;

static bool has_name(const void *member, const void *name) {
  return strcmp(((const entry *)member)->name, name) == 0;
}

static const void *look_up(const table *names, const char *name) {
  const entry *e = table_find(names, hash_bytes(0, name, strlen(name)), has_name, name);
  return e ? e->value : NULL;
}

static void enter(table *names, const char *name, const void *value) {
  if (!value) return;
  const entry *e = arena_copy(names->arena, &(entry){name, value}, sizeof *e);
  table_insert(names, hash_bytes(0, name, strlen(name)), e);
}

static const ir_node *translate_elementwise(site *s) {
  ir_op op = s->rule->op;
  return s->n_in == 1 ? ir_unary(s->b, op, s->in[0]) : ir_binary(s->b, op, s->in[0], s->in[1]);
}

// The op table gives most elementwise ops their StableHLO names.
static void enter_elementwise_rules(translator *t) {
  for (ir_op op = 0; op < OP_COUNT; op++) {
    const ir_op_info *info = op_info(op);
    bool is_comparison = op_is(op, PREDICATE) && info->operands == 2;
    if (!op_is(op, ELEMENTWISE) || op_is(op, RETYPES) || info->operands > 2 || is_comparison)
      continue;
    op_rule rule = {info->name, info->operands, translate_elementwise, .op = op};
    if (op == OP_NEG || op == OP_ADD || op == OP_SUB) rule.on_complex = COMPLEX_BY_PART;
    enter(&t->rules, rule.name, arena_copy(t->arena, &rule, sizeof rule));
  }
}

static void enter_definitions(translator *t) {
  for (size_t i = 0; i < t->module->body.ops.n; i++) {
    const mlir_op *op = t->module->body.ops.at[i];
    const char *name = mlir_string(mlir_find(&op->attributes, "sym_name"));
    if (name && strcmp(op->name, "sdy.mesh") == 0 && !look_up(&t->meshes, name))
      enter(&t->meshes, name, mlir_string(mlir_find(&op->attributes, "mesh")));
    if (!name || strcmp(op->name, "func.func") != 0) continue;
    if (look_up(&t->functions, name)) {
      t->b->location = (ir_location){op->line, op->column, NULL, op->file};
      ir_fail(t->b, XRT_INVALID_PROGRAM, "@%s is defined twice", name);
      return;
    }
    enter(&t->functions, name, op);
  }
}

const op_rule *const rule_lists[] = {
    math_rules,       movement_rules, sum_rules,        control_rules, algebra_rules, signal_rules,
    statistics_rules, device_rules,   collective_rules, own_rules,     NULL};

void translator_init(translator *t, ir_builder *b, const mlir_module *module, arena *scratch) {
  *t = (translator){.b = b, .arena = scratch, .module = module};
  t->rules.arena = t->complex_rules.arena = t->functions.arena = t->shardings.arena = scratch;
  t->meshes.arena = t->divided_sizes.arena = scratch;
  t->values = arena_try_alloc(scratch, module->n_values * sizeof *t->values);
  if (!t->values && !b->error) b->error = error_out_of_memory();
  sizes_reader_init(&t->sizes, b, scratch);
  symbols_init(&t->symbols, b, scratch);
  enter_elementwise_rules(t);
  for (size_t i = 0; rule_lists[i]; i++)
    for (const op_rule *rule = rule_lists[i]; rule->name; rule++)
      enter(&t->rules, rule->name, rule);
  for (const op_rule *rule = complex_rules; rule->name; rule++)
    enter(&t->complex_rules, rule->name, rule);
  enter_definitions(t);
}

void translator_free(translator *t) { symbols_free(&t->symbols); }

const op_rule *find_rule(const translator *t, const char *name) { return look_up(&t->rules, name); }

const char *mesh_named(const translator *t, const char *name) { return look_up(&t->meshes, name); }

const mlir_op *function_named(const translator *t, const char *name) {
  return name ? look_up(&t->functions, name) : NULL;
}

const mlir_op *find_function(translator *t, const char *name) {
  const mlir_op *function = function_named(t, name);
  if (function && function->regions.n == 1 && function->regions.at[0].ops.n) return function;
  ir_fail(t->b, XRT_INVALID_PROGRAM, "the function @%s is not defined", name ? name : "");
  return NULL;
}

// Types

ir_nodes new_nodes(translator *t, size_t n) {
  ir_nodes nodes = {arena_new(t->arena, const ir_node *, n), n, n};
  for (size_t i = 0; i < n; i++) nodes.at[i] = t->b->poison;
  return nodes;
}

static void add_leaves(translator *t, mlir_types *to, const mlir_type *type) {
  if (!spend_work(t, type->leaves.n)) return;
  for (size_t i = 0; i < type->leaves.n; i++) vec_push(t->arena, to, type->leaves.at[i]);
}

mlir_types leaves_of(translator *t, mlir_values values) {
  if (values.n == 1) return values.at[0].type->leaves;
  mlir_types leaves = {0};
  vec_each (value, values) add_leaves(t, &leaves, value->type);
  return leaves;
}

size_t flat_count(const mlir_type *type) {
  size_t n = type->leaves.n;
  vec_each (leaf, type->leaves) n += is_complex(*leaf);
  return n;
}

static mlir_types split_complex(translator *t, mlir_types leaves) {
  bool has_complex = false;
  vec_each (leaf, leaves) has_complex |= is_complex(*leaf);
  if (!has_complex) return leaves;
  mlir_types flat = {0};
  vec_each (leaf, leaves) {
    mlir_type *part = arena_copy(t->arena, *leaf, sizeof *part);
    part->dtype = dtype_part(part->dtype);
    for (int i = 0; i <= is_complex(*leaf); i++) vec_push(t->arena, &flat, part);
  }
  return flat;
}

// As leaves_of, with the complex ones split.
static mlir_types flatten_values(translator *t, mlir_values values) {
  return split_complex(t, leaves_of(t, values));
}

bool expect_supported(ir_builder *b, const mlir_type *type) {
  if (type->kind != TYPE_TENSOR)
    ir_fail(b, XRT_UNSUPPORTED, "the type %s is not supported", type->name);
  return !ir_failed(b);
}

static const char *type_string(translator *t, const mlir_type *type) {
  text out = {.arena = t->arena};
  text_add(&out, "%s[", dtype_of(type->dtype)->name);
  for (int k = 0; k < type->rank; k++) {
    if (k) text_add(&out, ",");
    if (type->dims[k] == MLIR_DYNAMIC)
      text_add(&out, "?");
    else
      text_add(&out, "%lld", (long long)type->dims[k]);
  }
  text_add(&out, "]");
  return text_string(&out);
}

// A size that is declared static, where the node's is symbolic, is a requirement.
static const ir_node *conform(translator *t, const ir_node *x, const mlir_type *type,
                              const char *what) {
  if (!expect_supported(t->b, type)) return t->b->poison;
  bool agrees = ir_dtype(x) == type->dtype && ir_rank(x) == type->rank;
  bool is_vaguer = false;
  for (int k = 0; agrees && k < type->rank; k++) {
    if (type->dims[k] == MLIR_DYNAMIC || expr_is(ir_dim(x, k), type->dims[k])) continue;
    agrees = !expr_is_constant(ir_dim(x, k));
    is_vaguer = true;
  }
  if (!agrees)
    return ir_fail(t->b, XRT_INVALID_PROGRAM, "expected the %s to be %s, got %s", what,
                   type_string(t, type), ir_type_string(t->b->graph, x->type));
  if (!is_vaguer) return x;
  ir_sizes dims = x->type->dims;
  for (int k = 0; k < dims.n; k++)
    if (type->dims[k] != MLIR_DYNAMIC) dims.at[k] = ir_int(t->b, type->dims[k]);
  return ir_conform(t->b, x, &dims, what);
}

static ir_nodes conform_all(translator *t, ir_nodes nodes, mlir_types types, const char *what) {
  if (nodes.n != types.n)
    ir_fail(t->b, XRT_INVALID_PROGRAM, "expected %zu %ss, got %zu", types.n, what, nodes.n);
  ir_nodes result = new_nodes(t, types.n);
  for (size_t i = 0; i < types.n && !ir_failed(t->b); i++)
    result.at[i] = conform(t, nodes.at[i], types.at[i], what);
  return result;
}

// Values

static void bind(translator *t, mlir_values values, ir_nodes nodes) {
  if (ir_failed(t->b)) return;
  vec_each (value, values) {
    size_t n = flat_count(value->type);
    t->values[value->id] = (ir_nodes){nodes.at, n, n};
    nodes.at += n;
  }
}

static ir_nodes read_operands(translator *t, mlir_values operands) {
  size_t n = 0;
  vec_each (value, operands) {
    if (!t->values[value->id].at)
      ir_fail(t->b, XRT_INVALID_PROGRAM, "an operand is defined outside the function");
    n += t->values[value->id].n;
  }
  if (!spend_work(t, n + 1)) return new_nodes(t, 0);
  ir_nodes nodes = new_nodes(t, n);
  n = 0;
  vec_each (value, operands)
    vec_each (node, t->values[value->id]) nodes.at[n++] = *node;
  return nodes;
}

// Ops

static bool holds_complex(mlir_values values) {
  vec_each (value, values)
    if (flat_count(value->type) != value->type->leaves.n) return true;
  return false;
}

void apply_rule(site *s, const op_rule *rule) {
  if (s->has_flat_complex && rule->on_complex != COMPLEX_FLAT) {
    const op_rule *stand_in = look_up(&s->t->complex_rules, rule->name);
    apply_to_complex(s, stand_in ? stand_in : rule);
    return;
  }
  s->rule = rule;
  if (rule->operands != ANY_COUNT) expect_length(s->b, (int)s->n_in, rule->operands, "operands");
  if (rule->to_node) expect_length(s->b, (int)s->n_out, 1, "result");
  if (ir_failed(s->b)) return;
  if (rule->to_node)
    s->out[0] = rule->to_node(s);
  else
    rule->to_nodes(s);
}

static const op_rule *rule_for(const translator *t, const char *name) {
  static const char dialect[] = "stablehlo.";
  if (strncmp(name, dialect, sizeof dialect - 1) != 0)
    return strchr(name, '.') ? find_rule(t, name) : NULL;
  return find_rule(t, name + sizeof dialect - 1);
}

static void translate_op(translator *t, const mlir_op *op) {
  const op_rule *rule = rule_for(t, op->name);
  // A node's location outlives the tree, so it takes the rule's name.
  t->b->location = (ir_location){op->line, op->column, rule ? rule->name : NULL, op->file};
  if (!rule) {
    ir_fail(t->b, XRT_UNSUPPORTED, "the op %s is not supported", op->name);
    return;
  }
  spend_work(t, attribute_work(op));
  mlir_types declared = flatten_values(t, op->results);
  vec_each (type, declared) expect_supported(t->b, *type);
  ir_nodes in = read_operands(t, op->operands);
  ir_nodes out = new_nodes(t, declared.n);
  site s = {t,
            t->b,
            rule,
            op,
            &op->attributes,
            in.at,
            out.at,
            declared.at,
            in.n,
            out.n,
            .has_flat_complex =
                !ir_failed(t->b) && (holds_complex(op->operands) || holds_complex(op->results))};
  apply_rule(&s, rule);
  for (size_t i = 0; i < out.n; i++) out.at[i] = conform(t, out.at[i], declared.at[i], "result");
  shard_values(t, &op->attributes, leaves_of(t, op->results), out.at);
  bind(t, op->results, out);
}

// Regions and functions

static bool is_return(const mlir_op *op) {
  return strcmp(op->name, "stablehlo.return") == 0 || strcmp(op->name, "func.return") == 0 ||
         strcmp(op->name, "sdy.return") == 0;
}

ir_nodes inline_region(translator *t, const mlir_region *region, ir_nodes arguments) {
  if (!region->ops.n || !is_return(region->ops.at[region->ops.n - 1]))
    ir_fail(t->b, XRT_INVALID_PROGRAM, "expected a region to end with a return");
  if (t->depth == IMPORT_MAX_DEPTH)
    ir_fail(t->b, XRT_UNSUPPORTED, "calls and regions are nested more than %d deep",
            IMPORT_MAX_DEPTH);
  if (ir_failed(t->b)) return new_nodes(t, 0);

  ir_location outer = t->b->location;
  mlir_types types = flatten_values(t, region->parameters);
  bind(t, region->parameters, conform_all(t, arguments, types, "argument"));
  t->depth++;
  size_t last = region->ops.n - 1;
  for (size_t i = 0; i < last && !ir_failed(t->b); i++) translate_op(t, region->ops.at[i]);
  t->depth--;
  t->b->location = outer;
  return read_operands(t, region->ops.at[last]->operands);
}

// JAX passes each of its dimension variables to inner functions, under its name.
static void name_sizes(translator *t, const mlir_op *function, ir_nodes arguments) {
  const mlir_attr *all = mlir_find(&function->attributes, "arg_attrs");
  if (arguments.n != function->regions.at[0].parameters.n) return;
  for (size_t i = 0; i < arguments.n; i++) {
    const char *name = mlir_string(mlir_find(mlir_at(all, i), "jax.global_constant"));
    const ir_node *x = arguments.at[i];
    if (name && name[0] && ir_rank(x) == 0 && dtype_is(ir_dtype(x), CLASS_SIGNED))
      symbols_name(&t->symbols, name, sizes_read(&t->sizes, x, 0));
  }
}

mlir_types result_leaves(translator *t, const mlir_op *function) {
  const mlir_attr *signature = mlir_find(&function->attributes, "function_type");
  mlir_types leaves = {0};
  if (!signature || signature->kind != ATTR_TYPE || signature->type->kind != TYPE_FUNCTION) {
    ir_fail(t->b, XRT_INVALID_PROGRAM, "expected a function to have a function_type");
    return leaves;
  }
  mlir_types parts = signature->type->parts;
  vec_each (part, parts) add_leaves(t, &leaves, *part);
  return leaves;
}

static void shard_boundary(translator *t, const mlir_op *function, ir_nodes arguments,
                           ir_nodes results) {
  if (ir_failed(t->b)) return;
  mlir_types types = {0};
  vec_each (value, function->regions.at[0].parameters) vec_push(t->arena, &types, value->type);
  shard_each(t, function, "arg_attrs", types, arguments.at);
  types = mlir_find(&function->attributes, "function_type")->type->parts;
  shard_each(t, function, "res_attrs", types, results.at);
}

ir_nodes inline_function(translator *t, const mlir_op *function, ir_nodes arguments) {
  vec_each (caller, t->calls)
    if (*caller == function)
      ir_fail(t->b, XRT_UNSUPPORTED, "@%s calls itself, and recursion is not supported",
              mlir_string(mlir_find(&function->attributes, "sym_name")));
  spend_work(t, attribute_work(function));
  name_sizes(t, function, arguments);
  vec_push(t->arena, &t->calls, function);
  const mlir_region *body = &function->regions.at[0];
  ir_nodes results = inline_region(t, body, arguments);
  t->calls.n--;

  ir_location outer = t->b->location;
  const mlir_op *last = body->ops.at[body->ops.n - 1];
  t->b->location = (ir_location){last->line, last->column, "return", last->file};
  results = conform_all(t, results, split_complex(t, result_leaves(t, function)), "result");
  t->b->location = outer;
  shard_boundary(t, function, arguments, results);
  return results;
}

const mlir_region *region_of(site *s, size_t index) {
  if (index < s->op->regions.n) return &s->op->regions.at[index];
  ir_fail(s->b, XRT_INVALID_PROGRAM, "expected %zu regions, got %zu", index + 1, s->op->regions.n);
  return NULL;
}

static ir_nodes open_scalar_region(site *s, const mlir_region *region) {
  ir_open(s->b);
  mlir_types types = region ? flatten_values(s->t, region->parameters) : (mlir_types){0};
  ir_nodes parameters = new_nodes(s->t, types.n);
  for (size_t i = 0; i < types.n && expect_supported(s->b, types.at[i]); i++)
    parameters.at[i] = ir_parameter(s->b, ir_scalar_type(s->b, types.at[i]->dtype));
  return parameters;
}

const ir_region *scalar_region(site *s, const mlir_region *region) {
  ir_nodes nodes = open_scalar_region(s, region);
  if (region) nodes = inline_region(s->t, region, nodes);
  return ir_close(s->b, nodes.at, nodes.n);
}

const ir_region *comparator_region(site *s, const mlir_region *region) {
  ir_nodes nodes = open_scalar_region(s, region);
  mlir_types types = region ? leaves_of(s->t, region->parameters) : (mlir_types){0};
  // The sort gives both real parts and then both imaginary ones; the source wants whole numbers.
  for (size_t i = 0, at = 0; i + 1 < types.n && !ir_failed(s->b); i += 2) {
    if (is_complex(types.at[i]) && is_complex(types.at[i + 1])) {
      const ir_node *right = nodes.at[at + 1];
      nodes.at[at + 1] = nodes.at[at + 2];
      nodes.at[at + 2] = right;
    }
    at += flat_count(types.at[i]) + flat_count(types.at[i + 1]);
  }
  if (region) nodes = inline_region(s->t, region, nodes);
  return ir_close(s->b, nodes.at, nodes.n);
}

const ir_region *called_region(site *s) {
  const mlir_attr *callee = mlir_at(mlir_find(s->attributes, "called_computations"), 0);
  const mlir_op *function = find_function(s->t, mlir_string(callee));
  ir_nodes nodes = open_scalar_region(s, function ? &function->regions.at[0] : NULL);
  if (function) nodes = inline_function(s->t, function, nodes);
  return ir_close(s->b, nodes.at, nodes.n);
}
