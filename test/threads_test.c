// The thread pool, and the count of cores.
#include "runtime/cores.h"
#include "runtime/threads.h"

#include <fenv.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { THREADS = 4, MAX_TASKS = 1000, PATIENCE_SECONDS = 120 };

static thread_pool *new_pool(size_t size) {
  thread_pool *pool;
  assert_null(thread_pool_create(size, &pool));
  assert_int_equal(thread_pool_size(pool), size);
  return pool;
}

typedef struct tally {
  size_t size;
  int runs[MAX_TASKS]; // not atomic: the pool must order these writes before it returns
  atomic_bool inside[THREADS];
  atomic_bool wrong;
} tally;

static void count_run(void *context, size_t task, size_t worker) {
  tally *t = context;
  if (worker >= t->size || atomic_exchange(&t->inside[worker], true)) {
    t->wrong = true;
    return;
  }
  t->runs[task]++;
  t->inside[worker] = false;
}

static bool runs_each_once(thread_pool *pool, size_t count) {
  tally t = {.size = thread_pool_size(pool)};
  thread_pool_run(pool, count, count_run, &t);
  for (size_t i = 0; i < MAX_TASKS; i++)
    if (t.runs[i] != (i < count)) return false;
  return !t.wrong;
}

// A job whose tasks wait for each other, so that every thread of the pool must take one.
typedef struct meeting {
  atomic_size_t arrived;
  size_t worker[THREADS];
  int rounding[THREADS];
  bool blocks_signals[THREADS];
} meeting;

static void attend(void *context, size_t task, size_t worker) {
  meeting *m = context;
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, NULL, &mask);
  m->worker[task] = worker;
  m->rounding[task] = fegetround();
  m->blocks_signals[task] = sigismember(&mask, SIGINT) && sigismember(&mask, SIGTERM);
  m->arrived++;
  while (m->arrived < THREADS) sched_yield();
}

static void every_task_runs_once(void **state) {
  (void)state;
  for (size_t size = 1; size <= THREADS; size++) {
    thread_pool *pool = new_pool(size);
    for (size_t round = 0; round < 3000; round++) assert_true(runs_each_once(pool, round % 11));
    assert_true(runs_each_once(pool, MAX_TASKS));
    thread_pool_destroy(pool);
  }
}

static void each_worker_starts_on_its_share_even_after_sleep(void **state) {
  (void)state;
  thread_pool *pool = new_pool(THREADS);
  for (int round = 0; round < 3; round++) {
    meeting m = {0};
    thread_pool_run(pool, THREADS, attend, &m);
    for (size_t i = 0; i < THREADS; i++) assert_int_equal(m.worker[i], i);
    usleep(20000);
  }
  thread_pool_destroy(pool);
}

static void workers_inherit_neither_signals_nor_rounding(void **state) {
  (void)state;
  thread_pool *pool = new_pool(THREADS);
  meeting m = {0};
  fesetround(FE_UPWARD);
  thread_pool_run(pool, THREADS, attend, &m);
  fesetround(FE_TONEAREST);
  assert_false(m.blocks_signals[0]);
  for (size_t i = 1; i < THREADS; i++) {
    assert_true(m.blocks_signals[i]);
    assert_int_equal(m.rounding[i], FE_TONEAREST);
  }
  thread_pool_destroy(pool);
}

static void wait_for_the_rest(void *context, size_t task, size_t worker) {
  (void)worker;
  atomic_size_t *finished = context;
  while (task == 0 && *finished < MAX_TASKS - 1) sched_yield();
  (*finished)++;
}

static void a_stuck_thread_loses_its_share(void **state) {
  (void)state;
  thread_pool *pool = new_pool(2);
  atomic_size_t finished = 0;
  thread_pool_run(pool, MAX_TASKS, wait_for_the_rest, &finished);
  assert_int_equal(finished, MAX_TASKS);
  thread_pool_destroy(pool);
}

static void *call_often(void *pool) {
  for (size_t round = 0; round < 2000; round++)
    if (!runs_each_once(pool, round % 50)) return NULL;
  return pool;
}

static void callers_share_a_pool(void **state) {
  (void)state;
  thread_pool *pool = new_pool(3);
  pthread_t callers[THREADS];
  for (size_t i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&callers[i], NULL, call_often, pool), 0);
  for (size_t i = 0; i < THREADS; i++) {
    void *passed;
    pthread_join(callers[i], &passed);
    assert_non_null(passed);
  }
  thread_pool_destroy(pool);
}

