// The edge of a pulse, where the cumulative sum (CUSUM) of a score for each sample turns.

#pragma once

#include <limits>

namespace aiemusic {

// Walks from `from` to `to`, in either direction, and gives the boundary up to which the scores add
// up to most. It gives up when they have fallen by `dip`.
template <typename Index, typename Score>
[[gnu::always_inline]] inline Index CusumEdge(Index from, Index to, const Score& score,
                                              float dip = std::numeric_limits<float>::max()) {
  const int step = to < from ? -1 : 1;
  Index edge = from;
  float lost = 0;
  for (Index t = from; t != to && lost < dip; t += step) {
    lost -= score(step < 0 ? t - 1 : t);
    if (lost < 0) lost = 0, edge = t + step;
  }
  return edge;
}

}  // namespace aiemusic
