// Clients, buffers and the memory pool.
#include "runtime/buffer.h"

#include "test/public.h"

#include <pthread.h>

static int set_up(void **state) {
  *state = new_client("cpu", 1);
  return 0;
}

static int tear_down(void **state) {
  xrt_client_release(*state);
  return 0;
}

static void count_release(void *count) { ++*(int *)count; }

// Clients

static void a_client_has_one_named_device(void **state) {
  assert_string_equal(xrt_version(), XRT_VERSION);
  assert_int_equal(xrt_client_device_count(*state), 1);
  assert_string_equal(xrt_device_name(xrt_client_device(*state, 0)), "cpu:0");
  assert_null(xrt_client_device(*state, 1));
  xrt_client *client = new_client("reference", 0);
  assert_string_equal(xrt_device_name(xrt_client_device(client, 0)), "reference:0");
  xrt_client_release(client);
}

static void bad_client_options_are_refused(void **state) {
  xrt_client *client = *state;
  xrt_client_options options = {.struct_size = sizeof options, .platform = "tpu"};
  assert_error(xrt_client_create(&options, &client), XRT_UNAVAILABLE, "\"tpu\"", "\"cpu\"");
  assert_null(client);
  options = (xrt_client_options){sizeof options, .num_threads = SIZE_MAX};
  assert_invalid(xrt_client_create(&options, &client), "threads");
  assert_invalid(xrt_client_create(NULL, NULL), "NULL");
}

static void options_may_be_older_or_newer(void **state) {
  (void)state;
  struct {
    xrt_client_options known;
    size_t future;
  } given = {{sizeof given, "reference", .num_threads = 3}, 0};
  xrt_client_options seen;
  assert_ok(read_options(&given, &seen, sizeof seen, "options"));
  assert_int_equal(seen.num_threads, 3);
  given.future = 1;
  assert_invalid(read_options(&given, &seen, sizeof seen, "options"), "options", "unknown");
  given.known.struct_size = offsetof(xrt_client_options, num_threads);
  assert_ok(read_options(&given, &seen, sizeof seen, "options"));
  assert_string_equal(seen.platform, "reference");
  assert_int_equal(seen.num_threads, 0);
  const size_t wrong[] = {0, 12, SIZE_MAX - 7};
  for (size_t i = 0; i < COUNT(wrong); i++) {
    given.known.struct_size = wrong[i];
    assert_invalid(read_options(&given, &seen, sizeof seen, "options"), "struct_size");
  }
}

// Buffers

static void a_copy_is_detached_and_a_borrow_is_live(void **state) {
  float data[] = {1, 2, 3};
  int releases = 0;
  xrt_host_array array = host_array(XRT_F32, SHAPE(3), data);
  array.release = count_release;
  array.context = &releases;
  xrt_buffer *copy = from_host(*state, array, XRT_HOST_COPY, NULL);
  assert_int_equal(releases, 1);
  xrt_buffer *borrowed = from_host(*state, array, XRT_HOST_BORROW, NULL);
  assert_ptr_equal(xrt_buffer_data(borrowed), data);
  data[1] = 7;
  assert_floats(copy, 1, 2, 3);
  assert_floats(borrowed, 1, 7, 3);
  xrt_buffer_release(copy);
  xrt_buffer_retain(borrowed);
  xrt_buffer_release(borrowed);
  assert_int_equal(releases, 1);
  xrt_buffer_release(borrowed);
  assert_int_equal(releases, 2);
}

static void a_buffer_keeps_its_client(void **state) {
  (void)state;
  xrt_client *client = new_client("cpu", 2);
  xrt_buffer *buffer = copy_floats(client, 0, NULL, FLOATS(4));
  xrt_client_release(client);
  assert_string_equal(xrt_device_name(xrt_buffer_device(buffer)), "cpu:0");
  assert_floats(buffer, 4);
  xrt_buffer_release(buffer);
}

static void only_dense_aligned_memory_has_an_address(void **state) {
  float data[8] = {0};
  memcpy((char *)data + 1, FLOATS(5, 6), 8);
  xrt_buffer *b[] = {
      from_host(*state, host_array(XRT_F32, SHAPE(2, 1, 3), data), XRT_HOST_BORROW,
                DIMS(12, 99, 4)),
      from_host(*state, host_array(XRT_F32, SHAPE(0, 3), NULL), XRT_HOST_BORROW, DIMS(7, 7)),
      from_host(*state, host_array(XRT_F32, SHAPE(2), data), XRT_HOST_BORROW, DIMS(8)),
      from_host(*state, host_array(XRT_F32, SHAPE(2), (char *)data + 1), XRT_HOST_BORROW, NULL),
      from_host(*state, host_array(XRT_F32, 0, NULL, (char *)data + 5), XRT_HOST_BORROW, NULL),
  };
  for (size_t i = 0; i < COUNT(b); i++) assert_int_equal(xrt_buffer_data(b[i]) != NULL, i < 2);
  assert_ok(xrt_buffer_to_host(b[1], NULL, 0));
  assert_floats(b[3], 5, 6);
  assert_floats(b[4], 6);
  release_all(b, COUNT(b));
}

