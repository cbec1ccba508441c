// Tensors of more than 2^32 elements. They take address space, and next to no memory: an argument
// is untouched pages but for a few marks, and most of a result's pages are one and the same.
#include "graph.h"
#include "test/cuda/fixture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROWS INT64_C(65551)
#define COLUMNS INT64_C(65557)
#define ELEMENTS (ROWS * COLUMNS)
#define TWO_TO(n) (INT64_C(1) << (n))

enum { PIECE = 2 << 20, MARKS = 7 };
static const size_t MAPPED = (ELEMENTS / PIECE + 1) * PIECE;

// Mark i is 2^i. An index that lost its high bits, or took one for a sign, would miss its mark.
static const int64_t places[MARKS] = {
    5,          TWO_TO(31) - 1,     TWO_TO(31) + 9, TWO_TO(32) - 1,
    TWO_TO(32), TWO_TO(32) + 70001, ELEMENTS - 1};

typedef struct form {
  const char *shape;
  size_t rank;
  int64_t dims[2];
} form;

static const form flat[] = {{"4297326907", 1, {ELEMENTS}}, {"n", 1, {ELEMENTS}}};
static const form square[] = {{"65551, 65557", 2, {ROWS, COLUMNS}}, {"r, c", 2, {ROWS, COLUMNS}}};
_Static_assert(ELEMENTS == 4297326907, "the static shape is the same size");

// Memory

static void skip_unless(bool has_memory) {
  if (has_memory) return;
  print_message("Skipped: the system refuses 4.3 GB of address space.\n");
  skip();
}

static uint8_t *map_zeros(void) {
  void *at = mmap(NULL, MAPPED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  -1, 0);
  skip_unless(at != MAP_FAILED);
  madvise(at, MAPPED, MADV_HUGEPAGE); // it saves a million faults
  return at;
}

static uint8_t *map_marks(void) {
  uint8_t *x = map_zeros();
  for (int i = 0; i < MARKS; i++) x[places[i]] = (uint8_t)(1 << i);
  return x;
}

static bool has_mark(size_t piece) {
  for (int i = 0; i < MARKS; i++)
    if ((size_t)places[i] / PIECE == piece) return true;
  return false;
}

// The pieces without a mark, which should all receive the same bytes, share their memory.
static uint8_t *map_result(void) {
  uint8_t *y = map_zeros();
  int shared = memfd_create("piece", MFD_CLOEXEC);
  bool is_mapped = shared >= 0 && ftruncate(shared, PIECE) == 0;
  for (size_t piece = 0; is_mapped && piece < MAPPED / PIECE; piece++)
    is_mapped =
        has_mark(piece) || mmap(y + piece * PIECE, PIECE, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_FIXED | MAP_POPULATE, shared, 0) != MAP_FAILED;
  close(shared);
  skip_unless(is_mapped);
  return y;
}

static xrt_buffer *borrow(const rig *r, const form *f, const uint8_t *data, xrt_host_use use) {
  return from_host(r->client, host_array(XRT_U8, f->rank, f->dims, data), use, NULL);
}

// Calls

static xrt_node *open_graph(rig *r, const form *f) {
  return xrt_parameter(new_graph(r), XRT_U8, f->shape);
}

static xrt_node *list_of(xrt_graph *g, xrt_dtype dtype, const int64_t *values, size_t n) {
  char shape[24];
  snprintf(shape, sizeof shape, "%zu", n);
  xrt_node *list = xrt_constant(g, XRT_I64, shape, values, n * sizeof *values);
  char attribute[32];
  snprintf(attribute, sizeof attribute, "dtype=%s", xrt_dtype_name(dtype));
  return xrt_unary(g, "optimization_barrier", xrt_unary(g, "convert", list, attribute), NULL);
}

// Runs the graph on the marks. The result comes back as i64.
static const int64_t *run_on_marks(rig *r, const form *f, xrt_node *result) {
  compile(r, LIST(xrt_unary(r->g, "convert", result, "dtype=int64")));
  uint8_t *x = map_marks();
  r->in[r->n_in++] = borrow(r, f, x, XRT_HOST_BORROW);
  assert_ok(run(r));
  munmap(x, MAPPED);
  return xrt_buffer_data(r->out[0]);
}

static void assert_first_marks(const int64_t *got, int count) {
  for (int i = 0; i < count; i++) assert_int_equal(got[i], 1 << i);
}

// Tests

static void assert_one_more(const uint8_t *x, const uint8_t *y, size_t piece) {
  for (int64_t i = (int64_t)piece * PIECE; i < (int64_t)(piece + 1) * PIECE; i++)
    if (y[i] != (i < ELEMENTS ? x[i] + 1 : 0)) fail_msg("element %lld is %d", (long long)i, y[i]);
}

// The square's addend is a row, so that its axes are not walked as one.
static void elementwise_ops_reach_every_element(void **state) {
  rig *r = *state;
  static uint8_t ones[COLUMNS];
  memset(ones, 1, sizeof ones);
  for (int i = 0; i < 2; i++) {
    const form *f = i ? &square[1] : &flat[0];
    xrt_node *marks = open_graph(r, f);
    compile(r, LIST(xrt_add(r->g, marks, xrt_parameter(r->g, XRT_U8, i ? "c" : ""))));
    uint8_t *x = map_marks(), *y = map_result();
    r->in[r->n_in++] = borrow(r, f, x, XRT_HOST_BORROW);
    pass(r, XRT_U8, f->rank - 1, DIMS(COLUMNS), ones);
    r->out[0] = borrow(r, f, y, XRT_HOST_BORROW_WRITABLE);
    assert_ok(xrt_execute(r->executable, r->in, 2, r->out, 1, NULL));
    for (int k = 0; k < MARKS; k++) assert_one_more(x, y, (size_t)places[k] / PIECE);
    assert_one_more(x, y, 1);
    munmap(x, MAPPED);
    munmap(y, MAPPED);
  }
}

