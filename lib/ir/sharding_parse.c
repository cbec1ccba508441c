// The two spellings of a sharding, and what makes one sound whatever its tensor.
//
// Errors are the builder's. After one, the text seems to have ended.
#include "ir/sharding.h"

#include <stdlib.h>
#include <string.h>

typedef struct reader {
  ir_builder *b;
  arena *arena;
  const char *source, *at;
  ir_mesh_finder *find_mesh;
  void *context;
} reader;

typedef VEC(int64_t) numbers;

// Words

static void refuse(reader *r, const char *expected) {
  ir_fail(r->b, XRT_INVALID_PROGRAM, "expected %s in the sharding %.200s", expected, r->source);
  r->at = "";
}

static char peek(reader *r) {
  if (ir_failed(r->b)) r->at = "";
  r->at += strspn(r->at, " \t\r\n");
  return *r->at;
}

static bool accept(reader *r, const char *word) {
  bool found = peek(r) && strncmp(r->at, word, strlen(word)) == 0;
  if (found) r->at += strlen(word);
  return found;
}

static void expect(reader *r, const char *word) {
  if (!accept(r, word)) refuse(r, arena_format(r->arena, "'%s'", word));
}

// Whether another item follows the `n` that a list has so far.
static bool has_next(reader *r, size_t n, const char *close) {
  if (accept(r, close)) return false;
  if (n) expect(r, ",");
  return !ir_failed(r->b);
}

static int64_t read_number(reader *r, int64_t least) {
  char *end = NULL;
  int64_t value = peek(r) >= '0' && *r->at <= '9' ? strtoll(r->at, &end, 10) : -1;
  if (value < least || value > SHARDING_MOST_DEVICES) {
    refuse(r, arena_format(r->arena, "a number from %d to 2^20", (int)least));
    return 1;
  }
  r->at = end;
  return value;
}

static numbers read_numbers(reader *r, int64_t least, const char *close) {
  numbers list = {0};
  while (has_next(r, list.n, close)) vec_push(r->arena, &list, read_number(r, least));
  return list;
}

static const char *text_between(reader *r, const char *from, const char *to) {
  return ir_failed(r->b) ? "" : arena_format(r->arena, "%.*s", (int)(to - from), from);
}

// With its escapes as they are written.
static const char *read_quoted(reader *r) {
  expect(r, "\"");
  const char *start = r->at;
  while (*r->at && *r->at != '"') r->at += r->at[0] == '\\' && r->at[1] ? 2 : 1;
  const char *name = text_between(r, start, r->at);
  expect(r, "\"");
  return name;
}

// Meshes

static ir_mesh *new_mesh(reader *r) {
  return arena_copy(r->arena, &(ir_mesh){.size = 1}, sizeof(ir_mesh));
}

static size_t find_axis(const ir_mesh *mesh, const char *name) {
  size_t axis = 0;
  while (axis < mesh->axes.n && strcmp(mesh->axes.at[axis].name, name) != 0) axis++;
  return axis;
}

static void add_axis(reader *r, ir_mesh *mesh, const char *name, int64_t size) {
  if (find_axis(mesh, name) < mesh->axes.n) refuse(r, "a mesh whose axes have distinct names");
  if (mesh->axes.n == SHARDING_MOST_AXES || mesh->size * size > SHARDING_MOST_DEVICES)
    refuse(r, "a mesh of at most 64 axes and 2^20 devices");
  if (ir_failed(r->b)) return;
  vec_push(r->arena, &mesh->axes, (ir_mesh_axis){name, size});
  mesh->size *= size;
}

static bool is_permutation(reader *r, numbers list) {
  bool *seen = arena_new(r->arena, bool, list.n);
  vec_each (each, list) {
    if (*each >= (int64_t)list.n || seen[*each]) return false;
    seen[*each] = true;
  }
  return true;
}

static void refuse_devices(reader *r, const ir_mesh *mesh) {
  refuse(r, arena_format(r->arena, "each of %lld devices once", (long long)mesh->size));
}

