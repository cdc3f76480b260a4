// From integers to floats, without the scalar unit.
#pragma once

#include "front_end.h"
#include "kernels/lanes.h"

namespace music {

using Integers = aie::vector<int32, kLanes>;

// The float whose last bit is worth `unit`, a power of two, in the middle of its exponent's range.
inline Lanes bias_for(float unit) { return splat(12582912.0f * unit); }

// x times the bias's unit, exactly, for x within 2^22 of 0.
inline Lanes to_lanes(const Integers& x, const Lanes& bias) {
  return aie::sub(aie::add(x, bias.cast_to<int32>()).cast_to<float>(), bias);
}

}  // namespace music
