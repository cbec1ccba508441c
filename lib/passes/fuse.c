// A sweep from the operands finds what each node would cost to compute again. A sweep from the
// results then finds how each is asked for. What is asked for once, one element at a time, is
// computed there; what is asked for more often is stored, unless it is cheap.
#include "passes/fuse.h"

enum {
  CHEAP = 6,          // instructions worth repeating to save a trip through memory
  CHEAP_SCALAR = 48,  // the same for one element, which is computed outside the loops
  DECODING = 24,      // instructions for a quantised weight
  LARGE_LAYER = 4096, // elements
  FOLD_COST = 1000,   // never worth repeating
  DEEPEST = 96,       // nodes in a chain within one stage, which bounds all recursion over stages
  BULKIEST = 500,   // instructions in a stage, roughly; LLVM's time grows faster than their number
  MOST_PIECES = 4,  // of a concatenation that is computed by selects
  WIDE_ROW = 16,    // elements
  MOST_SLICES = 16, // in one stage
  MOST_JOINT = 32,  // pieces of a concatenation, in one stage
};

typedef enum demand_flag {
  SEVERAL = 1,         // by several stages, or at several indices
  REPEATED = 2,        // each element many times
  OPERAND = 4,         // by a product's inner loop, which has time for loads alone
  PARTIAL = 8,         // not each element once at a point of its own, as a fold needs
  PERMUTED = 16,       // with another axis innermost
  BY_SLICES = 32,      // by slices that share a stage, which is cut up to suit concatenations
  BY_PRODUCT = 64,     // by a dot, whether or not it uses each element again
  SLIDING = 128,       // by windows
  AS_WEIGHTS = 256,    // as the right factor of a product with no batch
  ALONG_THE_SUM = 512, // by a product that sums along its last axis
} demand_flag;

// How a node is asked for.
typedef struct demand {
  const ir_node *root; // the stored node whose stage asks; NULL if none has yet
  uint64_t path;       // a hash of the views in between: equal paths mean equal indices
  unsigned flags;
  int depth;
} demand;

typedef struct node_facts {
  int cost;
  double bulk;           // its share of the instructions that would lead up to it in one stage
  bool fixed;            // it depends on constants alone
  int64_t largest_input; // the bytes of the largest such constant
  bool feeds_unfixed;
  bool is_a_layer; // a view of one slice of a stack, as a loop over layers takes their weights
  bool decodes;    // it is a few elementwise ops on widened bytes, as quantised weights are
  bool has_fold;   // its stage has taken one in
  const ir_node *open_slices; // the list that stored slices of this node join
  int slice_count;            // of the list that it is the first of
  demand demand;
} node_facts;

typedef struct fuser {
  fusion *fusion;
  arena *arena; // that it lives in
  node_facts *facts;
  bool has_vectors;
} fuser;

static node_facts *facts(const fuser *f, const ir_node *n) { return &f->facts[n->id]; }
static fused_node *outcome(const fuser *f, const ir_node *n) { return &f->fusion->nodes[n->id]; }
static uint32_t uses(const fuser *f, const ir_node *n) { return f->fusion->schedule.uses[n->id]; }
static const ir_region *place(const fuser *f, const ir_node *n) {
  return f->fusion->schedule.places[n->id];
}

static bool is_splat(const ir_node *n) {
  scalar ignored;
  return ir_is_splat(n, &ignored);
}

static bool is_always_stored(const ir_node *n) {
  if (n->op == OP_CONSTANT) return !is_splat(n);
  if (n->op == OP_REDUCE) return n->attr->count > 1;
  return n->op == OP_PARAMETER || n->op == OP_UPDATE_SLICE || op_is(n->op, TUPLE) ||
         (n->op == OP_GET && !is_fold(n));
}

// Costs

static bool is_cheap(const fuser *f, const ir_node *n) {
  return facts(f, n)->cost <= (expr_is(n->type->count, 1) ? CHEAP_SCALAR : CHEAP);
}

static bool repeats_operand(const ir_node *n) {
  return n->op == OP_WINDOWS || n->op == OP_GATHER ||
         (n->op == OP_BROADCAST && n->type->count != n->in[0]->type->count);
}

// An operand that is going to be stored costs a load.
static int cost_of_operand(const fuser *f, const ir_node *n, const ir_node *operand) {
  if (is_always_stored(operand)) return 1;
  if (repeats_operand(n) && expr_is(operand->type->count, 1)) return 0;
  bool shared = uses(f, operand) > 1 || repeats_operand(n);
  return shared && !is_cheap(f, operand) ? 1 : facts(f, operand)->cost;
}

