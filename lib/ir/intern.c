#include "ir/intern.h"

#include <string.h>

// The lists in types and attributes are mostly unused room, so only their entries are looked at.

static uint64_t hash_int(uint64_t hash, const int *value) {
  return hash_mix(hash, (uint64_t)*value);
}

static uint64_t hash_ir_axes(uint64_t hash, const ir_axes *axes) {
  return hash_bytes(hash, axes->at, (size_t)axes->n);
}

static uint64_t hash_ir_sizes(uint64_t hash, const ir_sizes *sizes) {
  for (int k = 0; k < sizes->n; k++) hash = hash_mix(hash, sizes->at[k]->id);
  return hash_mix(hash, (uint64_t)sizes->n);
}

static bool same_bytes(const void *a, const void *b, size_t size) {
  return size == 0 || memcmp(a, b, size) == 0;
}

static bool int_equal(const int *a, const int *b) { return *a == *b; }

static bool ir_axes_equal(const ir_axes *a, const ir_axes *b) {
  return a->n == b->n && same_bytes(a->at, b->at, (size_t)a->n);
}

// Types

static bool same_tensor(const void *member, const void *probe) {
  const ir_type *a = member, *b = probe;
  return a->dtype == b->dtype && ir_sizes_equal(&a->dims, &b->dims);
}

static const expr *element_count(ir_graph *g, const ir_sizes *dims) {
  // An empty tensor's other dimensions may have a product that overflows.
  for (int k = 0; k < dims->n; k++)
    if (expr_is(dims->at[k], 0)) return dims->at[k];
  const expr *count = expr_constant(&g->exprs, 1);
  for (int k = 0; k < dims->n; k++) count = expr_mul(count, dims->at[k]);
  return count;
}

const ir_type *intern_tensor(ir_graph *g, xrt_dtype dtype, const ir_sizes *dims) {
  ir_type probe = {.dtype = dtype, .dims = *dims};
  uint64_t hash = hash_ir_sizes(dtype, dims);
  const ir_type *type = table_find(&g->types, hash, same_tensor, &probe);
  if (type) return type;
  probe.count = element_count(g, dims);
  type = arena_copy(&g->arena, &probe, sizeof probe);
  table_insert(&g->types, hash, type);
  return type;
}

static bool same_tuple(const void *member, const void *probe) {
  const ir_type *a = member, *b = probe;
  return !a->dtype && a->n_parts == b->n_parts &&
         same_bytes(a->parts, b->parts, a->n_parts * sizeof *a->parts);
}

const ir_type *intern_tuple(ir_graph *g, const ir_type *const *parts, size_t n) {
  ir_type probe = {.n_parts = n, .parts = parts};
  uint64_t hash = hash_bytes(0, parts, n * sizeof *parts);
  const ir_type *type = table_find(&g->types, hash, same_tuple, &probe);
  if (type) return type;
  probe.count = expr_constant(&g->exprs, 1);
  probe.parts = n ? arena_copy(&g->arena, parts, n * sizeof *parts) : NULL;
  type = arena_copy(&g->arena, &probe, sizeof probe);
  table_insert(&g->types, hash, type);
  return type;
}

// Attributes

static bool same_attrs(const void *member, const void *probe) {
  const ir_attrs *a = member, *b = probe;
#define X(kind, name) kind##_equal(&a->name, &b->name) &&
  return IR_ATTRIBUTES(X) true;
#undef X
}

static const ir_attrs *intern_attrs(ir_graph *g, const ir_attrs *probe) {
  static const ir_attrs none;
  if (!probe || probe == &none || same_attrs(&none, probe)) return &none;
  uint64_t hash = 0;
#define X(kind, name) hash = hash_##kind(hash, &probe->name);
  IR_ATTRIBUTES(X)
#undef X
  const ir_attrs *attrs = table_find(&g->attrs, hash, same_attrs, probe);
  if (attrs) return attrs;
  attrs = arena_copy(&g->arena, probe, sizeof *probe);
  table_insert(&g->attrs, hash, attrs);
  return attrs;
}

// Nodes

// The size of a small constant's data; 0 for any other node.
static size_t inline_bytes(const ir_node *n) {
  if (n->op != OP_CONSTANT) return 0;
  size_t bytes = (size_t)n->type->count->value * (size_t)dtype_of(ir_dtype(n))->bytes;
  return bytes <= IR_SMALL_CONSTANT_BYTES ? bytes : 0;
}

static uint64_t hash_node(const ir_node *n) {
  uint64_t hash = hash_mix(hash_mix(n->op, (uintptr_t)n->type), (uintptr_t)n->after);
  hash = hash_mix(hash_mix(hash, (uintptr_t)n->attr), (uintptr_t)n->home);
  for (size_t i = 0; i < n->n_in; i++) hash = hash_mix(hash, n->in[i]->id);
  for (size_t i = 0; i < n->n_regions; i++) hash = hash_mix(hash, (uintptr_t)n->regions[i]);
  size_t bytes = inline_bytes(n);
  return bytes ? hash_bytes(hash, n->data, bytes) : hash_mix(hash, (uintptr_t)n->data);
}

static bool same_node(const void *member, const void *probe) {
  const ir_node *a = member, *b = probe;
  if (a->op != b->op || a->type != b->type || a->attr != b->attr || a->home != b->home ||
      a->after != b->after || a->n_in != b->n_in || a->n_regions != b->n_regions)
    return false;
  size_t bytes = inline_bytes(a);
  return same_bytes(a->in, b->in, a->n_in * sizeof *a->in) &&
         same_bytes(a->regions, b->regions, a->n_regions * sizeof *a->regions) &&
         (bytes ? same_bytes(a->data, b->data, bytes) : a->data == b->data);
}

