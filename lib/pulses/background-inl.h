// The finder's background, with a whitener in each bin.

#if defined(AIEMUSIC_PULSES_BACKGROUND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_BACKGROUND_INL_H_
#undef AIEMUSIC_PULSES_BACKGROUND_INL_H_
#else
#define AIEMUSIC_PULSES_BACKGROUND_INL_H_
#endif

#include "pulses/whitening-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

class Background {
 public:
  // Each of `frames` is a spectrum for each element. Up to 70% of them may hold pulses in any one
  // bin. A bin that lacks noise is taken to have `silence`, and so is every bin if there are none.
  Background(int size, const std::vector<const Bins*>& frames, float silence)
      : size_(size), whitener_(Row(size)), inverse_(Row(size)) {
    BackgroundFit<false> fit(size, frames.size(), silence);
    for (int k = 0; k < kBins; k += kLanes) {
      fit.AmongPulses([&](int n, int m) HWY_ATTR { return frames[n][m].Get(k); });
      noise_free_ |= fit.noise_free;
      gross_power_.Put(k, fit.gross_power), power_.Put(k, fit.mean_power);
      quiet_share_.Put(k, fit.quiet_share);
      for (int i = 0; i < size; ++i) {
        for (size_t j = Row(i); j < Row(i + 1); ++j)
          whitener_[j].Put(k, fit.rows[j] * fit.scales[i]);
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
    const Bins* w = whitener_.data();
    for (int first = 0; first < kBins; first += kCells) {
      const auto weight = [=](int at, int k) HWY_ATTR { return w[at].Get(first + k); };
      const auto input = [&](int m, int k) HWY_ATTR { return x(m, first + k); };
      const auto keep = [=](int i, int k, C z) HWY_ATTR {
        if (whitened) whitened[i].Put(first + k, z);
      };
      WhitenCells(size_, weight, input, keep, power.at + first);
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
  // An emitter counts as nulled from this SNR in a bin, 8 dB, with the elements combined.
  // The skirts of pulses stay in the background, and reach 22 dB where they fill kBusy of the time.
  static constexpr float kSteadySnr = 6.3f, kSkirtSnr = 160, kBusy = 0.3f;
  // No bin counts as having less than this share of the usual noise.
  static constexpr float kQuietest = 0.1f;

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

  int size_;
  bool noise_free_ = false;
  uint64_t nulled_ = 0;
  Levels power_, gross_power_, mean_gain_, quiet_share_;
  std::vector<Bins> whitener_, inverse_;  // lower triangles
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