static void set_devices(reader *r, ir_mesh *mesh, numbers devices) {
  if ((int64_t)devices.n != mesh->size || (mesh->size > 1 && !is_permutation(r, devices)))
    refuse_devices(r, mesh);
  vec_each (device, devices) vec_push(r->arena, &mesh->devices, *device);
}

// <["x"=2, "y"=4], device_ids=[...]>, where either part may be missing.
static const ir_mesh *read_mesh(reader *r) {
  ir_mesh *mesh = new_mesh(r);
  expect(r, "<");
  for (bool is_listed = accept(r, "["); is_listed && has_next(r, mesh->axes.n, "]");) {
    const char *name = read_quoted(r);
    expect(r, "=");
    add_axis(r, mesh, name, read_number(r, 1));
  }
  accept(r, ",");
  if (accept(r, "device_ids")) {
    expect(r, "=");
    expect(r, "[");
    set_devices(r, mesh, read_numbers(r, 0, "]"));
  }
  expect(r, ">");
  return mesh;
}

// @name, or mesh<...>. `spelling` receives what follows the word "mesh" in the second form.
static const ir_mesh *read_mesh_or_name(reader *r, const char **spelling) {
  if (!accept(r, "@")) {
    accept(r, "#sdy.");
    expect(r, "mesh");
    const char *start = r->at;
    const ir_mesh *mesh = read_mesh(r);
    *spelling = text_between(r, start, r->at);
    return mesh;
  }
  const char *start = r->at;
  if (*start != '"') r->at += strcspn(r->at, ", \t\r\n>");
  const char *name = *start == '"' ? read_quoted(r) : text_between(r, start, r->at);
  *spelling = r->find_mesh ? r->find_mesh(r->context, name) : NULL;
  if (!*spelling) {
    refuse(r, arena_format(r->arena, "a mesh that is defined, got @%s,", name));
    *spelling = "";
  }
  reader definition = {r->b, r->arena, *spelling, *spelling, NULL, NULL};
  return read_mesh(&definition);
}

// Shardy

// "x", or "x":(outer)size
static ir_split read_split(reader *r, const ir_mesh *mesh) {
  const char *name = read_quoted(r);
  size_t axis = find_axis(mesh, name);
  if (axis == mesh->axes.n) {
    refuse(r, arena_format(r->arena, "an axis of the mesh, got \"%s\",", name));
    return (ir_split){0, 1, 1};
  }
  ir_split split = {axis, 1, mesh->axes.at[axis].size};
  if (!accept(r, ":")) return split;
  expect(r, "(");
  split.outer = read_number(r, 1);
  expect(r, ")");
  split.size = read_number(r, 1);
  if (mesh->axes.at[axis].size % (split.outer * split.size))
    refuse(r, arena_format(r->arena, "a part of \"%s\" that divides it", name));
  return split;
}

static bool overlap(ir_split a, ir_split c) {
  return a.axis == c.axis &&
         (a.outer == c.outer || (a.outer < c.outer * c.size && c.outer < a.outer * a.size));
}

// {"x", "y", ?}. `used` has the splits of the whole sharding.
static ir_dim_sharding read_splits(reader *r, const ir_mesh *mesh, ir_splits *used) {
  ir_dim_sharding dim = {0};
  expect(r, "{");
  while (has_next(r, dim.splits.n + dim.is_open, "}")) {
    if (accept(r, "?")) {
      dim.is_open = true;
      continue;
    }
    ir_split split = read_split(r, mesh);
    vec_each (other, *used)
      if (!ir_failed(r->b) && overlap(split, *other))
        refuse(r, arena_format(r->arena, "the axis \"%s\" to be used once",
                               mesh->axes.at[split.axis].name));
    vec_push(r->arena, used, split);
    vec_push(r->arena, &dim.splits, split);
  }
  if (accept(r, "p")) read_number(r, 0); // a priority, which only orders propagation
  return dim;
}