static bool decodes(const fuser *f, const ir_node *n) {
  if (n->op == OP_CONVERT && dtype_of(ir_dtype(n->in[0]))->bytes == 1)
    return f->has_vectors && dtype_is(ir_dtype(n), CLASS_FLOAT) && ir_dtype(n->in[0]) != XRT_BOOL;
  if (n->op != OP_RESHAPE && (!op_is(n->op, ELEMENTWISE) || op_info(n->op)->cost > 1)) return false;
  for (size_t i = 0; i < n->n_in; i++)
    if (facts(f, n->in[i])->decodes) return facts(f, n)->cost <= DECODING;
  return false;
}

static bool is_a_layer(const fuser *f, const ir_node *n) {
  if (op_is(n->op, VIEW) || n->op == OP_CONVERT) return facts(f, n->in[0])->is_a_layer;
  return f->has_vectors && n->op == OP_GATHER && n->n_in == 2 && ir_rank(n->in[1]) == 0 &&
         is_always_stored(n->in[0]) && n->type->count->min >= LARGE_LAYER;
}

static void find_facts(const fuser *f, const ir_node *n) {
  node_facts *own = facts(f, n);
  own->cost = is_fold(n) ? FOLD_COST : op_info(n->op)->cost;
  own->fixed = n->op != OP_PARAMETER && n->op != OP_SIZE && !n->n_regions && n->type->dtype &&
               expr_is_constant(n->type->count);
  if (n->op == OP_CONSTANT) own->largest_input = ir_bytes(n->type)->value;
  for (size_t i = 0; i < n->n_in; i++) {
    const node_facts *in = facts(f, n->in[i]);
    if (n->op != OP_GET)
      own->cost = (int)min_i64(own->cost + cost_of_operand(f, n, n->in[i]), FOLD_COST);
    own->fixed &= in->fixed;
    own->largest_input = max_i64(own->largest_input, in->largest_input);
  }
  own->decodes = decodes(f, n);
  own->is_a_layer = is_a_layer(f, n);
  if (n->op == OP_WHILE) outcome(f, n)->is_read = arena_new(f->arena, bool, n->n_in);
  if (n->op == OP_GET && n->in[0]->op == OP_WHILE)
    outcome(f, n->in[0])->is_read[n->attr->index] = true;
  if (n->op == OP_CONSTANT || n->op == OP_PARAMETER) own->cost = !is_splat(n);
  for (size_t r = 0; !ir_is_control(n->op) && r < n->n_regions; r++) {
    ir_nodes body = ir_schedule_block(&f->fusion->schedule, n->regions[r]);
    vec_each (inner, body) outcome(f, *inner)->in_scalar_region = true;
  }
}

// A wide tree is cut into stages from the leaves up, as a long chain is from the results down.
static void limit_bulk(const fuser *f, const ir_node *n) {
  if (is_always_stored(n) || is_fold(n)) return;
  double bulk = op_info(n->op)->cost;
  for (size_t i = 0; i < n->n_in; i++) bulk += facts(f, n->in[i])->bulk / uses(f, n->in[i]);
  if (bulk > BULKIEST && op_is(n->op, ELEMENTWISE))
    outcome(f, n)->stored = true;
  else
    facts(f, n)->bulk = bulk;
}

// Deciding

static bool has_free_axes(const ir_node *x, const ir_axes *batch, const ir_axes *contracted) {
  ir_axes free = ir_axes_except(ir_rank(x), batch, contracted);
  for (int i = 0; i < free.n; i++)
    if (!expr_is(ir_dim(x, free.at[i]), 1)) return true;
  return false;
}

// Whether a dot uses each element of its operand `i` more than once.
static bool reuses_operand(const ir_node *dot, size_t i) {
  const ir_attrs *a = dot->attr;
  return i == 0 ? has_free_axes(dot->in[1], &a->rhs_batch, &a->rhs_contracted)
                : has_free_axes(dot->in[0], &a->lhs_batch, &a->lhs_contracted);
}

static bool has_weights(const ir_node *n) {
  return n->op == OP_DOT && reuses_operand(n, 0) && n->attr->lhs_batch.n == 0;
}

// Weights are packed or decoded once only if the innermost axis of the result is theirs.
static bool needs_own_layout(const fuser *f, const ir_node *n) {
  if (!has_weights(n)) return false;
  const node_facts *weights = facts(f, n->in[1]);
  return weights->fixed || weights->decodes || weights->is_a_layer;
}

// A dot can store its result in any order for nothing, while its users may pay for a strided read.
static bool transposes_a_dot(const fuser *f, const ir_node *n) {
  if (n->op != OP_TRANSPOSE) return false;
  do n = n->in[0];
  while (n->op == OP_RESHAPE && uses(f, n) == 1);
  return n->op == OP_DOT && uses(f, n) == 1 && !needs_own_layout(f, n);
}

