// The builder's state: errors, types, regions and leaves.
#include "ir/builder.h"

#include "ir/intern.h"
#include "ir/print.h"
#include "ir/require.h"

#include <string.h>

// What ir_close puts back.
struct ir_open_region {
  ir_region *region;
  const ir_region *home;
};

static void start(ir_builder *b, ir_graph *g, ir_region *region) {
  *b = (ir_builder){.graph = g, .region = region, .checked = {.arena = &g->arena}};
  const float zero = 0;
  const ir_type *type = intern_tensor(g, XRT_F32, &(ir_sizes){0});
  b->poison = intern_node(g, (ir_node){.op = OP_CONSTANT, .type = type, .data = &zero});
}

void ir_builder_init(ir_builder *b, ir_graph *g) {
  start(b, g, arena_new(&g->arena, ir_region, 1));
}

void ir_builder_resume(ir_builder *b, ir_graph *g) {
  start(b, g, (ir_region *)g->main);
  b->trusted = true;
}

static void set_results(ir_builder *b, const ir_node *const *results, size_t n) {
  if (!expect_tensors(b, results, n, "a region's result")) return;
  for (size_t i = 0; i < n; i++)
    if (results[i]->scopes >> b->region->depth > 1)
      ir_fail(b, XRT_INVALID_PROGRAM, "result %zu is used outside the region that defines it", i);
  b->region->results = (ir_nodes){0};
  ir_append(b, &b->region->results, results, n);
}

xrt_error *ir_finish(ir_builder *b, const ir_node *const *results, size_t n) {
  if (b->enclosing.n) ir_fail(b, XRT_INTERNAL, "a region was left open");
  set_results(b, results, n);
  b->region->effects = b->main_effects;
  if (!ir_failed(b)) b->graph->main = b->region;
  return b->error;
}

// Errors

const char *ir_place(ir_builder *b) {
  arena *a = &b->graph->arena;
  return arena_format(a, "%s: ", ir_location_string(a, b->graph, b->location));
}

static void record_error(ir_builder *b, xrt_error *error) {
  const char *place = ir_place(b);
  b->error = error_prefix(error, "%.*s", (int)strlen(place) - 2, place);
}

const ir_node *ir_fail(ir_builder *b, xrt_code code, const char *format, ...) {
  if (ir_failed(b)) return b->poison;
  va_list arguments;
  va_start(arguments, format);
  record_error(b, error_vnew(code, format, arguments));
  va_end(arguments);
  return b->poison;
}

bool ir_failed(ir_builder *b) {
  if (b->error) return true;
  const ir_graph *g = b->graph;
  if (g->arena.reserve && g->arena.reserve->tapped)
    b->error = error_out_of_memory();
  else if (g->exprs.overflowed)
    record_error(b, expr_overflow_error());
  return b->error != NULL;
}

// Sizes and types

const expr *ir_int(ir_builder *b, int64_t value) { return expr_constant(&b->graph->exprs, value); }

// Whether no dimension, and not the whole, is known to be over EXPR_MAX_SIZE.
static bool is_addressable(xrt_dtype dtype, const ir_sizes *dims) {
  double bytes = dtype_of(dtype)->bytes;
  for (int k = 0; k < dims->n; k++) {
    if (dims->at[k]->min > EXPR_MAX_SIZE) return false;
    bytes *= expr_is_constant(dims->at[k]) ? (double)dims->at[k]->value : 0;
  }
  return bytes <= (double)EXPR_MAX_SIZE;
}

const ir_type *ir_tensor(ir_builder *b, xrt_dtype dtype, const ir_sizes *dims) {
  if (!expect_dtype(b, dtype)) return b->poison->type;
  if (dims->n < 0 || dims->n > IR_MAX_RANK)
    return ir_fail(b, XRT_UNSUPPORTED, "expected a rank of at most %d, got %d", IR_MAX_RANK,
                   dims->n)
        ->type;
  for (int k = 0; k < dims->n; k++)
    if (dims->at[k]->min < 0) ir_require_at_least(b, dims->at[k], ir_int(b, 0), "dimension %d", k);
  if (!is_addressable(dtype, dims))
    ir_fail(b, XRT_UNSUPPORTED, "expected a tensor of at most 2^48 bytes, got %s",
            ir_type_string(b->graph, &(ir_type){.dtype = dtype, .dims = *dims}));
  return ir_failed(b) ? b->poison->type : intern_tensor(b->graph, dtype, dims);
}

