// A stage is one nest of loops: an iteration space, the values computed at each point of it, and
// where they are stored. It says nothing of vectors or threads until a back end maps it.
#pragma once

#include "kernel/value.h"

typedef enum stage_kind {
  // At each point of `axes`, the stores.
  STAGE_MAP,
  // At each point of `axes`: state i begins as states[i].start and becomes states[i].next at each
  // point of `inner`, in order. Then the stores, which see the final states.
  STAGE_FOLD,
  // The same, but the stores are made after each point of `inner`.
  STAGE_SCAN,
  // A map whose points run in order, since they read and write the same tensors.
  STAGE_SCATTER,
  // At each point of `axes`: the records states[..].next, one for each point of inner[0], are put
  // in order by `less`, and the first of them are stored, one for each point of inner[1]. States 2i
  // and 2i + 1 are field i of the two records that `less` compares; the stores see the first.
  STAGE_SORT,
} stage_kind;

typedef struct stage_state {
  const value *start, *next;
} stage_state;

typedef struct stage_store {
  tensor *tensor;
  const expr *offset;
  const value *value;
  const value *guard; // or NULL
} stage_store;

// An index that comes from data: a symbol, and the i64 value that it stands for.
typedef struct stage_binding {
  const expr *symbol;
  const value *value;
} stage_binding;

typedef VEC(stage_binding) binding_list;

// How a matrix product on the CPU reads its right factor: see codegen/cpu/map.h.
typedef enum product_method {
  PRODUCT_BY_PANELS,
  PRODUCT_BY_PAIRS,
  PRODUCT_BY_STREAMING,
  PRODUCT_BY_DOTS,
} product_method;

// How a back end lays the stage out, as far as other passes must know.
typedef struct stage_mapping {
  int major_axes;    // the first axes, flattened: the major range. 0 for a range of one
  const expr *minor; // the axis that is the minor range, or NULL
  int64_t major_grain, minor_grain, major_width, minor_width; // see program_range
  const expr *work;                                           // in cycles, roughly
  int64_t ample_rows;                                         // see program_kernel
  bool keeps_rows;    // it shares a kernel only if that has one row for each major iteration
  bool is_read_whole; // by stages that keep their rows, which therefore do not share its kernel

  const expr *vector; // the axis that lanes run along, or NULL
  int lanes;
  int tail_lanes;           // if not 0, what whole vectors leave is done in steps of this many
  const expr *across;       // the last major axis, if loads run along it and are then transposed
  int tile_rows;            // of a matrix product's register tile; 0 for any other stage
  bool fetches_ahead;       // the rows that follow its major range, for the next tile
  const expr *first_column; // of such a product's panel
  product_method method;    // of such a product
  bool expects_zeros;       // a mask is likely to make whole vectors of its terms 0
  const expr *when;         // if given, it runs only at sizes where this is at least 0
} stage_mapping;

typedef struct stage {
  stage_kind kind;
  ir_sizes axes, inner; // index symbols, outermost first; the limit of each is its extent
  VEC(stage_state) states;
  ir_op monoid; // if a fold's order is free, the op that joins two partial states; else OP_COUNT
  const value *less;
  VEC(stage_store) stores;
  size_t step_stores; // of a fold: this many of the first stores are made at each point of `inner`
  VEC(stage_store) scratch; // of a sort: for each field, where it may keep two rows of records
  binding_list bindings;
  bool last_axis_collides; // in a scatter
  bool stays_in_call;      // though it may read only constants, its result is too large to keep
  ir_nodes nodes;          // that it computes, for explaining it
  const char *purpose;     // likewise, if a pass made it for a reason of its own

  stage_mapping map;
  const expr *major_per_row; // set with the kernel's rows

  table masks; // for stage_axes_of
} stage;

typedef VEC(stage *) stage_list;

stage *stage_new(arena *a, stage_kind kind);
// Appends an axis of that extent and returns its index. An extent of 1 needs no axis: it gives 0.
const expr *stage_add_axis(ir_sizes *axes, const expr *extent);
// The number of points of the first `count` axes.
const expr *stage_points(expr_pool *pool, const ir_sizes *axes, int count);
// Whether all axes from `first` on have points: at least 0 if so, and else -1.
const expr *stage_has_points(expr_pool *pool, const ir_sizes *axes, int first);
// The axis's extent, or 0 if that may be huge and a later axis of its list is empty. A loop around
// an empty one could take for ever to do nothing.
const expr *stage_useful_extent(const stage *s, const expr *axis);
// The row-major position of a point among those of `axes`.
const expr *stage_flat_index(expr_pool *pool, const ir_sizes *axes);
// Substitutes the digits of `flat` for the first `count` axes.
void stage_unflatten(expr_substitution *s, const ir_sizes *axes, int count, const expr *flat);

// A copy with its expressions substituted, and without the stores whose guards became false.
// The caller changes the axes to suit.
stage *stage_substitute(value_pool *pool, const stage *s, expr_substitution *substitution);

// The same, and each value whose id is a key of `replaced` gives way to that entry.
stage *stage_rewrite(value_pool *pool, const stage *s, expr_substitution *substitution,
                     table replaced);

// The values that the stage needs, or that `v` needs, operands first.
value_list stage_values(const stage *s);
value_list stage_values_of(const stage *s, const value *v);
// The bindings that `v` needs.
binding_list stage_bindings_of(const stage *s, const value *v);
const value *stage_bound_value(const stage *s, const expr *symbol);

// Which axes something depends on, as a sum of stage_axis_bit. An inner axis has a higher bit than
// any other, so the highest bit tells in which loop it must be computed.
uint64_t stage_axis_bit(const stage *s, const expr *axis);
uint64_t stage_axes_of(stage *s, const value *v);
uint64_t stage_axes_of_index(stage *s, const expr *index);
// How far `index` moves when `axis` goes up by one, or NULL if that varies.
const expr *stage_stride(stage *s, const expr *index, const expr *axis);

typedef struct tensor_access {
  tensor *tensor; // after merging
  const expr *offset;
  bool writes;
} tensor_access;

typedef VEC(tensor_access) access_list;
typedef VEC(tensor *) tensor_list;

// Loads first, then stores.
access_list stage_accesses(const stage *s);
// The distinct tensors among them, in order: the buffers of the stage's frame.
tensor_list stage_tensors(const stage *s);
bool stage_writes(const stage *s, const tensor *t);
// Every expression that its values and stores hold.
expr_list stage_indices(const stage *s);

// Equal for two stages only if the same code serves both.
typedef VEC(uint64_t) stage_key;
stage_key stage_structure(const stage *s);
// The owner that `known` has for an equal key. If there is none, `owner` becomes it.
const void *stage_key_intern(table *known, stage_key key, const void *owner);

const char *stage_kind_name(stage_kind kind);
void stage_print(text *t, const stage *s);
