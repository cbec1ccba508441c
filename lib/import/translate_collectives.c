// The collectives, and the manual regions that they are written in.
#include "import/translate.h"
#include "ir/collective.h"
#include "ir/rewrite.h"

#include <string.h>

// Device r * partitions + p runs partition p of replica r.
typedef struct grid {
  int64_t replicas, partitions;
} grid;

static grid grid_of(site *s) {
  grid g = {module_count(s->t, "mhlo.num_replicas"), module_count(s->t, "mhlo.num_partitions")};
  if (g.replicas >= 1 && g.partitions >= 1 && g.replicas <= IR_MOST_DEVICES / g.partitions)
    return g;
  ir_fail(s->b, XRT_UNSUPPORTED, "expected from 1 to %d devices", IR_MOST_DEVICES);
  return (grid){1, 1};
}

// Groups

// What the numbers in an op's groups count, and who takes part together.
typedef enum group_mode { OF_REPLICAS, OF_PARTITIONS, OF_WHOLE_REPLICAS, OF_DEVICES } group_mode;

static group_mode mode_of(site *s, collective_kind kind) {
  const mlir_attr *channel = mlir_find(s->attributes, "channel_handle");
  if (read_integer(s, channel ? channel : s->attributes, channel ? "handle" : "channel_id", 0) <= 0)
    return OF_REPLICAS;
  if (kind > COLLECTIVE_REDUCE_SCATTER) return OF_PARTITIONS;
  const mlir_attr *is_global = mlir_find(s->attributes, "use_global_device_ids");
  return is_global && (is_global->kind != ATTR_INTEGER || is_global->integer) ? OF_DEVICES
                                                                              : OF_WHOLE_REPLICAS;
}

// The groups as they are written. None stands for one of all `count`.
static void read_groups(site *s, collective *c, int64_t count) {
  bool is_permute = c->kind == COLLECTIVE_PERMUTE;
  const char *name = is_permute ? "source_target_pairs" : "replica_groups";
  const mlir_attr *attr = mlir_find(s->attributes, name);
  int64_t *ids = arena_new(s->t->arena, int64_t, 2 * (size_t)count);
  bool is_table = attr && attr->kind == ATTR_ELEMENTS && attr->type->rank == 2;
  int n = is_table ? mlir_integers(attr, ids, 2 * (int)count) : -1;
  for (int i = 0; i < n; i++)
    if (ids[i] < 0 || ids[i] >= count) n = -1;
  if (n < 0)
    ir_fail(s->b, XRT_INVALID_PROGRAM,
            "expected %s to be a table of distinct numbers below %lld: the module's "
            "mhlo.num_replicas and mhlo.num_partitions count its devices",
            name, (long long)count);
  c->group_size = n > 0 ? attr->type->dims[1] : is_permute ? 2 : count;
  if (n == 0 && !is_permute)
    for (; n < count; n++) ids[n] = n;
  c->groups = (int_list){ids, n < 0 ? 0 : (size_t)n};
}

static collective read_collective(site *s, collective_kind kind) {
  grid g = grid_of(s);
  group_mode mode = mode_of(s, kind);
  int64_t all = g.replicas * g.partitions;
  int64_t count = mode == OF_DEVICES ? all : mode == OF_PARTITIONS ? g.partitions : g.replicas;
  collective c = {.kind = kind};
  read_groups(s, &c, count);
  size_t n = c.groups.n, size = (size_t)c.group_size, copies = (size_t)(all / count);
  int64_t *devices = arena_new(s->t->arena, int64_t, n * copies);
  for (size_t copy = 0; copy < copies; copy++) {
    for (size_t i = 0; i < n; i++) {
      size_t at =
          mode == OF_WHOLE_REPLICAS ? (i / size * copies + copy) * size + i % size : copy * n + i;
      devices[at] = mode == OF_PARTITIONS ? (int64_t)copy * count + c.groups.at[i]
                                          : c.groups.at[i] * (int64_t)copies + (int64_t)copy;
    }
  }
  c.groups = (int_list){devices, n * copies};
  if (mode == OF_WHOLE_REPLICAS) c.group_size *= (int64_t)copies;
  return c;
}

// Collectives. One of several operands, or of complex ones, is as many as it has tensors.

static bool gives_as_many(site *s) {
  return expect_length(s->b, (int)s->n_out, (int)s->n_in, "results");
}

static void apply_to_each(site *s, const collective *c) {
  for (size_t i = 0; gives_as_many(s) && i < s->n_in; i++)
    s->out[i] = ir_collective(s->b, c, s->in[i], NULL);
}

static int64_t read_dimension(site *s, const char *name) {
  return read_integer(s, s->attributes, name, REQUIRED);
}

static void all_gather(site *s) {
  collective c = read_collective(s, COLLECTIVE_ALL_GATHER);
  c.concat_axis = read_dimension(s, "all_gather_dim");
  apply_to_each(s, &c);
}

static void all_to_all(site *s) {
  collective c = read_collective(s, COLLECTIVE_ALL_TO_ALL);
  c.split_axis = read_dimension(s, "split_dimension");
  c.concat_axis = read_dimension(s, "concat_dimension");
  if (read_dimension(s, "split_count") != c.group_size)
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected split_count to be the size of a group, %lld",
            (long long)c.group_size);
  apply_to_each(s, &c);
}

