// The graph: immutable, interned nodes whose dimensions are size expressions.
//
// Nodes are pure and belong to no block. A region binds parameters, and its nodes may use any node
// outside it; schedule.h decides where each one runs. A node's id is higher than those of its
// operands and of all nodes in its regions, so id order is a topological order, and no walk over a
// graph needs recursion.
//
// The few nodes that have effects are the exception: each is listed by its region, and runs
// whenever that does. They are never interned, so their ids keep the program's order through any
// rewrite.
#pragma once

#include "base/expr.h"
#include "ir/ops.h"

enum {
  IR_LIST_CAPACITY = 2 * IR_MAX_RANK
}; // so two lists can be joined before the rank is checked

// Short lists, passed by value and built as `list.at[list.n++] = item`.
typedef struct ir_axes {
  int n;
  int8_t at[IR_LIST_CAPACITY];
} ir_axes;

typedef struct ir_sizes {
  int n;
  const expr *at[IR_LIST_CAPACITY];
} ir_sizes;

// A tensor, or a tuple of tensors. Interned.
typedef struct ir_type {
  xrt_dtype dtype; // 0 for a tuple
  ir_sizes dims;
  const expr *count; // of elements
  size_t n_parts;
  const struct ir_type *const *parts;
} ir_type;

// Every attribute of every op: X(kind, name). builder.h says which op has which; the rest are 0.
#define IR_ATTRIBUTES(X)                                                                           \
  X(int, index)                                                                                    \
  X(int, axis)                                                                                     \
  X(int, count)                                                                                    \
  X(ir_axes, axes)                                                                                 \
  X(ir_axes, lhs_batch)                                                                            \
  X(ir_axes, rhs_batch)                                                                            \
  X(ir_axes, lhs_contracted)                                                                       \
  X(ir_axes, rhs_contracted)                                                                       \
  X(ir_sizes, starts)                                                                              \
  X(ir_sizes, strides)                                                                             \
  X(ir_sizes, dilations)                                                                           \
  X(ir_sizes, value)

// Interned.
typedef struct ir_attrs {
#define X(kind, name) kind name;
  IR_ATTRIBUTES(X)
#undef X
} ir_attrs;

// Where a node came from. It is no part of the node's identity.
typedef struct ir_location {
  int line, column; // from 1; 0 if unknown
  const char *op;   // the source's name for the op, or NULL
  const char *file; // the source that `line` counts in, or NULL if that is the program itself
} ir_location;

typedef struct ir_region ir_region;

typedef struct ir_node ir_node;
struct ir_node {
  ir_op op;
  uint32_t id;
  const ir_type *type;
  size_t n_in;
  const ir_node *const *in;
  const ir_attrs *attr;
  size_t n_regions;
  const ir_region *const *regions;
  const void *data; // a constant's dense elements, an assertion's message, or a call's ir_callee
  const ir_node *after; // the definition of the last late size that it mentions, or NULL
  // A parameter's region. For other nodes, NULL, or the innermost region whose checks were made
  // before this node was: the node is safe to run only inside it. A while or a case may not end, or
  // may fail a check, so its home is the inner region that it was made in, checks or not.
  const ir_region *home;
  uint64_t scopes; // bit d: it depends on a parameter, or the checks, of the region at depth d
  ir_location location;
};

typedef VEC(const ir_node *) ir_nodes;

// What the compiler could not prove, and so the call checks.
typedef struct ir_check {
  const expr *value;   // must be at least 0
  bool exact;          // must be 0
  const char *message; // whole, with its place; {0}, {1}, ... stand for `shown`
  expr_list shown;
} ir_check;

typedef VEC(ir_check) ir_checks;

struct ir_region {
  int depth; // 0 for the program itself; above that of each region whose parameters it uses
  ir_nodes parameters, results;
  ir_nodes effects;
  ir_checks checks;      // run in order, each time the region is entered
  const ir_region *home; // of the nodes made in it before its first check
};

// How a call finds the value of a symbol.
typedef struct ir_symbol {
  const expr *symbol;
  enum {
    SYMBOL_DIMENSION, // the size of axis `position` of parameter `parameter`
    SYMBOL_ELEMENT,   // the integer at flat index `position` in it
    SYMBOL_DERIVED,   // `value`, an expression of earlier symbols
    SYMBOL_LATE,      // late size `position`
  } source;
  size_t parameter, position;
  const expr *value;
} ir_symbol;

// A size that is computed from data, and so is known only once its definition has run.
typedef struct ir_late {
  const expr *symbol, *bound; // there may be no bound
  ir_checks checks;           // those of its region that cannot be made until it is known
  const ir_node *definition;
} ir_late;

