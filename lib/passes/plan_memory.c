// Linear scan: each temporary, as it is born, takes the free slot that suits its size best.
#include "passes/passes.h"

#include <stdlib.h>

enum { MOST_CANDIDATES = 256 }; // slots, so that a choice does not grow with the program

typedef struct lifetime {
  size_t first, last; // times count from 1
} lifetime;

typedef struct timed_kernel {
  kernel *kernel;
  size_t time;
} timed_kernel;

typedef struct planner {
  plan *plan;
  arena scratch;
  lifetime *lifetimes; // by tensor id
  VEC(timed_kernel) with_locals;
  size_t time;
} planner;

typedef struct slot {
  double size;   // a guess
  uint32_t late; // it has no memory until that late size is known
} slot;

typedef VEC(slot) slot_list;

typedef struct slot_pool {
  slot_list all;
  VEC(size_t) idle;
} slot_pool;

typedef struct death {
  size_t time;
  const tensor *tensor;
} death;

// Appends a tensor to `born` at its first touch.
static void touch(planner *m, tensor *t, tensor_list *born) {
  lifetime *life = &m->lifetimes[t->id];
  if (!life->first) {
    life->first = m->time;
    vec_push(&m->scratch, born, t);
  }
  life->last = m->time;
}

// Removes one from the idle slots, or else makes one. Growing a slot costs what it grows by, and a
// slot that is too large is better kept for another.
static size_t choose_slot(planner *m, slot_pool *pool, const tensor *t) {
  double size = plan_guess(tensor_bytes(t)), least = 0;
  size_t *idle = pool->idle.at, n = pool->idle.n, best = n;
  for (size_t i = n > MOST_CANDIDATES ? n - MOST_CANDIDATES : 0; i < n; i++) {
    const slot *s = &pool->all.at[idle[i]];
    double spare = s->size - size, loss = spare < 0 ? -8 * spare : spare;
    if (s->late != t->count->late && !t->is_local) continue;
    if (best == n || loss < least || (loss == least && idle[i] < idle[best]))
      best = i, least = loss;
  }
  if (best == n) {
    vec_push(&m->scratch, &pool->all, (slot){size, t->count->late});
    return pool->all.n - 1;
  }
  size_t chosen = idle[best];
  idle[best] = idle[--pool->idle.n];
  if (size > pool->all.at[chosen].size) pool->all.at[chosen].size = size;
  return chosen;
}

static int by_time(const void *a, const void *b) {
  const death *x = a, *y = b;
  if (x->time != y->time) return x->time < y->time ? -1 : 1;
  return (x->tensor->id > y->tensor->id) - (x->tensor->id < y->tensor->id);
}

// Sets the index of each. Slots are numbered in the order of their first use.
static slot_list assign_slots(planner *m, tensor_list born) {
  death *deaths = arena_new(&m->scratch, death, born.n);
  for (size_t i = 0; i < born.n; i++)
    deaths[i] = (death){m->lifetimes[born.at[i]->id].last, born.at[i]};
  qsort(deaths, born.n, sizeof *deaths, by_time);
  slot_pool pool = {0};
  vec_each (t, born) {
    for (; deaths->time < m->lifetimes[(*t)->id].first; deaths++)
      vec_push(&m->scratch, &pool.idle, deaths->tensor->index);
    (*t)->index = choose_slot(m, &pool, *t);
  }
  return pool.all;
}

// Here time counts stages. Threads have locals of their own, so tiles that overlap do no harm.
static void plan_locals(planner *m, kernel *k) {
  tensor_list born = {0};
  vec_each (s, k->stages) {
    m->time++;
    tensor_list tensors = stage_tensors(*s);
    vec_each (t, tensors)
      if ((*t)->is_local) touch(m, *t, &born);
  }
  assign_slots(m, born);
  vec_each (each, born) {
    tensor *t = *each;
    const expr *bytes = expr_divide_exactly(tensor_bytes(t), k->rows);
    if (t->index == k->local_slots.n) vec_push(m->plan->arena, &k->local_slots, bytes);
    k->local_slots.at[t->index] = expr_max(k->local_slots.at[t->index], bytes);
  }
}

static bool needs_slot(const tensor *t) { return t->kind == TENSOR_TEMPORARY && !t->is_local; }

// While its address changes, a tensor can share its slot with no other.
static void touch_swapped(planner *m, const plan_block *body, tensor_list *born) {
  m->time++;
  vec_each (step, *body) {
    if (step->kind != PLAN_SWAP) continue;
    touch(m, tensor_find(step->source), born);
    if (needs_slot(tensor_find(step->target))) touch(m, tensor_find(step->target), born);
  }
}

static void find_lifetimes(planner *m, const plan_block *block, tensor_list *born) {
  vec_each (step, *block) {
    if (step->kernel) plan_locals(m, step->kernel);
    if (step->kind == PLAN_LOOP) touch_swapped(m, &step->blocks.at[1], born);
    size_t start = ++m->time;
    if (step->kernel && step->kernel->local_slots.n)
      vec_push(&m->scratch, &m->with_locals, (timed_kernel){step->kernel, start});
    for (size_t i = 0; i < step->blocks.n; i++) {
      find_lifetimes(m, &step->blocks.at[i], born);
      m->time++;
    }
    // What was born before a loop and is touched in it must last through every trip.
    tensor_list touched = {0};
    plan_step_tensors(step, step->kind == PLAN_LOOP, &m->scratch, &touched);
    vec_each (t, touched) {
      bool own = step->kind != PLAN_LOOP || *t == tensor_find(step->source);
      if (needs_slot(*t) && (own || m->lifetimes[(*t)->id].first < start)) touch(m, *t, born);
    }
  }
}

// A slot is as large as its largest member, and so has room to spare while another has its turn.
static void lend_room(planner *m, const slot_list *slots) {
  size_t *turns = arena_new(&m->scratch, size_t, slots->n); // the first member that has not died
  const expr *none = expr_constant(&m->plan->graph->exprs, 0);
  vec_each (k, m->with_locals) {
    double most = 0;
    for (size_t i = 0; i < slots->n && i < MOST_CANDIDATES; i++) {
      tensor_list members = m->plan->slots.at[i];
      while (turns[i] < members.n && m->lifetimes[members.at[turns[i]]->id].last < k->time)
        turns[i]++;
      const tensor *next = turns[i] < members.n ? members.at[turns[i]] : NULL;
      bool is_taken = next && m->lifetimes[next->id].first <= k->time;
      const expr *taken = is_taken ? tensor_bytes(next) : none;
      double room = slots->at[i].size - plan_guess(taken);
      if (slots->at[i].late || (is_taken && next->is_swapped) || room <= most) continue;
      most = room;
      k->kernel->spare_slot = i;
      k->kernel->spare_offset = taken;
    }
  }
}

xrt_error *plan_memory(plan *p) {
  planner m = {.plan = p, .scratch = arena_scratch(p->arena)};
  m.lifetimes = arena_new(&m.scratch, lifetime, p->tensors.n);
  tensor_list born = {0};
  find_lifetimes(&m, &p->steps, &born);
  slot_list slots = assign_slots(&m, born);
  vec_each (t, born) {
    if ((*t)->index == p->slots.n) vec_push(p->arena, &p->slots, (tensor_list){0});
    vec_push(p->arena, &p->slots.at[(*t)->index], *t);
  }
  lend_room(&m, &slots);
  arena_free(&m.scratch);
  return NULL;
}
