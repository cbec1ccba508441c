// The translator from MLIR's tree to builder calls, shared by its files.
//
// Tuples are flattened as they are met, and a complex tensor into its two parts, so a rule sees
// only real tensors. Errors are the builder's, and sticky: a rule starts with sound operands, but
// must ask ir_failed before it reads the dimensions of a node that it has made, or indexes by an
// attribute.
#pragma once

#include "expand/complex.h"
#include "expand/expand.h"
#include "import/mlir.h"
#include "import/sizes.h"
#include "import/symbols.h"
#include "ir/require.h"
#include "ir/sharding.h"

typedef struct translator {
  ir_builder *b;
  arena *arena;
  const mlir_module *module;
  table rules, complex_rules, functions, meshes; // by name
  int manual_depth;                              // of the manual regions that are open
  table divided_sizes; // what entered one, by the id of its share times the count of shares
  table shardings;     // by the address of their text
  ir_nodes *values;    // by id. No function calls itself, so one slot a value is enough.
  VEC(const mlir_op *) calls;
  int depth;   // of regions and calls
  size_t work; // operands and ops so far, inlined ones included
  sizes_reader sizes;
  symbol_merger symbols;
} translator;

typedef struct op_rule op_rule;

// An op that is being translated.
typedef struct site {
  translator *t;
  ir_builder *b;
  const op_rule *rule;
  const mlir_op *op;
  const mlir_attr *attributes;
  const ir_node **in, **out;
  const mlir_type **declared; // the types of `out`
  size_t n_in, n_out;
  // Under COMPLEX_PAIRS, the imaginary parts of `in` and `out`, or NULL if no value is complex.
  const ir_node **in_imaginary, **out_imaginary;
  bool has_flat_complex; // a complex operand or result is there as two tensors in a row
} site;

// How a rule meets complex tensors. It sees only their parts, which are real, as `declared` is.
typedef enum complex_form {
  COMPLEX_REFUSED,  // unless complex_rules has one of its name
  COMPLEX_PAIRS,    // `in` and `out` have the real parts; see operand_pair and give_pair
  COMPLEX_BY_PART,  // it is applied to the real parts, and again to the imaginary ones
  COMPLEX_BILINEAR, // it is applied to each part of the first operand with each of the second
  COMPLEX_FLAT,     // each is two tensors in a row, as if it were a tuple
} complex_form;

// An op has one of the two functions.
struct op_rule {    // NOLINT(clang-analyzer-optin.performance.Padding): ordered for the tables
  const char *name; // less "stablehlo."; that of a custom call starts with "@"
  int operands;     // or ANY_COUNT
  const ir_node *(*to_node)(site *s);
  void (*to_nodes)(site *s); // writes `out`
  // Which op is meant, where one function serves several.
  ir_op op;
  expand_function function;
  complex_form on_complex;
};

// Each ends with an empty rule.
extern const op_rule math_rules[], movement_rules[], sum_rules[], control_rules[];
extern const op_rule algebra_rules[], signal_rules[], statistics_rules[], device_rules[],
    collective_rules[], own_rules[];
// All of those, and then NULL.
extern const op_rule *const rule_lists[];

// translate.c

// The builder's main region must be open.
void translator_init(translator *t, ir_builder *b, const mlir_module *module, arena *scratch);
void translator_free(translator *t);
const op_rule *find_rule(const translator *t, const char *name);
// These two give NULL if there is no such thing.
const char *mesh_named(const translator *t, const char *name);
const mlir_op *function_named(const translator *t, const char *name);
void apply_rule(site *s, const op_rule *rule);

ir_nodes new_nodes(translator *t, size_t n);
// The tensors that the values hold.
mlir_types leaves_of(translator *t, mlir_values values);
mlir_types result_leaves(translator *t, const mlir_op *function);
// How many nodes a value of this type takes.
size_t flat_count(const mlir_type *type);
bool expect_supported(ir_builder *b, const mlir_type *type);
// Builds a region's ops in the open region, and returns what it yields.
ir_nodes inline_region(translator *t, const mlir_region *region, ir_nodes arguments);
ir_nodes inline_function(translator *t, const mlir_op *function, ir_nodes arguments);
// These two fail, and give NULL, if there is no such thing. A function that is found has a body.
const mlir_op *find_function(translator *t, const char *name);
const mlir_region *region_of(site *s, size_t index);
// A closed region whose parameters are the scalars that `region` declares. It may be NULL.
const ir_region *scalar_region(site *s, const mlir_region *region);
// The same for a sort's, which has a left and a right parameter for each flattened operand.
const ir_region *comparator_region(site *s, const mlir_region *region);
// The same for the first of a custom call's `called_computations`.
const ir_region *called_region(site *s);

