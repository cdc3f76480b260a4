// The background is the noise and the steady emitters between the pulses. In each bin it is held as
// a whitener: a triangular W with W R W^H = I.
//
// W comes from a QR of the spectra themselves, which needs half the dynamic range that their
// covariance R would.

#if defined(AIEMUSIC_PULSES_BACKGROUND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_BACKGROUND_INL_H_
#undef AIEMUSIC_PULSES_BACKGROUND_INL_H_
#else
#define AIEMUSIC_PULSES_BACKGROUND_INL_H_
#endif

#include "pulses/spectra-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

class Background {
 public:
  // Each of `frames` is a spectrum for each element. Up to 70% of them may hold pulses in any one
  // bin. A bin that lacks noise is taken to have `silence`, and so is every bin if there are none.
  Background(int size, const std::vector<const Bins*>& frames, float silence)
      : size_(size),
        count_(frames.size()),
        silence_(silence),
        whitener_(Row(size)),
        inverse_(Row(size)) {
    const Buffer<C> columns(size_ * count_), rows(Row(size_)), counted(count_);
    const Buffer<R> kept(count_), power(count_), pivots(size_);
    for (int k = 0; k < kBins; k += kLanes) {
      std::fill_n(&kept[0], count_, R(1.0f));
      Gather(frames, k, kept, columns);
      gross_power_.Put(k, Norm<float>(columns, size_ * count_) * (1.0f / std::max(count_, 1)));
      if (count_) DropPulses(columns, kept, power, counted);
      for (int pass = 0; pass < 3; ++pass) {
        Gather(frames, k, kept, columns);
        Factor(k, columns, kept, rows, pivots);
        if (!DropOutliers(columns, pivots, kept)) break;
      }
    }
    Finish();
  }

  // Whether some bin lacks noise, as only a simulation can.
  bool noise_free() const { return noise_free_; }
  // The whitened power of a signature of unit norm, averaged over all directions.
  const Levels& mean_gain() const { return mean_gain_; }
  // In each bin, the share of the frames that hold no pulse.
  const Levels& quiet_share() const { return quiet_share_; }
  // The power in each bin, summed over the elements.
  const Levels& power() const { return power_; }
  // The same, with the pulses and whatever else comes and goes.
  const Levels& gross_power() const { return gross_power_; }
  // A bit for each bin in which a steady emitter is nulled.
  uint64_t nulled() const { return nulled_; }
  // The lower triangle of the inverse of R.
  const Bins& Inverse(int i, int j) const { return inverse_[Row(i) + j]; }

  // Adds a signal whose whitened signature is v to the bins from k on, which now have this power.
  // W becomes L^-1 W, where L L^H = I + v v^H.
  void Add(int k, const Bins* v, R power) {
    for (int j = 0; j < size_; ++j) {
      C sum = Zero<float>();
      R before = 1.0f;
      for (int i = 0; i < size_; ++i) {
        const R after = before + Norm(v[i].Get(k));
        if (i >= j) {
          C entry = whitener_[Row(i) + j].Get(k);
          C rest = MulSub(v[i].Get(k), sum * HWY_NAMESPACE::Inverse(before), entry);
          whitener_[Row(i) + j].Put(k, rest * Sqrt(before / after));
          sum = ConjMulAdd(v[i].Get(k), entry, sum);
        }
        before = after;
      }
    }
    power_.Put(k, Max(power_.Get(k), power));
    Invert(k);
  }

  // |W x|^2 in each bin, and W x itself unless `whitened` is null. `x(m, k)` reads the input.
  template <typename Input>
  HWY_INLINE void Whiten(const Input& x, Bins* whitened, Levels& power) const {
    constexpr int kTogether = 4;  // vectors, so that no multiply-add waits for the one before
    for (int first = 0; first < kBins; first += kTogether * kLanes) {
      R sum[kTogether] = {0.0f, 0.0f, 0.0f, 0.0f};
      const Bins* w = whitener_.data();
      for (int i = 0; i < size_; ++i) {
        C z[kTogether];
#pragma GCC unroll 4
        for (int v = 0; v < kTogether; ++v) {
          z[v] = x(i, first + v * kLanes) * Read(w[i].re + first + v * kLanes);
        }
        for (int j = 0; j < i; ++j) {
#pragma GCC unroll 4
          for (int v = 0; v < kTogether; ++v) {
            z[v] = MulAdd(w[j].Get(first + v * kLanes), x(j, first + v * kLanes), z[v]);
          }
        }
#pragma GCC unroll 4
        for (int v = 0; v < kTogether; ++v) {
          sum[v] = MulAdd(z[v].re, z[v].re, MulAdd(z[v].im, z[v].im, sum[v]));
          if (whitened) whitened[i].Put(first + v * kLanes, z[v]);
        }
        w += i + 1;
      }
#pragma GCC unroll 4
      for (int v = 0; v < kTogether; ++v) power.Put(first + v * kLanes, sum[v]);
    }
  }

