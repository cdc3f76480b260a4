// Finds clipping, and restores the samples that it cut.

#if defined(AIEMUSIC_LOOKS_RAILS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LOOKS_RAILS_INL_H_
#undef AIEMUSIC_LOOKS_RAILS_INL_H_
#else
#define AIEMUSIC_LOOKS_RAILS_INL_H_
#endif

#include "looks/waves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// How the values of one side of a channel pile up at their peak.
struct Pile {
  float peak = 0;
  size_t at_peak = 0, at_next = 0;  // `at_next` counts the next lower value
  bool approached = false;          // whether that is near the peak, as a converter's would be
};

// `value(i)` gives the i-th of `n` vectors.
template <typename Value>
HWY_INLINE Pile FindPile(Value value, size_t n, const looks::Limits& limits) {
  constexpr float kRounding = 1 - 1e-5f;  // values this close are one, in a noise-free signal
  Reals top = 0.0f, next = 0.0f, at_peak = 0.0f, at_next = 0.0f;
  for (size_t i = 0; i < n; ++i) top = Max(top, value(i));
  Pile pile{Peak(top)};
  for (size_t i = 0; i < n; ++i) at_peak += Where(value(i) == pile.peak);
  pile.at_peak = Total(at_peak);
  if (pile.at_peak < 2 || !(pile.peak > 0)) return {pile.peak};
  for (size_t i = 0; i < n; ++i)
    next = Max(next, Where(value(i) < pile.peak * kRounding, value(i)));
  const float below = Peak(next);
  for (size_t i = 0; i < n; ++i)
    at_next += Where((value(i) <= below) & (value(i) >= below * kRounding));
  pile.at_next = Total(at_next);
  pile.approached = below > limits.rail_near * pile.peak;
  return pile;
}

// Moves each clipped value, beyond its rail, to where the other channels predict it: coordinate
// descent on x^H (R + load)^-1 x, with R taken afresh each round as the load falls to the noise.
class Declipper {
 public:
  Declipper(Waves& waves, const looks::Limits& limits)
      : waves_(waves),
        limits_(limits),
        size_(waves.size),
        rails_(4 * size_),
        factor_(size_ * size_),
        inverse_(size_ * size_),
        weights_(size_) {}

  // The share of all values that lie on a rail; 0 unless they pile up there.
  float FindRails() {
    const Reals* values = &waves_[0]->re;
    // Light clipping shows only in all channels together; rails that differ, only in each apart.
    const Pile all = FindPile([&](size_t i) HWY_ATTR { return Abs(values[i]); },
                              2 * size_ * waves_.length, limits_);
    Pile sides;
    for (size_t i = 0; i < 4 * size_; ++i) {
      const Reals* part = &waves_[i / 4]->re + i / 2 % 2;
      const float sign = i % 2 ? -1 : 1;
      const Pile pile =
          FindPile([&](size_t t) HWY_ATTR { return part[2 * t] * sign; }, waves_.length, limits_);
      rails_[i] = sign * (pile.at_peak || pile.peak == all.peak ? pile.peak : INFINITY);
      sides.at_peak += pile.at_peak, sides.at_next += pile.at_next;
      sides.approached |= pile.approached;
    }
    if (!IsRail(all, limits_.rail_ties / 2) && !IsRail(sides, limits_.rail_ties) && !IsCut(all))
      return 0;
    return std::max({all.at_peak, sides.at_peak, size_t{1}}) /
           float(2 * size_ * waves_.num_samples);
  }

  // Zeroes each instant at which any channel is clipped, if that leaves enough of them.
  bool Blank() {
    Reals spoilt = 0.0f;
    for (size_t t = 0; t < waves_.length; ++t) spoilt += Where(IsClipped(t));
    if (Total(spoilt) > limits_.blanked_share * waves_.num_samples) return false;
    double before = 0, after = 1e-30;
    for (size_t t = 0; t < waves_.length; ++t) {
      const Reals kept = Where(!IsClipped(t));
      for (size_t m = 0; m < size_; ++m) waves_[m][t] = waves_[m][t] * kept;
    }
    for (size_t m = 0; m < size_; ++m)
      before += waves_.energy[m], after += Energy(waves_[m], waves_.length);
    waves_.scale *= std::sqrt(after / before);  // which keeps the power
    return true;
  }

  void Restore(float clipped) {
    double power = 0;
    for (const float energy : waves_.energy) power += energy / size_;
    double load = clipped * power, least = 0;
    for (size_t round = 0; round < kMaxRounds; ++round, load *= kLoadFall) {
      if (round % kNoiseRounds == 0) least = kLoadOverNoise * Noise(kLeastLoad * power);
      Invert(std::max(load, least));
      double moved = 0;
      for (size_t i = 0; i < kSweeps * size_; ++i) moved += Predict(i % size_);
      if (round % kNoiseRounds == 0 && load < least && moved < kSettled * least * clipped * size_)
        break;
    }
  }