static void broadcast(site *s) {
  collective c = read_collective(s, COLLECTIVE_BROADCAST);
  if (read_integer(s, s->attributes, "has_dynamic_root", 0))
    ir_fail(s->b, XRT_UNSUPPORTED, "a root that is chosen at run time is not supported");
  apply_to_each(s, &c);
}

static void permute(site *s) {
  collective c = read_collective(s, COLLECTIVE_PERMUTE);
  apply_to_each(s, &c);
}

// Each device's tensor, or its share of it, along a new first axis.
static const ir_node *stack_terms(ir_builder *b, collective c, const ir_node *x) {
  ir_sizes dims = ir_sizes_join(&(ir_sizes){1, {ir_int(b, 1)}}, &x->type->dims);
  c.kind = c.kind == COLLECTIVE_ALL_REDUCE ? COLLECTIVE_ALL_GATHER : COLLECTIVE_ALL_TO_ALL;
  c.split_axis = c.split_axis < 0 || c.split_axis >= IR_MAX_RANK ? -1 : c.split_axis + 1;
  return ir_collective(b, &c, ir_reshape(b, x, &dims), NULL);
}

// A region that is no plain op has no identity to start from. So the fold carries a flag beside its
// `n` values, and takes the first term as it is.
static const ir_region *skipping_start(site *s, const ir_region *combine, size_t n) {
  ir_builder *b = s->b;
  ir_nodes values = new_nodes(s->t, 2 * n), out = new_nodes(s->t, n + 1);
  const ir_node *has_begun = NULL;
  ir_open(b);
  for (size_t side = 0; side < 2; side++) {
    for (size_t i = 0; i < n; i++)
      values.at[side * n + i] = ir_parameter(b, combine->parameters.at[side * n + i]->type);
    out.at[n] = ir_parameter(b, ir_scalar_type(b, XRT_BOOL));
    if (side == 0) has_begun = out.at[n];
  }
  ir_inline(b, combine, values.at, out.at);
  for (size_t i = 0; i < n; i++) out.at[i] = ir_select(b, has_begun, out.at[i], values.at[n + i]);
  return ir_close(b, out.at, out.n);
}

static void fold_terms(site *s, const collective *c, const ir_region *combine, const ir_node **xs,
                       size_t n) {
  ir_builder *b = s->b;
  if (!expect_combiner(b, combine, xs, n)) return;
  ir_nodes terms = new_nodes(s->t, n + 1), starts = new_nodes(s->t, n + 1);
  for (size_t i = 0; i < n; i++) terms.at[i] = stack_terms(b, *c, xs[i]);
  terms.at[n] = ir_splat(b, ir_tensor(b, XRT_BOOL, &terms.at[0]->type->dims), true);
  for (size_t i = 0; i <= n; i++) starts.at[i] = ir_scalar(b, ir_dtype(terms.at[i]), 0);
  const ir_node *folded =
      ir_reduce(b, terms.at, starts.at, n + 1, ir_axes_range(0, 1), skipping_start(s, combine, n));
  for (size_t i = 0; i < n; i++) xs[i] = ir_get(b, folded, i);
}

static void reduce_each(site *s, collective c) {
  const ir_region *combine = scalar_region(s, region_of(s, 0));
  size_t n = combine->results.n; // 2 for complex numbers
  if (!gives_as_many(s)) return;
  if (n == 0 || s->n_in % n || combine->parameters.n != 2 * n) {
    ir_fail(s->b, XRT_INVALID_PROGRAM, "expected a region that combines two elements");
    return;
  }
  for (size_t i = 0; i < s->n_in; i++)
    s->out[i] = ir_convert(s->b, s->in[i], ir_dtype(combine->results.at[i % n]));
  bool is_by_part = fold_width(combine, n) == 1;
  for (size_t i = 0; i < s->n_in && !ir_failed(s->b); i += is_by_part ? 1 : n) {
    c.op = is_by_part ? ir_region_monoid(fold_region(s->b, combine, n > 1, i % n)) : OP_COUNT;
    if (c.op == OP_COUNT)
      fold_terms(s, &c, combine, s->out + i, n);
    else
      s->out[i] = ir_collective(s->b, &c, s->out[i], NULL);
  }
}

static void all_reduce(site *s) { reduce_each(s, read_collective(s, COLLECTIVE_ALL_REDUCE)); }

static void reduce_scatter(site *s) {
  collective c = read_collective(s, COLLECTIVE_REDUCE_SCATTER);
  c.split_axis = read_dimension(s, "scatter_dimension");
  reduce_each(s, c);
}

static const ir_node *own_number(site *s) {
  const ir_node *device =
      ir_collective(s->b, &(collective){.kind = COLLECTIVE_DEVICE_ID}, NULL, NULL);
  const ir_node *partitions = ir_scalar(s->b, XRT_U32, (scalar)grid_of(s).partitions);
  return ir_binary(s->b, s->rule->op, device, partitions);
}

