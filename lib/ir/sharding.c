#include "ir/sharding.h"

#include <string.h>

const ir_sharding *ir_sharding_part(ir_builder *b, const ir_sharding *s, size_t index,
                                    size_t count) {
  if (!s || s->kind != SHARDING_TUPLE) return s; // one sharding stands for each element
  if (s->parts.n == count) return s->parts.at[index];
  ir_fail(b, XRT_INVALID_PROGRAM, "expected a sharding for each of %zu values, got %zu in %s",
          count, s->parts.n, s->spelling);
  return NULL;
}

bool ir_sharding_fits(ir_builder *b, const ir_sharding *s, int rank) {
  if (s && s->kind == SHARDING_TILED && s->dims.n != (size_t)rank)
    ir_fail(b, XRT_INVALID_PROGRAM, "expected a sharding of rank %d, got one of rank %zu: %s", rank,
            s->dims.n, s->spelling);
  return !ir_failed(b);
}

void ir_note_sharding(ir_graph *g, const ir_node *n, const ir_sharding *s, ir_location location) {
  if (!s) return;
  ir_sharding_note *first = table_get(&g->shardings, n->id), **end = &first, *note = NULL;
  int others = 0;
  while (*end) {
    if (strcmp((*end)->sharding->spelling, s->spelling) == 0) {
      note = *end;
      *end = note->next;
    } else {
      end = &(*end)->next;
      others++;
    }
  }
  if (!note) note = arena_copy(&g->arena, &(ir_sharding_note){s, location, NULL}, sizeof *note);
  note->next = NULL;
  *end = note;
  table_put(&g->shardings, n->id, others < IR_MAX_SHARDINGS ? first : first->next);
}

const ir_sharding_note *ir_sharding_notes(const ir_graph *g, const ir_node *n) {
  return g->shardings.n ? table_get(&g->shardings, n->id) : NULL;
}

void ir_copy_shardings(ir_graph *g, const ir_node *from, const ir_node *to) {
  if (from == to) return;
  for (const ir_sharding_note *note = ir_sharding_notes(g, from); note; note = note->next)
    ir_note_sharding(g, to, note->sharding, note->location);
}

const ir_sharding *ir_sharding_of(const ir_graph *g, const ir_node *n) {
  const ir_sharding_note *note = ir_sharding_notes(g, n);
  while (note && note->next) note = note->next;
  return note ? note->sharding : NULL;
}