static void gathers_take_wide_indices(void **state) {
  rig *r = *state;
  for (const form *f = flat; f < flat + 2; f++) {
    xrt_node *x = open_graph(r, f);
    xrt_node *found = xrt_gather(r->g, x, 0, list_of(r->g, XRT_I64, places, MARKS));
    assert_first_marks(run_on_marks(r, f, found), MARKS);
    x = open_graph(r, f);
    found = xrt_index_select(r->g, x, 0, list_of(r->g, XRT_U32, places, 4));
    assert_first_marks(run_on_marks(r, f, found), 4);
  }
}

static void gathers_widen_narrow_indices(void **state) {
  rig *r = *state;
  int64_t rows[MARKS], columns[MARKS];
  for (int i = 0; i < MARKS; i++) rows[i] = places[i] / COLUMNS, columns[i] = places[i] % COLUMNS;
  for (const form *f = square; f < square + 2; f++) {
    xrt_node *x = open_graph(r, f), *row = list_of(r->g, XRT_I32, rows, MARKS);
    xrt_node *found =
        xrt_op(r->g, "dynamic_slice", LIST(x, row, list_of(r->g, XRT_I32, columns, MARKS)),
               "axes=[0, 1], window=[1, 1]");
    assert_first_marks(run_on_marks(r, f, found), MARKS);

    x = open_graph(r, f);
    found = xrt_index_select(r->g, x, 0, list_of(r->g, XRT_I32, rows, MARKS));
    const int64_t *got = run_on_marks(r, f, found);
    for (int i = 0; i < MARKS; i++) assert_int_equal(got[i * COLUMNS + columns[i]], 1 << i);
  }
}

static void a_sum_takes_each_element_once(void **state) {
  rig *r = *state;
  for (const form *f = flat; f < flat + 2; f++) {
    xrt_node *x = open_graph(r, f);
    assert_int_equal(*run_on_marks(r, f, xrt_sum(r->g, x, 0)), (1 << MARKS) - 1);
  }
}

static void sums_run_along_either_axis(void **state) {
  rig *r = *state;
  for (int axis = 0; axis < 2; axis++) {
    xrt_node *x = open_graph(r, &square[axis]);
    const int64_t *got = run_on_marks(r, &square[axis], xrt_sum(r->g, x, axis));
    int64_t *expected = test_calloc(COLUMNS, sizeof *expected);
    for (int i = 0; i < MARKS; i++)
      expected[axis ? places[i] / COLUMNS : places[i] % COLUMNS] += 1 << i;
    assert_memory_equal(got, expected, (size_t)(axis ? ROWS : COLUMNS) * sizeof *got);
    test_free(expected);
  }
}

static void argmax_gives_a_wide_position(void **state) {
  rig *r = *state;
  xrt_node *x = open_graph(r, &flat[1]);
  assert_int_equal(*run_on_marks(r, &flat[1], xrt_unary(r->g, "argmax", x, NULL)), ELEMENTS - 1);
}

// Nothing is stored here, so a simulated GPU can take part.
static void iotas_count_past_32_bits(void **state) {
  rig *r = *state;
  enum { WINDOW = 40 };
  for (int bit = 31; bit <= 32; bit++) {
    xrt_graph *g = new_graph(r);
    xrt_node *count = xrt_op(g, "iota", NULL, 0, "shape=[4297326907]");
    xrt_node *rows = xrt_op(g, "iota", NULL, 0, "shape=[65551, 65557], dtype=int32");
    xrt_node *start = xrt_parameter(g, XRT_I64, "");
    const char *window = "axes=[0], window=[40]";
    compile(r, LIST(xrt_binary(g, "dynamic_slice", count, start, window),
                    xrt_binary(g, "dynamic_slice", xrt_reshape(g, rows, "-1"), start, window)));
    int64_t first = TWO_TO(bit) - WINDOW / 2, counts[WINDOW];
    int32_t row_numbers[WINDOW];
    pass(r, XRT_I64, 0, NULL, &first);
    assert_ok(run(r));
    assert_ok(xrt_buffer_to_host(r->out[0], counts, sizeof counts));
    assert_ok(xrt_buffer_to_host(r->out[1], row_numbers, sizeof row_numbers));
    for (int i = 0; i < WINDOW; i++) {
      assert_int_equal(counts[i], first + i);
      assert_int_equal(row_numbers[i], (first + i) / COLUMNS);
    }
  }
}

static int on_cpu(void **state) { return rig_open(state, "cpu"); }
static int on_reference(void **state) { return rig_open(state, "reference"); }

static int on_cuda(void **state) {
  simulator();
  return rig_open(state, "cuda");
}

#define ON(platform, test)                                                                         \
  { #test " on " #platform, test, on_##platform, rig_close, NULL }

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      ON(cpu, elementwise_ops_reach_every_element),
      ON(cpu, gathers_take_wide_indices),
      ON(reference, gathers_take_wide_indices),
      ON(cpu, gathers_widen_narrow_indices),
      ON(reference, gathers_widen_narrow_indices),
      ON(cpu, a_sum_takes_each_element_once),
      ON(cpu, sums_run_along_either_axis),
      ON(cpu, argmax_gives_a_wide_position),
      ON(cpu, iotas_count_past_32_bits),
      ON(cuda, iotas_count_past_32_bits),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
