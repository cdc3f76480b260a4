// Finds clipping in one snapshot, and moves the values that it cut to where they probably were.
//
// Clipped values pile up at a rail. Each is predicted from the other channels at the same instant,
// by coordinate descent on x^H R^-1 x, and kept beyond its rail. Vectors run along time.

#if defined(AIEMUSIC_CLIPPING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_CLIPPING_INL_H_
#undef AIEMUSIC_CLIPPING_INL_H_
#else
#define AIEMUSIC_CLIPPING_INL_H_
#endif

#include <cmath>
#include <span>
#include <vector>

#include "common/lanes-inl.h"
#include "receiver/receiver.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class Declipper {
 public:
  Declipper(const ReceiverPlan& plan, size_t num_samples)
      : plan_(plan),
        floats_(2 * num_samples),
        pitch(hwy::RoundUpTo(num_samples, kStep / 2) + kStep / 2),
        samples(plan.num_elements * pitch),
        rails_(plan.channels.size()),
        cuts_(plan.channels.size() * (2 * pitch / kLanes + kAtOnce)) {}

  // The share of x's values that are clipped. If any are, `samples` is a copy of x with channels
  // `pitch` apart.
  float Take(const std::complex<float>* x) {
    const float share = FindRails(reinterpret_cast<const float*>(x)) / (rails_.size() * floats_);
    if (!share) return 0;
    for (size_t m = 0; m < plan_.num_elements; ++m) {
      float* row = reinterpret_cast<float*>(samples + m * pitch);
      std::copy_n(reinterpret_cast<const float*>(x) + m * floats_, floats_, row);
      std::fill(row + floats_, row + 2 * pitch, 0.0f);
    }
    ListCuts();
    return share;
  }

  // Predicts each live channel in turn. Row i of `weights` is that of R^-1 over its diagonal entry.
  // Returns the energy by which the values moved.
  float Sweep(const std::complex<float>* weights) {
    Values moved = 0.0f;
    for (size_t i = 0; i < rails_.size(); ++i) Predict(i, weights + i * rails_.size(), moved);
    return LaneSum(moved);
  }

 private:
  using Values = Real<float>;
  static constexpr size_t kLanes = kWidth<float>, kAtOnce = 4;
  static constexpr size_t kStep = std::max<size_t>(kLanes, 2);  // floats, in whole samples
  static constexpr Tag<float> d{};

  struct Rails {
    float high, low;
    std::span<const uint32_t> cuts;  // where the vectors start that have a value on a rail
  };

  // How the values on one side of a channel lie at their peak.
  struct Pile {
    float peak = 0, at_peak = 0, at_next = 0;  // `at_next` counts the next lower value
  };

  // Calls `visit` with all of a channel's values, and zeros after the last.
  template <typename Visit>
  HWY_INLINE void ForEach(const float* values, const Visit& visit) const {
    size_t t = 0;
    for (; t + kLanes <= floats_; t += kLanes) visit(Values(hn::LoadU(d, values + t)));
    if (t == floats_) return;
    Values rest = 0.0f;
    for (size_t lane = 0; t + lane < floats_; ++lane) rest.Set(lane, values[t + lane]);
    visit(rest);
  }

  static HWY_INLINE size_t Count(Mask<float> lanes) { return hn::CountTrue(d, lanes.m); }

  // Of both sides of a channel.
  void FindPiles(const float* values) {
    constexpr float kRounding = 1 - 1e-5f;  // values this close are one, in a noise-free signal
    Values most = 0.0f, least = 0.0f;
    ForEach(values, [&](Values v) HWY_ATTR { most = Max(most, v), least = Min(least, v); });
    const float high = LaneMax(most), low = -LaneMax(-least);
    size_t at_high = 0, at_low = 0;
    most = least = 0.0f;
    ForEach(values, [&](Values v) HWY_ATTR {
      at_high += Count(v == high), most = Select(v < high * kRounding, Max(most, v), most);
      at_low += Count(v == low), least = Select(v > low * kRounding, Min(least, v), least);
    });
    const float below = LaneMax(most), above = -LaneMax(-least);
    size_t at_below = 0, at_above = 0;
    if (at_high > 1 || at_low > 1) {
      ForEach(values, [&](Values v) HWY_ATTR {
        at_below += Count((v <= below) & (v >= below * kRounding));
        at_above += Count((v >= above) & (v <= above * kRounding));
      });
    }
    AddPile(high, at_high, below, at_below), AddPile(-low, at_low, -above, at_above);
  }

  void AddPile(float peak, float at_peak, float next, float at_next) {
    if (at_peak < 2) return piles_.push_back({peak, at_peak});
    // A converter also gives values just short of a rail, and a square wave does not.
    const bool has_near = next > plan_.limits.rail_near * peak;
    piles_.push_back(has_near ? Pile{peak, at_peak, at_next} : Pile{peak});
  }

  // Whether values repeat wherever they lie, as those of a coarse converter do.
  bool IsCoarse(const float* values, float peak) const {
    Values repeats = 0.0f;
    for (size_t probe = 0; probe < std::min<size_t>(floats_, 8); ++probe) {
      const float level = std::abs(values[plan_.channels[0] * floats_ + probe]);
      for (size_t i = 1; level < peak && i < plan_.channels.size(); ++i) {
        ForEach(values + plan_.channels[i] * floats_,
                [&](Values v) HWY_ATTR { repeats += Where(Abs(v) == level); });
      }
    }
    return LaneSum(repeats) > 0;
  }

  // Returns how many values lie on them.
  float FindRails(const float* values) {
    // Light clipping shows only in all channels together, and rails that differ only in each apart.
    Pile all;
    float surplus = 0;
    piles_.clear();
    const float* loudest = nullptr;
    for (const size_t m : plan_.channels) {
      const float* own = values + m * floats_;
      FindPiles(own);
      // A copy of a channel ties with it without any rail.
      if (loudest && std::equal(own, own + floats_, loudest)) continue;
      for (const Pile& pile : std::span(piles_).last(2)) {
        if (pile.peak > all.peak) all = {pile.peak}, loudest = own;
        if (pile.peak == all.peak) all.at_peak += pile.at_peak, all.at_next += pile.at_next;
        if (pile.at_next) surplus += pile.at_peak - 2 * pile.at_next;
      }
    }
    const double ties = plan_.limits.rail_ties;
    const float shared = all.at_peak - 2 * all.at_next;
    if (!(all.peak > 0 && all.peak < INFINITY) || (all.at_peak < 2 && surplus < ties)) return 0;
    // An exact tie is no chance, unless the values are whole numbers or the signal has no noise.
    if (surplus < ties && (shared < 0 || IsCoarse(values, all.peak))) return 0;
    float count = 0;
    const auto rail = [&](const Pile& pile) {
      const bool is_rail = pile.at_next || pile.peak == all.peak;
      count += is_rail * std::max(pile.at_peak, 1.0f);
      return is_rail ? pile.peak : INFINITY;
    };
    for (size_t i = 0; i < rails_.size(); ++i) {
      rails_[i] = {rail(piles_[2 * i]), -rail(piles_[2 * i + 1]), {}};
    }
    return count;
  }

  // Most vectors have no clipped value, and no sweep need visit them.
  void ListCuts() {
    uint32_t* end = cuts_;
    for (size_t i = 0; i < rails_.size(); ++i) {
      const float* row = reinterpret_cast<float*>(samples + plan_.channels[i] * pitch);
      const Values high = rails_[i].high, low = rails_[i].low;
      const uint32_t *first = end, zeros = 2 * pitch - kStep;
      for (uint32_t t = 0; t < zeros; t += kStep) {
        bool is_cut = false;
        for (size_t v = 0; v < kStep / kLanes; ++v) {
          const Values now = hn::Load(d, row + (end[v] = t + v));
          is_cut |= Any((now >= high) | (now <= low));
        }
        end += is_cut * (kStep / kLanes);
      }
      while ((end - first) % kAtOnce) *end++ = zeros;
      rails_[i].cuts = {first, end};
    }
  }

  // Several vectors at once, so that no multiply-add waits for the one before it.
  HWY_INLINE void Predict(size_t i, const std::complex<float>* weights, Values& moved) {
    alignas(64) static constexpr float kTurn[] = {-1, 1, -1, 1, -1, 1, -1, 1,
                                                  -1, 1, -1, 1, -1, 1, -1, 1};
    const auto [high, low, cuts] = rails_[i];
    const size_t n = rails_.size(), stride = 2 * pitch, *channels = plan_.channels.data();
    float *x = reinterpret_cast<float*>(&samples[0]), *own = x + channels[i] * stride;
    for (size_t first = 0; first < cuts.size(); first += kAtOnce) {
      Values direct[kAtOnce], crossed[kAtOnce];
      size_t at[kAtOnce];
#pragma GCC unroll 4
      for (size_t v = 0; v < kAtOnce; ++v) direct[v] = crossed[v] = 0.0f, at[v] = cuts[first + v];
      for (size_t j = 0; j < n; ++j) {
        const float* row = x + channels[j] * stride;
        const Values real = weights[j].real(), imag = weights[j].imag();
#pragma GCC unroll 4
        for (size_t v = 0; v < kAtOnce; ++v) {
          const Values sample = hn::Load(d, row + at[v]);
          direct[v] = MulAdd(sample, real, direct[v]),
          crossed[v] = MulAdd(sample, imag, crossed[v]);
        }
      }
#pragma GCC unroll 4
      for (size_t v = 0; v < kAtOnce; ++v) {
        // The weights' imaginary parts multiply the other half of each sample.
#if HWY_TARGET == HWY_SCALAR
        const Values other = crossed[v ^ 1];
#else
        const Values other = hn::Reverse2(d, crossed[v].v);
#endif
        const Values now = hn::Load(d, own + at[v]);
        const Values wanted = now - MulAdd(other, hn::LoadU(d, kTurn + v * kLanes % 2), direct[v]);
        const Values next =
            Select(now >= high, Max(wanted, high), Select(now <= low, Min(wanted, low), now));
        moved = MulAdd(next - now, next - now, moved);
        hn::Store(next.v, d, own + at[v]);
      }
    }
  }

  const ReceiverPlan& plan_;
  const size_t floats_;

 public:
  const size_t pitch;  // leaves a vector of zeros after each channel, to fill up a list of cuts
  Buffer<std::complex<float>> samples;

 private:
  std::vector<Rails> rails_;
  Buffer<uint32_t> cuts_;
  std::vector<Pile> piles_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
