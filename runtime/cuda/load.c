#include "runtime/cuda/load.h"

#include "runtime/cuda/copy.h"

// An executable's `code`. It lives in the executable's arena.
typedef struct loaded {
  const gpu *gpu;
  VEC(cu_module *) modules;
  VEC(void *) setup_constants;
} loaded;

static void give_setup_constants(loaded *l) {
  vec_each (data, l->setup_constants) gpu_give(l->gpu, *data);
  l->setup_constants.n = 0;
}

static void unload(void *code) {
  loaded *l = code;
  const gpu *g = l->gpu;
  bool entered = gpu_enter(g);
  give_setup_constants(l);
  g->driver.stream_synchronize(g->stream); // its kernels may still be running
  vec_each (module, l->modules) g->driver.module_unload(*module);
  gpu_leave(g, entered);
}

static loaded *loaded_of(xrt_executable *e) {
  if (e->code) return e->code;
  loaded *l = arena_new(&e->arena, loaded, 1);
  l->gpu = e->client->gpu;
  e->free_code = unload;
  return e->code = l;
}

gpu_properties cuda_properties(const xrt_client *client) { return client->gpu->properties; }

xrt_error *cuda_load_module(xrt_executable *e, const char *ptx, cu_module **out) {
  loaded *l = loaded_of(e);
  bool entered = gpu_enter(l->gpu);
  xrt_error *error = gpu_load(l->gpu, ptx, out);
  gpu_leave(l->gpu, entered);
  if (!error) vec_push(&e->arena, &l->modules, *out);
  return error;
}

xrt_error *cuda_find_function(xrt_executable *e, cu_module *module, const char *name,
                              size_t most_shared_bytes, cu_function **out) {
  const gpu *g = e->client->gpu;
  bool entered = gpu_enter(g);
  xrt_error *error = GPU_CALL(g, "find the kernel", module_function, out, module, name);
  // The default limit counts static shared memory too, so a smaller amount may need this as well.
  if (!error && most_shared_bytes)
    error = GPU_CALL(g, "reserve shared memory", function_set, *out, CU_DYNAMIC_SHARED_LIMIT,
                     (int)most_shared_bytes);
  gpu_leave(g, entered);
  return error_prefix(error, "%s", name);
}

xrt_error *cuda_add_constant(xrt_executable *e, const void *data, size_t size, bool setup_only,
                             const void **out) {
  const platform_ops *ops = e->client->ops;
  loaded *l = loaded_of(e);
  void *constant;
  XRT_TRY(ops->take(e->client, size, &constant));
  if (setup_only)
    vec_push(&e->arena, &l->setup_constants, constant);
  else
    vec_push(&e->arena, &e->constants, (block){constant, size});
  *out = constant;
  return data ? ops->upload(e->client, constant, shape_of_bytes(size), data, NULL) : NULL;
}

xrt_error *cuda_run_setup(xrt_executable *e, const program *setup) {
  workspace *w = workspace_create(setup, e->client);
  xrt_error *error = w ? workspace_find_sizes(w) : error_out_of_memory();
  if (!error) error = workspace_lay_out(w);
  if (!error) error = e->client->ops->run(w, NULL, NULL, NULL);
  workspace_destroy(w);
  bool entered = gpu_enter(e->client->gpu);
  give_setup_constants(loaded_of(e));
  gpu_leave(e->client->gpu, entered);
  return error;
}
