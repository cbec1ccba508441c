// Each of XRT's own allocations fails in turn, on several devices and in the PJRT plugin.
#include "pjrt/api.h"
#include "runtime/mesh/mesh.h"
#include "test/serve.h"
#include "test/sweep.h"

static const char TOTAL[] =
    "func.func @main(%x: tensor<?xf32> {mhlo.sharding = \"{devices=[2]<=[2]}\"})\n"
    "    -> tensor<f32> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]\n"
    "    : (tensor<?xf32>, tensor<f32>) -> tensor<f32>\n"
    "  return %y : tensor<f32>\n"
    "}";

static void mesh(const char *name) {
  xrt_client *client = client_of(name, 2);
  xrt_mesh *m;
  xrt_executable *e;
  TRY(xrt_mesh_create(client, NULL, &m));
  TRY(xrt_compile(client, TOTAL, strlen(TOTAL), OPTIONS(.mesh = m), &e));
  xrt_host_array array = host_array(XRT_F32, SHAPE(3), numbers());
  xrt_buffer *x[2], *y[2] = {0}, *whole;
  TRY(xrt_shard(xrt_executable_argument_sharding(e, 0), &array, x));
  TRY(xrt_execute(e, x, 2, y, 2, NULL));
  TRY(xrt_unshard(xrt_executable_result_sharding(e, 0), y, &whole));
  assert_true(*note_buffer(whole) == -12);
  release_all(x, 2);
  release_all(y, 2);
  xrt_executable_release(e);
  xrt_mesh_release(m);
  end_with(client);
}

// A thread stands for each process. If one were to fail without a word, the other would hang.
typedef struct rank {
  xrt_client *client;
  xrt_transport transport;
  xrt_buffer *x, *total;
  xrt_error *error;
} rank;

static void *run_rank(void *context) {
  rank *r = context;
  xrt_mesh *m = NULL;
  xrt_executable *e = NULL;
  xrt_buffer *y = NULL;
  xrt_mesh_options options = {sizeof options, .transport = &r->transport};
  xrt_error *error = xrt_mesh_create(r->client, &options, &m);
  if (!error) error = xrt_compile(r->client, TOTAL, strlen(TOTAL), OPTIONS(.mesh = m), &e);
  if (!error) error = xrt_execute(e, &r->x, 1, &y, 1, NULL);
  if (!error) error = xrt_unshard(xrt_executable_result_sharding(e, 0), &y, &r->total);
  xrt_buffer_release(y);
  xrt_executable_release(e);
  xrt_mesh_release(m);
  r->error = error;
  return NULL;
}

static xrt_error *run_ranks(rank *r) {
  struct hub *h = hub_create(2);
  if (!h) return error_out_of_memory();
  for (size_t i = 0; i < 2; i++) r[i].transport = hub_transport(h, i);
  pthread_t other;
  assert_int_equal(__real_pthread_create(&other, NULL, run_rank, &r[1]), 0);
  run_rank(&r[0]);
  __real_pthread_join(other, NULL);
  hub_destroy(h);
  assert_int_equal(xrt_error_code(r[0].error), xrt_error_code(r[1].error));
  xrt_error_release(r[1].error);
  return r[0].error;
}

static void ranks(const char *name) {
  rank r[2] = {{.client = client_of(name, 1)}, {.client = client_of(name, 1)}};
  for (int i = 0; i < 2; i++)
    r[i].x = buffer_of(r[i].client, host_array(XRT_F32, SHAPE(1), numbers() + i));
  TRY(run_ranks(r));
  for (int i = 0; i < 2; i++) {
    assert_true(*note_buffer(r[i].total) == -9);
    xrt_buffer_release(r[i].x);
    end_with(r[i].client);
  }
}

// The PJRT plugin

