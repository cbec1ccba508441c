// Long programs compile on a small stack, and give what the interpreter gives.
#include "bench/long_programs.h"
#include "test/mesh.h"

#include <math.h>
#include <pthread.h>

enum { STACK_BYTES = 512 << 10, ROWS = 3 };

// A compile and a call, which a thread of its own makes. cmocka may fail only on the first thread.
typedef struct attempt {
  rig rig;
  char *source;
  size_t size;
  xrt_buffer **results;
  size_t result_count;
  xrt_error *error;
} attempt;

static xrt_error *make_argument(const attempt *job, const xrt_executable *e, size_t index,
                                xrt_buffer **shards, size_t stride) {
  const xrt_tensor_type *type = xrt_executable_argument(e, index);
  int64_t dims[2], count = 1;
  for (size_t k = 0; k < type->rank; k++)
    count *= dims[k] = type->dims[k] < 0 ? ROWS : type->dims[k];
  union {
    int32_t integer;
    float real;
  } *data = calloc((size_t)count + 1, sizeof *data);
  for (int64_t i = 0; data && i < count; i++) {
    data[i].integer = (int32_t)((size_t)i * 40503 + index * 7 + 5) % 1021;
    if (type->dtype == XRT_F32) data[i].real = (float)data[i].integer / 16384;
  }
  xrt_host_array array = host_array(type->dtype, type->rank, dims, data);
  xrt_buffer *made[2] = {0};
  xrt_error *error =
      job->rig.mesh ? xrt_shard(xrt_executable_argument_sharding(e, index), &array, made)
                    : xrt_buffer_from_host(xrt_client_device(job->rig.client, 0), &array, made);
  for (size_t d = 0; d < job->rig.devices; d++) shards[d * stride] = made[d];
  free(data);
  return error;
}

static xrt_error *call(attempt *job, xrt_executable *e) {
  size_t n = xrt_executable_argument_count(e), m = xrt_executable_result_count(e);
  size_t devices = job->rig.devices;
  xrt_buffer **in = calloc((n + m) * devices, sizeof *in), **out = in + n * devices;
  job->results = calloc(m, sizeof *job->results);
  job->result_count = m;
  xrt_error *error = NULL;
  for (size_t i = 0; i < n && !error; i++) error = make_argument(job, e, i, in + i, n);
  if (!error)
    error = xrt_execute(e, in, n * devices, job->rig.mesh ? out : job->results, m * devices, NULL);
  for (size_t i = 0; i < m && !error && job->rig.mesh; i++)
    error = xrt_unshard(xrt_executable_result_sharding(e, i), (xrt_buffer *[]){out[i], out[m + i]},
                        &job->results[i]);
  release_all(in, (n + m) * devices);
  free(in);
  return error;
}

static void *compile_and_call(void *argument) {
  attempt *job = argument;
  xrt_compile_options options = {.struct_size = sizeof options, .mesh = job->rig.mesh};
  xrt_executable *e;
  job->error = xrt_compile(job->rig.client, job->source, job->size, &options, &e);
  if (job->error) return NULL;
  job->error = call(job, e);
  xrt_executable_release(e);
  return NULL;
}

static attempt run_on_a_small_stack(rig r, const long_program *shape, int ops) {
  attempt job = {.rig = r};
  FILE *stream = open_memstream(&job.source, &job.size);
  assert_non_null(stream);
  shape->write(stream, ops);
  fclose(stream);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  assert_int_equal(pthread_attr_setstacksize(&attributes, STACK_BYTES), 0);
  assert_int_equal(pthread_create(&thread, &attributes, compile_and_call, &job), 0);
  pthread_join(thread, NULL);
  pthread_attr_destroy(&attributes);
  free(job.source);
  assert_ok(job.error);
  return job;
}

static void assert_same(const xrt_buffer *expected, const xrt_buffer *got) {
  size_t size = xrt_buffer_size(expected);
  assert_int_equal(xrt_buffer_size(got), size);
  float *x = xrt_buffer_data(expected), *y = test_malloc(size + 1);
  assert_ok(xrt_buffer_to_host(got, y, size));
  if (xrt_buffer_dtype(got) != XRT_F32) assert_memory_equal(x, y, size);
  for (size_t i = 0; xrt_buffer_dtype(got) == XRT_F32 && i < size / sizeof *x; i++)
    assert_true(fabsf(x[i] - y[i]) <= 1e-4F * fabsf(x[i]));
  test_free(y);
}

static void check_program(rig r, const char *name, int ops) {
  const long_program *shape = long_programs;
  while (strcmp(shape->name, name) != 0) shape++;
  rig oracle = {new_client("reference", 1), .devices = 1};
  attempt expected = run_on_a_small_stack(oracle, shape, ops);
  attempt got = run_on_a_small_stack(r, shape, ops);
  for (size_t i = 0; i < got.result_count; i++) assert_same(expected.results[i], got.results[i]);
  release_all(expected.results, expected.result_count);
  release_all(got.results, got.result_count);
  free(expected.results);
  free(got.results);
  xrt_client_release(oracle.client);
}

// A walk that took a frame of 64 bytes for each op would overflow.
static void check_long_chains(rig r) {
  check_program(r, "chain", 10000);
  check_program(r, "layers", 3000);
  check_program(r, "conditions", 6000);
  close_rig(r);
}

static void long_chains_run_on_the_cpu(void **state) {
  (void)state;
  check_long_chains((rig){new_client("cpu", 1), .devices = 1});
}

static void long_chains_run_on_the_gpu(void **state) {
  (void)state;
  simulator();
  check_long_chains((rig){new_client("cuda", 1), .devices = 1});
}

static void long_chains_run_on_a_mesh(void **state) {
  (void)state;
  check_long_chains(open_rig("reference", 2));
}

static void wide_programs_run(void **state) {
  (void)state;
  static const char *const names[] = {"concatenation", "arguments", "loops", "carries", "updates"};
  rig r = {new_client("cpu", 1), .devices = 1};
  for (size_t i = 0; i < COUNT(names); i++) check_program(r, names[i], 600);
  close_rig(r);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_chains_run_on_the_cpu),
      cmocka_unit_test(long_chains_run_on_the_gpu),
      cmocka_unit_test(long_chains_run_on_a_mesh),
      cmocka_unit_test(wide_programs_run),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