const ir_type *ir_scalar_type(ir_builder *b, xrt_dtype dtype) {
  return ir_tensor(b, dtype, &(ir_sizes){0});
}

// Nodes

static ir_nodes *effects_around(ir_builder *b, const ir_node *n) {
  return n->home ? &((ir_region *)n->home)->effects : &b->main_effects;
}

void ir_drop_effect(ir_builder *b, const ir_node *n) {
  if (!ir_has_effect(n)) return;
  ir_nodes *effects = effects_around(b, n);
  size_t end = effects->n; // it has just been made, so it is near there
  while (end && effects->at[end - 1] != n) end--;
  if (!end) return;
  memmove(effects->at + end - 1, effects->at + end, (effects->n - end) * sizeof *effects->at);
  effects->n--;
}

static const ir_node *make_at_home(ir_builder *b, ir_node prototype, const ir_region *home) {
  if (b->graph->nodes.n >= IR_MAX_NODES)
    ir_fail(b, XRT_UNSUPPORTED, "the program needs more than %d nodes", IR_MAX_NODES);
  if (ir_failed(b)) return b->poison;
  prototype.home = home;
  prototype.location = b->location;
  const ir_node *n = intern_node(b->graph, prototype);
  if (ir_has_effect(n)) vec_push(&b->graph->arena, effects_around(b, n), n);
  return n;
}

const ir_node *ir_make(ir_builder *b, ir_node prototype) {
  if (ir_failed(b)) return b->poison;
  const ir_region *shared;
  if (prototype.n_regions == 1 && !ir_is_control(prototype.op)) {
    if (prototype.regions[0]->effects.n)
      return ir_fail(b, XRT_UNSUPPORTED, "a region on scalars cannot have effects");
    shared = intern_region(b->graph, prototype.regions[0]);
    prototype.regions = &shared;
  }
  return make_at_home(b, prototype, prototype.op == OP_CONSTANT ? NULL : b->home);
}

const ir_node *ir_make_pinned(ir_builder *b, ir_node prototype) {
  return make_at_home(b, prototype, b->region->depth > 0 ? b->region : NULL);
}

// Regions

bool ir_is_open(const ir_builder *b, const ir_region *region) {
  vec_each (outer, b->enclosing)
    if (outer->region == region) return true;
  return b->region == region;
}

static void expect_sizes_known_outside(ir_builder *b) {
  vec_each (result, b->region->results) {
    uint32_t late = ir_sizes_late(&(*result)->type->dims);
    if (late && b->graph->late_sizes.at[late - 1].definition->home == b->region)
      ir_fail(b, XRT_UNSUPPORTED,
              "a result of a branch or a loop cannot have a size that is computed from data inside "
              "it, as %s has",
              ir_type_string(b->graph, (*result)->type));
  }
}

static ir_region *open_at(ir_builder *b, int depth) {
  arena *a = &b->graph->arena;
  vec_push(a, &b->enclosing, (struct ir_open_region){b->region, b->home});
  b->region = arena_new(a, ir_region, 1);
  *b->region = (ir_region){.depth = depth, .home = b->home};
  return b->region;
}

ir_region *ir_open(ir_builder *b) {
  if (b->region->depth < IR_MAX_NESTING) return open_at(b, b->region->depth + 1);
  ir_fail(b, XRT_UNSUPPORTED, "regions are nested more than %d deep", IR_MAX_NESTING);
  return open_at(b, IR_MAX_NESTING);
}

