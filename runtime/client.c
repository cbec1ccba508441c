#include "runtime/client.h"

#include "runtime/cuda/load.h"
#include "runtime/functions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 1024, ALL_GPUS = -1 };

static const struct {
  const char *name;
  const platform_ops *ops;
} platforms[] = {
    [PLATFORM_CPU] = {"cpu", &host_ops},
    [PLATFORM_REFERENCE] = {"reference", &host_ops},
    [PLATFORM_CUDA] = {"cuda", &cuda_ops},
};

const char *xrt_version(void) { return XRT_VERSION; }

// What follows a platform's name: nothing, or a colon and a device's index.
static bool read_index(const char *suffix, int *out) {
  enum { MOST_DIGITS = 4 };
  if (!*suffix) return true;
  size_t digits = strspn(suffix + 1, "0123456789");
  if (digits == 0 || digits > MOST_DIGITS || suffix[1 + digits]) return false;
  *out = (int)strtol(suffix + 1, NULL, 10);
  return true;
}

static xrt_error *find_platform(const char *name, platform *out, int *index) {
  if (strcmp(name, "cuda:all") == 0) {
    *out = PLATFORM_CUDA;
    *index = ALL_GPUS;
    return NULL;
  }
  size_t length = strcspn(name, ":");
  for (size_t i = 0; i < sizeof platforms / sizeof *platforms; i++) {
    *out = (platform)i;
    if (strncmp(name, platforms[i].name, length) == 0 && !platforms[i].name[length] &&
        read_index(name + length, index))
      return NULL;
  }
  return error_new(XRT_UNAVAILABLE,
                   "platform \"%s\" is not available: expected \"cpu\", \"reference\", \"cuda\" or "
                   "a GPU such as \"cuda:1\"",
                   name);
}

static xrt_error *equip(xrt_client *client, const xrt_client_options *o) {
  enum { LONGEST_SPIN = INT32_MAX };
  if (!o->allocate != !o->deallocate)
    return error_new(XRT_INVALID_ARGUMENT, "expected both `allocate` and `deallocate`, or neither");
  if (o->allocate && client->ops->is_remote)
    return error_new(XRT_INVALID_ARGUMENT, "%s takes no allocator", client->device.name);
  XRT_TRY(
      thread_pool_create(o->num_threads ? o->num_threads : threads_available(), &client->threads));
  int64_t spin = o->spin_microseconds < LONGEST_SPIN ? o->spin_microseconds : LONGEST_SPIN;
  if (spin) thread_pool_set_spin(client->threads, spin < 0 ? 0 : spin * 1000);
  XRT_TRY(memory_pool_create(&client->memory));
  memory_pool_configure(client->memory, o);
  XRT_TRY(background_create(&client->calls));
  return background_create(&client->compiles);
}

// Devices

static xrt_error *count_host_devices(platform chosen, xrt_client_options *o) {
  const char *wanted =
      chosen == PLATFORM_CPU && !o->device_count ? getenv("XRT_CPU_DEVICES") : NULL;
  if (wanted && *wanted) {
    o->device_count = wanted[strspn(wanted, "0123456789")] ? 0 : strtoul(wanted, NULL, 10);
    if (o->device_count == 0 || o->device_count > MOST_DEVICES)
      return error_new(XRT_INVALID_ARGUMENT,
                       "expected XRT_CPU_DEVICES to be a number from 1 to %d, got \"%s\"",
                       MOST_DEVICES, wanted);
  }
  if (o->device_count > 1 && !o->num_threads) {
    size_t share = threads_available() / o->device_count;
    o->num_threads = share ? share : 1;
  }
  return NULL;
}