  HWY_NOINLINE void WhitenFrame(const Bins* x, Bins* whitened, Levels& power) const {
    Whiten([x](int m, int k) HWY_ATTR { return x[m].Get(k); }, whitened, power);
  }

  // Row i of W x, at the bins from k on.
  HWY_INLINE C Whitened(int i, int k, const Bins* x) const {
    C sum = Zero<float>();
    for (int j = 0; j <= i; ++j) sum = MulAdd(whitener_[Row(i) + j].Get(k), x[j].Get(k), sum);
    return sum;
  }

  // Row j of W^H z, at the bins from k on.
  HWY_INLINE C Adjoint(int j, int k, const Bins* z) const {
    C sum = Zero<float>();
    for (int i = j; i < size_; ++i)
      sum = ConjMulAdd(whitener_[Row(i) + j].Get(k), z[i].Get(k), sum);
    return sum;
  }

  // A clutter map: in each bin, the most whitened power that a steady emitter was seen to leave.
  // Thresholds count from it, so that a restless emitter's every swing need not be fitted.
  Levels clutter = {};

 private:
  // A bin's quiet level is this quantile of its frames' powers.
  static constexpr float kQuietShare = 0.3f;
  // That quantile is rounded down, by up to this factor.
  static constexpr float kResolution = 1.125f;
  // An emitter counts as nulled from this SNR in a bin, 8 dB, with the elements combined.
  // The skirts of pulses stay in the background, and reach 22 dB where they fill kBusy of the time.
  static constexpr float kSteadySnr = 6.3f, kSkirtSnr = 160, kBusy = 0.3f;
  // No bin counts as having less than this share of the usual noise.
  static constexpr float kQuietest = 0.1f;
  // A noise jammer's power is exponential, and stays under this many times the quiet level in 99%
  // of frames.
  static constexpr float kFadingSpread = 13;
  // Rounding in float32 leaves this share of a bin's power.
  static constexpr float kRounding = 1e-13f;

  HWY_INLINE void Gather(const std::vector<const Bins*>& frames, int k, const R* kept,
                         C* columns) const {
    for (int n = 0; n < count_; ++n) {
      for (int m = 0; m < size_; ++m) columns[m * count_ + n] = frames[n][m].Get(k) * kept[n];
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
      level =
          Select(R(hn::ConvertTo(Tag<float>(), below)) <= kQuietShare * count_, candidate, level);
    }
    return level;
  }

  // Raw power shows the pulses that are stronger than every steady emitter. Each element that is
  // regressed out of the others takes one such emitter with it, and lays the next pulses bare.
  HWY_INLINE void DropPulses(C* columns, R* kept, R* power, C* counted) const {
    R before = 0.0f;
    for (int p = 0; p < size_; ++p) {
      const float left = size_ - p;
      for (int n = 0; n < count_; ++n) {
        R sum = 0.0f;
        for (int m = p; m < size_; ++m) sum += Norm(columns[m * count_ + n]);
        power[n] = sum;
      }
      // Where the last step took out no more than an element's noise, noise is all there is, and
      // its power varies less. A dead element takes out nothing.
      R level = QuietLevel(power);
      const Mask<float> calm = (level > before * (0.5f * left / (left + 1))) & (level < before);
      R limit = level * Select(calm, std::min(kFadingSpread, 2 + 16 / left), kFadingSpread);
      for (int n = 0; n < count_; ++n) kept[n] = Where(power[n] <= limit, kept[n]);
      if (!Any(!calm) || p + 1 == size_) return;
      before = level;
      // A pulse about as strong as an emitter of constant power is still there, so only the
      // quietest frames count. An emitter that fades is weak in those, and is better learnt from
      // the others too.
      R close = 0.0f;
      for (int n = 0; n < count_; ++n) close += Where(power[n] <= level * 1.5f);
      R most = level * Select(close > 0.55f * count_, kResolution, kFadingSpread / 2);
      const C* pivot = columns + p * count_;
      R energy = level * kRounding + std::numeric_limits<float>::min();
      for (int n = 0; n < count_; ++n) {
        counted[n] = pivot[n] * Where(power[n] <= most, kept[n]);
        energy += Norm(counted[n]);
      }
      for (int m = p + 1; m < size_; ++m) {
        C* column = columns + m * count_;
        C share = Dot(counted, column, count_) * HWY_NAMESPACE::Inverse(energy);
        for (int n = 0; n < count_; ++n) column[n] = MulSub(share, pivot[n], column[n]);
      }
    }
  }

