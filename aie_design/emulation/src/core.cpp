#include "emu/core.h"

#include <bit>
#include <cmath>
#include <stdexcept>

namespace emu {
namespace {

float flushed(float x) {
  return core.arithmetic->flush_denormals && std::fpclassify(x) == FP_SUBNORMAL ? 0.0f : x;
}

float checked(float x) {
  if (core.arithmetic->trap_nonfinite && !std::isfinite(x)) fault("a result is not finite");
  return flushed(x);
}

}  // namespace

void fault(const char* what) { throw std::runtime_error(what); }

void multiply_add(float* sum, const float* a, const float* b, unsigned lanes) {
  for (unsigned i = 0; i < lanes; ++i) {
    const float s = flushed(sum[i]), x = flushed(a[i]), y = flushed(b[i]);
    sum[i] = checked(core.arithmetic->fused ? std::fma(x, y, s) : s + flushed(x * y));
  }
}

void condition(float* values, unsigned lanes) {
  for (unsigned i = 0; i < lanes; ++i) values[i] = checked(values[i]);
}

float nonlinear(float x, bool root) {
  if (!core.arithmetic) return 1 / (root ? std::sqrt(x) : x);
  x = flushed(x);
  // The error's sign follows the argument's bits: repeatable, yet with no pattern to lean on.
  const float sign = std::popcount(std::bit_cast<std::uint32_t>(x)) % 2 ? 1 : -1;
  return checked((1 + sign * core.arithmetic->nonlinear_error) / (root ? std::sqrt(x) : x));
}

}  // namespace emu