// translate_work.c

enum { BYTES_PER_WORK = 64 }; // of attributes, which are read or copied each time they are inlined

// Whether the program may grow by so much. If not, the builder fails.
bool spend_work(translator *t, size_t work);
size_t attribute_work(const mlir_op *op);
// The same, found from the calls alone, before any is inlined.
bool expect_affordable(translator *t, const mlir_op *function);

// translate_control.c

// The rules of ops whose results are their operands, and of those that have none.
void pass_operands_on(site *s);
void ignore_operands(site *s);
const ir_node *new_token(ir_builder *b);

// translate_calls.c

void call_host(site *s, const char *target);

// translate_shardings.c

// An attribute of the module, such as mhlo.num_partitions, or 1.
int64_t module_count(const translator *t, const char *name);
// The one of that name, which may be a list of them, or NULL.
const ir_sharding *read_named_sharding(translator *t, const mlir_attr *attributes,
                                       const char *name);
// The sharding among these attributes, or NULL.
const ir_sharding *read_sharding(translator *t, const mlir_attr *attributes);
// The part of `s` that belongs to one of these tensors, checked against it. It may be NULL.
const ir_sharding *leaf_sharding(translator *t, const ir_sharding *s, mlir_types leaves,
                                 size_t index);
// Gives the nodes of these tensors their parts of the sharding among the attributes.
void shard_values(translator *t, const mlir_attr *attributes, mlir_types leaves,
                  const ir_node *const *nodes);
// The same for each of a function's parameters or results, by its `list`: arg_attrs or res_attrs.
void shard_each(translator *t, const mlir_op *function, const char *list, mlir_types types,
                const ir_node *const *nodes);

// translate_complex.c

// They stand in, by name, for rules that refuse complex tensors. It ends with an empty rule.
extern const op_rule complex_rules[];

static inline bool is_complex(const mlir_type *type) {
  return type->kind == TYPE_TENSOR && dtype_is(type->dtype, CLASS_COMPLEX);
}

// Applies a rule that is not COMPLEX_FLAT at a site that is.
void apply_to_complex(site *s, const op_rule *rule);
// A fold whose region applies a monoid to each of its n values alone, as a complex sum does, is n
// plain folds. This is how many values go to one fold, and fold_region is that from `first` on.
size_t fold_width(const ir_region *combine, size_t n);
const ir_region *fold_region(ir_builder *b, const ir_region *combine, bool is_split, size_t first);

// For a rule of COMPLEX_PAIRS, whether or not its values are complex. A real value may be given for
// a complex result.
complex_node operand_pair(const site *s, size_t index);
void give_pair(site *s, size_t index, complex_node z);
bool result_is_complex(const site *s, size_t index);

// translate_math.c

// The `value` of a constant, or NULL after an error.
const mlir_attr *constant_value(site *s);
const ir_node *multiply_add(site *s);

// translate_attributes.c. After an error, these give harmless values of the length asked for.

enum { REQUIRED = -1 };

// `absent` is the value if there is no such attribute, or REQUIRED.
int64_t read_integer(site *s, const mlir_attr *from, const char *name, int64_t absent);
ir_sizes read_sizes(site *s, const char *name, int n, int64_t absent);
// One below `limit`, or 0 after an error.
int read_axis(site *s, const mlir_attr *from, const char *name, int limit, int64_t absent);
// Each is below IR_MAX_RANK. There are none if the attribute is absent.
ir_axes read_axes(site *s, const mlir_attr *from, const char *name);
const mlir_attr *read_dictionary(site *s, const char *name);
// The position of an enumeration's member among `names`, which end with NULL.
int read_choice(site *s, const char *name, const char *const *names);
// A dimension of a result, as it is declared or as a custom call's shape operand gives it.
const expr *result_size(site *s, size_t result, int axis);
// Zeros, of a result's type, for one whose elements are undefined.
const ir_node *blank_result(site *s, size_t result);
// Entry `axis` of a value that holds `rank` sizes. NULL if it holds something else.
const expr *size_in_shape(translator *t, mlir_value shape, int rank, int axis);
// The dimensions of a result that must be declared static.
ir_sizes declared_dims(site *s);

// The n elements of an operand, as sizes_read gives them.
ir_sizes peek_operand_sizes(site *s, size_t operand, int n);
// The same, fit for the graph.
ir_sizes operand_sizes(site *s, size_t operand, int n);
// `like` if the checks so far prove it equal to `size`, and otherwise `size`. Until symbols are
// merged, that is how an op can tell that its window spans a whole axis.
const expr *spelled_like(site *s, const expr *size, const expr *like);