  // A few faint pulses may be left, and each has a direction of the whitened space to itself.
  HWY_INLINE bool DropOutliers(const C* columns, const R* scales, R* kept) const {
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

  // Modified Gram-Schmidt. `rows` says how each orthogonal column is made of the elements, and
  // `pivots` ends as what gives each unit power.
  HWY_INLINE void Factor(int k, C* columns, const R* kept, C* rows, R* pivots) {
    R frames = 0.0f, voids = 0.0f, least = std::numeric_limits<float>::max();
    for (int n = 0; n < count_; ++n) frames += kept[n];
    R total = Dot(columns, columns, size_ * count_).re;
    R floor = Max(total * kRounding, std::numeric_limits<float>::min());
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j <= i; ++j) rows[Row(i) + j] = {float(i == j), 0.0f};
    }
    for (int p = 0; p < size_; ++p) {
      const C* pivot = columns + p * count_;
      pivots[p] = Dot(pivot, pivot, count_).re;
      const Mask<float> real = pivots[p] > floor;
      voids += Where(!real);
      least = Select(real, Min(least, pivots[p]), least);
      for (int m = p + 1; m < size_; ++m) {
        C* column = columns + m * count_;
        C share = Dot(pivot, column, count_) * Where(real, HWY_NAMESPACE::Inverse(pivots[p]));
        for (int n = 0; n < count_; ++n) column[n] = MulSub(share, pivot[n], column[n]);
        for (int j = 0; j <= p; ++j) {
          rows[Row(m) + j] = MulSub(share, rows[Row(p) + j], rows[Row(m) + j]);
        }
      }
    }
    // A dead or doubled element is given the others' noise, or it would seem the best of all.
    const Mask<float> noisy = voids < 0.5f * size_;
    noise_free_ |= Any(!noisy);
    power_.Put(k, total / Max(frames, 1.0f));
    quiet_share_.Put(k, frames * (1.0f / std::max(count_, 1)));
    R freedom = Max(frames - float(size_), 1.0f);
    for (int i = 0; i < size_; ++i) {
      R noise = Max(pivots[i], Select(noisy, least, floor)) / freedom;
      pivots[i] = InverseSqrt(Max(noise, silence_));
      for (int j = 0; j <= i; ++j) whitener_[Row(i) + j].Put(k, rows[Row(i) + j] * pivots[i]);
    }
  }

  // Past the edge of a receiver's filter there is hardly any noise, but no pulse is as its model
  // there either. So no bin counts as far quieter than most.
  void Finish() {
    Levels quietest = {};  // one over the amplitude of the noise
    for (int i = 0; i < size_; ++i) {
      for (int k = 0; k < kBins; k += kLanes) {
        quietest.Put(k, Max(quietest.Get(k), whitener_[Row(i) + i].Get(k).re));
      }
    }
    std::nth_element(quietest.at, quietest.at + kBins / 3, quietest.at + kBins);
    const float most = quietest.at[kBins / 3] / std::sqrt(kQuietest);
    for (int k = 0; k < kBins; k += kLanes) {
      for (int i = 0; i < size_; ++i) {
        R scale = Min(R(most) / whitener_[Row(i) + i].Get(k).re, 1.0f);
        for (int j = 0; j <= i; ++j)
          whitener_[Row(i) + j].Put(k, whitener_[Row(i) + j].Get(k) * scale);
      }
      Invert(k);
    }
  }

  HWY_INLINE void Invert(int k) {
    R trace = 0.0f;
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j <= i; ++j) {
        C sum = Zero<float>();
        for (int m = i; m < size_; ++m) {
          sum = ConjMulAdd(whitener_[Row(m) + i].Get(k), whitener_[Row(m) + j].Get(k), sum);
        }
        inverse_[Row(i) + j].Put(k, sum);
        if (j == i) trace += sum.re;
      }
    }
    mean_gain_.Put(k, trace * (1.0f / size_));
    // The traces of R and of its inverse multiply to size^2 for noise, and to more with an emitter.
    const R product = trace * power_.Get(k);
    for (int bin = k; bin < k + kLanes; ++bin) {
      float busy = 0;
      for (int near = bin - 2; near <= bin + 2; ++near)
        busy = std::max(busy, 1 - quiet_share_[near]);
      const float snr = kSteadySnr * std::pow(kSkirtSnr / kSteadySnr, std::min(busy / kBusy, 1.0f));
      nulled_ |= uint64_t{product[bin - k] > (size_ + snr) * (size_ - 1 + 1 / (1 + snr))} << bin;
    }
  }

  int size_, count_;
  float silence_;
  bool noise_free_ = false;
  uint64_t nulled_ = 0;
  Levels power_, gross_power_, mean_gain_, quiet_share_;
  std::vector<Bins> whitener_, inverse_;  // lower triangles
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