#define ARGS(name, ...) ((PJRT_##name##_Args){sizeof(PJRT_##name##_Args), __VA_ARGS__})
#define TEXT(string) ((pjrt_text){string, sizeof string - 1})
#define ASK(name, arguments)                                                                       \
  while (plugin_has_failed(PJRT_##name(&(arguments)), __LINE__)) {                                 \
  }

static bool plugin_has_failed(PJRT_Error *error, int line) {
  if (!error) return false;
  PJRT_Error_GetCode_Args kind = ARGS(Error_GetCode, .error = error);
  assert_null(PJRT_Error_GetCode(&kind));
  PJRT_Error_Destroy(&ARGS(Error_Destroy, .error = error));
  xrt_code code = kind.code == PJRT_RESOURCE_EXHAUSTED ? XRT_OUT_OF_MEMORY
                  : kind.code == PJRT_UNAVAILABLE      ? XRT_UNAVAILABLE
                                                       : XRT_INTERNAL;
  return has_failed_with(code, "from the plugin", line);
}

static void count_listener(PJRT_Error *error, void *count) { *(atomic_int *)count += !error; }

static void plugin(const char *name) {
  enum { F32 = 11 };
  pjrt_value device = {sizeof device, .name = TEXT("device"), PJRT_STRING, .string = name,
                       .count = strlen(name)};
  PJRT_Client_Create_Args c = ARGS(Client_Create, .options = &device, 1);
  ASK(Client_Create, c);
  pjrt_program source = {sizeof source, .code = TEXT(TOTAL), TEXT("mlir")};
  // Build options that ask for two partitions.
  PJRT_Client_Compile_Args e = ARGS(Client_Compile, .client = c.client, &source, TEXT("\32\2(\2"));
  ASK(Client_Compile, e);
  PJRT_Client_LookupDevice_Args second = ARGS(Client_LookupDevice, .client = c.client, 1);
  ASK(Client_LookupDevice, second);
  PJRT_Client_BufferFromHostBuffer_Args x =
      ARGS(Client_BufferFromHostBuffer, .client = c.client, numbers(), F32, {DIMS(2), 1});
  ASK(Client_BufferFromHostBuffer, x);
  PJRT_Buffer_CopyToDevice_Args z = ARGS(Buffer_CopyToDevice, .buffer = x.buffer, second.device);
  ASK(Buffer_CopyToDevice, z);

  PJRT_Buffer *b[] = {x.buffer, z.copy, NULL, NULL};
  PJRT_Event *done[2];
  ASK(LoadedExecutable_Execute,
      ARGS(LoadedExecutable_Execute, .executable = e.executable, NULL,
           (PJRT_Buffer *const *[]){b, b + 1}, 2, 1, (PJRT_Buffer * *[]){b + 2, b + 3}, done));
  atomic_int told = 0;
  float total;
  for (size_t i = 0; i < 2; i++) {
    ASK(Event_OnReady, ARGS(Event_OnReady, .event = done[i], count_listener, &told));
    ASK(Event_Destroy, ARGS(Event_Destroy, .event = done[i]));
    ASK(Buffer_ToHostBuffer,
        ARGS(Buffer_ToHostBuffer, .buffer = b[2 + i], NULL, &total, sizeof total));
    assert_true(total == -18);
  }
  for (size_t i = 0; i < COUNT(b); i++) ASK(Buffer_Destroy, ARGS(Buffer_Destroy, .buffer = b[i]));
  ASK(LoadedExecutable_Destroy, ARGS(LoadedExecutable_Destroy, .executable = e.executable));
  ASK(Client_Destroy, ARGS(Client_Destroy, .client = c.client));
  assert_int_equal(told, 2);
}

static int set_up(void **state) {
  (void)state;
  setenv("XRT_SIM_DEVICES", "2", true);
  setenv("XRT_CPU_DEVICES", "2", true);
  simulate(NULL, NULL);
  use_library("XRT_NCCL", "libnccl_mock.so");
  return 0;
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      SCENE(mesh, "reference", ALL),  SCENE(ranks, "reference", ALL), SCENE(plugin, "cpu", FEW),
      SCENE(plugin, "cuda:all", FEW), SCENE(mesh, "cpu", FEW),        SCENE(mesh, "cuda:all", FEW),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, set_up, print_counts);
}