// What follows the first bracket in <mesh, [{...}, ...], replicated={...}, unreduced={...}>.
static const ir_sharding *read_shardy(reader *r) {
  ir_sharding *s = arena_new(r->arena, ir_sharding, 1);
  const char *mesh = "";
  ir_splits used = {0};
  s->mesh = read_mesh_or_name(r, &mesh);
  const char *rest = r->at;
  expect(r, ",");
  expect(r, "[");
  while (has_next(r, s->dims.n, "]")) vec_push(r->arena, &s->dims, read_splits(r, s->mesh, &used));
  while (accept(r, ",")) {
    bool is_replicated = accept(r, "replicated");
    if (!is_replicated) expect(r, "unreduced");
    expect(r, "=");
    while (peek(r) >= 'a' && *r->at <= 'z') r->at++; // how the parts are to be reduced
    *(is_replicated ? &s->replicated : &s->unreduced) = read_splits(r, s->mesh, &used).splits;
  }
  expect(r, ">");
  if (!s->mesh->axes.n && !s->dims.n) s->kind = SHARDING_WHOLE;
  s->spelling = arena_format(r->arena, "<mesh%s%s", mesh, text_between(r, rest, r->at));
  return s;
}

// XLA

// What follows <= in <=[2,4]T(1,0): the numbers from 0, laid out in that shape and transposed. A
// few characters spell a million, so they are listed only for a mesh that a program could run on.
static void read_iota(reader *r, ir_mesh *mesh) {
  expect(r, "[");
  numbers dims = read_numbers(r, 1, "]"), order = {0};
  if (accept(r, "T("))
    order = read_numbers(r, 0, ")");
  else
    while (order.n < dims.n) vec_push(r->arena, &order, (int64_t)order.n);
  if (order.n != dims.n || !is_permutation(r, order)) refuse(r, "a permutation after T");
  int64_t *strides = arena_new(r->arena, int64_t, dims.n), count = 1;
  for (size_t k = dims.n; k-- > 0; count = min_i64(count * dims.at[k], SHARDING_MOST_DEVICES + 1))
    strides[k] = count;
  if (dims.n > SHARDING_MOST_AXES || count > SHARDING_MOST_DEVICES)
    refuse(r, "at most 2^20 devices");
  if (count != mesh->size) refuse_devices(r, mesh);
  if (count > IR_MOST_DEVICES) return;
  for (int64_t i = 0; i < count && !ir_failed(r->b); i++) {
    int64_t device = 0, rest = i;
    for (size_t k = order.n; k-- > 0; rest /= dims.at[order.at[k]])
      device += rest % dims.at[order.at[k]] * strides[order.at[k]];
    vec_push(r->arena, &mesh->devices, device);
  }
}

// The last axes of a tiling may stand for groups of devices, and not for dimensions.
static void read_groups(reader *r, ir_sharding *s) {
  VEC(ir_splits *) groups = {0};
  if (accept(r, "last_tile_dim_replicate")) vec_push(r->arena, &groups, &s->replicated);
  for (bool is_listed = accept(r, "last_tile_dims={"); is_listed && has_next(r, groups.n, "}");) {
    ir_splits *group = accept(r, "manual")      ? &s->manual
                       : accept(r, "unreduced") ? &s->unreduced
                                                : &s->replicated;
    if (group == &s->replicated) expect(r, "replicated");
    vec_push(r->arena, &groups, group);
  }
  if (groups.n > s->dims.n) refuse(r, "a tile dimension for each group");
  for (size_t i = groups.n; i-- > 0 && !ir_failed(r->b);)
    vec_push(r->arena, groups.at[i], s->dims.at[--s->dims.n].splits.at[0]);
}

// What follows devices= in {devices=[2,2]0,1,2,3}. Each dimension of the tiling becomes an axis.
static void read_tiling(reader *r, ir_sharding *s) {
  ir_mesh *mesh = new_mesh(r);
  expect(r, "[");
  numbers tiles = read_numbers(r, 1, "]"), devices = {0};
  for (size_t axis = 0; axis < tiles.n && !ir_failed(r->b); axis++) {
    add_axis(r, mesh, arena_format(r->arena, "%zu", axis), tiles.at[axis]);
    ir_dim_sharding dim = {0};
    vec_push(r->arena, &dim.splits, (ir_split){axis, 1, tiles.at[axis]});
    vec_push(r->arena, &s->dims, dim);
  }
  if (accept(r, "<=")) {
    read_iota(r, mesh);
  } else {
    do vec_push(r->arena, &devices, read_number(r, 0));
    while (accept(r, ","));
    set_devices(r, mesh, devices);
  }
  s->mesh = mesh;
  read_groups(r, s);
}

