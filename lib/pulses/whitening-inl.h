// The background against which every pulse is detected: the noise and the steady emitters between
// the pulses. It is held as a whitener, a triangular W with W R W^H = I, and a cell's statistic is
// |W x|^2. The finder has one in each bin of its spectra, and the trigger one for the whole band.
//
// W comes from a QR of the cells themselves, which needs half the dynamic range that their
// covariance R would.

#if defined(AIEMUSIC_PULSES_WHITENING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_WHITENING_INL_H_
#undef AIEMUSIC_PULSES_WHITENING_INL_H_
#else
#define AIEMUSIC_PULSES_WHITENING_INL_H_
#endif

#include "pulses/spectra-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

// This many cells are whitened together, so that no multiply-add waits for the one before.
inline constexpr int kTogether = 4, kCells = kTogether * kLanes;

// Sets power[k] to |W x|^2, for k < kCells. `w(Row(i) + j, k)` and `x(m, k)` read a vector of
// cells from k on, and `keep(i, k, z)` is given row i of W x.
template <typename Weight, typename Input, typename Keep>
HWY_INLINE void WhitenCells(int size, const Weight& w, const Input& x, const Keep& keep,
                            float* power) {
  R sum[kTogether] = {0.0f, 0.0f, 0.0f, 0.0f};
  for (int i = 0, row = 0; i < size; row += ++i) {
    C z[kTogether];
#pragma GCC unroll 4
    for (int v = 0; v < kTogether; ++v) z[v] = x(i, v * kLanes) * w(row + i, v * kLanes).re;
    for (int j = 0; j < i; ++j) {
#pragma GCC unroll 4
      for (int v = 0; v < kTogether; ++v)
        z[v] = MulAdd(w(row + j, v * kLanes), x(j, v * kLanes), z[v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kTogether; ++v) {
      sum[v] = MulAdd(z[v].re, z[v].re, MulAdd(z[v].im, z[v].im, sum[v]));
      keep(i, v * kLanes, z[v]);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kTogether; ++v) Write(sum[v], power + v * kLanes);
}

// Learns from `count` vectors of cells, which `x(n, m)` reads for element m. Each lane has a
// background of its own or, if `kPooled`, they are consecutive samples and all have one.
template <bool kPooled>
class BackgroundFit {
 public:
  // Where there is no noise, there is taken to be `silence`.
  BackgroundFit(int size, int count, float silence)
      : rows(Row(size)),
        scales(size),
        kept(count),
        size_(size),
        count_(count),
        silence_(silence),
        columns_(size * count),
        counted_(count),
        power_(count) {}

  // Up to 70% of the cells may hold pulses.
  template <typename Input>
  HWY_INLINE void AmongPulses(const Input& x) {
    std::fill_n(&kept[0], count_, R(1.0f));
    Gather(x);
    gross_power = Sum(Norm<float>(columns_, size_ * count_)) / Max(Sum(float(count_)), 1.0f);
    if (count_) DropPulses(columns_, power_, counted_);
    for (int pass = 0; pass < 3; ++pass) {
      R cells = 0.0f;
      for (int n = 0; n < count_; ++n) cells += kept[n];
      Gather(x);
      mean_power = Factor(columns_, Max(Sum(cells) - float(size_), 1.0f)) / Max(Sum(cells), 1.0f);
      quiet_share = Sum(cells) / Max(Sum(float(count_)), 1.0f);
      if (!DropOutliers(columns_)) break;
    }
  }

  // None holds a pulse, and their products add up to `weight` times R.
  template <typename Input>
  HWY_INLINE void OfQuiet(const Input& x, float weight) {
    std::fill_n(&kept[0], count_, R(1.0f));
    Gather(x);
    Factor(columns_, weight);
  }

  // W is the triangle `rows`, whose diagonal is 1, with each row times its scale.
  const Buffer<C> rows;
  const Buffer<R> scales, kept;            // the second is 1 for each cell that holds no pulse
  R gross_power, mean_power, quiet_share;  // as `Background` describes them
  bool noise_free = false;

 private:
  // The quiet level is this quantile of the cells' powers.
  static constexpr float kQuietShare = 0.3f;
  // That quantile is rounded down, by up to this factor.
  static constexpr float kResolution = 1.125f;
  // A noise jammer's power is exponential, and stays under this many times the quiet level in 99%
  // of cells.
  static constexpr float kFadingSpread = 13;
  // Rounding in float32 leaves this share of the power.
  static constexpr float kRounding = 1e-13f;

  // Completes a sum over the cells.
  static HWY_INLINE R Sum(R part) { return kPooled ? R(Total(part)) : part; }
  static HWY_INLINE C Sum(C part) { return {Sum(part.re), Sum(part.im)}; }

  template <typename Input>
  HWY_INLINE void Gather(const Input& x) {
    for (int n = 0; n < count_; ++n) {
      for (int m = 0; m < size_; ++m) columns_[m * count_ + n] = Where(kept[n] > 0.0f, x(n, m));
    }
  }

  // Finds the quiet level to within a tenth, by bisection on the bits of the floats.
  HWY_INLINE R QuietLevel(const R* power) const {
    const hn::RebindToSigned<Tag<float>> whole;
    R level = 0.0f;
    for (int bit = 30; bit >= 20; --bit) {
      R candidate = hn::Or(level.v, hn::BitCast(Tag<float>(), hn::Set(whole, 1 << bit)));
      auto below = hn::Zero(whole);
      for (int n = 0; n < count_; ++n) {
        below = hn::Sub(
            below, hn::BitCast(whole, hn::VecFromMask(Tag<float>(), (power[n] < candidate).m)));
      }
      const R cells = Sum(R(hn::ConvertTo(Tag<float>(), below)));
      level = Select(cells <= Sum(kQuietShare * count_), candidate, level);
    }
    return level;
  }

  // Raw power shows the pulses that are stronger than every steady emitter. Each element that is
  // regressed out of the others takes one such emitter with it, and lays the next pulses bare.
  HWY_INLINE void DropPulses(C* columns, R* power, C* counted) const {
    R before = 0.0f;
    for (int p = 0; p < size_; ++p) {
      const float left = size_ - p;
      for (int n = 0; n < count_; ++n) {
        R sum = 0.0f;
        for (int m = p; m < size_; ++m) sum += Norm(columns[m * count_ + n]);
        power[n] = sum;
      }
      // Consecutive samples share their pulses, so a run of them is judged together.
      constexpr int kVectors = kQuietRun / kLanes;
      for (int n = 0; kPooled && n < count_; n += kVectors) {
        for (int i = 1; i < kVectors; ++i) power[n] += power[n + i];
        std::fill_n(power + n, kVectors, Sum(power[n]));
      }
      // Where the last step took out no more than an element's noise, noise is all there is, and
      // its power varies less. A dead element takes out nothing.
      R level = QuietLevel(power);
      const Mask<float> calm = (level > before * (0.5f * left / (left + 1))) & (level < before);
      const float spread = kPooled ? 2 : std::min(kFadingSpread, 2 + 16 / left);
      R limit = level * Select(calm | AllIf<float>(left == 1), spread, kFadingSpread);
      for (int n = 0; n < count_; ++n) kept[n] = Where(power[n] <= limit, kept[n]);
      if (!Any(!calm) || p + 1 == size_) return;
      before = level;
      // A pulse about as strong as an emitter of constant power is still there, so only the
      // quietest cells count. An emitter that fades is weak in those, and is better learnt from
      // the others too, unless runs have averaged its fades.
      R close = 0.0f;
      for (int n = 0; n < count_; ++n) close += Where(power[n] <= level * 1.5f);
      R most = level * Select(AllIf<float>(kPooled) | (close > 0.55f * count_), kResolution,
                              kFadingSpread / 2);
      const C* pivot = columns + p * count_;
      R energy = level * kRounding + std::numeric_limits<float>::min();
      for (int n = 0; n < count_; ++n) {
        counted[n] = pivot[n] * Where(power[n] <= most, kept[n]);
        energy += Norm(counted[n]);
      }
      for (int m = p + 1; m < size_; ++m) {
        C* column = columns + m * count_;
        C share = Sum(Dot(counted, column, count_)) * Inverse(Sum(energy));
        for (int n = 0; n < count_; ++n) column[n] = MulSub(share, pivot[n], column[n]);
      }
    }
  }

  // A few faint pulses may be left, and each has a direction of the whitened space to itself.
  HWY_INLINE bool DropOutliers(const C* columns) const {
    const float limit = size_ + 6 * std::sqrt(size_) + 10;
    R dropped = 0.0f;
    for (int n = 0; n < count_; ++n) {
      R power = 0.0f;
      for (int m = 0; m < size_; ++m) power += Norm(columns[m * count_ + n] * scales[m]);
      dropped += Where(power > limit);
      kept[n] = Where(power <= limit, kept[n]);
    }
    return Any(dropped > 0.0f);
  }

  // Modified Gram-Schmidt. Returns the sum of the cells' powers.
  HWY_INLINE R Factor(C* columns, R weight) {
    R* pivots = scales;
    R voids = 0.0f, least = std::numeric_limits<float>::max();
    R total = Sum(Norm<float>(columns, size_ * count_));
    R floor = Max(total * kRounding, std::numeric_limits<float>::min());
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j <= i; ++j) rows[Row(i) + j] = {float(i == j), 0.0f};
    }
    for (int p = 0; p < size_; ++p) {
      const C* pivot = columns + p * count_;
      pivots[p] = Sum(Norm(pivot, count_));
      const Mask<float> real = pivots[p] > floor;
      voids += Where(!real);
      least = Select(real, Min(least, pivots[p]), least);
      for (int m = p + 1; m < size_; ++m) {
        C* column = columns + m * count_;
        C share = Sum(Dot(pivot, column, count_)) * Where(real, Inverse(pivots[p]));
        for (int n = 0; n < count_; ++n) column[n] = MulSub(share, pivot[n], column[n]);
        for (int j = 0; j <= p; ++j) {
          rows[Row(m) + j] = MulSub(share, rows[Row(p) + j], rows[Row(m) + j]);
        }
      }
    }
    // A dead or doubled element is given the others' noise, or it would seem the best of all.
    const Mask<float> noisy = voids < 0.5f * size_;
    noise_free = Any(!noisy);
    for (int i = 0; i < size_; ++i) {
      R noise = Max(pivots[i], Select(noisy, least, floor)) / weight;
      scales[i] = InverseSqrt(Max(noise, silence_));
    }
    return total;
  }

  const int size_, count_;
  const float silence_;
  const Buffer<C> columns_, counted_;
  const Buffer<R> power_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