static int64_t random_below(uint64_t *seed, int64_t limit) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(*seed >> 33) % limit;
}

typedef struct layout {
  size_t rank, bytes, count;
  int64_t dims[4], strides[4];
  int64_t origin, span;
} layout;

// The axes of a block in any order, some padded and some reversed, at any alignment.
static layout random_layout(uint64_t *seed, size_t bytes) {
  layout l = {.rank = random_below(seed, 5), .bytes = bytes, .count = 1, .span = (int64_t)bytes};
  size_t turn = random_below(seed, 4);
  bool backwards = random_below(seed, 2);
  for (size_t k = 0; k < l.rank; k++) {
    size_t i = (turn + (backwards ? l.rank - k : k)) % l.rank;
    l.dims[i] = 1 + random_below(seed, l.rank <= 2 ? 70 : 6);
    l.strides[i] = l.span + (random_below(seed, 4) ? 0 : random_below(seed, 9));
    l.span = l.strides[i] * l.dims[i];
    l.count *= l.dims[i];
    if (random_below(seed, 4)) continue;
    l.origin += l.strides[i] * (l.dims[i] - 1);
    l.strides[i] = -l.strides[i];
  }
  return l;
}

static void assert_same_elements(const layout *l, const char *block, const char *dense) {
  for (size_t element = 0; element < l->count; element++) {
    int64_t offset = l->origin, rest = (int64_t)element;
    for (size_t i = l->rank; i-- > 0; rest /= l->dims[i])
      offset += rest % l->dims[i] * l->strides[i];
    assert_memory_equal(block + offset, dense + element * l->bytes, l->bytes);
  }
}

static void any_layout_is_read_and_written(void **state) {
  const xrt_dtype dtypes[] = {XRT_U8, XRT_BF16, XRT_I32, XRT_F64};
  uint64_t seed = 1;
  for (size_t round = 0; round < 2000; round++) {
    layout l = random_layout(&seed, xrt_dtype_size(dtypes[round % 4]));
    size_t size = l.count * l.bytes;
    char *block = test_malloc(l.span), *dense = test_malloc(size);
    for (int64_t i = 0; i < l.span; i++) block[i] = (char)random_below(&seed, 256);
    xrt_host_array array = host_array(dtypes[round % 4], l.rank, l.dims, block + l.origin);
    xrt_buffer *b[] = {from_host(*state, array, XRT_HOST_COPY, l.strides),
                       from_host(*state, array, XRT_HOST_BORROW_WRITABLE, l.strides)};
    assert_same_elements(&l, block, xrt_buffer_data(b[0]));
    assert_ok(xrt_buffer_to_host(b[1], dense, size));
    assert_same_elements(&l, block, dense);
    for (size_t i = 0; i < size; i++) dense[i] = (char)~dense[i];
    buffer_write(b[1], dense);
    assert_same_elements(&l, block, dense);
    release_all(b, COUNT(b));
    test_free(block);
    test_free(dense);
  }
}

static void a_zero_stride_repeats(void **state) {
  xrt_host_array array = host_array(XRT_F32, SHAPE(2, 3), FLOATS(1, 2, 3));
  xrt_buffer *b[] = {from_host(*state, array, XRT_HOST_BORROW, DIMS(0, 4)),
                     from_host(*state, array, XRT_HOST_COPY, DIMS(4, 0))};
  assert_floats(b[0], 1, 2, 3, 1, 2, 3);
  assert_floats(b[1], 1, 1, 1, 2, 2, 2);
  release_all(b, COUNT(b));
}

static bool buffers_overlap(const xrt_buffer *a, const xrt_buffer *b) {
  return extents_overlap(buffer_extent(a, a->capacity), buffer_extent(b, b->capacity));
}

