// The bits of PTX's numbers. A double holds every value of every float type exactly.
#pragma once

#include <string.h>

#include "module.h"

static inline uint64_t low_bits(unsigned count) {
  return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// The low bits of a register, extended to 64 as the type's sign says.
static inline uint64_t extend(uint64_t value, Type type) {
  uint64_t sign = (uint64_t)is_signed(type) << (type_bits[type] - 1);
  return ((value & low_bits(type_bits[type])) ^ sign) - sign;
}

static inline float float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline double double_of_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint64_t bits_of_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline bool is_pair(Type type) { return type == T_f16x2 || type == T_bf16x2; }

static inline Type element_of(Type type) {
  return type == T_f16x2 ? T_f16 : type == T_bf16x2 ? T_bf16 : type;
}

double decode_float(uint64_t bits, Type type);
// Rounds as W_rz, W_rm, W_rp or W_rna says, and otherwise to the nearest even.
uint64_t encode_float(double value, Type type, Word rounding);
// Zero, with the sign kept, in place of what is subnormal in the type.
double flush(double value, Type type);
