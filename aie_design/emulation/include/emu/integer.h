// The AIE API's 16-bit multiplications, which sum exactly in 48 bits.
#pragma once

#include "emu/vector.h"

struct acc48;
struct cacc48;

namespace emu {

// Sixteen sums: one of the four 768-bit accumulators. Each operation on it is one instruction.
struct Accumulator {
  std::int64_t sums[16];
  Origin origin;

  void add_product(unsigned a, unsigned b) {
    if (core.arithmetic) [[unlikely]]
      for (std::int64_t sum : sums)
        if (sum >> 47 != sum >> 63) fault("an accumulator overflows");
    if (core.meter) [[unlikely]]
      origin = core.meter->issue({.unit = Unit::vector,
                                  .slots = 1,
                                  .latency = kFloatLatency,
                                  .registers = 0,
                                  .operands = {origin, a, b},
                                  .accumulates = true,
                                  .accumulators = 1});
  }

  // Shifts down, rounding toward minus infinity, and keeps the low 32 bits.
  Register<64> shifted(int shift) const {
    int32 words[16];
    for (unsigned i = 0; i < 16; ++i) words[i] = static_cast<int32>(sums[i] >> shift);
    Register<64> bits;
    std::memcpy(bits.quad, words, sizeof words);
    bits.made_from(origin);
    return bits;
  }
};

struct IntegerConjugate {
  aie::vector<cint16, 8> of;
};

}  // namespace emu

namespace aie {

// Saturation is not emulated, so a kernel can only turn it off.
enum class saturation_mode { none };
inline void set_saturation(saturation_mode) {}

template <>
class accum<acc48, 16> {
 public:
  template <std::same_as<int32>>
  vector<int32, 16> to_vector(int shift) const {
    return vector<int32, 16>(bits.shifted(shift));
  }
  emu::Accumulator bits;  // for the emulation alone
};

template <>
class accum<cacc48, 8> {
 public:
  template <std::same_as<cint32>>
  vector<cint32, 8> to_vector(int shift) const {
    return vector<cint32, 8>(bits.shifted(shift));
  }
  emu::Accumulator bits;  // for the emulation alone
};

template <std::same_as<cacc48> Tag, unsigned N>
inline accum<Tag, N> zeros() {
  accum<Tag, N> sum{};
  sum.bits.add_product(0, 0);
  return sum;
}

inline accum<acc48, 16> mac(accum<acc48, 16> sum, const vector<int16, 16>& a,
                            const vector<int16, 16>& b) {
  int16 x[16], y[16];
  std::memcpy(x, a.bits.quad, sizeof x);
  std::memcpy(y, b.bits.quad, sizeof y);
  for (unsigned i = 0; i < 16; ++i) sum.bits.sums[i] += x[i] * y[i];
  sum.bits.add_product(a.bits.origin, b.bits.origin);
  return sum;
}

inline accum<acc48, 16> mul(const vector<int16, 16>& a, const vector<int16, 16>& b) {
  return mac(accum<acc48, 16>{}, a, b);
}

inline emu::IntegerConjugate op_conj(const vector<cint16, 8>& v) { return {v}; }

inline accum<cacc48, 8> mac(accum<cacc48, 8> sum, const emu::Element<cint16>& a,
                            const emu::IntegerConjugate& b) {
  cint16 y[8];
  std::memcpy(y, b.of.bits.quad, sizeof y);
  const std::int64_t re = a.value.real, im = a.value.imag;
  for (unsigned i = 0; i < 8; ++i) {
    sum.bits.sums[2 * i] += re * y[i].real + im * y[i].imag;
    sum.bits.sums[2 * i + 1] += im * y[i].real - re * y[i].imag;
  }
  sum.bits.add_product(a.origin, b.of.bits.origin);
  return sum;
}

}  // namespace aie
