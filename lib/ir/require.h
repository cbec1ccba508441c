// What the builder's files share: the tests of operands, and requirements on sizes.
//
// Each `expect_` function is false if the builder has failed, now or earlier. `what` names the
// thing in the message, as in "the operand".
#pragma once

#include "ir/builder.h"

// A builder that adds nodes to a finished graph. It is trusted, and the main region is open.
void ir_builder_resume(ir_builder *b, ir_graph *g);
// "model.mlir:41:7: dot_general: "
const char *ir_place(ir_builder *b);
// Adds a whole check to the open region, which becomes the home of new nodes.
void ir_record_check(ir_builder *b, ir_check check);
// As ir_make, for an op that ir_is_pinned: it is at home in the open region.
const ir_node *ir_make_pinned(ir_builder *b, ir_node prototype);
// Takes a node that a rewrite has replaced out of its region's effects, if it is there.
void ir_drop_effect(ir_builder *b, const ir_node *n);
// Whether it is the open region, or one around that.
bool ir_is_open(const ir_builder *b, const ir_region *region);
// With all that they point to. NULL if memory runs out.
xrt_attribute *ir_copy_attributes(arena *a, const xrt_attribute *attributes, size_t n);
bool ir_check_is_proven(const ir_check *check);
// Its message, with the expressions that it shows.
const char *ir_check_message(ir_builder *b, const ir_check *check);
// Requires value >= 0 unless `count` is 0. The message has {0}, {1}, ... for the sizes in `shown`.
void ir_require_unless_empty(ir_builder *b, const expr *count, const expr *value,
                             const ir_sizes *shown, const char *message, ...) PRINTF_LIKE(5);

bool expect_dtype(ir_builder *b, xrt_dtype dtype);
bool expect_tensor(ir_builder *b, const ir_node *x, const char *what);
bool expect_tensors(ir_builder *b, const ir_node *const *xs, size_t n, const char *what);
bool expect_class(ir_builder *b, xrt_dtype dtype, unsigned classes, const char *what);
bool expect_element(ir_builder *b, const ir_node *x, xrt_dtype dtype, const char *what);
bool expect_rank(ir_builder *b, const ir_node *x, int rank, const char *what);
bool expect_scalar(ir_builder *b, const ir_node *x, xrt_dtype dtype, const char *what);
bool expect_length(ir_builder *b, int length, int expected, const char *what);
bool expect_axis(ir_builder *b, int axis, int rank);
// In range, and distinct.
bool expect_axes(ir_builder *b, const ir_axes *axes, int rank, const char *what);
bool expect_types(ir_builder *b, ir_nodes nodes, const ir_type *const *types, size_t n,
                  const char *what);
// That `region` is (scalars of xs, scalars of xs) -> scalars of xs.
bool expect_combiner(ir_builder *b, const ir_region *region, const ir_node *const *xs, size_t n);

// Requires n >= 1 tensors to have one shape, and relabels them in place so that they do.
bool ir_unify(ir_builder *b, const ir_node **xs, size_t n, const char *what);
// Of two sizes that must be equal, the one that says more.
const expr *ir_plainer_size(const expr *a, const expr *c);

// Lists of nodes, and their types, in the graph's arena.
void ir_append(ir_builder *b, ir_nodes *list, const ir_node *const *xs, size_t n);
const ir_type *ir_tuple_of(ir_builder *b, const ir_node *const *xs, size_t n);
