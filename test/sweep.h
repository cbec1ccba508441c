// Plays a scene again and again, and has another of its allocations fail each time: first that one
// alone, and then all from it on. Each play must give the results of the first, and leave nothing.
//
// By default it takes a sample of each scene's allocations. With XRT_TEST_EVERY_ALLOCATION=1, all.
#pragma once

#include "base/table.h"
#include "test/cuda/fixture.h"
#include "test/failing.h"

// How many samples a scene gets. Those that run LLVM are slow.
enum { ALL = 1000, SOME = 25, FEW = 4 };

typedef struct scene {
  void (*play)(const char *subject);
  const char *subject; // a platform or a file
  long samples;
} scene;

static struct {
  uint64_t digest; // of this play's results
  long allocations, plays, errors;
} sweep;

static inline void note_result(const void *bytes, size_t size) {
  sweep.digest = hash_bytes(sweep.digest, bytes, size);
}

// Whether a call has failed, as it may once a request has been refused. Nothing more is refused.
static inline bool has_failed_with(xrt_code code, const char *message, int line) {
  if (code == XRT_OK) return false;
  failing.is_armed = false;
  bool lacks_thread = failing.refused_a_thread && code == XRT_UNAVAILABLE;
  if (!failing.refusals || (code != XRT_OUT_OF_MEMORY && !lacks_thread))
    fail_msg("line %d: code %d: %s", line, code, message);
  failing.refusals = 0;
  sweep.errors++;
  return true;
}

static inline bool has_failed(xrt_error *error, int line) {
  bool failed = has_failed_with(xrt_error_code(error), xrt_error_message(error), line);
  xrt_error_release(error);
  return failed;
}

// A call that fails is made again, with the same handles, and must then succeed.
#define TRY(call)                                                                                  \
  while (has_failed(call, __LINE__)) {                                                             \
  }

static inline void assert_held(const char *what, long now, long before) {
  if (now != before) fail_msg("%ld %s have leaked", now - before, what);
}

// Returns how many requests the play has made.
static inline long play(const scene *s, long refused, bool persists) {
  holdings before = holdings_now();
  sweep.digest = 0;
  failing_arm(refused, persists);
  s->play(s->subject);
  failing.is_armed = false;
  holdings after = holdings_now();
  assert_held("blocks", after.blocks, before.blocks);
  assert_held("pages", after.mapped_pages, before.mapped_pages);
  assert_held("threads", after.threads, before.threads);
  assert_held("descriptors", after.descriptors, before.descriptors);
  return failing.requests;
}

static void sweep_scene(void **state) {
  const scene *s = *state;
  long count = play(s, LONG_MAX, false), errors = sweep.errors;
  uint64_t expected = sweep.digest;
  const char *every = getenv("XRT_TEST_EVERY_ALLOCATION");
  long samples = (every && *every) || count < s->samples ? count : s->samples;
  for (long i = 0; i < 2 * samples; i++, sweep.plays++) {
    // The two ways take turns, and in a sample they get different requests.
    play(s, i * count / (2 * samples), i % 2);
    assert_int_equal(sweep.digest, expected);
  }
  sweep.allocations += count;
  assert_true(sweep.errors > errors);
  failing.first_refused = -1;
}

static int say_where_it_failed(void **state) {
  (void)state;
  failing.is_armed = false;
  if (failing.first_refused >= 0)
    print_error("when request %ld was refused%s\n", (long)failing.first_refused,
                failing.persists ? ", and all that followed" : "");
  return 0;
}

#define SCENE(play, subject, samples)                                                              \
  {                                                                                                \
#play ", " subject, sweep_scene, NULL, say_where_it_failed, &(scene) {                         \
      play, subject, samples                                                                       \
    }                                                                                              \
  }

static inline int print_counts(void **state) {
  (void)state;
  print_message("%ld allocations, %ld plays, %ld errors\n", sweep.allocations, sweep.plays,
                sweep.errors);
  return 0;
}

// What many scenes do

static inline xrt_client *client_of(const char *name, size_t devices) {
  xrt_client_options options = {sizeof options, name, 2, .device_count = devices};
  xrt_client *client;
  TRY(xrt_client_create(&options, &client));
  return client;
}

static inline void end_with(xrt_client *client) {
  if (client->gpu)
    close_client((void **)&client);
  else
    xrt_client_release(client);
}

static inline xrt_buffer *buffer_of(xrt_client *client, xrt_host_array array) {
  xrt_buffer *buffer;
  TRY(xrt_buffer_from_host(xrt_client_device(client, 0), &array, &buffer));
  return buffer;
}

enum { MOST_FLOATS = 1 << 17 };

static inline const float *numbers(void) {
  static float all[MOST_FLOATS];
  if (!all[0])
    for (int i = 0; i < MOST_FLOATS; i++) all[i] = (float)(i % 11 - 5);
  return all;
}

// Consumes the buffer. Its elements last until the next call.
static inline const float *note_buffer(xrt_buffer *buffer) {
  static float elements[MOST_FLOATS];
  TRY(xrt_buffer_to_host(buffer, elements, sizeof elements));
  note_result(elements, xrt_buffer_size(buffer));
  xrt_buffer_release(buffer);
  return elements;
}
