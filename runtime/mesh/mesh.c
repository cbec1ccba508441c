// Making a mesh, and running a task on all of its devices.
#include "runtime/mesh/mesh.h"

#include "runtime/mesh/exchange.h"

#include <stdlib.h>

enum { DEFAULT_COMBINE_BYTES = 32 << 20 };

// Running

static void run_seat(seat *s) {
  xrt_error *own = s->mesh->task(s, s->mesh->context);
  xrt_error_release(s->verdict ? own : seat_meet(s, own, TOPIC_END, 0));
}

static void run_errand(errand *e) {
  seat *s = (seat *)e;
  run_seat(s);
  s->busy = 0;
}

static xrt_error *run_seats(xrt_mesh *mesh) {
  size_t started = 1;
  for (; started < mesh->seat_count; started++) {
    seat *s = &mesh->seats[started];
    s->busy = 1;
    if (!background_add(s->thread, &s->errand)) break;
  }
  if (started == mesh->seat_count)
    run_seat(mesh->seats);
  else
    hub_set_closed(mesh->hub, true);
  for (size_t i = 1; i < started; i++)
    background_await(mesh->seats[i].thread, &mesh->seats[i].busy);
  if (started == mesh->seat_count) return NULL;
  return error_new(XRT_UNAVAILABLE, "cannot start a thread for device %zu", started);
}

static bool is_running_here(const xrt_mesh *mesh) {
  bool is = pthread_equal(mesh->caller, pthread_self());
  for (size_t i = 1; i < mesh->seat_count && !is; i++)
    is = background_is_this_thread(mesh->seats[i].thread);
  return is;
}

// False where that would be to wait for oneself.
static bool take_turn(xrt_mesh *mesh) {
  if (pthread_mutex_trylock(&mesh->lock) != 0) {
    if (is_running_here(mesh)) return false;
    pthread_mutex_lock(&mesh->lock);
  }
  mesh->caller = pthread_self();
  return true;
}

xrt_error *mesh_run(xrt_mesh *mesh, seat_task *task, void (*finish)(void *context, bool has_failed),
                    void *context) {
  if (!take_turn(mesh)) return INVALID("a function that a mesh has called cannot use that mesh");
  mesh->task = task;
  mesh->context = context;
  mesh->has_failed = false;
  xrt_error *error = run_seats(mesh);
  for (seat *s = mesh->seats; s < mesh->seats + mesh->seat_count; s++) {
    if (error)
      xrt_error_release(s->verdict);
    else
      error = s->verdict;
    s->verdict = NULL;
  }
  if (error && mesh->hub) hub_set_closed(mesh->hub, false);
  if (finish) finish(context, error != NULL);
  mesh->caller = 0;
  pthread_mutex_unlock(&mesh->lock);
  return error;
}

static xrt_error *hand_in(seat *s, void *context) {
  (void)s;
  xrt_error **place = context, *error = *place;
  *place = NULL;
  return error;
}

xrt_error *mesh_decline(xrt_mesh *mesh, xrt_error *error) {
  if (mesh->hub) return error;
  xrt_error *verdict = mesh_run(mesh, hand_in, NULL, &error);
  xrt_error_release(error);
  return verdict;
}

// Making

static xrt_error *check_devices(xrt_client *client, const xrt_mesh_options *o) {
  size_t most = xrt_client_device_count(o->devices ? client->root : client);
  if (o->device_count > most)
    return INVALID("expected at most the client's %zu devices, got %zu: see XRT_CPU_DEVICES", most,
                   o->device_count);
  if (o->device_count == 0) return INVALID("expected at least one device, got none");
  if (o->transport && o->device_count > 1)
    return INVALID("expected one device for each process of a transport, got %zu", o->device_count);
  for (size_t i = 0; o->devices && i < o->device_count; i++) {
    if (!o->devices[i] || o->devices[i]->client->root != client->root)
      return INVALID("expected device %zu to be one of the client's", i);
    for (size_t j = 0; j < i; j++)
      if (o->devices[i] == o->devices[j])
        return INVALID("expected distinct devices, got %s twice", o->devices[i]->name);
  }
  return NULL;
}

