// What a box holds, seen along one axis, and the measures that follow from it.

#if defined(AIEMUSIC_SURVEY_PROFILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_PROFILE_INL_H_
#undef AIEMUSIC_SURVEY_PROFILE_INL_H_
#else
#define AIEMUSIC_SURVEY_PROFILE_INL_H_
#endif

#include "survey/cuts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// One end of a profile.
struct Edge {
  float level;
  Signature signature;
  bool hidden;  // the power goes on beyond it
};

struct Profile {
  static constexpr int kEdgeBins = 16;

  Profile() = default;

  Profile(const Slices& slices, Span some)
      : span(some), excess(some.size()), signature(slices, some) {
    double squares = 0, second = 0, moment = 0, turning = 0;
    for (int i = span.first; i < span.end; ++i) {
      const Slice& s = slices[i];
      const double own = excess[i - span.first] = s.Excess();
      energy += own, squares += own * own, noise += s.noise;
      second += Spread(slices.layout, slices.Row(i), s.power, s.noise).of_signals;
      moment += s.moment, turning += 1.0 * (i - span.first) * s.moment;
    }
    const auto [mean, variance] = Moments();
    slope = variance > 0 ? (turning - (mean - span.first) * moment) / (energy * variance) : 0;
    level = squares / energy, second_share = second / (2 * squares);
    const int window = std::min(Window(slices, span), span.size());
    // At a cut in frequency, the other signal's skirt is as strong as this one's.
    const int inner =
        slices.axis == kTime ? window : std::max(window, std::min(span.size() / 2, kEdgeBins));
    for (int side = 0; side < 2; ++side) {
      const auto first = side ? excess.end() - window : excess.begin();
      const Span end =
          side ? Span{span.end - inner, span.end} : Span{span.first, span.first + inner};
      const int beyond =
          std::clamp(side ? span.end : span.first - 1, slices.span.first, slices.span.end - 1);
      edges[side] = {std::accumulate(first, first + window, 0.0f) / window,
                     {slices, end},
                     slices[beyond].Excess() > kDip * level};
    }
  }

  // Where so much of the energy lies below, counting slice i as reaching from i - 0.5 to i + 0.5.
  double Quantile(double share) const {
    double left = share * energy;
    int i = 0;
    while (i + 1 < span.size() && left > excess[i]) left -= excess[i++];
    return span.first + i - 0.5 + (excess[i] > 0 ? std::min(left / excess[i], 1.0) : 0);
  }

  int Peak() const { return span.first + (std::ranges::max_element(excess) - excess.begin()); }

  // The mean place of the energy, and its variance about that.
  std::pair<double, double> Moments() const {
    double mean = 0, squares = 0;
    for (int i = 0; i < span.size(); ++i) mean += i * excess[i], squares += 1.0 * i * i * excess[i];
    mean /= energy;
    return {span.first + mean, squares / energy - mean * mean};
  }

  // The band with 99% of the power, less what the window and the bins themselves add.
  double OccupiedBins() const {
    constexpr double kOutside = 0.005, kHannVariance = 1.0 / 3, kBinVariance = 1.0 / 12;
    const double variance = Moments().second;
    const double own = std::max(variance - kHannVariance, 0.0) / (variance + kBinVariance);
    return (Quantile(1 - kOutside) - Quantile(kOutside)) * std::sqrt(own);
  }

  // Where the power first (side 0) or last (side 1) crosses this share of its level, between
  // slices.
  double Crossing(int side, float share = 0.5f) const {
    const auto at = [&](int k) { return k < 0 ? 0 : excess[side ? span.size() - 1 - k : k]; };
    int k = 0;
    while (at(k) < level * share) ++k;
    const double inward = k - (at(k) - level * share) / (at(k) - at(k - 1));
    return side ? span.end - 1 - inward : span.first + inward;
  }

  // Takes in another part of the same signal. What is hidden between the two is filled in.
  void Join(const Profile& other, const Slices& slices) {
    const Span both{std::min(span.first, other.span.first), std::max(span.end, other.span.end)};
    const int side = other.span.first + other.span.end > span.first + span.end;
    std::vector<float> joined(both.size(), std::min(edges[side].level, other.edges[!side].level));
    for (int i = 0; i < both.size(); ++i) {
      joined[i] = std::min(joined[i], slices[both.first + i].Excess());
    }
    std::fill_n(&joined[other.span.first - both.first], other.span.size(), 0);
    std::ranges::copy(excess, &joined[span.first - both.first]);
    for (int i = 0; i < other.span.size(); ++i) {
      float& own = joined[other.span.first - both.first + i];
      own = std::max(own, other.excess[i]);  // it may lie where an earlier join was filled in
    }
    if (both.first < span.first) edges[0] = other.edges[0];
    if (both.end > span.end) edges[1] = other.edges[1];
    span = both, excess = std::move(joined);
    energy = std::accumulate(excess.begin(), excess.end(), 0.0);
  }

  Span span;
  std::vector<float> excess;  // of each slice's power over the noise
  Signature signature;
  double energy = 0, noise = 0;
  float level = 0;         // the mean excess, weighted by itself, so that skirts count for little
  float second_share = 0;  // about a slice's second eigenvalue over its first, noise apart
  float slope = 0;         // for frames, the bins that its frequency rises from one to the next
  Edge edges[2];
};

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
