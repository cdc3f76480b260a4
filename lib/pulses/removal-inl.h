// Takes the pulses out of the stream, and leaves the background as it was.
//
// Each fitted pulse is subtracted. What the fits leave over the noise, such as an echo or the
// splatter of an edge, goes by the smallest change to X that brings its whitened power down. That
// change lies along R^-1 X, so it has no part in the direction of a steady emitter.

#if defined(AIEMUSIC_PULSES_REMOVAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_REMOVAL_INL_H_
#undef AIEMUSIC_PULSES_REMOVAL_INL_H_
#else
#define AIEMUSIC_PULSES_REMOVAL_INL_H_
#endif

#include "pulses/event-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

class Removal {
 public:
  Removal(const Transform& transform, int size)
      : transform_(transform),
        size_(size),
        removed_(size),
        left_(size),
        direction_(size),
        change_(size) {}

  void Clear() { patches_.clear(); }

  // Notes what frame `n` of the event loses, which is frame `frame` of the stream.
  HWY_NOINLINE void Add(Residual& residual, const std::vector<Pulse*>& pulses, int n,
                        int64_t frame) {
    std::ranges::fill(removed_, Bins{});
    std::copy_n(residual.Frame(n), size_, left_.data());
    for (const Pulse* p : pulses) {
      const Waveform& w = p->waveform;
      if (n >= w.first_frame() && n <= w.last_frame())
        TakePulse(*p, w.spectra[n - w.first_frame()]);
    }
    for (int k = 0; k < kBins; k += kLanes) TakeExcess(*residual.background, k);
    if (spare_.empty()) spare_.push_back({0, std::vector<Bins>(size_)});
    Patch& patch = patches_.emplace_back(frame, std::move(spare_.back().samples));
    spare_.pop_back();
    transform_.Inverse(removed_.data(), size_, patch.samples.data());
  }

  // `x` has a row for each element, from sample `index` on. Calls come in the stream's order.
  void Apply(Sample* const* x, int64_t index, int64_t count) {
    size_t done = 0;
    for (const Patch& patch : patches_) {
      const int64_t origin = (patch.frame - 1) * kHop - index;
      if (origin >= count) break;
      done += origin + kBins <= count;
      const int from = std::clamp<int64_t>(-origin, 0, kBins);
      const int to = std::clamp<int64_t>(count - origin, 0, kBins);
      for (int m = 0; m < size_; ++m) {
        const Bins& part = patch.samples[m];
        int t = from;
        for (; t + kLanes <= to; t += kLanes) {
          Sample* at = x[m] + (origin + t);
          WriteSamples(ReadSamples(at) - part.Get(t) * (1.0f / kBins), at);
        }
        for (; t < to; ++t) x[m][origin + t] -= part[t] * (1.0f / kBins);
      }
    }
    for (; done--; patches_.pop_front()) spare_.push_back(std::move(patches_.front()));
  }

 private:
  struct Patch {
    int64_t frame;
    std::vector<Bins> samples;  // of each element, windowed and times kBins
  };

  // The model's edges are square, and a real pulse's are not. So each bin's amplitude is a Wiener
  // estimate, which falls back on the model in the pulse's band, and on nothing in its skirts.
  HWY_INLINE void TakePulse(const Pulse& p, const Bins& spectrum) {
    const auto& [steered, gain] = p.whitened;
    const float skirt = kSkirt * kHop * kHop * p.waveform.power;
    for (int k = 0; k < kBins; k += kLanes) {
      const C model = spectrum.Get(k);
      const R power = Norm(model);
      const C doubted = model * (R(skirt) / (power + skirt));
      C heard = doubted * gain.Get(k);
      for (int m = 0; m < size_; ++m) heard = ConjMulAdd(steered[m].Get(k), left_[m].Get(k), heard);
      const C more = heard * (power / MulAdd(power, gain.Get(k), 1.0f)) - doubted;
      for (int m = 0; m < size_; ++m) {
        removed_[m].Put(k, MulAdd(model + more, Broadcast(p.signature[m]), removed_[m].Get(k)));
        left_[m].Put(k, MulSub(more, steered[m].Get(k), left_[m].Get(k)));
      }
    }
  }

  // Steepest descent on the whitened power that is left in the bins from k on, until it is no more
  // than noise gives.
  HWY_INLINE void TakeExcess(const Background& background, int k) {
    const float limit = size_ + kNoiseSpread * std::sqrt(float(size_));
    R power = 0.0f;
    for (int m = 0; m < size_; ++m) power += Norm(left_[m].Get(k));
    for (int i = 0; i < kMaxSteps && Any(power > limit); ++i) {
      // The direction is scaled to the whitened residual, or its square could overflow.
      R scale = HWY_NAMESPACE::Inverse(background.mean_gain().Get(k)), along = 0.0f, square = 0.0f;
      for (int m = 0; m < size_; ++m) {
        direction_[m].Put(k, background.Adjoint(m, k, left_.data()) * scale);
      }
      for (int m = 0; m < size_; ++m) {
        C change = background.Whitened(m, k, direction_.data());
        change_[m].Put(k, change);
        along += (Conj(change) * left_[m].Get(k)).re, square += Norm(change);
      }
      R step = Where(power > limit, along / square);
      power = MulSub(step, along, power);
      for (int m = 0; m < size_; ++m) {
        removed_[m].Put(k, removed_[m].Get(k) + direction_[m].Get(k) * step);
        left_[m].Put(k, left_[m].Get(k) - change_[m].Get(k) * step);
      }
    }
  }

  static constexpr int kMaxSteps = 8;       // each gains about 10 dB
  static constexpr float kNoiseSpread = 3;  // standard deviations
  static constexpr float kSkirt = 0.003f;   // of a long tone's power in its bin

  const Transform& transform_;
  const int size_;
  std::vector<Bins> removed_, left_, direction_, change_;  // (size)
  std::deque<Patch> patches_;                              // that are not yet wholly applied
  std::vector<Patch> spare_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
