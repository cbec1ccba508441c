// A mesh: devices that run one program together, in this process or in several.
//
// Data moves only right after a meeting, at which every device says what it is about to do, or that
// it has failed. A device that fails anywhere goes straight to the next meeting, and all hear the
// same there. So they go on together or stop together, and none waits for one that has left.
#pragma once

#include "runtime/functions.h"

enum { MESH_MOST_DEVICES = 1024 };

typedef struct ballot {
  uint64_t topic, balance;
  int64_t code;
} ballot;

enum { TOPIC_END = 1, TOPIC_EXCHANGE, TOPIC_SETUP, TOPIC_UNSHARD };

// One of this process's devices.
typedef struct seat {
  errand errand;
  xrt_mesh *mesh;
  size_t index; // among this process's
  xrt_client *client;
  xrt_transport transport;     // for host memory
  xrt_transport gpu_transport; // NCCL, if all devices have it
  host_function exchange;
  background *thread; // the first seat has the caller's
  atomic_uint busy;
  ballot *ballots;       // one for each device
  xrt_message *messages; // two for each device
  xrt_error *verdict;    // the failure that all devices have heard of
} seat;

typedef xrt_error *seat_task(seat *s, void *context);

struct xrt_mesh {
  atomic_size_t references;
  xrt_client *client;
  int64_t combine_bytes;
  struct hub *hub; // unless the caller gave a transport

  pthread_mutex_t lock; // for one task at a time, and the next four
  _Atomic pthread_t caller;
  seat_task *task;
  void *context;
  atomic_bool has_failed; // so that the others need not finish their work

  size_t seat_count;
  seat seats[];
};

// mesh.c

// Runs the task on all seats at once, ends with a meeting, and gives its verdict. `finish`, if
// given, then runs on the caller's thread, before any other task can.
XRT_MUST_USE xrt_error *mesh_run(xrt_mesh *mesh, seat_task *task,
                                 void (*finish)(void *context, bool has_failed), void *context);
// Consumes the error that keeps this process from a task. The others hear of it at their first
// meeting, and so do not wait.
XRT_MUST_USE xrt_error *mesh_decline(xrt_mesh *mesh, xrt_error *error);

// meeting.c. After an error from any of these, a task returns at once.

// Consumes `own`. It fails if any device has, if the topics differ, or if the balances do not sum
// to zero.
XRT_MUST_USE xrt_error *hold_meeting(seat *s, xrt_error *own, uint64_t topic, uint64_t balance);

// The same, in a form that tells the static analyser that a failure is never taken for success.
static inline XRT_MUST_USE xrt_error *seat_meet(seat *s, xrt_error *own, uint64_t topic,
                                                uint64_t balance) {
  return own ? error_is_made(hold_meeting(s, own, topic, balance))
             : hold_meeting(s, NULL, topic, balance);
}

XRT_MUST_USE xrt_error *seat_send(seat *s, const xrt_message *sends, size_t send_count,
                                  const xrt_message *receives, size_t receive_count);
// `all` has `size` bytes for each device. This one has filled its own, and gets the rest.
XRT_MUST_USE xrt_error *seat_share(seat *s, void *all, size_t size);
// As mesh_decline, for a process that has failed to make its mesh. It allocates nothing.
XRT_MUST_USE __attribute__((returns_nonnull)) xrt_error *transport_decline(xrt_transport transport,
                                                                           xrt_error *error);

// hub.c: the transport between the threads of a process

// NULL if memory runs out.
struct hub *hub_create(size_t size);
void hub_destroy(struct hub *h);
xrt_transport hub_transport(struct hub *h, size_t rank);
// Closing makes every exchange fail, those under way too. Open it only while none is.
void hub_set_closed(struct hub *h, bool is_closed);

// nccl.c

// A task that gives every seat a `gpu_transport`, or none.
XRT_MUST_USE xrt_error *nccl_connect(seat *s, void *unused);
// Drops what is queued. Every later exchange fails.
void nccl_abort(const xrt_transport *t);
