// Rows that call a function first as it should be called, and then with each of its arguments wrong
// in each way, one at a time.
#pragma once

#include "test/public.h"

#include <stdio.h>

static struct {
  int number; // 0 has every argument right
  int wrongs; // that the row has offered so far
  void **out; // that the call is to set
  long count;
  const char *name, *names[256];
  size_t rows;
} trial;

static inline size_t choose(int wrongs) {
  int own = trial.number - trial.wrongs;
  trial.wrongs += wrongs;
  return own > 0 && own <= wrongs ? (size_t)own : 0;
}

// The first value is right, and the rest are wrong.
#define EITHER(type, ...) ((type[]){__VA_ARGS__})[choose(COUNT(((type[]){__VA_ARGS__})) - 1)]
#define REQUIRED(type, value) EITHER(type, value, NULL)

static inline void *place(void *out) {
  static char stale;
  trial.out = choose(1) ? NULL : out;
  if (trial.out) memcpy(out, &(void *){&stale}, sizeof(void *));
  return trial.out;
}

// Whether the row has another trial.
static inline bool next_trial(const char *name, bool is_first) {
  if (is_first && trial.rows < COUNT(trial.names)) trial.names[trial.rows++] = trial.name = name;
  trial.number = is_first ? 0 : trial.number + 1;
  if (!is_first && trial.number > trial.wrongs) return false;
  trial.count += !is_first;
  trial.wrongs = 0;
  trial.out = NULL;
  return true;
}

#define EACH_TRIAL(name) for (bool first = true; next_trial(#name, first); first = false)

static inline void judge(bool has_worked, const char *what) {
  if (has_worked != (trial.number == 0))
    fail_msg("%s, wrong argument %d of %d: %s", trial.name, trial.number, trial.wrongs, what);
}

static inline void judge_error(xrt_error *error) {
  judge(!error, error ? xrt_error_message(error) : "it has no error");
  xrt_code code = xrt_error_code(error);
  void *left = NULL;
  if (trial.out) memcpy(&left, trial.out, sizeof left);
  if (code == XRT_INTERNAL || code == XRT_OUT_OF_MEMORY || (error && left))
    fail_msg("%s, wrong argument %d: code %d, leaving %p: %s", trial.name, trial.number, code, left,
             xrt_error_message(error));
  xrt_error_release(error);
}

// A function that can fail gives an error, and sets what its `place` points to to NULL. `undo`
// follows the call that works.
#define REFUSES(name, undo, ...)                                                                   \
  EACH_TRIAL(name) {                                                                               \
    judge_error(name(__VA_ARGS__));                                                                \
    if (trial.number == 0) (void)(undo);                                                           \
  }

// One that cannot fail gives `nothing`.
#define SHRUGS(name, nothing, ...) EACH_TRIAL(name) judge(name(__VA_ARGS__) != (nothing), "")
#define IGNORES_NULL(name) EACH_TRIAL(name) name(NULL)

// A function that is added to the header fails this until it has a row.
static inline void assert_each_function_has_a_row(const char *header) {
  static char declarations[1 << 17];
  FILE *file = fopen(header, "r");
  if (!file) fail_at(header, 0);
  declarations[fread(declarations, 1, sizeof declarations - 1, file)] = '\0';
  fclose(file);
  size_t functions = 0;
  for (const char *at = declarations; (at = strstr(at, "\nXRT_API ")); functions++) {
    const char *name = at = strchr(at, '(');
    while (!strchr(" *\n", name[-1])) name--;
    size_t row = 0, length = (size_t)(at - name);
    while (row < trial.rows &&
           (strlen(trial.names[row]) != length || memcmp(trial.names[row], name, length) != 0))
      row++;
    if (row == trial.rows) fail_msg("%.*s has no row", (int)length, name);
  }
  assert_in_range(functions, 80, trial.rows);
  print_message("%zu functions, %ld wrong calls\n", functions, trial.count);
}
