// Finds the shardings among attributes, checks them, and notes them on the values.
#include "import/translate.h"

#include <string.h>

// Each sharding reads its mesh anew, and keeps a copy.
static const char *find_mesh(void *context, const char *name) {
  const char *mesh = mesh_named(context, name);
  return mesh && spend_work(context, strlen(mesh) / BYTES_PER_WORK) ? mesh : NULL;
}

int64_t module_count(const translator *t, const char *name) {
  const mlir_attr *count = mlir_find(t->module->attributes, name);
  return count && count->kind == ATTR_INTEGER ? count->integer : 1;
}

// A module of one partition keeps whatever shardings it has, and runs whole.
static void expect_all_devices(translator *t, const ir_sharding *s) {
  int64_t devices = module_count(t, "mhlo.num_partitions");
  if (!s->mesh || devices <= 1) return;
  bool is_pinned = s->mesh->size == 1 && s->mesh->devices.n;
  if (is_pinned ? s->mesh->devices.at[0] >= devices : s->mesh->size > 1 && s->mesh->size != devices)
    ir_fail(t->b, XRT_INVALID_PROGRAM, "expected a sharding over the module's %lld devices, got %s",
            (long long)devices, s->spelling);
}

const ir_sharding *read_named_sharding(translator *t, const mlir_attr *attributes,
                                       const char *name) {
  const char *source = mlir_string(mlir_find(attributes, name));
  // For very many devices, JAX writes XLA's form as a protocol buffer, which starts with a tag.
  if (!source || !source[0] || source[0] == '\b') return NULL;
  const ir_sharding *s = table_get(&t->shardings, (uintptr_t)source);
  if (!s) s = ir_sharding_parse_with(t->b, source, find_mesh, t);
  if (s) table_put(&t->shardings, (uintptr_t)source, s);
  return s;
}

const ir_sharding *read_sharding(translator *t, const mlir_attr *attributes) {
  static const char *const names[] = {"sdy.sharding", "mhlo.sharding", "sharding"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (mlir_string(mlir_find(attributes, names[i])))
      return read_named_sharding(t, attributes, names[i]);
  return NULL;
}

const ir_sharding *leaf_sharding(translator *t, const ir_sharding *s, mlir_types leaves,
                                 size_t index) {
  // An op that is pinned to a device says so once, however many results it has.
  if (s && s->parts.n == 1 && s->parts.at[0]->kind == SHARDING_WHOLE) s = s->parts.at[0];
  s = ir_sharding_part(t->b, s, index, leaves.n);
  if (!s || leaves.at[index]->is_token) return NULL;
  expect_all_devices(t, s);
  return ir_sharding_fits(t->b, s, leaves.at[index]->rank) ? s : NULL;
}

void shard_values(translator *t, const mlir_attr *attributes, mlir_types leaves,
                  const ir_node *const *nodes) {
  const ir_sharding *s = ir_failed(t->b) ? NULL : read_sharding(t, attributes);
  for (size_t i = 0; s && i < leaves.n; i++) {
    const ir_sharding *own = leaf_sharding(t, s, leaves, i);
    for (size_t part = flat_count(leaves.at[i]); part > 0; part--)
      ir_note_sharding(t->b->graph, *nodes++, own, t->b->location);
  }
}

void shard_each(translator *t, const mlir_op *function, const char *list, mlir_types types,
                const ir_node *const *nodes) {
  const mlir_attr *all = mlir_find(&function->attributes, list);
  ir_location outer = t->b->location;
  for (size_t i = 0; i < types.n && mlir_at(all, i) && !ir_failed(t->b); i++) {
    if (mlir_at(all, i)->items.n) {
      const char *what =
          arena_format(&t->b->graph->arena, "%s %zu", *list == 'a' ? "argument" : "result", i);
      t->b->location = (ir_location){function->line, function->column, what, function->file};
      shard_values(t, mlir_at(all, i), types.at[i]->leaves, nodes);
    }
    nodes += flat_count(types.at[i]);
  }
  t->b->location = outer;
}