// Manual regions

// `axes` has each manual axis in quotes, or is NULL if all are manual.
static collective border(site *s, collective_kind kind, const ir_sharding *sharding,
                         const char *axes, int rank) {
  int64_t *parts = arena_new(s->t->arena, int64_t, rank);
  for (int k = 0; k < rank; k++) {
    parts[k] = 1;
    if (!sharding || sharding->kind != SHARDING_TILED || (size_t)k >= sharding->dims.n) continue;
    vec_each (split, sharding->dims.at[k].splits) {
      const char *name = sharding->mesh->axes.at[split->axis].name;
      if (!axes || strstr(axes, arena_format(s->t->arena, "\"%s\"", name))) parts[k] *= split->size;
    }
  }
  return (collective){kind, .sharding = sharding, .parts = {parts, (size_t)rank},
                      .is_nested = s->t->manual_depth > 0};
}

// A size that went in as b and comes out is b again, and not a multiple of its share.
static const ir_node *leave(site *s, const collective *c, const ir_node *x) {
  ir_sizes dims = ir_collective_dims(s->b, c, x);
  for (int k = 0; k < dims.n; k++) {
    const expr *whole = table_get(&s->t->divided_sizes, dims.at[k]->id);
    if (whole) dims.at[k] = whole;
  }
  return ir_collective(s->b, c, x, &dims);
}

static const ir_node *enter(site *s, const collective *c, const ir_node *x) {
  const ir_node *block = ir_collective(s->b, c, x, NULL);
  for (int k = 0; !ir_failed(s->b) && s->b->region->depth == 0 && k < ir_rank(x); k++)
    table_put(&s->t->divided_sizes, expr_scale(ir_dim(block, k), c->parts.at[k])->id, ir_dim(x, k));
  return block;
}

static void cross(site *s, collective_kind kind, const char *list, mlir_values values,
                  const ir_node **nodes) {
  const char *axes = mlir_string(mlir_find(s->attributes, "manual_axes"));
  const ir_sharding *all = read_named_sharding(s->t, s->attributes, list);
  mlir_types leaves = leaves_of(s->t, values);
  if (!axes || !all) ir_fail(s->b, XRT_INVALID_PROGRAM, "expected manual_axes and %s", list);
  for (size_t i = 0; i < leaves.n && !ir_failed(s->b); i++) {
    const ir_sharding *own = leaf_sharding(s->t, all, leaves, i);
    collective c = border(s, kind, own, axes, leaves.at[i]->rank);
    for (size_t part = flat_count(leaves.at[i]); part > 0; part--, nodes++)
      if (own) *nodes = (kind == COLLECTIVE_TO_LOCAL ? enter : leave)(s, &c, *nodes);
  }
}

static void manual_computation(site *s) {
  const mlir_region *body = region_of(s, 0);
  cross(s, COLLECTIVE_TO_LOCAL, "in_shardings", s->op->operands, s->in);
  if (ir_failed(s->b)) return;
  s->t->manual_depth++;
  ir_nodes results = inline_region(s->t, body, (ir_nodes){s->in, s->n_in, s->n_in});
  s->t->manual_depth--;
  if (!expect_length(s->b, (int)results.n, (int)s->n_out, "results")) return;
  for (size_t i = 0; i < s->n_out; i++) s->out[i] = results.at[i];
  cross(s, COLLECTIVE_TO_GLOBAL, "out_shardings", s->op->results, s->out);
}

// XLA's own form of the borders. The operand of the first has just been given its sharding.

static void full_to_shard(site *s) {
  for (size_t i = 0; gives_as_many(s) && i < s->n_in; i++) {
    const ir_sharding *sharding = ir_sharding_of(s->b->graph, s->in[i]);
    collective c = border(s, COLLECTIVE_TO_LOCAL, sharding, NULL, ir_rank(s->in[i]));
    s->out[i] = enter(s, &c, s->in[i]);
  }
}

static void shard_to_full(site *s) {
  const ir_sharding *sharding = read_sharding(s->t, s->attributes);
  for (size_t i = 0; gives_as_many(s) && i < s->n_in; i++) {
    collective c = border(s, COLLECTIVE_TO_GLOBAL, sharding, NULL, ir_rank(s->in[i]));
    s->out[i] = leave(s, &c, s->in[i]);
  }
}

#define FLAT(name, function)                                                                       \
  { name, ANY_COUNT, .to_nodes = (function), .on_complex = COMPLEX_FLAT }

const op_rule collective_rules[] = {
    FLAT("all_gather", all_gather),
    FLAT("all_reduce", all_reduce),
    FLAT("all_to_all", all_to_all),
    FLAT("collective_broadcast", broadcast),
    FLAT("collective_permute", permute),
    FLAT("reduce_scatter", reduce_scatter),
    FLAT("sdy.manual_computation", manual_computation),
    FLAT("@SPMDFullToShardShape", full_to_shard),
    FLAT("@SPMDShardToFullShape", shard_to_full),
    {"partition_id", 0, own_number, .op = OP_REM},
    {"replica_id", 0, own_number, .op = OP_DIV},
    {0},
};
