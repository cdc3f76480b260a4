// Sines and cosines. The API's own pass through 16-bit fixed point, which is too coarse.
#pragma once

#include "kernels/lanes.h"

namespace music {

// x less the nearest whole number. Adding 1.5 x 2^23 leaves a whole number; AMD does not say which
// way the unit rounds, so the result is brought back within half a turn.
inline Lanes wrap_turns(const Lanes& x) {
  const Lanes big = splat(12582912.0f), one = splat(1.0f);
  const Lanes part = aie::sub(x, aie::sub(aie::add(x, big), big));
  return where(aie::lt(splat(0.5f), part), aie::sub(part, one),
               where(aie::lt(part, splat(-0.5f)), aie::add(part, one), part));
}

// exp(2 pi j x) for x up to about half a turn: Taylor series at half the angle, then squared.
inline Complex phasor(const Lanes& x) {
  alignas(aie::vector_decl_align) static constexpr float kTaylor[2][kLanes] = {
      {1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800, 1.0f / 479001600},
      {1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880, -1.0f / 39916800,
       1.0f / 6227020800.0f}};
  const Lanes angle = times(x, splat(3.14159265f)), square = times(angle, angle);
  Complex half{splat(kTaylor[0][6]), splat(kTaylor[1][6])};
  UNROLLED_FOR (k, 6) {
    half = {plus_product(splat(kTaylor[0][5 - k]), half.re, square),
            plus_product(splat(kTaylor[1][5 - k]), half.im, square)};
  }
  half.im = times(half.im, angle);
  return times(half, half);
}

}  // namespace music