static bool is_worth_preparing(const fuser *f, const ir_node *n) {
  const node_facts *own = facts(f, n);
  return own->fixed && own->feeds_unfixed && n->n_in && !op_is(n->op, VIEW) &&
         ir_bytes(n->type)->value <= own->largest_input;
}

static bool has_cheap_pieces(const fuser *f, const ir_node *n) {
  for (size_t i = 0; i < n->n_in; i++)
    if (cost_of_operand(f, n, n->in[i]) > CHEAP) return false;
  return true;
}

static bool have_common_operand(const ir_node *x, const ir_node *y) {
  if (x == y || !op_is(x->op, ELEMENTWISE) || !op_is(y->op, ELEMENTWISE)) return false;
  for (size_t i = 0; i < x->n_in; i++)
    for (size_t k = 0; k < y->n_in; k++)
      if (x->in[i] == y->in[k] && x->in[i]->op != OP_BROADCAST) return true;
  return false;
}

// Pieces of one shape are best made together if they share work, as a butterfly's results do, or
// if their elements alternate, as a complex number's parts do.
static bool has_joint_pieces(const fuser *f, const ir_node *n) {
  if (n->op != OP_CONCATENATE || n->n_in > MOST_JOINT) return false;
  bool gains =
      n->n_in == 2 && n->attr->axis == ir_rank(n) - 1 && expr_is(ir_dim(n, n->attr->axis), 2);
  double bulk = 0;
  for (size_t i = 0; i < n->n_in; i++) {
    if (n->in[i]->type != n->in[0]->type || facts(f, n->in[i])->cost == FOLD_COST) return false;
    bulk += facts(f, n->in[i])->bulk;
    for (size_t k = 0; k < i; k++) gains |= have_common_operand(n->in[i], n->in[k]);
  }
  return gains && bulk <= 2 * BULKIEST;
}

static const expr *innermost_dim(const ir_node *n) {
  for (int axis = ir_rank(n) - 1; axis >= 0; axis--)
    if (!expr_is(ir_dim(n, axis), 1)) return ir_dim(n, axis);
  return NULL;
}

// A pooling can afford to test for the border, if a whole vector lies on one side of it.
static bool is_border_of_pooling(const ir_node *n, demand d) {
  int last = ir_rank(n) - 1;
  return n->op == OP_PAD && (d.flags & REPEATED) && !(d.flags & (BY_PRODUCT | SEVERAL)) &&
         is_splat(n->in[1]) && ir_dim(n, last) == ir_dim(n->in[0], last) &&
         expr_is(n->attr->starts.at[last], 0) && ir_dim(n, last)->min >= WIDE_ROW;
}

// Windows would test each lane at each of their steps, and a copy tests it once.
static bool is_border_within_vectors(const fuser *f, const ir_node *n, demand d) {
  if (!f->has_vectors || n->op != OP_PAD || !(d.flags & SLIDING) || !innermost_dim(n)) return false;
  return innermost_dim(n) != innermost_dim(n->in[0]);
}

// The product finds or decodes such weights as it reads or packs them, which saves a copy.
static bool is_left_to_its_product(const fuser *f, const ir_node *n, demand d) {
  if (!(d.flags & AS_WEIGHTS) || (d.flags & SEVERAL) || place(f, n) != place(f, d.root))
    return false;
  return facts(f, n)->is_a_layer ||
         (facts(f, n)->decodes && !(d.flags & (PERMUTED | ALONG_THE_SUM)));
}

static bool should_store(const fuser *f, const ir_node *n) {
  demand d = facts(f, n)->demand;
  bool once = !(d.flags & (SEVERAL | REPEATED));
  if (is_always_stored(n) || is_worth_preparing(f, n)) return true;
  if (n->n_in == 0 || n->op == OP_REDUCE) return false;
  if (d.depth > DEEPEST) return true;
  if (is_fold(n)) {
    return !once || (d.flags & PARTIAL) || facts(f, d.root)->has_fold ||
           ((d.flags & PERMUTED) && needs_own_layout(f, n));
  }
  if (op_is(n->op, VIEW)) return (!once || (d.flags & PARTIAL)) && transposes_a_dot(f, n);
  if (is_left_to_its_product(f, n, d)) return false;
  if ((d.flags & OPERAND) && n->op != OP_CONVERT) return true;
  if (is_border_of_pooling(n, d)) return false;
  if (is_border_within_vectors(f, n, d)) return true;
  if (n->op == OP_CONCATENATE && !(once && (d.flags & BY_SLICES) && n->n_in <= MOST_SLICES) &&
      (n->n_in > MOST_PIECES || !has_cheap_pieces(f, n)))
    return true;
  return !once && !is_cheap(f, n);
}