static uint64_t scopes_of(const ir_node *n) {
  uint64_t scopes = n->home ? ir_scope(n->home) : 0;
  if (n->after) scopes |= n->after->scopes;
  for (size_t i = 0; i < n->n_in; i++) scopes |= n->in[i]->scopes;
  for (size_t i = 0; i < n->n_regions; i++) {
    uint64_t outside = ir_scope(n->regions[i]) - 1;
    vec_each (result, n->regions[i]->results) scopes |= (*result)->scopes & outside;
    vec_each (effect, n->regions[i]->effects) scopes |= (*effect)->scopes & outside;
  }
  return scopes;
}

// Late sizes are defined in the order of their numbers, so to follow the last is to follow all.
static const ir_node *last_definition(const ir_graph *g, const ir_node *n) {
  const ir_attrs *a = n->attr;
  const ir_sizes *lists[] = {&n->type->dims, &a->starts, &a->strides, &a->dilations, &a->value};
  int64_t late = 0;
  for (size_t i = 0; i < COUNT_OF(lists); i++) late = max_i64(late, ir_sizes_late(lists[i]));
  for (size_t i = 0; i < n->type->n_parts; i++)
    late = max_i64(late, ir_sizes_late(&n->type->parts[i]->dims));
  for (size_t i = 0; i < n->n_regions; i++)
    vec_each (check, n->regions[i]->checks) late = max_i64(late, ir_check_late(check));
  return late ? g->late_sizes.at[late - 1].definition : NULL;
}

const ir_node *intern_node(ir_graph *g, ir_node prototype) {
  prototype.attr = intern_attrs(g, prototype.attr);
  prototype.after = g->late_sizes.n ? last_definition(g, &prototype) : NULL;
  uint64_t hash = hash_node(&prototype);
  bool is_pure = !ir_has_effect(&prototype);
  ir_node *n = is_pure ? table_find(&g->interned, hash, same_node, &prototype) : NULL;
  if (n) return n;

  arena *a = &g->arena;
  n = arena_copy(a, &prototype, sizeof prototype);
  n->id = (uint32_t)g->nodes.n;
  n->scopes = scopes_of(n);
  n->in = n->n_in ? arena_copy(a, n->in, n->n_in * sizeof *n->in) : NULL;
  n->regions = n->n_regions ? arena_copy(a, n->regions, n->n_regions * sizeof *n->regions) : NULL;
  if (inline_bytes(n)) n->data = arena_copy(a, n->data, inline_bytes(n));
  vec_push(a, &g->nodes, n);
  if (is_pure) table_insert(&g->interned, hash, n);
  if (n->op == OP_DEFINE_SIZE) g->late_sizes.at[n->attr->index].definition = n;
  return n;
}

// Regions
//
// A region's form spells out its nodes, naming one of its own by position and any other by address.
// `region_forms` is the set of forms, and `equal_regions` remembers the answer for each region.

typedef struct region_form {
  VEC(uintptr_t) words;
  const ir_region *region;
} region_form;

static bool same_form(const void *member, const void *probe) {
  const region_form *a = member, *b = probe;
  return a->words.n == b->words.n &&
         same_bytes(a->words.at, b->words.at, a->words.n * sizeof *a->words.at);
}

// Positions are odd, and addresses are even.
static uintptr_t name_within(ir_nodes body, const ir_node *n) {
  size_t low = 0, high = body.n;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (body.at[middle] == n) return 2 * middle + 1;
    if (body.at[middle]->id < n->id)
      low = middle + 1;
    else
      high = middle;
  }
  return (uintptr_t)n;
}

// False for a region with checks or inner regions, which is not worth comparing.
static bool spell_region(region_form *form, arena *a) {
  const ir_region *region = form->region;
  if (region->checks.n) return false;
  ir_nodes body = ir_own_nodes(region, a);
  vec_push(a, &form->words, body.n);
  vec_each (item, body) {
    const ir_node *n = *item;
    if (n->n_regions) return false;
    uintptr_t home = n->op == OP_PARAMETER ? 0 : (uintptr_t)n->home;
    uintptr_t head[] = {n->op,   (uintptr_t)n->type, (uintptr_t)n->attr, home,
                        n->n_in, (uintptr_t)n->data};
    for (size_t i = 0; i < COUNT_OF(head); i++) vec_push(a, &form->words, head[i]);
    for (size_t i = 0; i < n->n_in; i++) vec_push(a, &form->words, name_within(body, n->in[i]));
  }
  vec_each (result, region->results) vec_push(a, &form->words, name_within(body, *result));
  return true;
}

static const ir_region *first_of_form(ir_graph *g, region_form form) {
  size_t bytes = form.words.n * sizeof *form.words.at;
  uint64_t hash = hash_bytes(0, form.words.at, bytes);
  const region_form *first = table_find(&g->region_forms, hash, same_form, &form);
  if (first) return first->region;
  form.words.at = arena_copy(&g->arena, form.words.at, bytes);
  table_insert(&g->region_forms, hash, arena_copy(&g->arena, &form, sizeof form));
  return form.region;
}

const ir_region *intern_region(ir_graph *g, const ir_region *region) {
  const ir_region *first = table_get(&g->equal_regions, (uintptr_t)region);
  if (first) return first;
  arena scratch = arena_scratch(&g->arena);
  region_form form = {.region = region};
  first = spell_region(&form, &scratch) ? first_of_form(g, form) : region;
  arena_free(&scratch);
  table_put(&g->equal_regions, (uintptr_t)region, first);
  return first;
}