 private:
  static constexpr size_t kMaxRounds = 24, kSweeps = 3, kNoiseRounds = 4;
  static constexpr double kLeastLoad = 1e-6, kLoadOverNoise = 2, kLoadFall = 0.45, kSettled = 0.02;
  static constexpr float kOverRelaxation = 1.6f;

  static bool IsRail(const Pile& pile, float ties) {
    return pile.approached && pile.at_peak >= 2 * pile.at_next + ties;
  }

  // Too few values to pile up still fall short of what the other channels predict for them.
  bool IsCut(const Pile& all) {
    if (all.at_peak > limits_.rail_ties || waves_.num_samples < 2 * size_) return false;
    Invert(kLeastLoad * *std::max_element(waves_.energy.begin(), waves_.energy.end()));
    const auto shortfall = [&](Reals value, Reals error) HWY_ATTR {
      return Where((Abs(value) == all.peak) & (value * error < 0.0f), error * error);
    };
    for (size_t m = 0; m < size_; ++m) {
      const float* rail = &rails_[4 * m];
      if (std::none_of(rail, rail + 4, [&](float r) { return std::abs(r) == all.peak; })) continue;
      Weigh(m, 1);
      Reals cut = 0.0f, energy = 0.0f;
      for (size_t t = 0; t < waves_.length; ++t) {
        const Lanes error = Error(t);
        cut += shortfall(waves_[m][t].re, error.re) + shortfall(waves_[m][t].im, error.im);
        energy += Norm(error);
      }
      if (Total(cut) > (limits_.cut_share + 4.0 / waves_.num_samples) * Total(energy)) return true;
    }
    return false;
  }

  HWY_INLINE Mask<float> IsClipped(size_t t) const {
    Mask<float> any = FirstLanes<float>(0);
    for (size_t m = 0; m < size_; ++m) {
      const float* rail = &rails_[4 * m];
      const Lanes& z = waves_[m][t];
      any = any | (z.re >= rail[0]) | (z.re <= rail[1]) | (z.im >= rail[2]) | (z.im <= rail[3]);
    }
    return any;
  }

  // The eigenvalues' harmonic mean, which falls to the noise as the distortion goes.
  double Noise(double load) {
    Invert(load);
    double trace = 0;
    for (size_t m = 0; m < size_; ++m) trace += inverse_[m * size_ + m].real();
    return size_ / trace;
  }

  void Invert(double load) {
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        factor_[i * size_ + j] = Total(Dot(waves_[j], waves_[i], waves_.length)) + load * (i == j);
      }
    }
    Factor(factor_.data(), size_);
    std::fill(inverse_.begin(), inverse_.end(), 0);
    for (size_t m = 0; m < size_; ++m) {
      inverse_[m * size_ + m] = 1;
      Solve(factor_.data(), size_, &inverse_[m * size_]);  // column m
    }
  }

  // Makes `Error` give channel m less what the others predict of it, times `factor`.
  HWY_INLINE void Weigh(size_t m, double factor) {
    const std::complex<double>* column = &inverse_[m * size_];
    for (size_t j = 0; j < size_; ++j)
      weights_[j] = Splat<float>(column[j] * (factor / column[m].real()));
  }

  HWY_INLINE Lanes Error(size_t t) const {
    Lanes error = Zero<float>();
    for (size_t j = 0; j < size_; ++j) error = ConjMulAdd(weights_[j], waves_[j][t], error);
    return error;
  }

  // Returns the energy of the change.
  float Predict(size_t m) {
    Weigh(m, kOverRelaxation);
    const float* rail = &rails_[4 * m];
    const auto move = [](Reals now, Reals by, float high, float low) HWY_ATTR {
      return Select(now >= high, Max(now - by, high), Select(now <= low, Min(now - by, low), now));
    };
    Reals moved = 0.0f;
    for (size_t t = 0; t < waves_.length; ++t) {
      const Lanes error = Error(t), before = waves_[m][t];
      waves_[m][t] = {move(before.re, error.re, rail[0], rail[1]),
                      move(before.im, error.im, rail[2], rail[3])};
      moved += Norm(waves_[m][t] - before);
    }
    return Total(moved);
  }

  Waves& waves_;
  const looks::Limits& limits_;
  const size_t size_;
  std::vector<float> rails_;  // a channel's high and low rail of I, then of Q
  std::vector<std::complex<double>> factor_, inverse_;
  Buffer<Lanes> weights_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