static void overlap_goes_by_span(void **state) {
  float data[8];
  xrt_buffer *b[] = {
      from_host(*state, host_array(XRT_F32, SHAPE(4), data), XRT_HOST_BORROW, NULL),
      from_host(*state, host_array(XRT_F32, SHAPE(4), data + 7), XRT_HOST_BORROW, DIMS(-4)),
      from_host(*state, host_array(XRT_F32, SHAPE(2), data + 6), XRT_HOST_BORROW, DIMS(-12)),
      new_buffer(*state, XRT_F32, SHAPE(0)),
  };
  assert_false(buffers_overlap(b[0], b[1]));
  assert_true(buffers_overlap(b[0], b[2]));
  assert_true(buffers_overlap(b[2], b[1]));
  assert_true(buffers_overlap(b[0], b[0]));
  assert_false(buffers_overlap(b[3], b[3]));
  release_all(b, COUNT(b));
}

static void bad_shapes_are_refused(void **state) {
  xrt_device *device = xrt_client_device(*state, 0);
  xrt_buffer *b;
  const int64_t many[65] = {0}, big = (int64_t)1 << 32;
  assert_invalid(xrt_buffer_create(device, (xrt_dtype)99, SHAPE(1), &b), "xrt_dtype", "99");
  assert_null(b);
  assert_invalid(xrt_buffer_create(device, XRT_F32, SHAPE(2, -3), &b), "dimension 1", "-3");
  assert_invalid(xrt_buffer_create(device, XRT_F32, 65, many, &b), "64", "65");
  assert_invalid(xrt_buffer_create(device, XRT_F32, 2, NULL, &b), "dims");
  assert_invalid(xrt_buffer_create(device, XRT_U8, SHAPE(big, big), &b), "2^48");
  assert_invalid(xrt_buffer_create(device, XRT_F64, SHAPE(0, INT64_MAX), &b), "2^48");
  assert_error(xrt_buffer_create(device, XRT_U8, SHAPE(big, 1 << 16), &b), XRT_OUT_OF_MEMORY,
               "281474976710656 bytes");
}

static void bad_host_arrays_are_refused(void **state) {
  xrt_device *device = xrt_client_device(*state, 0);
  xrt_buffer *b;
  int releases = 0;
  xrt_host_array array = host_array(XRT_F32, SHAPE(3), NULL);
  array.release = count_release;
  array.context = &releases;
  assert_invalid(xrt_buffer_from_host(device, &array, &b), "12 bytes", "NULL");
  array.data = FLOATS(1, 2, 3);
  array.byte_strides = DIMS(INT64_MIN);
  assert_invalid(xrt_buffer_from_host(device, &array, &b), "stride 0", "2^48");
  array.byte_strides = DIMS(0);
  array.use = XRT_HOST_BORROW_WRITABLE;
  assert_invalid(xrt_buffer_from_host(device, &array, &b), "writable");
  array.use = (xrt_host_use)5;
  assert_invalid(xrt_buffer_from_host(device, &array, &b), "xrt_host_use", "5");
  assert_int_equal(releases, 0);

  b = new_buffer(*state, XRT_F32, SHAPE(3));
  float room[2];
  assert_invalid(xrt_buffer_to_host(b, room, sizeof room), "12 bytes", "got 8");
  assert_invalid(xrt_buffer_to_host(b, NULL, 12), "NULL");
  xrt_buffer_release(b);
}

static void null_handles_do_not_crash(void **state) {
  xrt_buffer *b;
  xrt_host_array array = host_array(XRT_F32, 0, NULL, FLOATS(1));
  assert_invalid(xrt_buffer_from_host(NULL, &array, &b), "device");
  assert_invalid(xrt_buffer_from_host(xrt_client_device(*state, 0), NULL, &b), "array");
  assert_invalid(xrt_buffer_from_host(xrt_client_device(*state, 0), &array, NULL), "out");
  assert_invalid(xrt_buffer_create(NULL, XRT_F32, 0, NULL, &b), "device");
  assert_invalid(xrt_buffer_to_host(NULL, &array, 4), "buffer");
  assert_invalid(xrt_event_wait(NULL), "event");
  assert_false(xrt_client_device_count(NULL) || xrt_client_device(NULL, 0) ||
               *xrt_device_name(NULL));
  assert_false(xrt_buffer_device(NULL) || xrt_buffer_dtype(NULL) || xrt_buffer_rank(NULL));
  assert_false(xrt_buffer_dims(NULL) || xrt_buffer_size(NULL) || xrt_buffer_data(NULL));
  assert_false(xrt_event_is_ready(NULL));
  xrt_buffer_retain(NULL);
  xrt_buffer_release(NULL);
  xrt_client_release(NULL);
  xrt_event_release(NULL);
}

