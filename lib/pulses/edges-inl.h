// The edges of a pulse, where the cumulative sum (CUSUM) of a score for each sample turns.
// `scores(t)` gives a vector of them, from sample t on, and may be asked a little past both ends.

#if defined(AIEMUSIC_PULSES_EDGES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_EDGES_INL_H_
#undef AIEMUSIC_PULSES_EDGES_INL_H_
#else
#define AIEMUSIC_PULSES_EDGES_INL_H_
#endif

#include "pulses/spectra-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

// Walks from `from` to `to`, in either direction, while `take(score, boundary reached)` holds. A
// sum cannot turn among scores of one sign, so a vector of those is one step.
template <typename Scores, typename Take>
HWY_INLINE void Walk(int from, int to, const Scores& scores, const Take& take) {
  const int step = to < from ? -1 : 1;
  for (int t = from; t != to;) {
    const int count = std::min(kLanes, std::abs(to - t));
    const R some = scores(step < 0 ? t - kLanes : t);
    if (count == kLanes && !(Any(some > 0.0f) && Any(some <= 0.0f))) {
      if (!take(Total(some), t += step * kLanes)) return;
      continue;
    }
    for (int i = 0; i < count; ++i) {
      if (!take(some[step < 0 ? kLanes - 1 - i : i], t += step)) return;
    }
  }
}

// The boundary up to which the scores add up to most. It gives up when they have fallen by `dip`.
template <typename Scores>
HWY_INLINE int CusumEdge(int from, int to, const Scores& scores,
                         float dip = std::numeric_limits<float>::max()) {
  int edge = from;
  float lost = 0;
  Walk(from, to, scores, [&](float score, int reached) HWY_ATTR {
    if ((lost -= score) < 0) lost = 0, edge = reached;
    return lost < dip;
  });
  return edge;
}

// The run of samples whose scores add up to most.
template <typename Scores>
HWY_INLINE std::pair<int, int> BestRun(int low, int high, const Scores& scores) {
  int start = low, end = high, from = low;
  float best = 0, run = 0;
  Walk(low, high, scores, [&](float score, int reached) HWY_ATTR {
    if ((run += score) <= 0) run = 0, from = reached;
    if (run > best) best = run, start = from, end = reached;
    return true;
  });
  return {start, end};
}

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
