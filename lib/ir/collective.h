// The ops by which a program's devices work together.
//
// Each is a call whose target starts with "xrt.collective.", so every pass and every format carries
// it as it does any other call, until the partitioner replaces it.
#pragma once

#include "ir/sharding.h"

typedef enum collective_kind {
  COLLECTIVE_ALL_REDUCE,     // op
  COLLECTIVE_ALL_GATHER,     // concat_axis
  COLLECTIVE_REDUCE_SCATTER, // op, split_axis
  COLLECTIVE_ALL_TO_ALL,     // split_axis, concat_axis
  COLLECTIVE_BROADCAST,      // from the first of each group. A device in no group gets zeros
  COLLECTIVE_PERMUTE,        // each group is a source and a target. Other devices get zeros
  COLLECTIVE_DEVICE_ID,      // it has no operand, and gives a u32
  COLLECTIVE_TO_LOCAL,       // into a manual region: each device's block, by sharding and parts
  COLLECTIVE_TO_GLOBAL,      // out of one: the converse
  COLLECTIVE_KINDS
} collective_kind;

typedef struct int_list {
  const int64_t *at;
  size_t n;
} int_list;

typedef struct collective {
  collective_kind kind;
  int_list groups; // one after the other
  int64_t group_size, split_axis, concat_axis;
  ir_op op; // a MONOID
  const ir_sharding *sharding;
  int_list parts;    // of each dimension, by the manual axes, which are the sharding's major ones
  int64_t is_nested; // in another manual region, so the value is still a device's own
} collective;

// "all_reduce", and so on.
const char *collective_name(collective_kind kind);

// Checks the collective against its operand, and gives the result's dimensions.
ir_sizes ir_collective_dims(ir_builder *b, const collective *c, const ir_node *x);
// `dims`, if given, spell the result's dimensions in place of those.
const ir_node *ir_collective(ir_builder *b, const collective *c, const ir_node *x,
                             const ir_sizes *dims);

bool ir_is_collective(const ir_node *n);
// Anyone may write such a call, so this can fail.
bool ir_read_collective(ir_builder *b, const ir_node *n, collective *out);