// Leaves the count 0 for one device, or for as many GPUs as there turn out to be.
static xrt_error *count_devices(platform chosen, int index, xrt_client_options *o) {
  if (o->device_count > MOST_DEVICES)
    return error_new(XRT_INVALID_ARGUMENT, "expected at most %d devices, got %zu", MOST_DEVICES,
                     o->device_count);
  if (chosen != PLATFORM_CUDA) return count_host_devices(chosen, o);
  if (index == ALL_GPUS ? !o->stream : o->device_count <= 1) return NULL;
  return error_new(XRT_INVALID_ARGUMENT,
                   "expected several GPUs to be asked for as \"cuda:all\", and with no stream");
}

// `*out` is to be closed even after an error.
static xrt_error *open_device(xrt_client *root, platform chosen, int index,
                              const xrt_client_options *o, xrt_client **out) {
  xrt_client *client = *out = malloc(sizeof *client);
  if (!client) return error_out_of_memory();
  *client = (xrt_client){.root = root ? root : client,
                         .references = 1,
                         .platform = chosen,
                         .ops = platforms[chosen].ops,
                         .device.client = client};
  snprintf(client->device.name, sizeof client->device.name, "%s:%d", platforms[chosen].name, index);
  // The host is one device, however its cores are grouped.
  XRT_TRY(client->ops->open(client, o, root && chosen != PLATFORM_CUDA ? 0 : index));
  return equip(client, o);
}

static void close_device(xrt_client *client) {
  if (!client) return;
  client->ops->close(client);
  background_destroy(client->calls);
  background_destroy(client->compiles);
  thread_pool_destroy(client->threads);
  memory_pool_destroy(client->memory);
  free(client);
}

static xrt_error *open_devices(platform chosen, int index, const xrt_client_options *o,
                               xrt_client **out) {
  XRT_TRY(open_device(NULL, chosen, index == ALL_GPUS ? 0 : index, o, out));
  xrt_client *root = *out;
  size_t count = o->device_count;
  if (index == ALL_GPUS && !count) count = (size_t)cuda_properties(root).gpu_count;
  if (count <= 1) return NULL;
  root->others = calloc(count, sizeof(xrt_client *));
  if (!root->others) return error_out_of_memory();
  while (root->other_count + 1 < count) {
    xrt_client **other = &root->others[root->other_count++];
    XRT_TRY(open_device(root, chosen, (int)root->other_count, o, other));
  }
  return NULL;
}

xrt_error *xrt_client_create(const xrt_client_options *options, xrt_client **out) {
  if (!out) return error_new(XRT_INVALID_ARGUMENT, "xrt_client_create: `out` is NULL");
  *out = NULL;
  xrt_client_options o;
  XRT_TRY(read_options(options, &o, sizeof o, "xrt_client_options"));
  platform chosen = PLATFORM_CPU;
  int index = 0;
  if (o.platform) XRT_TRY(find_platform(o.platform, &chosen, &index));
  XRT_TRY(count_devices(chosen, index, &o));
  xrt_client *client = NULL;
  xrt_error *error = open_devices(chosen, index, &o, &client);
  if (error)
    xrt_client_release(client);
  else
    *out = client;
  return error;
}

void client_retain(xrt_client *client) {
  atomic_fetch_add_explicit(&client->root->references, 1, memory_order_relaxed);
}

void xrt_client_release(xrt_client *client) {
  if (!client || atomic_fetch_sub(&client->root->references, 1) != 1) return;
  xrt_client *root = client->root;
  host_functions_release(root);
  for (size_t i = 0; i < root->other_count; i++) close_device(root->others[i]);
  free(root->others);
  close_device(root);
}

size_t xrt_client_device_count(const xrt_client *client) {
  return client ? 1 + client->other_count : 0;
}

xrt_device *xrt_client_device(xrt_client *client, size_t index) {
  if (index >= xrt_client_device_count(client)) return NULL;
  return index ? &client->others[index - 1]->device : &client->device;
}

xrt_client *xrt_device_client(xrt_device *device) { return device ? device->client : NULL; }

const char *xrt_device_name(const xrt_device *device) { return device ? device->name : ""; }