// Passing demands on

static void ask(const fuser *f, const ir_node *n, demand d) {
  demand *sum = &facts(f, n)->demand;
  if (place(f, n) != place(f, d.root)) d.flags |= REPEATED;
  if (sum->root && (sum->root != d.root || sum->path != d.path)) d.flags |= SEVERAL;
  *sum = (demand){d.root, d.path, d.flags | sum->flags, (int)max_i64(d.depth + 1, sum->depth)};
}

static unsigned flags_for_factor(const ir_node *dot, size_t i) {
  if (!reuses_operand(dot, i)) return PARTIAL | BY_PRODUCT;
  unsigned flags = PARTIAL | BY_PRODUCT | REPEATED | OPERAND;
  if (i == 0 || !has_weights(dot)) return flags;
  bool sums_last = ir_axes_find(&dot->attr->rhs_contracted, ir_rank(dot->in[1]) - 1) >= 0;
  return flags | AS_WEIGHTS | (sums_last ? ALONG_THE_SUM : 0);
}

static unsigned flags_for_operand(const ir_node *n, size_t i) {
  switch (n->op) {
  case OP_RESHAPE: return innermost_dim(n) == innermost_dim(n->in[0]) ? 0 : PARTIAL;
  case OP_TRANSPOSE: return n->attr->axes.at[ir_rank(n) - 1] == ir_rank(n) - 1 ? 0 : PERMUTED;
  case OP_DOT: return flags_for_factor(n, i);
  case OP_GATHER:
    return PARTIAL | (i > 0 || n->in[0]->type->count != n->type->count ? REPEATED : 0);
  case OP_WINDOWS: return PARTIAL | REPEATED | SLIDING;
  case OP_PAD: return PARTIAL | (i > 0 ? REPEATED : 0);
  case OP_UPDATE_SLICE: return PARTIAL | (i > 1 ? REPEATED : 0);
  case OP_REDUCE:
  case OP_SCAN: return PARTIAL | (i >= (size_t)n->attr->count ? REPEATED : 0);
  default: return PARTIAL | (repeats_operand(n) ? REPEATED : 0);
  }
}

static bool needs_stored_operand(const fuser *f, const ir_node *n, size_t i) {
  switch (n->op) {
  case OP_WHILE: return !is_splat(n->in[i]);
  case OP_CASE:
  case OP_CALL:
  case OP_DEFINE_SIZE:
  case OP_BARRIER: return true;
  case OP_RESHAPE:
    return outcome(f, n)->stored; // it shares its operand's memory
  // Were the update computed on the way, it might read what it overwrites, and force a copy.
  case OP_UPDATE_SLICE: return i == 0 || uses(f, n->in[0]) > 1;
  case OP_SCATTER: return i < (size_t)n->attr->count || uses(f, n->in[0]) > 1;
  default: return false;
  }
}

static void ask_operands(const fuser *f, const ir_node *n, demand d) {
  for (size_t i = 0; i < n->n_in; i++) {
    const ir_node *operand = n->in[i];
    demand passed = d;
    if (!op_is(n->op, ELEMENTWISE) && n->op != OP_GET && !outcome(f, n)->first_slice) {
      passed.path = hash_mix(hash_mix(d.path, n->id), i);
      passed.flags |= flags_for_operand(n, i);
    }
    // Each piece of a stored concatenation has a stage to itself, unless they are joint.
    if (outcome(f, n)->is_joint)
      passed = (demand){.root = n, .flags = PARTIAL};
    else if (n->op == OP_CONCATENATE && outcome(f, n)->stored && place(f, operand) == place(f, n))
      passed = (demand){.root = operand, .path = passed.path};
    if (needs_stored_operand(f, n, i)) outcome(f, operand)->stored = true;
    facts(f, operand)->feeds_unfixed |=
        !facts(f, n)->fixed || (op_is(n->op, VIEW) && facts(f, n)->feeds_unfixed);
    ask(f, operand, passed);
  }
  for (size_t r = 0; r < n->n_regions; r++) {
    vec_each (result, n->regions[r]->results) {
      bool is_test = n->op == OP_WHILE && r == 0;
      if (is_test || (ir_is_control(n->op) && !is_splat(*result)))
        outcome(f, *result)->stored = true;
      ask(f, *result, (demand){d.root, 0, SEVERAL | REPEATED | PARTIAL, 0});
    }
  }
}