// A function that the host registers, and how a program calls it.
typedef struct ir_callee {
  const char *name;
  bool has_effect;
  const xrt_attribute *attributes;
  size_t attribute_count;
  // These two may be NULL.
  const bool *is_complex; // for each operand and then each result: its last axis holds two parts
  const int *aliases;     // for each result: the operand that it updates in place, or -1
  bool is_manual;         // on a mesh each device makes the call, even if all have equal operands
} ir_callee;

// A program, and the memory and the interning tables of all its nodes. It must not be moved.
typedef struct ir_graph {
  arena arena;
  expr_pool exprs;
  table types, attrs, interned;
  table region_forms, equal_regions; // see intern.c
  table root_tables;                 // see expand/roots.c
  int64_t root_bytes;                // of all those
  ir_nodes nodes;                    // by id, dead ones too
  const char *name;

  const ir_region *main; // its parameters are the arguments of a call, and all are tensors
  VEC(ir_symbol) symbols;
  VEC(ir_late) late_sizes;
  const expr *batch; // the symbol that is the batch size, or NULL
  // Which parameters and results the caller sees as complex: their last axis holds the two parts.
  VEC(bool) complex_parameters, complex_results; // they may be empty
  table shardings;                               // by node id: see sharding.h
  VEC(const struct ir_sharding *) parameter_shardings, result_shardings; // likewise; NULL for none
  int64_t device_count; // that the program says it is for, or 0
  // Each names a parameter, and a result of its type. `marks` are what the program suggests.
  VEC(xrt_donation) donations, marks;
} ir_graph;

void ir_graph_init(ir_graph *g, reserve *r, const char *name);
void ir_graph_free(ir_graph *g);
// Reports what has gone wrong quietly: memory has run out, or a size has overflowed.
XRT_MUST_USE xrt_error *ir_check_resources(const ir_graph *g);
// "model.mlir:41:7: dot_general", or "model.jax: model.py:41:7: dot_general"
const char *ir_location_string(arena *a, const ir_graph *g, ir_location location);

// The nodes that the results and effects of `region` need, in id order, those of inner regions
// included. The parameters of every region reached are among them, used or not.
ir_nodes ir_live_nodes(const ir_graph *g, const ir_region *region, arena *a);
// Of those, the nodes whose innermost scope is that of `region`. The cost is that of the region,
// whatever the size of the graph.
ir_nodes ir_own_nodes(const ir_region *region, arena *a);

static inline uint64_t ir_scope(const ir_region *region) { return UINT64_C(1) << region->depth; }
static inline bool ir_is_tuple(const ir_node *n) { return n->type->dtype == 0; }
static inline bool ir_is_control(ir_op op) { return op == OP_WHILE || op == OP_CASE; }
// Running such a node where the program would not could hang or fail, so it stays in its region.
static inline bool ir_is_pinned(ir_op op) {
  return ir_is_control(op) || op == OP_ASSERT || op == OP_DEFINE_SIZE || op == OP_CALL;
}
static inline xrt_dtype ir_dtype(const ir_node *n) { return n->type->dtype; }
static inline int ir_rank(const ir_node *n) { return n->type->dims.n; }
static inline const expr *ir_dim(const ir_node *n, int axis) { return n->type->dims.at[axis]; }
static inline const expr *ir_bytes(const ir_type *t) {
  return expr_scale(t->count, dtype_of(t->dtype)->bytes);
}

// A loop or a branch has an effect if one of its regions has.
bool ir_has_effect(const ir_node *n);
// The highest `late` among the sizes, or among those of a check.
uint32_t ir_sizes_late(const ir_sizes *sizes);
uint32_t ir_check_late(const ir_check *check);

// Whether every element is one constant, as in a scalar constant or its broadcast.
bool ir_is_splat(const ir_node *n, scalar *value);
// The MONOID that `region` applies to its two parameters, or OP_COUNT if it does anything else.
ir_op ir_region_monoid(const ir_region *region);

// The position of `axis` in `axes`, or -1.
int ir_axes_find(const ir_axes *axes, int axis);
// first, first + 1, ..., end - 1.
ir_axes ir_axes_range(int first, int end);
// The axes below `rank` that are in neither list, in order. `b` may be NULL.
ir_axes ir_axes_except(int rank, const ir_axes *a, const ir_axes *b);
// sizes[axes[0]], sizes[axes[1]], ...
ir_sizes ir_sizes_pick(const ir_sizes *sizes, const ir_axes *axes);
ir_sizes ir_sizes_repeat(const expr *size, int n);
// The two lists must fit in one.
ir_sizes ir_sizes_join(const ir_sizes *a, const ir_sizes *b);
bool ir_sizes_equal(const ir_sizes *a, const ir_sizes *b);
