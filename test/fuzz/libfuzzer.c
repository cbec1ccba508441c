// What libFuzzer calls. `--target=NAME` picks the target, and `--every-step` does without sampling.
#include "base/checksum.h"
#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

// libFuzzer passes no context.
static struct {
  fuzz_target *target;
  xrt_client *client;
  unsigned steps;
} fuzzer;

static void give_up(const char *why) {
  fprintf(stderr, "%s\n", why);
  abort();
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  static const char flag[] = "--target=";
  for (int i = 1; i < *count; i++) {
    const char *word = (*arguments)[i];
    if (strncmp(word, flag, strlen(flag)) == 0)
      fuzzer.target = fuzz_target_named(word + strlen(flag));
    if (strcmp(word, "--every-step") == 0) fuzzer.steps = FUZZ_EVERY_STEP;
  }
  if (!fuzzer.target) give_up("expected --target=NAME, with a name from test/fuzz/targets.c");
  xrt_error *error = fuzz_client_create(&fuzzer.client);
  if (error) give_up(xrt_error_message(error));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
  bool is_binary = memchr(bytes, 0, size) != NULL;
  if (is_binary || seed % 2) return LLVMFuzzerMutate(bytes, size, room);
  return fuzz_mutate_words((char *)bytes, size, room, seed);
}

// The choice follows from the input, so that a finding can be repeated.
static unsigned sampled_steps(const uint8_t *bytes, size_t size) {
  static const unsigned steps[32] = {FUZZ_CONVERT,   FUZZ_CONVERT,   FUZZ_CONVERT, FUZZ_PARTITION,
                                     FUZZ_PARTITION, FUZZ_PARTITION, FUZZ_EMIT,    FUZZ_EMIT,
                                     FUZZ_EMIT,      FUZZ_GPU,       FUZZ_GPU,     FUZZ_RUN};
  return steps[checksum(bytes, size) % COUNT_OF(steps)];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input in = {(const char *)bytes, size, fuzzer.client,
                   fuzzer.steps | sampled_steps(bytes, size)};
  xrt_error *error = fuzzer.target(&in);
  if (xrt_error_code(error) == XRT_INTERNAL) give_up(xrt_error_message(error));
  xrt_error_release(error);
  return 0;
}
