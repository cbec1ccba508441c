// How a value is spread over devices.
//
// A sharding is a note beside a node, and no part of it: so it changes nothing that the passes make
// of a program for one device. A note follows its node through every rewrite, for as long as the
// value exists. XLA's tilings and Shardy's named axes are read into one form, which is Shardy's.
#pragma once

#include "ir/builder.h"

typedef struct ir_mesh_axis {
  const char *name;
  int64_t size;
} ir_mesh_axis;

// A mesh with no axes and one device pins a value to that device.
typedef struct ir_mesh {
  VEC(ir_mesh_axis) axes;
  VEC(int64_t) devices; // in row-major order; none stands for 0, 1, 2, ... or for too many
  int64_t size;
} ir_mesh;

// An axis of the mesh, or a part of it: the middle factor of `outer` * `size` * the rest.
typedef struct ir_split {
  size_t axis;
  int64_t outer, size;
} ir_split;

typedef VEC(ir_split) ir_splits;

typedef struct ir_dim_sharding {
  ir_splits splits; // major first. The size need not divide by them
  bool is_open;     // propagation may add more
} ir_dim_sharding;

typedef struct ir_sharding ir_sharding;
struct ir_sharding {
  enum {
    SHARDING_TILED,
    SHARDING_WHOLE,   // of any rank: all of it is on each device of `mesh`, or with none on all
    SHARDING_MANUAL,  // each device has a value of its own
    SHARDING_UNKNOWN, // left to propagation
    SHARDING_TUPLE,
  } kind;
  const ir_mesh *mesh;
  VEC(ir_dim_sharding) dims;
  ir_splits replicated, unreduced, manual; // of the axes that split no dimension
  VEC(const ir_sharding *) parts;          // of a tuple
  const char *spelling;                    // which parses back with no table of meshes
};

typedef struct ir_sharding_note {
  const ir_sharding *sharding;
  ir_location location;
  struct ir_sharding_note *next; // a value may be asked for in several ways, one after the other
} ir_sharding_note;

// sharding_parse.c

// Gives the text of a named mesh, such as <["x"=2, "y"=4]>, or NULL.
typedef const char *ir_mesh_finder(void *context, const char *name);

// Reads XLA's form, {devices=[2,1]<=[2]}, or Shardy's, <mesh<["x"=2]>, [{"x"}, {}]>, or a tuple of
// either: {{...}, {...}} or <[<...>, <...>]>. NULL after an error.
const ir_sharding *ir_sharding_parse(ir_builder *b, const char *source);
// The same, where @name may stand for a mesh.
const ir_sharding *ir_sharding_parse_with(ir_builder *b, const char *source, ir_mesh_finder *find,
                                          void *context);

// sharding.c. Each of these takes NULL for no sharding.

// What element `index` of a tuple of `count` gets. That is never a tuple. NULL after an error.
const ir_sharding *ir_sharding_part(ir_builder *b, const ir_sharding *s, size_t index,
                                    size_t count);
// Whether it suits a tensor of that rank. If not, the builder fails.
bool ir_sharding_fits(ir_builder *b, const ir_sharding *s, int rank);
// Notes it on a tensor, unchecked. Dimensions of `n` that it lacks, as that of complex parts, are
// not split. It becomes the last note, even if it was noted before.
void ir_note_sharding(ir_graph *g, const ir_node *n, const ir_sharding *s, ir_location location);
// Gives `to` the notes of `from` as well.
void ir_copy_shardings(ir_graph *g, const ir_node *from, const ir_node *to);
const ir_sharding_note *ir_sharding_notes(const ir_graph *g, const ir_node *n);
// The last that was noted, or NULL.
const ir_sharding *ir_sharding_of(const ir_graph *g, const ir_node *n);
