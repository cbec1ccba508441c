// The graphs of xrt.h: a record of the calls that made a program, and the IR that they built.
//
// The record is in the words of docs/builder.md, and is all that JSON holds, so the IR is free to
// change. Compiling plays the record again, which is how arguments come to be bound.
#pragma once

#include "expand/complex.h"
#include "import/import.h"
#include "import/sizes.h"
#include "import/symbols.h"
#include "ir/require.h"

typedef VEC(const char *) words;

// It is kept as text, and the op decides what the text means.
typedef struct attribute {
  const char *name;
  words items; // one, unless it is a list
  bool is_list, is_read;
} attribute;

typedef VEC(attribute) attributes;
typedef VEC(complex_node) tensors;

typedef struct graph_call {
  const char *op;
  xrt_node *const *in;
  size_t n_in;
  attributes attributes;
  const void *data; // a constant's elements, in the IR's arena
  size_t size;
} graph_call;

// The program itself, or a region.
typedef struct graph_scope {
  struct graph_scope *outer;
  ir_region *region;
  tensors results;
  size_t start, size; // in the count of graph_unfolded_size
  bool is_closed;
  bool is_used, is_taken; // by any op, and by one that does not share it
} graph_scope;

struct xrt_node {
  xrt_graph *graph;
  size_t id; // its place in the record
  graph_call call;
  graph_scope *scope;                 // where it may be used
  graph_scope *body;                  // if it is a region
  tensors values;                     // its results
  const ir_node *stored;              // a complex tensor's form in memory, if it was made from that
  const xrt_tensor_type *type;        // if it has one result
  const struct ir_sharding *sharding; // likewise, and if the call gave one
};

struct xrt_graph {
  ir_builder b;
  arena *arena; // for the record
  import_options options;
  table ops, names, descriptions;
  size_t repeated; // nodes that regions stand for when they are used again
  sizes_reader sizes;
  symbol_merger symbols;
  VEC(xrt_node *) record, results;
  graph_scope *scope;
  xrt_node poison;
  size_t n_arguments; // bound ones included
  uint32_t late_sizes_named;
  bool is_finished;
};

// The nodes so far, if each use of a region had a copy of it.
static inline size_t graph_unfolded_size(const xrt_graph *g) {
  return g->b.graph->nodes.n + g->repeated;
}

// graph.c

// Starts to fill the empty `ir`. `options` may be NULL.
void graph_init(xrt_graph *g, ir_graph *ir, arena *record, const import_options *options);
// Frees what the arenas do not hold, the error included.
void graph_free(xrt_graph *g);
// Records a call and builds it. The operands are copied; the rest must outlive the record.
xrt_node *graph_add(xrt_graph *g, graph_call made);
void graph_finish(xrt_graph *g, xrt_node *const *results, size_t n);
// Records an error of a call of `op`, which is yet to be made, and returns the poison node.
xrt_node *graph_fail(xrt_graph *g, const char *op, xrt_code code, const char *format, ...)
    PRINTF_LIKE(4);
// Whether calls are in vain.
static inline bool graph_is_over(xrt_graph *g) { return g->is_finished || ir_failed(&g->b); }
xrt_dtype graph_dtype(complex_node z);
// A tensor as it lies in memory.
const ir_node *graph_stored(const xrt_node *node);

// For each argument, its label or NULL.
words graph_argument_names(const xrt_graph *g, arena *a);

// attributes.c. The results are in the record's arena, and a fault is the error of `op`.

// "axes=[0, 1], keepdims=true"
attributes graph_parse_attributes(xrt_graph *g, const char *op, const char *source);
// "batch, max(n, 1)"
words graph_parse_list(xrt_graph *g, const char *op, const char *source);
void graph_set(xrt_graph *g, attributes *to, const char *name, const char *format, ...)
    PRINTF_LIKE(4);
void graph_set_list(xrt_graph *g, attributes *to, const char *name, words items);
// The type that NumPy calls `name`, or 0.
xrt_dtype graph_dtype_named(const char *name);

// names.c

// A size, from text. It is 0 after an error.
const expr *graph_size(xrt_graph *g, const char *source);
// Gives the range of a name that a parameter will define.
void graph_declare(xrt_graph *g, const char *name, int64_t min, int64_t max);
// Names a size, which the call checks to be in the range.
void graph_define(xrt_graph *g, const char *name, const expr *value, int64_t min, int64_t max);
// Names the symbol that an op has made for a size that follows from data.
void graph_name_late_size(xrt_graph *g, const char *name, const expr *size);
// The shape of the main region's next parameter. Its new names are solved from the call's argument
// or, if `bound` is given, from those dimensions.
ir_sizes graph_argument_shape(xrt_graph *g, words shape, const int64_t *bound);
bool graph_is_name(const char *word);

// lift.c

// Records calls that build the program `from` again, and finishes `g`. `names` may be empty.
void graph_lift(xrt_graph *g, ir_graph *from, import_arguments names);
