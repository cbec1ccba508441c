#include "runtime/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Far above any real struct, so that an uninitialised struct_size is an error and not a wild read.
enum { MAX_STRUCT_SIZE = 4096 };

static const char *const platform_names[] = {
    [PLATFORM_CPU] = "cpu",
    [PLATFORM_REFERENCE] = "reference",
};

const char *xrt_version(void) { return XRT_VERSION; }

xrt_error *read_options(const void *options, void *out, size_t size, const char *what) {
  size_t given = options ? *(const size_t *)options : 0;
  if (given == size) {
    memcpy(out, options, size);
    return NULL;
  }
  memset(out, 0, size);
  if (!options) return NULL;
  if (given == 0 || given % sizeof(size_t) != 0 || given > MAX_STRUCT_SIZE)
    return error_new(XRT_INVALID_ARGUMENT, "%s: expected struct_size to be sizeof(%s), got %zu",
                     what, what, given);
  for (size_t i = size; i < given; i++)
    if (((const char *)options)[i])
      return error_new(XRT_INVALID_ARGUMENT,
                       "%s: the field at byte %zu is set, but is unknown to XRT " XRT_VERSION, what,
                       i);
  memcpy(out, options, given < size ? given : size);
  return NULL;
}

static xrt_error *find_platform(const char *name, platform *out) {
  for (size_t i = 0; i < sizeof platform_names / sizeof *platform_names; i++) {
    *out = (platform)i;
    if (strcmp(name, platform_names[i]) == 0) return NULL;
  }
  return error_new(XRT_UNAVAILABLE,
                   "platform \"%s\" is not available: expected \"cpu\" or \"reference\"", name);
}

xrt_error *xrt_client_create(const xrt_client_options *options, xrt_client **out) {
  if (!out) return error_new(XRT_INVALID_ARGUMENT, "xrt_client_create: `out` is NULL");
  *out = NULL;
  xrt_client_options o;
  XRT_TRY(read_options(options, &o, sizeof o, "xrt_client_options"));
  platform chosen = PLATFORM_CPU;
  if (o.platform) XRT_TRY(find_platform(o.platform, &chosen));

  xrt_client *client = malloc(sizeof *client);
  if (!client) return error_out_of_memory();
  *client = (xrt_client){.references = 1, .platform = chosen, .device.client = client};
  snprintf(client->device.name, sizeof client->device.name, "%s:0", platform_names[chosen]);
  size_t threads = o.num_threads ? o.num_threads : threads_available();
  xrt_error *error = thread_pool_create(threads, &client->threads);
  if (!error) error = memory_pool_create(&client->memory);
  if (error)
    xrt_client_release(client);
  else
    *out = client;
  return error;
}

void client_retain(xrt_client *client) {
  atomic_fetch_add_explicit(&client->references, 1, memory_order_relaxed);
}

void xrt_client_release(xrt_client *client) {
  if (!client || atomic_fetch_sub(&client->references, 1) != 1) return;
  thread_pool_destroy(client->threads);
  memory_pool_destroy(client->memory);
  free(client);
}

size_t xrt_client_device_count(const xrt_client *client) { return client ? 1 : 0; }

xrt_device *xrt_client_device(xrt_client *client, size_t index) {
  return index < xrt_client_device_count(client) ? &client->device : NULL;
}

const char *xrt_device_name(const xrt_device *device) { return device ? device->name : ""; }