// Slices

static bool is_plain_slice(const ir_node *n) {
  for (int axis = 0; n->op == OP_SLICE && axis < ir_rank(n); axis++)
    if (!expr_is(n->attr->strides.at[axis], 1)) return false;
  return n->op == OP_SLICE;
}

static bool can_join(const fuser *f, const ir_node *list, const ir_node *other) {
  return list && place(f, list) == place(f, other) && list->after == other->after &&
         facts(f, list)->slice_count + facts(f, other)->slice_count <= MOST_SLICES;
}

static void join_slices(const fuser *f, const ir_node *list, const ir_node *other) {
  const ir_node *last = list;
  while (outcome(f, last)->next_slice) last = outcome(f, last)->next_slice;
  outcome(f, last)->next_slice = other;
  facts(f, list)->slice_count += facts(f, other)->slice_count;
  for (; other; other = outcome(f, other)->next_slice) outcome(f, other)->first_slice = list;
}

// Slices of one producer ask for it as one, at its own indices.
static demand enlist_slice(const fuser *f, const ir_node *n) {
  const ir_node **list = &facts(f, n->in[0])->open_slices;
  facts(f, n)->slice_count = 1;
  outcome(f, n)->first_slice = n;
  if (can_join(f, *list, n))
    join_slices(f, *list, n);
  else
    *list = n;
  return (demand){.root = *list, .flags = PARTIAL | BY_SLICES};
}

static int phase_after(const fuser *f, const ir_node *n, int phase) {
  return (int)max_i64(phase, outcome(f, n)->phase + (outcome(f, n)->first_slice != NULL));
}

// Stored slices have odd phases, and all that depends on them has later ones. So lists of one phase
// are independent, and those over producers of one shape can be joined.
static void assign_phases(const fuser *f, arena *scratch) {
  table open = {.arena = scratch};
  int last_effect = 0;
  vec_each (each, f->fusion->schedule.live) {
    const ir_node *n = *each;
    int phase = 0;
    for (size_t i = 0; i < n->n_in; i++) phase = phase_after(f, n->in[i], phase);
    for (size_t r = 0; r < n->n_regions; r++)
      vec_each (result, n->regions[r]->results) phase = phase_after(f, *result, phase);
    if (n->after) phase = phase_after(f, n->after, phase);
    if (ir_has_effect(n)) phase = last_effect = (int)max_i64(phase, last_effect);
    outcome(f, n)->phase = phase + (outcome(f, n)->first_slice != NULL);
    if (outcome(f, n)->first_slice != n) continue;
    const ir_sizes *dims = &n->in[0]->type->dims;
    uint64_t key = hash_mix((uint64_t)phase, (uintptr_t)place(f, n));
    for (int axis = 0; axis < dims->n; axis++) key = hash_mix(key, dims->at[axis]->id);
    const ir_node *list = table_get(&open, key);
    if (can_join(f, list, n) && outcome(f, list)->phase == phase + 1 &&
        ir_sizes_equal(&list->in[0]->type->dims, dims))
      join_slices(f, list, n);
    else
      table_put(&open, key, n);
  }
}

static void decide(const fuser *f, const ir_node *n) {
  demand d = facts(f, n)->demand;
  bool *stored = &outcome(f, n)->stored;
  if (is_splat(n)) return; // a constant wherever it is used, or a fill
  if (outcome(f, n)->in_scalar_region) {
    *stored = false;
    d = (demand){n, 0, SEVERAL | REPEATED | PARTIAL, 0};
  } else if (*stored || should_store(f, n)) {
    *stored = true;
    outcome(f, n)->is_joint = has_joint_pieces(f, n);
    d = is_plain_slice(n) ? enlist_slice(f, n) : (demand){.root = n};
  } else if (is_fold(n)) {
    facts(f, d.root)->has_fold = true;
  }
  ask_operands(f, n, d);
}

fusion fuse(const ir_graph *g, bool has_vectors, arena *a) {
  arena scratch = arena_scratch(a);
  fusion result = {ir_schedule_graph(g, a), arena_new(a, fused_node, g->nodes.n)};
  fuser f = {&result, a, arena_new(&scratch, node_facts, g->nodes.n), has_vectors};
  ir_nodes live = result.schedule.live;
  vec_each (n, live) find_facts(&f, *n);
  vec_each (n, live) limit_bulk(&f, *n);
  vec_each (n, g->main->results) outcome(&f, *n)->stored = !is_splat(*n);
  for (size_t i = live.n; i-- > 0;) decide(&f, live.at[i]);
  assign_phases(&f, &scratch);
  arena_free(&scratch);
  return result;
}
