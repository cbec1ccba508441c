#include "partition/transfer.h"

#include "ir/print.h"
#include "ir/require.h"
#include "runtime/strided.h"

enum {
  // What a symbolic dimension counts for in an estimate of bytes.
  NOMINAL_SIZE = 64,
  // Below this, a second round would cost a sum more than sending all of it to everyone does.
  TWO_ROUND_BYTES = 64 << 10,
};

void mover_describe(mover *m, const ir_type *whole, const char *why) {
  double bytes = dtype_of(whole->dtype)->bytes;
  vec_each (size, whole->dims)
    bytes *= expr_is_constant(*size) ? (double)(*size)->value : NOMINAL_SIZE;
  m->bytes = bytes < (double)EXPR_MAX_SIZE ? (int64_t)bytes : EXPR_MAX_SIZE;
  m->reason = arena_format(m->devices->arena, "%s%s, %s", ir_place(m->b), why,
                           ir_type_string(m->b->graph, whole));
}

// Exchanges

static bool travels(const mover *m, int peer, const ir_type *type) {
  return type && peer != m->devices->self && !expr_is(type->count, 0);
}

static const ir_node *make_exchange(mover *m, const char *kind, const trade *trades, size_t n) {
  arena *a = m->devices->arena;
  int64_t *to = arena_new(a, int64_t, n), *from = arena_new(a, int64_t, n);
  const ir_node **operands = arena_new(a, const ir_node *, n);
  const ir_type **results = arena_new(a, const ir_type *, n);
  exchange e = {kind, m->reason, ++m->exchanges, m->after, m->bytes, 1, {to, 0}, {from, 0}};
  for (size_t i = 0; i < n; i++) {
    const trade *t = &trades[i];
    if (t->give && travels(m, t->peer, t->give->type))
      to[e.to.n] = t->peer, operands[e.to.n++] = t->give;
    if (travels(m, t->peer, t->take)) from[e.from.n] = t->peer, results[e.from.n++] = t->take;
  }
  m->after = e.number;
  return exchange_make(m->b, &e, operands, results);
}

const ir_node **move_trades(mover *m, const char *kind, const trade *trades, size_t n) {
  const ir_node *call = m->devices->count > 1 ? make_exchange(m, kind, trades, n) : NULL;
  const ir_node **taken = arena_new(m->devices->arena, const ir_node *, n);
  for (size_t i = 0, part = 0; i < n; i++) {
    if (call && travels(m, trades[i].peer, trades[i].take))
      taken[i] = ir_get(m->b, call, part++);
    else if (trades[i].peer == m->devices->self)
      taken[i] = trades[i].give;
    else if (trades[i].take)
      taken[i] = ir_splat(m->b, trades[i].take, 0);
  }
  return taken;
}

static int own_place(const mover *m, group g) {
  int place = 0;
  while (g.at[place] != m->devices->self) place++;
  return place;
}

const ir_node **move_pieces(mover *m, const char *kind, const ir_node *const *pieces, group g) {
  trade *trades = arena_new(m->devices->arena, trade, g.n);
  const ir_type *own = pieces[own_place(m, g)]->type;
  for (int i = 0; i < g.n; i++) trades[i] = (trade){g.at[i], pieces[i], own};
  return move_trades(m, kind, trades, (size_t)g.n);
}

// From one layout to another

static const expr *end_of(range r) { return expr_add(r.start, r.size); }

static bool is_at_hand(const device_set *d, const expr *size, cut from, cut to) {
  if (!from.spread || cut_equal(from, to)) return true;
  for (int device = 0; device < d->count; device++) {
    range has = cut_range(from, size, device), needs = cut_range(to, size, device);
    if (!expr_proves_le(has.start, needs.start) || !expr_proves_le(end_of(needs), end_of(has)))
      return false;
  }
  return true;
}

bool is_local_move(const device_set *d, const ir_sizes *dims, const layout *from,
                   const layout *to) {
  for (int k = 0; k < dims->n; k++)
    if (!is_at_hand(d, dims->at[k], from->at[k], to->at[k])) return false;
  return true;
}

typedef struct move {
  const ir_sizes *dims;
  const layout *from, *to;
  ir_axes crossed; // along which a part is made of other devices' parts
} move;

// What `giver` has of the part that `taker` needs, counted from the start of what it has.
typedef struct box {
  ir_sizes starts, dims;
} box;

static box overlap(const move *v, int giver, int taker) {
  box o = {{.n = v->dims->n}, {.n = v->dims->n}};
  for (int k = 0; k < v->dims->n; k++) {
    range has = cut_range(v->from->at[k], v->dims->at[k], giver);
    range both = cut_range(v->to->at[k], v->dims->at[k], taker);
    if (!v->to->at[k].spread) {
      both = has;
    } else if (ir_axes_find(&v->crossed, k) >= 0) {
      const expr *start = expr_max(has.start, both.start);
      const expr *size = expr_sub(expr_min(end_of(has), end_of(both)), start);
      both = (range){start, expr_max(size, expr_constant(size->pool, 0))};
    }
    o.starts.at[k] = expr_sub(both.start, has.start);
    o.dims.at[k] = both.size;
  }
  return o;
}

// A copy, and not a view, so that the device keeps only its own share of a weight.
static const ir_node *part_of_constant(ir_builder *b, const ir_node *x, const box *part) {
  int64_t dims[IR_MAX_RANK], strides[IR_MAX_RANK], stride = dtype_of(ir_dtype(x))->bytes;
  const char *first = x->data;
  for (int k = ir_rank(x); k-- > 0; stride *= ir_dim(x, k)->value) {
    dims[k] = part->dims.at[k]->value;
    strides[k] = stride;
    first += part->starts.at[k]->value * stride;
  }
  const ir_type *type = ir_tensor(b, ir_dtype(x), &part->dims);
  void *copy = arena_try_alloc(&b->graph->arena, (size_t)ir_bytes(type)->value);
  if (!copy && !ir_failed(b)) b->error = error_out_of_memory();
  if (ir_failed(b)) return b->poison;
  strided_shape shape = {xrt_dtype_size(ir_dtype(x)), (size_t)ir_rank(x), dims};
  strided_copy(shape, copy, NULL, first, strides);
  return ir_constant(b, type, copy);
}

