#include "codegen/cpu/target.h"

#include "codegen/shared/guard.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdlib.h>
#include <string.h>

#define X86 "x86_64-unknown-linux-gnu"
#define ARM "aarch64-unknown-linux-gnu"

// The best first. Each names the least CPU of its level.
static const cpu_target TARGETS[] = {
    {"avx512", {X86, "x86-64-v4", "", 512}, .vector_bytes = 64, .registers = 32},
    {"avx2", {X86, "x86-64-v3", "", 256}, .vector_bytes = 32, .registers = 16},
    {"neon", {ARM, "generic", "+neon", 128}, .vector_bytes = 16, .registers = 32},
};

// Consumes a string of LLVM's.
static const char *keep(arena *a, char *message) {
  const char *copy = arena_format(a, "%s", message);
  LLVMDisposeMessage(message);
  return copy;
}

#ifdef __x86_64__
// Whether a list such as "+avx,-sse4a" has the item.
static bool lists(const char *features, const char *item) {
  size_t length = strlen(item);
  for (const char *at = features; (at = strstr(at, item)); at += length)
    if (at[length] == ',' || at[length] == '\0') return true;
  return false;
}

static bool host_runs(const cpu_target *target, const char *features) {
  static const char *const NEEDS[] = {"+avx2",     "+fma",      "+f16c",     "+bmi",
                                      "+bmi2",     "+lzcnt",    "+movbe",    "+avx512f",
                                      "+avx512bw", "+avx512cd", "+avx512dq", "+avx512vl"};
  enum { AVX2_NEEDS = 7 };
  size_t count = target->vector_bytes == 64 ? COUNT_OF(NEEDS) : AVX2_NEEDS;
  for (size_t i = 0; i < count; i++)
    if (!lists(features, NEEDS[i])) return false;
  return strcmp(target->machine.triple, X86) == 0;
}
#elif defined(__aarch64__)
static bool host_runs(const cpu_target *target, const char *features) {
  (void)features; // NEON is part of the architecture
  return strcmp(target->machine.triple, ARM) == 0;
}
#else
static bool host_runs(const cpu_target *target, const char *features) {
  (void)target, (void)features;
  return false;
}
#endif

static const cpu_target *best_target(const char *features) {
  for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
    if (host_runs(&TARGETS[i], features)) return &TARGETS[i];
  return NULL;
}

static const cpu_target *named_target(const char *name) {
  for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
    if (strcmp(TARGETS[i].name, name) == 0) return &TARGETS[i];
  return NULL;
}

xrt_error *cpu_target_find(const char *name, arena *a, cpu_target *out) {
  XRT_TRY(guard_expect_room(0));
  if (!name) name = getenv("XRT_CPU_TARGET");
  bool is_named = name && *name;
  const char *features = keep(a, LLVMGetHostCPUFeatures());
  const cpu_target *best = best_target(features);
  const cpu_target *target = is_named ? named_target(name) : best;
  if (!target && is_named)
    return error_new(XRT_INVALID_ARGUMENT,
                     "expected the CPU target to be avx512, avx2 or neon, got \"%s\"", name);
  if (!target)
    return error_new(XRT_UNAVAILABLE, "this CPU has neither AVX2 with FMA and F16C, nor NEON");

  *out = *target;
  out->runs_here = host_runs(target, features);
  if (target == best) {
    out->machine.cpu = keep(a, LLVMGetHostCPUName());
    out->machine.features = features;
  }
  return NULL;
}

xrt_error *cpu_target_of_host(arena *a, cpu_target *out) { return cpu_target_find("", a, out); }

void cpu_target_make_portable(cpu_target *target) {
  target->machine = named_target(target->name)->machine;
}
