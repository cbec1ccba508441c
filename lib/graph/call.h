// What the ops of a public graph share: their table, and the readers of their attributes.
//
// Errors are the builder's, and sticky. An op starts with sound operands, but must ask ir_failed
// before it reads the dimensions of a node that it has made, or indexes by an attribute.
#pragma once

#include "graph/graph.h"

typedef struct graph_op graph_op;

// A call that is being built.
typedef struct call {
  xrt_graph *g;
  ir_builder *b;
  const graph_op *op;
  xrt_node *node;
  complex_node *in; // the operands that are tensors
  size_t n_in;
  graph_scope **regions; // the others, which come last
  size_t n_regions;
} call;

enum { MANY = GRAPH_MAX_LIST };

typedef enum graph_op_flags {
  TAKES_COMPLEX = 1,
  TAKES_REGIONS = 2,
  TAKES_RESULTS = 4, // its operand may be an op of several results, and is left in `node`
} graph_op_flags;

struct graph_op {
  const char *name;
  size_t fewest, most; // tensors
  void (*build)(call *c);
  unsigned flags;
  int which; // where one function serves several ops
};

// Each ends with an empty row.
extern const graph_op leaf_ops[], elementwise_ops[], movement_ops[], product_ops[], fold_ops[];
extern const graph_op control_ops[], algebra_ops[], effect_ops[], collective_ops[];
// All of those, and then NULL.
extern const graph_op *const graph_op_lists[];
// The row for an elementwise op of the IR that has no row of its own.
graph_op elementwise_op(ir_op op);

// Results

void give(call *c, complex_node z);
static inline void give_real(call *c, const ir_node *x) { give(c, complex_from_real(x)); }
// Gives `flat` as tensors that are complex where those of `like` are.
void give_like(call *c, const ir_node *const *flat, const complex_node *like, size_t n);
void give_tuple_like(call *c, const ir_node *tuple, const complex_node *like, size_t n);
// A complex tensor becomes its two parts, in a row.
ir_nodes flatten(call *c, const complex_node *zs, size_t n);

// Operands

static inline const ir_sizes *dims_of(complex_node z) { return &z.re->type->dims; }
bool expect_real(call *c, complex_node z, const char *what);
// That both have one type of element.
bool expect_alike(call *c, complex_node x, complex_node y, const char *what);
// NumPy's common shape of two.
ir_sizes common_shape(ir_sizes a, const ir_sizes *c);
// To a shape that common_shape gave.
const ir_node *stretch(ir_builder *b, const ir_node *x, const ir_sizes *dims);
void stretch_together(call *c, complex_node *zs, size_t n);
// Marks the region as used by this call.
const ir_region *use_region(call *c, size_t index, bool is_shared);

// Attributes. After an error, these give harmless values of the length asked for.

bool has(const call *c, const char *name);
// `absent` is the value if there is no such attribute, or NULL if there must be one.
const char *read_word(call *c, const char *name, const char *absent);
// One word stands for a list of one.
words read_words(call *c, const char *name);
// The same, of any length, and empty if it is absent.
words read_long_list(call *c, const char *name);
int64_t to_integer(call *c, const char *name, const char *word);
xrt_dtype to_dtype(call *c, const char *word);
int64_t read_int(call *c, const char *name, const char *absent);
bool read_bool(call *c, const char *name, bool absent);
// Its position among `names`, which end with NULL. The first is the default.
int read_option(call *c, const char *name, const char *const *names);
// `absent` is 0 if it is required.
xrt_dtype read_dtype(call *c, xrt_dtype absent);
const expr *read_size(call *c, const char *name, const char *absent);
ir_sizes read_shape(call *c, const char *name);
// n sizes. One that is not in a list stands for all.
ir_sizes read_each(call *c, const char *name, int n, const char *absent);
int read_one_axis(call *c, int rank, const char *absent);
// Distinct axes below `rank`, or `absent`, which is NULL if they are required.
ir_axes read_axis_list(call *c, const char *name, int rank, const ir_axes *absent);

// ops_folds.c

// The attribute `combine`, which is by default a sum.
ir_op read_monoid(call *c);
// A region, or the attribute `combine`, that folds n tensors like `zs`. NULL if there is neither.
// `monoid` receives the attribute's op, or OP_COUNT.
const ir_region *read_combiner(call *c, const complex_node *zs, size_t n, ir_op *monoid);