typedef struct nest {
  thread_pool *pool;
  bool passed[8];
} nest;

static void run_inner_job(void *context, size_t task, size_t worker) {
  (void)worker;
  nest *n = context;
  n->passed[task] = runs_each_once(n->pool, 20);
}

static void a_task_may_run_a_job(void **state) {
  (void)state;
  nest n = {.pool = new_pool(2)};
  thread_pool_run(n.pool, 8, run_inner_job, &n);
  for (size_t i = 0; i < 8; i++) assert_true(n.passed[i]);
  thread_pool_destroy(n.pool);
}

static void a_forked_child_uses_and_destroys_the_pool(void **state) {
  (void)state;
#ifdef __SANITIZE_THREAD__
  skip(); // ThreadSanitizer cannot start threads after a fork
#endif
  thread_pool *pool = new_pool(THREADS);
  meeting m = {0}; // a sanitizer's locks may be held while a thread starts, so wait for all
  thread_pool_run(pool, THREADS, attend, &m);
  for (size_t count = 0; count <= 100; count += 100) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
      alarm(PATIENCE_SECONDS);
      bool passed = runs_each_once(pool, count);
      thread_pool_destroy(pool);
      _exit(passed ? 0 : 1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
  }
  assert_true(runs_each_once(pool, 100));
  thread_pool_destroy(pool);
}

static void affinity_limits_the_cores(void **state) {
  (void)state;
  cpu_set_t all, one;
  assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
  assert_in_range(threads_available(), 1, CPU_COUNT(&all));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  size_t pinned = threads_available();
  assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
  assert_int_equal(pinned, 1);
}

// Makes a file, or a folder if there is no text.
static void put(const char *root, const char *name, const char *text) {
  char path[256];
  snprintf(path, sizeof path, "%s/%s", root, name);
  if (!text) {
    assert_int_equal(mkdir(path, 0700), 0);
    return;
  }
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fputs(text, file);
  fclose(file);
}

static size_t cores_of(const char *root, const char *membership) {
  char path[256];
  snprintf(path, sizeof path, "%s/membership", root);
  put(root, "membership", membership);
  return cgroup_cores(path, root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static void cgroup_quotas_limit_the_cores(void **state) {
  (void)state;
  char root[] = "/tmp/xrt-cgroup-XXXXXX";
  assert_non_null(mkdtemp(root));
  put(root, "outer", NULL);
  put(root, "outer/inner", NULL);
  put(root, "outer/inner/cpu.max", "max 100000\n");
  assert_int_equal(cores_of(root, "0::/outer/inner\n"), SIZE_MAX);
  put(root, "outer/cpu.max", "250000 100000\n");
  assert_int_equal(cores_of(root, "0::/outer/inner\n"), 3);
  put(root, "outer/inner/cpu.max", "5000 100000\n");
  assert_int_equal(cores_of(root, "0::/outer/inner\n"), 1);

  put(root, "cpu", NULL);
  put(root, "cpu/cpu.cfs_period_us", "100000\n");
  put(root, "cpu/cpu.cfs_quota_us", "-1\n");
  assert_int_equal(cores_of(root, "4:cpuacct,cpu:/\n"), SIZE_MAX);
  put(root, "cpu/cpu.cfs_quota_us", "600000\n");
  assert_int_equal(cores_of(root, "4:cpuacct,cpu:/not/mounted\n0::/\n"), 6);
  assert_int_equal(cores_of(root, "3:cpuset:/\nnonsense\n"), SIZE_MAX);
  assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void) {
  alarm(PATIENCE_SECONDS); // most faults in a pool show as a hang
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_task_runs_once),
      cmocka_unit_test(each_worker_starts_on_its_share_even_after_sleep),
      cmocka_unit_test(workers_inherit_neither_signals_nor_rounding),
      cmocka_unit_test(a_stuck_thread_loses_its_share),
      cmocka_unit_test(callers_share_a_pool),
      cmocka_unit_test(a_task_may_run_a_job),
      cmocka_unit_test(a_forked_child_uses_and_destroys_the_pool),
      cmocka_unit_test(affinity_limits_the_cores),
      cmocka_unit_test(cgroup_quotas_limit_the_cores),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
