#include "profile.h"

#include "output.h"
#include "report.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SPANS = 1 << 20, FEWEST_CALLS = 3, MOST_CALLS = 1000 };
static const double seconds_a_profile = 0.25;

// The spans of one call. Its threads write them at once.
typedef struct recording {
  xrt_span *spans;
  atomic_size_t count;
  int64_t length; // in nanoseconds
} recording;

typedef struct total {
  const char *name;
  int64_t kernel, stage;
  double seconds, flops, bytes;
} total;

static int64_t nanoseconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void record(void *context, const xrt_span *span) {
  recording *r = context;
  size_t i = atomic_fetch_add_explicit(&r->count, 1, memory_order_relaxed);
  if (i < MOST_SPANS) r->spans[i] = *span;
}

static bool record_call(const job *j, buffer_list arguments, buffer_list results, recording *r) {
  xrt_execute_options o = {.struct_size = sizeof o, .observe = record, .observe_context = r};
  r->count = 0;
  int64_t begin = nanoseconds();
  xrt_error *error =
      xrt_execute(j->executable, arguments.at, arguments.count, results.at, results.count, &o);
  r->length = nanoseconds() - begin;
  if (!succeeded(error)) return false;
  return r->count <= MOST_SPANS ||
         FAIL("a call has more than %d spans: profile it at smaller sizes", MOST_SPANS);
}

// The quickest call is the one that the rest of the machine disturbed least.
static bool record_quickest(const job *j, buffer_list arguments, buffer_list results,
                            recording *best, recording *spare) {
  int64_t end = nanoseconds() + (int64_t)(seconds_a_profile * 1e9);
  for (int calls = 0; calls < FEWEST_CALLS || (calls < MOST_CALLS && nanoseconds() < end);
       calls++) {
    if (!record_call(j, arguments, results, spare)) return false;
    if (calls && spare->length >= best->length) continue;
    xrt_span *spans = best->spans;
    best->spans = spare->spans;
    best->count = spare->count;
    best->length = spare->length;
    spare->spans = spans;
  }
  return true;
}

// The table

static int by_beginning(const void *a, const void *b) {
  const xrt_span *x = a, *y = b;
  return (x->begin > y->begin) - (x->begin < y->begin);
}

static int by_stage(const void *a, const void *b) {
  const total *x = a, *y = b;
  if (x->kernel != y->kernel) return (uint64_t)x->kernel > (uint64_t)y->kernel ? 1 : -1;
  return x->stage != y->stage ? (x->stage > y->stage ? 1 : -1) : strcmp(x->name, y->name);
}

static void add_to(total *sum, const total *part) {
  sum->seconds += part->seconds;
  sum->flops += part->flops;
  sum->bytes += part->bytes;
}

// The spans that overlap share the time from the first's beginning to the last's end, each by its
// length. So the shares add up to the call's time, and a rate is that of all threads together.
static void share_time(const xrt_span *spans, size_t count, total *out) {
  for (size_t first = 0, last; first < count; first = last) {
    int64_t end = spans[first].end, busy = 0;
    for (last = first; last < count && spans[last].begin <= end; last++) {
      busy += spans[last].end - spans[last].begin;
      if (spans[last].end > end) end = spans[last].end;
    }
    double scale = busy ? (double)(end - spans[first].begin) / (double)busy * 1e-9 : 0;
    for (size_t i = first; i < last; i++) {
      const xrt_span *s = &spans[i];
      out[i] = (total){s->name,  s->kernel, s->stage, (double)(s->end - s->begin) * scale,
                       s->flops, s->bytes};
    }
  }
}

// Adds up the entries of each stage, and returns how many stages there are.
static size_t join_stages(total *totals, size_t count) {
  qsort(totals, count, sizeof *totals, by_stage);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (kept && by_stage(&totals[kept - 1], &totals[i]) == 0)
      add_to(&totals[kept - 1], &totals[i]);
    else
      totals[kept++] = totals[i];
  }
  return kept;
}

static void print_figures(const total *t, double whole) {
  double rate = t->seconds > 0 ? 1e-9 / t->seconds : 0;
  printf("%12.2f %6.1f%% %9.1f %9.1f  ", t->seconds * 1e6, whole > 0 ? 100 * t->seconds / whole : 0,
         t->flops * rate, t->bytes * rate);
}

static void print_totals(const total *stages, size_t count, double whole) {
  printf("%12s %7s %9s %9s\n", "us", "share", "GFLOP/s", "GB/s");
  total all = {0};
  for (size_t first = 0, last; first < count; first = last) {
    total kernel = {0};
    for (last = first; last < count && stages[last].kernel == stages[first].kernel; last++)
      add_to(&kernel, &stages[last]);
    add_to(&all, &kernel);
    print_figures(&kernel, whole);
    if (stages[first].kernel < 0)
      puts("outside the kernels");
    else
      printf("kernel %lld\n", (long long)stages[first].kernel);
    for (size_t i = first; i < last; i++) {
      print_figures(&stages[i], whole);
      printf("  %s\n", stages[i].name);
    }
  }
  all.seconds = whole;
  print_figures(&all, whole);
  puts("the call");
}

static bool print_profile(const recording *r) {
  total *totals = calloc(r->count + 1, sizeof *totals);
  if (!totals) return FAIL("out of memory");
  share_time(r->spans, r->count, totals);
  print_totals(totals, join_stages(totals, r->count), (double)r->length * 1e-9);
  free(totals);
  return true;
}

// The trace

static void write_string(FILE *file, const char *text) {
  fputc('"', file);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
      fprintf(file, "\\u%04x", *c);
    else
      fputc(*c, file);
  }
  fputc('"', file);
}

static void write_events(FILE *file, const recording *r) {
  fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", file);
  for (size_t i = 0; i < r->count; i++) {
    const xrt_span *s = &r->spans[i];
    fprintf(file, "%s\n{\"name\": ", i ? "," : "");
    write_string(file, s->name);
    fprintf(file,
            ", \"ph\": \"X\", \"pid\": 0, \"tid\": %zu, \"ts\": %.3f, \"dur\": %.3f, \"args\": "
            "{\"kernel\": %lld, \"flops\": %.0f, \"bytes\": %.0f}}",
            s->thread, (double)(s->begin - r->spans[0].begin) * 1e-3,
            (double)(s->end - s->begin) * 1e-3, (long long)s->kernel, s->flops, s->bytes);
  }
  fputs("\n]}\n", file);
}

static bool write_trace(const recording *r, const char *path) {
  output file;
  bool ok = output_open(path, &file);
  if (ok) write_events(file.stream, r);
  return output_end(&file, ok && output_close(&file));
}

bool profile_calls(const job *j, buffer_list arguments, buffer_list results, bool print,
                   const char *trace) {
  recording best = {.spans = calloc(MOST_SPANS, sizeof(xrt_span))};
  recording spare = {.spans = calloc(MOST_SPANS, sizeof(xrt_span))};
  bool ok = ((best.spans && spare.spans) || FAIL("out of memory")) &&
            record_quickest(j, arguments, results, &best, &spare);
  if (ok) qsort(best.spans, best.count, sizeof *best.spans, by_beginning);
  ok = ok && (!print || print_profile(&best)) && (!trace || write_trace(&best, trace));
  free(best.spans);
  free(spare.spans);
  return ok;
}
