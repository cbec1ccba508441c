// The calling thread's floating-point mode. A host may trap, round some other way or flush
// subnormals, often because some library that it loaded was built with -ffast-math. XRT's numbers,
// and their being the same on every thread, need the default.
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
// MXCSR, and above it the x87's control word, by which the C library rounds in strtod and printf.
enum { FLOAT_MODE_DEFAULT = 0x037F1F80, FLOAT_MODE_FLAGS = 0x3F };

static inline uint64_t float_mode_read(void) {
  uint16_t x87;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return (uint64_t)x87 << 16 | (uint16_t)_mm_getcsr();
}

// The x87 would trap on a flag that was raised before it was unmasked.
static inline void float_mode_write(uint64_t mode) {
  uint16_t x87 = (uint16_t)(mode >> 16);
  __asm__ volatile("fnclex\n\tfldcw %0" ::"m"(x87));
  _mm_setcsr((uint16_t)mode);
}
#else
enum { FLOAT_MODE_DEFAULT = 0, FLOAT_MODE_FLAGS = 0 };
static inline uint64_t float_mode_read(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void float_mode_write(uint64_t mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
#endif

static inline int float_mode_is_default(uint64_t mode) {
  return (mode & ~(uint64_t)FLOAT_MODE_FLAGS) == FLOAT_MODE_DEFAULT;
}

// Sets the default mode, and returns the caller's for float_mode_leave.
static inline uint64_t float_mode_enter(void) {
  uint64_t mode = float_mode_read();
  if (!float_mode_is_default(mode)) float_mode_write(FLOAT_MODE_DEFAULT);
  return mode;
}

static inline void float_mode_leave(uint64_t mode) {
  if (!float_mode_is_default(mode)) float_mode_write(mode);
}