static xrt_error *check_transport(const xrt_transport *t) {
  if (t->exchange && t->rank < t->size && t->size <= MESH_MOST_DEVICES) return NULL;
  return INVALID("xrt_transport: expected `exchange`, and a rank below a size of at most %d",
                 MESH_MOST_DEVICES);
}

static xrt_error *open_seat(seat *s, xrt_device *device, xrt_transport transport) {
  s->errand.run = run_errand;
  s->client = device->client;
  s->transport = transport;
  s->exchange.given = (xrt_function){.name = EXCHANGE_PREFIX, .run = run_exchange, .context = s};
  s->ballots = calloc(transport.size, sizeof *s->ballots);
  s->messages = calloc(2 * transport.size, sizeof *s->messages);
  if (!s->ballots || !s->messages) return error_out_of_memory();
  return s->index ? background_create(&s->thread) : NULL;
}

// The caller releases `*out`, even after an error.
static xrt_error *open_mesh(xrt_client *client, const xrt_mesh_options *o, xrt_transport given,
                            xrt_mesh **out) {
  XRT_TRY(check_devices(client, o));
  xrt_mesh *mesh = *out = calloc(1, sizeof *mesh + o->device_count * sizeof(seat));
  if (!mesh) return error_out_of_memory();
  uint64_t bytes = o->combine_bytes ? o->combine_bytes : DEFAULT_COMBINE_BYTES;
  *mesh = (xrt_mesh){.references = 1,
                     .client = client,
                     .combine_bytes = bytes < INT64_MAX ? (int64_t)bytes : INT64_MAX,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .seat_count = o->device_count};
  client_retain(client);
  if (!o->transport && !(mesh->hub = hub_create(o->device_count))) return error_out_of_memory();
  given.release = NULL; // until all has gone well
  for (size_t i = 0; i < o->device_count; i++) {
    mesh->seats[i] = (seat){.mesh = mesh, .index = i};
    XRT_TRY(open_seat(&mesh->seats[i], o->devices ? o->devices[i] : xrt_client_device(client, i),
                      mesh->hub ? hub_transport(mesh->hub, i) : given));
  }
  return NULL;
}

xrt_error *xrt_mesh_create(xrt_client *client, const xrt_mesh_options *options, xrt_mesh **out) {
  if (!out) return INVALID("expected a place for the mesh, got NULL");
  *out = NULL;
  if (!client) return INVALID("expected a client, got NULL");
  xrt_mesh_options o;
  xrt_transport given;
  XRT_TRY(read_options(options, &o, sizeof o, "xrt_mesh_options"));
  XRT_TRY(read_options(o.transport, &given, sizeof given, "xrt_transport"));
  if (o.transport) XRT_TRY(check_transport(&given));
  if (!o.devices && !o.device_count)
    o.device_count = o.transport ? 1 : xrt_client_device_count(client);

  xrt_mesh *mesh = NULL;
  xrt_error *error = open_mesh(client, &o, given, &mesh);
  if (error && o.transport) error = transport_decline(given, error);
  bool may_use_nccl = o.transport || (client->gpu && o.device_count > 1);
  if (!error && may_use_nccl) error = mesh_run(mesh, nccl_connect, NULL, NULL);
  if (error) {
    xrt_mesh_release(mesh);
    return error;
  }
  mesh->seats[0].transport.release = given.release;
  *out = mesh;
  return NULL;
}

static void close_transport(const xrt_transport *t) {
  if (t->release) t->release(t->context);
}

void xrt_mesh_release(xrt_mesh *mesh) {
  if (!mesh || atomic_fetch_sub(&mesh->references, 1) != 1) return;
  for (seat *s = mesh->seats; s < mesh->seats + mesh->seat_count; s++) {
    background_destroy(s->thread);
    close_transport(&s->gpu_transport);
    close_transport(&s->transport);
    free(s->ballots);
    free(s->messages);
  }
  hub_destroy(mesh->hub);
  xrt_client_release(mesh->client);
  free(mesh);
}
