// Changes a text a word at a time. A change of bytes seldom leaves a program whose types agree, but
// one that turns every 20 into 0, or every f32 into bf16, mostly does, and so reaches the passes.
#include "base/dtype.h"
#include "test/fuzz/fuzz.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct word {
  const char *at;
  size_t n;
} word;

typedef struct mutator {
  word whole;
  unsigned seed;
} mutator;

static size_t below(mutator *m, size_t limit) { return (size_t)rand_r(&m->seed) % limit; }
static word spelled(const char *string) { return (word){string, strlen(string)}; }
static bool is_number(word w) { return isdigit((unsigned char)w.at[0]); }
static bool same(word a, word b) { return a.n == b.n && memcmp(a.at, b.at, a.n) == 0; }

static bool is_part_of(word w, char c) {
  return isdigit((unsigned char)c) || (!is_number(w) && (isalpha((unsigned char)c) || c == '_'));
}

// A number, a name, or any one other character. The x in 2x3xf32 is one of the last.
static word word_at(word whole, size_t start) {
  word w = {whole.at + start, 1};
  bool is_times = start && w.at[0] == 'x' && (isdigit((unsigned char)w.at[-1]) || w.at[-1] == '?');
  if (is_times || !isalnum((unsigned char)w.at[0])) return w;
  while (start + w.n < whole.n && is_part_of(w, w.at[w.n])) w.n++;
  return w;
}

// The type that StableHLO or NumPy calls so, in the same words, or NULL.
static const char *other_type(mutator *m, word w) {
  xrt_dtype other = (xrt_dtype)(DTYPE_FIRST + below(m, DTYPE_LAST_COMPLEX));
  for (int dtype = DTYPE_FIRST; dtype <= DTYPE_LAST_COMPLEX; dtype++) {
    if (same(w, spelled(dtype_of(dtype)->name))) return dtype_of(other)->name;
    if (same(w, spelled(xrt_dtype_name(dtype)))) return xrt_dtype_name(other);
  }
  return NULL;
}

// Any word of the kind, each as likely as the others. If there is none, the first character.
static word pick(mutator *m, bool number) {
  word chosen = {m->whole.at, 1}, w;
  for (size_t at = 0, seen = 0; at < m->whole.n; at += w.n) {
    w = word_at(m->whole, at);
    if ((number ? is_number(w) : w.n > 1 && !is_number(w)) && below(m, ++seen) == 0) chosen = w;
  }
  return chosen;
}

static word substitute_for(mutator *m, word w) {
  static const char *const edges[] = {"0",
                                      "0",
                                      "1",
                                      "1",
                                      "2",
                                      "3",
                                      "7",
                                      "16",
                                      "17",
                                      "64",
                                      "129",
                                      "4096",
                                      "-1",
                                      "-2",
                                      "?",
                                      "2147483647",
                                      "4294967297",
                                      "1099511627776",
                                      "281474976710656",
                                      "4611686018427387904",
                                      "9223372036854775807",
                                      "-9223372036854775808"};
  if (is_number(w) && below(m, 4)) return spelled(edges[below(m, COUNT_OF(edges))]);
  const char *type = other_type(m, w);
  return type ? spelled(type) : pick(m, is_number(w));
}

size_t fuzz_mutate_words(char *bytes, size_t size, size_t room, unsigned seed) {
  char *copy = size ? malloc(size) : NULL;
  if (!copy) return size;
  mutator m = {{memcpy(copy, bytes, size), size}, seed};
  word old = pick(&m, below(&m, 3) != 0), new = substitute_for(&m, old), w;
  bool everywhere = below(&m, 3) != 0;
  size_t n = 0;
  for (size_t at = 0; at < size; at += w.n) {
    w = word_at(m.whole, at);
    bool is_a_label = at && (w.at[-1] == '%' || w.at[-1] == '#');
    word out = w.at == old.at || (everywhere && !is_a_label && same(w, old)) ? new : w;
    if (out.n > room - n) break;
    memcpy(bytes + n, out.at, out.n);
    n += out.n;
  }
  free(copy);
  return n;
}