// The memory pool

static memory_pool *new_pool(void) {
  memory_pool *pool;
  assert_ok(memory_pool_create(&pool));
  return pool;
}

static void blocks_are_aligned_whole_and_reused(void **state) {
  (void)state;
  memory_pool *pool = new_pool();
  for (size_t base = 1; base <= 8 << 20; base += base / 4 + (base < 4)) {
    for (size_t size = base - 1; size <= base + 1; size++) {
      char *block = memory_take(pool, size);
      assert_non_null(block);
      assert_int_equal((uintptr_t)block % MEMORY_ALIGNMENT, 0);
      memset(block, 1, size);
      memory_give(pool, block, size);
      assert_ptr_equal(memory_take(pool, size), block);
      memory_give(pool, block, size);
    }
  }
  assert_null(memory_take(pool, SIZE_MAX));
  memory_give(pool, NULL, 8);
  memory_pool_destroy(pool);
}

static void large_blocks_are_staggered_on_huge_pages(void **state) {
  (void)state;
  enum { HUGE_PAGE = 2 << 20 };
  memory_pool *pool = new_pool();
  void *blocks[8];
  for (size_t i = 0; i < COUNT(blocks); i++) {
    blocks[i] = memory_take(pool, HUGE_PAGE);
    assert_in_range((uintptr_t)blocks[i] % HUGE_PAGE, 0, 4095);
    for (size_t j = 0; j < i; j++)
      assert_int_not_equal((uintptr_t)blocks[i] % 4096, (uintptr_t)blocks[j] % 4096);
  }
  for (size_t i = 0; i < COUNT(blocks); i++) memory_discard(pool, blocks[i], HUGE_PAGE);
  assert_int_equal(memory_pool_cached(pool), 0);
  memory_pool_destroy(pool);
}

static void old_sizes_give_way_at_the_limit(void **state) {
  (void)state;
  enum { MB = 1 << 20 };
  memory_pool *pool = new_pool();
  memory_pool_set_limit(pool, 4 * MB);
  void *blocks[6];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = memory_take(pool, MB);
  for (size_t i = 0; i < COUNT(blocks); i++) memory_give(pool, blocks[i], MB);
  assert_int_equal(memory_pool_cached(pool), 4 * MB);
  memory_give(pool, memory_take(pool, 3 * MB), 3 * MB);
  assert_int_equal(memory_pool_cached(pool), 3 * MB);
  memory_give(pool, memory_take(pool, 5 * MB), 5 * MB);
  assert_int_equal(memory_pool_cached(pool), 3 * MB);
  memory_pool_destroy(pool);
}

// Returns NULL if another thread wrote to a block that this one held.
static void *churn(void *pool) {
  for (size_t round = 0; round < 20000; round++) {
    size_t size = (size_t)64 << round % 13;
    void *volatile *block = memory_take(pool, size);
    *block = &size;
    for (int i = 0; i < 50; i++)
      if (*block != &size) return NULL;
    memory_give(pool, (void *)block, size);
  }
  return pool;
}

static void threads_never_get_the_same_block(void **state) {
  (void)state;
  memory_pool *pool = new_pool();
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++)
    assert_int_equal(pthread_create(&threads[i], NULL, churn, pool), 0);
  for (size_t i = 0; i < COUNT(threads); i++) {
    void *passed;
    pthread_join(threads[i], &passed);
    assert_non_null(passed);
  }
  memory_pool_destroy(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_client_has_one_named_device),
      cmocka_unit_test(bad_client_options_are_refused),
      cmocka_unit_test(options_may_be_older_or_newer),
      cmocka_unit_test(a_copy_is_detached_and_a_borrow_is_live),
      cmocka_unit_test(a_buffer_keeps_its_client),
      cmocka_unit_test(only_dense_aligned_memory_has_an_address),
      cmocka_unit_test(any_layout_is_read_and_written),
      cmocka_unit_test(a_zero_stride_repeats),
      cmocka_unit_test(overlap_goes_by_span),
      cmocka_unit_test(bad_shapes_are_refused),
      cmocka_unit_test(bad_host_arrays_are_refused),
      cmocka_unit_test(null_handles_do_not_crash),
      cmocka_unit_test(blocks_are_aligned_whole_and_reused),
      cmocka_unit_test(large_blocks_are_staggered_on_huge_pages),
      cmocka_unit_test(old_sizes_give_way_at_the_limit),
      cmocka_unit_test(threads_never_get_the_same_block),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
