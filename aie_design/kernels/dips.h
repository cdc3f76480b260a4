// Marks the local minima of a null spectrum, for the Minima kernel to choose from.
#pragma once

#include "kernels/buffers.h"
#include "kernels/lanes.h"

namespace music {

inline constexpr float kNoKey = 2 * kLeastKey;

// Completes a buffer of Dips whose depths are written. Keys are as Ranking in interface.h has them;
// neighbours cannot both be minima, so two points share one.
inline void mark_dips(float* dips, const float* ranking) {
  constexpr Ranking rank;
  const auto point = [&](unsigned place) {
    return row(dips, Dips::depths + static_cast<unsigned>(ranking[place]) % kPoints);
  };
  set_row(dips, Dips::before, point(rank.before));
  set_row(dips, Dips::after, point(rank.after));

  const float* __restrict near = dips + Dips::before * kLanes;
  float* __restrict keys = dips + Dips::keys * kLanes;
  const Lanes scale = splat(ranking[rank.depth_scale]), nowhere = splat(kNoKey);
  const Lanes big = splat(12582912.0f);  // 1.5 x 2^23, beside which there are only whole numbers
  PIPELINED_FOR (i, kPoints / 2) {
    const Lanes first = row(near, 2 * i + 1), second = row(near, 2 * i + 2);
    const Mask left = aie::ge(second, first);
    const Mask lowest =
        (left & aie::lt(first, row(near, 2 * i))) | (~left & aie::ge(row(near, 2 * i + 3), second));
    const Lanes rounded = aie::sub(plus_product(big, aie::min(first, second), scale), big);
    const float* offsets = ranking + rank.offsets + 2 * i;
    const Lanes key = aie::add(rounded, where(left, splat(offsets[0]), splat(offsets[1])));
    set_row(keys, i, where(lowest, key, nowhere));
  }
}

}  // namespace music
