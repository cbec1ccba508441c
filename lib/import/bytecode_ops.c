// Ops, regions and the numbers of values, each read into what the text's generic form would give.
#include "import/bytecode.h"

#include <string.h>

enum {
  HAS_ATTRIBUTES = 0x01,
  HAS_RESULTS = 0x02,
  HAS_OPERANDS = 0x04,
  HAS_SUCCESSORS = 0x08,
  HAS_REGIONS = 0x10,
  HAS_USE_ORDERS = 0x20,
  HAS_PROPERTIES = 0x40,
};

// The values of a region. It has the numbers from `first` up to `limit`, and those of the regions
// in it start at `limit`, unless they are isolated and start again at 0.
typedef struct scope {
  const struct scope *outer;
  uint64_t first, limit;
  mlir_values defined;
} scope;

static void define(bytecode *r, const span *s, scope *here, mlir_values values) {
  if (values.n > here->limit - here->first - here->defined.n)
    bytecode_expected(r, s, "no more values than the region declares");
  if (!bytecode_ok(r)) return;
  vec_each (value, values) vec_push(r->tree, &here->defined, *value);
}

static void add_value(bytecode *r, mlir_values *to, const mlir_type *type) {
  vec_push(r->tree, to, (mlir_value){r->n_values++, type});
}

static void take_operand(bytecode *r, span *s, const scope *here, mlir_op *op) {
  uint64_t number = take_number(r, s);
  while (number < here->first) here = here->outer;
  if (number - here->first < here->defined.n)
    vec_push(r->tree, &op->operands, here->defined.at[number - here->first]);
  else
    bytecode_expected(r, s, "an operand that is defined above");
}

// MLIR keeps the uses of each value in an order, which means nothing to a program.
static void skip_use_orders(bytecode *r, span *s, size_t n_values) {
  for (size_t n = n_values > 1 ? take_count(r, s) : 1; n && !r->error; n--) {
    if (n_values > 1) take_number(r, s);
    for (uint64_t uses = take_flagged(r, s, NULL); uses && !r->error; uses--) take_number(r, s);
  }
}

// Names and attributes

// Those of Shardy's ops that XRT reads, in the file's order.
static void add_sdy_properties(bytecode *r, op_form *form) {
  static const struct {
    const char *op, *property;
  } all[] = {{"sdy.manual_computation", "in_shardings"},
             {"sdy.manual_computation", "manual_axes"},
             {"sdy.manual_computation", "out_shardings"},
             {"sdy.mesh", "mesh"},
             {"sdy.mesh", "sym_name"},
             {"sdy.reshard", "sharding"},
             {"sdy.sharding_constraint", "sharding"}};
  for (size_t i = 0; i < COUNT_OF(all); i++)
    if (strcmp(all[i].op, form->name) == 0) vec_push(r->tree, &form->properties, all[i].property);
}

static const op_form *take_form(bytecode *r, span *s, bool *is_known) {
  static const op_form none = {.name = ""};
  uint64_t index = take_number(r, s);
  if (!check_index(r, s, index, r->op_names.n, "names of ops")) return &none;
  bytecode_op_name *op = &r->op_names.at[index];
  bool is_vhlo = strcmp(op->dialect, "vhlo") == 0;
  if (!op->form.name && is_vhlo) op->form = vhlo_form(r->tree, op->name);
  *is_known = op->form.name || !is_vhlo;
  if (op->form.name) return &op->form;
  op->form.name = arena_format(r->tree, "%.40s.%.80s", op->dialect, op->name);
  add_sdy_properties(r, &op->form);
  return &op->form;
}

// VHLO has no optional attributes. Where the text has none, it has the type `none` or a default,
// and only a function's empty visibility would be taken for something else.
static bool is_unset(mlir_item item) {
  const mlir_attr *value = item.value;
  if (value->kind == ATTR_TYPE && value->type->kind == TYPE_UNSUPPORTED)
    return strcmp(value->type->name, "none") == 0;
  return value->kind == ATTR_STRING && !value->string[0] && !strcmp(item.name, "sym_visibility");
}

static void add_attribute(bytecode *r, mlir_op *op, mlir_item item) {
  if (!is_unset(item)) vec_push(r->tree, &op->attributes.items, item);
}

static void take_dictionary(bytecode *r, span *s, mlir_op *op) {
  const mlir_attr *all = take_attribute(r, s);
  if (all->kind != ATTR_DICTIONARY) bytecode_expected(r, s, "a dictionary of attributes");
  if (!bytecode_spend(r, s, all->items.n)) return;
  vec_each (item, all->items) add_attribute(r, op, *item);
}

// Other dialects encode their properties as they like, so only the first ones of a few are read.
static void take_properties(bytecode *r, span *s, const op_form *form, mlir_op *op) {
  uint64_t index = take_number(r, s);
  if (!form->properties.n || !check_index(r, s, index, r->properties.n, "properties")) return;
  span values = r->properties.at[index];
  vec_each (name, form->properties)
    add_attribute(r, op, (mlir_item){*name, take_attribute(r, &values)});
  if (strncmp(form->name, "sdy.", 4) != 0) expect_end(r, &values);
}

// VHLO spreads an op's dimension numbers among its attributes, under the names of their fields. So
// the attributes as they stand can serve as the struct.
static void add_numbers(bytecode *r, mlir_op *op, const char *name) {
  const mlir_attr *numbers = arena_copy(r->tree, &op->attributes, sizeof *numbers);
  add_attribute(r, op, (mlir_item){name, numbers});
}

// Regions

static void read_op(bytecode *r, span *s, scope *here, mlir_region *into);

