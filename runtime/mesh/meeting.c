#include "runtime/mesh/mesh.h"

#include <stdio.h>

// Room for a traceback from Python, whose last line says most.
enum { REPORT_BYTES = 16 << 10 };

// The seat keeps the verdict, as what it returns gathers prefixes on its way out of a call.
static xrt_error *conclude(seat *s, xrt_error *verdict) {
  xrt_error_release(s->verdict);
  s->verdict = verdict;
  return error_new(xrt_error_code(verdict), "%s", xrt_error_message(verdict));
}

xrt_error *seat_send(seat *s, const xrt_message *sends, size_t send_count,
                     const xrt_message *receives, size_t receive_count) {
  const xrt_transport *t = &s->transport;
  xrt_error *error = t->exchange(t->context, sends, send_count, receives, receive_count);
  return error ? conclude(s, error_prefix(error, "the transport of device %zu", t->rank)) : NULL;
}

xrt_error *seat_share(seat *s, void *all, size_t size) {
  size_t self = s->transport.rank, n = 0;
  xrt_message *sends = s->messages, *receives = s->messages + s->transport.size;
  for (size_t peer = 0; peer < s->transport.size; peer++) {
    if (peer == self) continue;
    sends[n] = (xrt_message){peer, (char *)all + self * size, size};
    receives[n++] = (xrt_message){peer, (char *)all + peer * size, size};
  }
  return n && size ? seat_send(s, sends, n, receives, n) : NULL;
}

// The first that failed, but a device that was only told to stop comes after the one that told it.
static size_t find_culprit(const seat *s) {
  size_t culprit = SIZE_MAX;
  for (size_t device = 0; device < s->transport.size; device++) {
    int64_t code = s->ballots[device].code;
    if (code && code != XRT_CANCELLED) return device;
    if (code && culprit == SIZE_MAX) culprit = device;
  }
  return culprit;
}

static xrt_error *hear_from(seat *s, size_t culprit, const xrt_error *own) {
  char report[REPORT_BYTES] = "";
  snprintf(report, sizeof report, "%s", xrt_error_message(own));
  bool speaks = culprit == s->transport.rank;
  size_t n = 0;
  for (size_t peer = 0; peer < s->transport.size; peer++)
    if (peer != s->transport.rank && (speaks || peer == culprit))
      s->messages[n++] = (xrt_message){peer, report, sizeof report};
  XRT_TRY(seat_send(s, s->messages, speaks ? n : 0, s->messages, speaks ? 0 : n));
  xrt_code code = (xrt_code)s->ballots[culprit].code;
  return conclude(s, error_new(code, "device %zu: %.*s", culprit, REPORT_BYTES - 1, report));
}

static xrt_error *count_ballots(seat *s, const xrt_error *own) {
  size_t culprit = find_culprit(s);
  if (culprit != SIZE_MAX) return hear_from(s, culprit, own);
  uint64_t balance = 0;
  for (size_t device = 0; device < s->transport.size; device++) {
    balance += s->ballots[device].balance;
    if (s->ballots[device].topic != s->ballots[0].topic)
      return conclude(s, error_new(XRT_INVALID_ARGUMENT,
                                   "devices 0 and %zu disagree on the program, or on which of its "
                                   "collectives comes next",
                                   device));
  }
  if (!balance) return NULL;
  return conclude(
      s, error_new(XRT_INVALID_ARGUMENT, "the devices disagree on the sizes of a collective"));
}

xrt_error *hold_meeting(seat *s, xrt_error *own, uint64_t topic, uint64_t balance) {
  if (s->transport.size == 1) return own ? conclude(s, own) : NULL;
  if (own && s->mesh) s->mesh->has_failed = true;
  s->ballots[s->transport.rank] = (ballot){topic, balance, xrt_error_code(own)};
  xrt_error *error = seat_share(s, s->ballots, sizeof(ballot));
  if (!error) error = count_ballots(s, own);
  xrt_error_release(own);
  return error;
}

xrt_error *transport_decline(xrt_transport transport, xrt_error *error) {
  ballot ballots[MESH_MOST_DEVICES];
  xrt_message messages[2 * MESH_MOST_DEVICES];
  seat s = {.transport = transport, .ballots = ballots, .messages = messages};
  xrt_error_release(hold_meeting(&s, error, TOPIC_END, 0));
  return error_is_made(s.verdict);
}