static const ir_node *take_box(ir_builder *b, const ir_node *x, box part) {
  const ir_type *type = ir_tensor(b, ir_dtype(x), &part.dims);
  if (ir_failed(b) || expr_is(type->count, 0)) return ir_splat(b, type, 0);
  if (x->op == OP_CONSTANT && type != x->type && expr_is_constant(type->count))
    return part_of_constant(b, x, &part);
  return ir_slice(b, x, &part.starts, &part.dims, NULL);
}

// The pieces are a row-major grid over the crossed axes.
static const ir_node *assemble(ir_builder *b, const move *v, const ir_node **pieces, size_t n) {
  for (int i = v->crossed.n; i-- > 0;) {
    int axis = v->crossed.at[i];
    size_t run = (size_t)v->from->at[axis].spread->count;
    n /= run;
    for (size_t j = 0; j < n; j++) pieces[j] = ir_concatenate(b, pieces + j * run, run, axis);
  }
  return pieces[0];
}

const ir_node *move_to_layout(mover *m, const ir_node *x, const ir_sizes *dims, const layout *from,
                              const layout *to) {
  const device_set *d = m->devices;
  move v = {dims, from, to, {0}};
  spreads across = {0}, within = {0};
  bool only_gathers = true;
  for (int k = 0; k < dims->n; k++) {
    bool is_crossed = !is_at_hand(d, dims->at[k], from->at[k], to->at[k]);
    spreads *list = is_crossed ? &across : &within;
    if (from->at[k].spread) list->at[list->n++] = from->at[k].spread;
    if (is_crossed) v.crossed.at[v.crossed.n++] = (int8_t)k;
    only_gathers &= !is_crossed || !to->at[k].spread;
  }
  ir_sizes own = layout_dims(to, dims, d->self);
  if (!across.n)
    return ir_conform(m->b, take_box(m->b, x, overlap(&v, d->self, d->self)), &own, "");

  group g = group_across(d, &across, &within);
  trade *trades = arena_new(d->arena, trade, g.n);
  for (int i = 0; i < g.n; i++) {
    box taken = overlap(&v, g.at[i], d->self);
    trades[i] = (trade){g.at[i], take_box(m->b, x, overlap(&v, d->self, g.at[i])),
                        ir_tensor(m->b, ir_dtype(x), &taken.dims)};
  }
  const char *kind = collective_name(only_gathers ? COLLECTIVE_ALL_GATHER : COLLECTIVE_ALL_TO_ALL);
  const ir_node **pieces = move_trades(m, kind, trades, (size_t)g.n);
  return ir_conform(m->b, assemble(m->b, &v, pieces, (size_t)g.n), &own, "");
}

// Sums

static const ir_node *fold(ir_builder *b, const ir_node *const *terms, int n, ir_op op) {
  xrt_dtype dtype = ir_dtype(terms[0]);
  xrt_dtype wide = op == OP_ADD || op == OP_MUL ? dtype_accumulator(dtype) : dtype;
  const ir_node *total = ir_convert(b, terms[0], wide);
  for (int i = 1; i < n; i++) total = ir_binary(b, op, total, ir_convert(b, terms[i], wide));
  return ir_convert(b, total, dtype);
}

const ir_node *move_reduce_scatter(mover *m, const ir_node *const *pieces, ir_op op, group g) {
  return fold(m->b, move_pieces(m, collective_name(COLLECTIVE_REDUCE_SCATTER), pieces, g), g.n, op);
}

// Each device sums one share and hands it round, so it sends 2 tensors' worth and not n - 1.
static const ir_node *all_reduce_by_shares(mover *m, const ir_node *x, ir_op op, group g) {
  ir_builder *b = m->b;
  const expr *count = x->type->count;
  const ir_node *flat = ir_reshape(b, x, &(ir_sizes){1, {count}});
  const ir_node **shares = arena_new(m->devices->arena, const ir_node *, g.n);
  for (int i = 0; i < g.n; i++) {
    range r = cut_range(cut_of(&(spread){g.n, &i}, count), count, 0);
    shares[i] = take_box(b, flat, (box){{1, {r.start}}, {1, {r.size}}});
  }
  const char *kind = collective_name(COLLECTIVE_ALL_REDUCE);
  const ir_node *sum = fold(b, move_pieces(m, kind, shares, g), g.n, op);
  trade *trades = arena_new(m->devices->arena, trade, g.n);
  for (int i = 0; i < g.n; i++) trades[i] = (trade){g.at[i], sum, shares[i]->type};
  const ir_node **sums = move_trades(m, "all_reduce_results", trades, (size_t)g.n);
  return ir_reshape(b, ir_concatenate(b, sums, (size_t)g.n, 0), &x->type->dims);
}

const ir_node *move_all_reduce(mover *m, const ir_node *x, ir_op op, group g) {
  if (g.n > 2 && m->bytes >= TWO_ROUND_BYTES) return all_reduce_by_shares(m, x, op, g);
  const ir_node **copies = arena_new(m->devices->arena, const ir_node *, g.n);
  for (int i = 0; i < g.n; i++) copies[i] = x;
  return fold(m->b, move_pieces(m, collective_name(COLLECTIVE_ALL_REDUCE), copies, g), g.n, op);
}