static void read_parameters(bytecode *r, span *s, scope *here, mlir_region *region) {
  for (size_t n = take_count(r, s); n && bytecode_ok(r); n--) {
    bool has_location = true;
    uint64_t type = r->version >= BYTECODE_OPTIONAL_LOCATIONS ? take_flagged(r, s, &has_location)
                                                              : take_number(r, s);
    add_value(r, &region->parameters, type_at(r, s, type));
    vec_push(r->tree, &region->names, has_location ? take_location_name(r, s) : NULL);
  }
  define(r, s, here, region->parameters);
  if (r->version >= BYTECODE_USE_ORDERS && take_byte(r, s))
    skip_use_orders(r, s, region->parameters.n);
}

static mlir_region read_block(bytecode *r, span *s, scope *here) {
  mlir_region region = {0};
  bool has_parameters = false;
  size_t n_ops = check_count(r, s, take_flagged(r, s, &has_parameters));
  if (has_parameters) read_parameters(r, s, here, &region);
  for (; n_ops && bytecode_ok(r); n_ops--) read_op(r, s, here, &region);
  return region;
}

// `outer` is NULL if the region is isolated.
static mlir_region read_region(bytecode *r, span *s, const scope *outer) {
  uint64_t n_blocks = take_number(r, s);
  if (n_blocks > 1)
    bytecode_fail(r, s, XRT_UNSUPPORTED, "a region of several blocks is not supported");
  if (n_blocks == 0 || !bytecode_enter(r, s)) return (mlir_region){0};
  scope here = {.outer = outer, .first = outer ? outer->limit : 0};
  here.limit = here.first + take_count(r, s);
  mlir_region region = read_block(r, s, &here);
  r->nesting--;
  return region;
}

static void read_regions(bytecode *r, span *s, const scope *here, mlir_op *op) {
  bool is_isolated = false;
  size_t n = check_count(r, s, take_flagged(r, s, &is_isolated));
  bool is_nested = n && is_isolated && r->version >= BYTECODE_NESTED_SECTIONS;
  int id = SECTION_OPS;
  span nested = is_nested ? take_section(r, s, &id) : (span){s->at, s->at};
  if (id != SECTION_OPS) bytecode_expected(r, &nested, "a section of ops");
  for (; n && bytecode_ok(r); n--) {
    mlir_region region = read_region(r, is_nested ? &nested : s, is_isolated ? NULL : here);
    vec_push(r->tree, &op->regions, region);
  }
  expect_end(r, &nested);
}

// Ops

// An op that only annotates its operand or recasts it for another dialect has a builtin type, whose
// encoding is not stable. The operand's type is the same.
static void take_operand_type(mlir_op *op) {
  static const char *const names[] = {"builtin.unrealized_conversion_cast",
                                      "sdy.sharding_constraint", "sdy.reshard"};
  if (op->operands.n != 1 || op->results.n != 1) return;
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (strcmp(op->name, names[i]) == 0) op->results.at[0].type = op->operands.at[0].type;
}

static void read_values(bytecode *r, span *s, const scope *here, mlir_op *op, uint8_t parts) {
  for (size_t n = parts & HAS_RESULTS ? take_count(r, s) : 0; n && bytecode_ok(r); n--)
    add_value(r, &op->results, take_type(r, s));
  for (size_t n = parts & HAS_OPERANDS ? take_count(r, s) : 0; n && bytecode_ok(r); n--)
    take_operand(r, s, here, op);
  if (parts & HAS_SUCCESSORS)
    bytecode_fail(r, s, XRT_UNSUPPORTED, "a branch to another block is not supported");
  if (parts & HAS_USE_ORDERS) skip_use_orders(r, s, op->results.n);
  take_operand_type(op);
}

static void read_op(bytecode *r, span *s, scope *here, mlir_region *into) {
  const mlir_op *parent = r->op;
  bool is_known = true;
  const op_form *form = take_form(r, s, &is_known);
  mlir_op *op = arena_new(r->tree, mlir_op, 1);
  *op = (mlir_op){.name = form->name, .attributes = {.kind = ATTR_DICTIONARY}};
  if (parent && !strcmp(parent->name, "func.func") && !strcmp(op->name, "stablehlo.return"))
    op->name = "func.return";
  r->op = op;
  uint8_t parts = take_byte(r, s);
  take_location(r, s, op);
  if (!is_known) bytecode_fail(r, s, XRT_UNSUPPORTED, "this op is not supported");

  if (parts & HAS_ATTRIBUTES) take_dictionary(r, s, op);
  if (parts & HAS_PROPERTIES) take_properties(r, s, form, op);
  if (form->numbers) add_numbers(r, op, form->numbers);
  read_values(r, s, here, op, parts);
  if (parts & HAS_REGIONS) read_regions(r, s, here, op);
  define(r, s, here, op->results);
  vec_push(r->tree, &into->ops, op);
  r->op = parent;
}

bool mlir_is_bytecode(const void *bytes, size_t size) {
  static const char magic[] = {'M', 'L', '\xEF', 'R'};
  return size >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

xrt_error *mlir_read_bytecode(const char *name, const void *bytes, size_t size, arena *tree,
                              arena *constants, mlir_module *out) {
  bytecode r = {.name = name, .begin = bytes, .tree = tree, .constants = constants};
  r.budget = mlir_copy_budget(size);
  span ops = bytecode_open(&r, (span){r.begin, r.begin + size});
  mlir_region top = read_block(&r, &ops, &(scope){0});
  expect_end(&r, &ops);
  *out = mlir_module_of(top, r.n_values);
  return bytecode_ok(&r) ? NULL : r.error;
}