const ir_node *ir_parameter(ir_builder *b, const ir_type *type) {
  if (!type->dtype) ir_fail(b, XRT_INVALID_PROGRAM, "expected a tensor parameter, got a tuple");
  ir_attrs attr = {.index = (int)b->region->parameters.n};
  const ir_node *n =
      make_at_home(b, (ir_node){.op = OP_PARAMETER, .type = type, .attr = &attr}, b->region);
  vec_push(&b->graph->arena, &b->region->parameters, n);
  return n;
}

const ir_region *ir_close(ir_builder *b, const ir_node *const *results, size_t n) {
  ir_region *region = b->region;
  if (!b->enclosing.n) {
    ir_fail(b, XRT_INTERNAL, "no region is open");
    return region;
  }
  set_results(b, results, n);
  expect_sizes_known_outside(b);
  // Callers may read as many results as they gave, even after an error.
  while (region->results.n < n) vec_push(&b->graph->arena, &region->results, b->poison);
  struct ir_open_region outer = b->enclosing.at[--b->enclosing.n];
  b->region = outer.region;
  b->home = outer.home;
  return region;
}

const ir_region *ir_binary_region(ir_builder *b, ir_op op, xrt_dtype dtype) {
  // The table's other keys are addresses, which are never this small.
  uint64_t key = (uint64_t)op * (DTYPE_LAST + 1) + dtype;
  const ir_region *region =
      expect_dtype(b, dtype) ? table_get(&b->graph->equal_regions, key) : NULL;
  if (region) return region;

  // It captures nothing, so it can serve at any depth and in any home.
  open_at(b, 1)->home = NULL;
  b->home = NULL;
  const ir_node *x = ir_parameter(b, ir_scalar_type(b, dtype));
  const ir_node *y = ir_parameter(b, x->type);
  const ir_node *result = ir_binary(b, op, x, y);
  region = ir_close(b, &result, 1);
  if (!ir_failed(b)) table_put(&b->graph->equal_regions, key, region);
  return region;
}

// Leaves

const ir_node *ir_constant(ir_builder *b, const ir_type *type, const void *data) {
  if (!expect_dtype(b, type->dtype)) return b->poison;
  if (!expr_is_constant(type->count))
    return ir_fail(b, XRT_INVALID_PROGRAM, "expected a constant to have a static shape, got %s",
                   ir_type_string(b->graph, type));
  size_t count = (size_t)type->count->value, width = (size_t)dtype_of(type->dtype)->bytes;
  if (count == 0) return ir_splat(b, type, 0);
  if (memcmp(data, (const char *)data + width, (count - 1) * width) == 0)
    return ir_splat(b, type, scalar_load(type->dtype, data));
  return ir_make(b, (ir_node){.op = OP_CONSTANT, .type = type, .data = data});
}

const ir_node *ir_scalar(ir_builder *b, xrt_dtype dtype, scalar value) {
  const ir_type *type = ir_scalar_type(b, dtype);
  uint64_t element = 0;
  scalar_store(type->dtype, &element, value);
  return ir_make(b, (ir_node){.op = OP_CONSTANT, .type = type, .data = &element});
}

const ir_node *ir_splat(ir_builder *b, const ir_type *type, scalar value) {
  const ir_node *x = ir_scalar(b, type->dtype, value);
  if (type->dims.n == 0) return x;
  return ir_make(b, (ir_node){.op = OP_BROADCAST, .type = type, .n_in = 1, .in = &x});
}

const ir_node *ir_size(ir_builder *b, const expr *size) {
  if (expr_is_constant(size)) return ir_scalar(b, XRT_I64, (scalar)size->value);
  ir_attrs attr = {.value = {1, {size}}};
  return ir_make(b, (ir_node){.op = OP_SIZE, .type = ir_scalar_type(b, XRT_I64), .attr = &attr});
}

const ir_node *ir_iota(ir_builder *b, const ir_type *type, int axis) {
  if (!expect_class(b, type->dtype, op_info(OP_IOTA)->classes, "the result") ||
      !expect_axis(b, axis, type->dims.n))
    return b->poison;
  return ir_make(b, (ir_node){.op = OP_IOTA, .type = type, .attr = &(ir_attrs){.axis = axis}});
}