static const ir_mesh *read_one_device(reader *r) {
  ir_mesh *mesh = new_mesh(r);
  expect(r, "device=");
  if (accept(r, "-1")) return NULL; // the host
  vec_push(r->arena, &mesh->devices, read_number(r, 0));
  return mesh;
}

// Metadata, and hints that tie the value to others.
static void skip_remarks(reader *r) {
  bool has_remarks = false;
  static const char *const remarks[] = {"metadata=", "shard_as", "shard_like"};
  for (size_t i = 0; i < COUNT_OF(remarks); i++) has_remarks |= accept(r, remarks[i]);
  for (size_t depth = 0; has_remarks && peek(r) && (depth || *r->at != '}');) {
    depth = depth + (*r->at == '{') - (*r->at == '}');
    if (*r->at == '"')
      read_quoted(r);
    else
      r->at++;
  }
}

// What follows the first brace.
static const ir_sharding *read_xla(reader *r) {
  ir_sharding *s = arena_new(r->arena, ir_sharding, 1);
  const char *start = r->at;
  if (accept(r, "devices="))
    read_tiling(r, s);
  else if (accept(r, "maximal"))
    *s = (ir_sharding){.kind = SHARDING_WHOLE, .mesh = read_one_device(r)};
  else if (accept(r, "replicated"))
    s->kind = SHARDING_WHOLE;
  else if (accept(r, "manual") || accept(r, "unreduced"))
    s->kind = SHARDING_MANUAL;
  else if (accept(r, "unknown"))
    s->kind = SHARDING_UNKNOWN;
  else
    refuse(r, "replicated, maximal, manual, unknown or devices");
  skip_remarks(r);
  expect(r, "}");
  s->spelling = arena_format(r->arena, "{%s", text_between(r, start, r->at));
  return s;
}

// Tuples. XLA writes those within tuples flat, as the graph has them.

static const ir_sharding *read_tuple(reader *r, bool is_xla) {
  ir_sharding *s = arena_new(r->arena, ir_sharding, 1);
  text spelling = {.arena = r->arena};
  text_add(&spelling, is_xla ? "{" : "<[");
  while (has_next(r, s->parts.n, is_xla ? "}" : "]")) {
    expect(r, is_xla ? "{" : "<");
    const ir_sharding *part = is_xla ? read_xla(r) : read_shardy(r);
    text_add(&spelling, "%s%s", s->parts.n ? ", " : "", part->spelling);
    vec_push(r->arena, &s->parts, part);
  }
  if (!is_xla) expect(r, ">");
  text_add(&spelling, is_xla ? "}" : "]>");
  s->kind = SHARDING_TUPLE;
  s->spelling = text_string(&spelling);
  return s;
}

static const ir_sharding *read_any(reader *r) {
  if (accept(r, "{")) return peek(r) == '{' || *r->at == '}' ? read_tuple(r, true) : read_xla(r);
  if (accept(r, "#sdy.sharding")) accept(r, "_per_value");
  expect(r, "<");
  return accept(r, "[") ? read_tuple(r, false) : read_shardy(r);
}

const ir_sharding *ir_sharding_parse_with(ir_builder *b, const char *source, ir_mesh_finder *find,
                                          void *context) {
  reader r = {b, &b->graph->arena, source, source, find, context};
  const ir_sharding *s = read_any(&r);
  if (peek(&r)) refuse(&r, "nothing after the last bracket");
  return ir_failed(b) ? NULL : s;
}

const ir_sharding *ir_sharding_parse(ir_builder *b, const char *source) {
  return ir_sharding_parse_with(b, source, NULL, NULL);
}
