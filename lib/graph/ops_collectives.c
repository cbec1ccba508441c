// The collectives, for a program that is written from the point of view of one device.
#include "graph/call.h"
#include "ir/collective.h"

static void read_groups(call *c, collective *out) {
  words all = read_long_list(c, "groups");
  int64_t *devices = arena_new(&c->b->graph->arena, int64_t, all.n);
  for (size_t i = 0; i < all.n; i++) devices[i] = to_integer(c, "groups", all.at[i]);
  out->groups = (int_list){devices, all.n};
  out->group_size = out->kind == COLLECTIVE_PERMUTE ? 2
                    : has(c, "group_size")          ? read_int(c, "group_size", NULL)
                                                    : (int64_t)all.n;
}

static void among_devices(call *c) {
  collective op = {.kind = c->op->which};
  int rank = ir_rank(c->in[0].re);
  read_groups(c, &op);
  if (op.kind == COLLECTIVE_ALL_REDUCE || op.kind == COLLECTIVE_REDUCE_SCATTER) {
    op.op = read_monoid(c);
    if (op.op != OP_ADD) expect_real(c, c->in[0], "the operand");
  }
  if (op.kind == COLLECTIVE_ALL_GATHER) op.concat_axis = read_one_axis(c, rank, "0");
  if (op.kind == COLLECTIVE_REDUCE_SCATTER || op.kind == COLLECTIVE_ALL_TO_ALL)
    op.split_axis = read_one_axis(c, rank, "0");
  if (op.kind == COLLECTIVE_ALL_TO_ALL) op.concat_axis = read_int(c, "concat_axis", "0");
  if (op.concat_axis < 0) op.concat_axis += rank;
  give(c, COMPLEX_EACH(c->in[0], part, ir_collective(c->b, &op, part, NULL)));
}

static void device_id(call *c) {
  give_real(c, ir_collective(c->b, &(collective){.kind = COLLECTIVE_DEVICE_ID}, NULL, NULL));
}

const graph_op collective_ops[] = {
    {"all_reduce", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_ALL_REDUCE},
    {"all_gather", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_ALL_GATHER},
    {"reduce_scatter", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_REDUCE_SCATTER},
    {"all_to_all", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_ALL_TO_ALL},
    {"collective_broadcast", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_BROADCAST},
    {"collective_permute", 1, 1, among_devices, TAKES_COMPLEX, COLLECTIVE_PERMUTE},
    {"device_id", 0, 0, .build = device_id},
    {0},
};
