// Scans by a monoid. A warp or a block goes along its row one element to a thread, and carries the
// total of all that came before.
#include "codegen/gpu/emit.h"

typedef struct scanned {
  cg_value own, total; // up to and with this thread's element, and of the whole team
} scanned;

static scanned scan_warp(cg *g, ir_op op, cg_value x) {
  cg_value place = cg_and(g, cg_thread_index(g), cg_i64(g, WARP_THREADS - 1));
  for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
    cg_value joined = cg_binary(g, op, cg_shuffle_up(g, x, distance), x);
    x = cg_select(g, cg_le(g, cg_i64(g, distance), place), joined, x);
  }
  return (scanned){x, cg_shuffle_from(g, x, WARP_THREADS - 1)};
}

static scanned scan_team(emitter *e, const team *t, ir_op op, cg_value x) {
  cg *g = e->g;
  scanned in_warp = scan_warp(g, op, x);
  if (t->size->max <= WARP_THREADS) return in_warp;
  cg_array totals = publish_by_warp(e, in_warp.total);
  cg_value warp = cg_index_divide(g, cg_thread_index(g), cg_i64(g, WARP_THREADS));
  scanned in_block = {in_warp.own, load_one(g, totals, cg_i64(g, 0))};
  for (int w = 1; w < BLOCK_WARPS; w++) {
    in_block.own = cg_select(g, cg_eq(g, warp, cg_i64(g, w)),
                             cg_binary(g, op, in_block.total, in_warp.own), in_block.own);
    in_block.total = cg_binary(g, op, in_block.total, load_one(g, totals, cg_i64(g, w)));
  }
  cg_block_barrier(g);
  cg_value is_block = cg_lt(g, cg_i64(g, WARP_THREADS), t->threads);
  return (scanned){cg_select(g, is_block, in_block.own, in_warp.own),
                   cg_select(g, is_block, in_block.total, in_warp.total)};
}

// One step from the monoid's identity gives the element itself.
static cg_value element_or_identity(const body *b, cg_value inside) {
  cg *g = b->g;
  const value *next = b->stage->states.at[0].next;
  cg_value identity = cg_scalar(g, next->dtype, op_identity(b->stage->monoid, next->dtype));
  cg_variable x = cg_declare(g, identity);
  cg_branch branch = cg_if(g, inside);
  cg_set(g, x, body_value(body_with_states(b, &identity), next));
  cg_end_if(g, branch);
  return cg_get(g, x);
}

void emit_team_scan(emitter *e) {
  cg *g = e->g;
  stage *s = e->task->stages.at[0];
  body *b = emitter_body(e, s);
  team t = begin_teams(e, count_points(b, &s->axes));
  b = at_point(b, &s->axes, t.item);
  cg_variable carry = cg_declare(g, body_value(b, s->states.at[0].start));
  cg_loop chunk = cg_for(g, cg_i64(g, 0), count_points(b, &s->inner), t.threads);
  cg_value i = cg_add(g, chunk.i, t.member), inside = cg_and(g, t.active, cg_lt(g, i, chunk.end));
  b = body_at(b, s->inner.at[0], i);
  scanned x = scan_team(e, &t, s->monoid, element_or_identity(b, inside));
  cg_value before = cg_get(g, carry), state = cg_binary(g, s->monoid, before, x.own);
  cg_set(g, carry, cg_binary(g, s->monoid, before, x.total));
  cg_branch branch = cg_if(g, inside);
  body_store(body_with_states(b, &state));
  cg_end_if(g, branch);
  cg_end_for(g, chunk);
  end_teams(e, &t);
}
