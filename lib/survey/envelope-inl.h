// How a band's power swings within the frames. The tones of FSK swing against each other, and the
// parts of a sweep in turn, while two channels have nothing in common. Fading and keying, which
// neighbours do share, are too slow to show here.

#if defined(AIEMUSIC_SURVEY_ENVELOPE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_ENVELOPE_INL_H_
#undef AIEMUSIC_SURVEY_ENVELOPE_INL_H_
#else
#define AIEMUSIC_SURVEY_ENVELOPE_INL_H_
#endif

#include <optional>

#include "survey/leaves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// The spectrum of a frame's envelope is the autocorrelation of its cells over frequency.
class Envelope {
 public:
  // Of the leaf's first frames, and the bins about its peak.
  Envelope(const Leaf& leaf, const Spectrogram& cells, int num_elements)
      : frames_(leaf.along[kTime].span) {
    const Profile& whole = leaf.along[kFrequency];
    const int peak = whole.Peak();
    const Span band{std::max(whole.span.first, peak - kBins / 2),
                    std::min(whole.span.end, peak + kBins / 2)};
    frames_.end = std::min(frames_.end, frames_.first + kFrames);
    const int first = band.first / kLanes * kLanes, width = Layout::Padded(band.end - first);
    const float scale = cells.Scale();
    std::vector<float> re(width + kFirstRate + kRates), im(re.size());
    for (int frame = frames_.first; frame < frames_.end; ++frame) {
      C sums[kRates];
      for (C& sum : sums) sum = Zero<float>();
      for (int m = 0; m < num_elements; ++m) {
        for (int i = 0; i < width; i += kLanes) {
          const R bin = hn::Iota(Tag<float>(), first + i);
          const C z =
              cells.Get(frame, m, first + i) * Where((bin >= band.first) & (bin < band.end), scale);
          Write(z.re, &re[i]), Write(z.im, &im[i]);
        }
        for (int i = 0; i < width; i += kLanes) {
          for (int k = 0, at = i + kFirstRate; k < kRates; ++k, ++at) {
            sums[k] =
                ConjMulAdd(C{Read(&re[i]), Read(&im[i])}, C{Read(&re[at]), Read(&im[at])}, sums[k]);
          }
        }
      }
      for (const C& sum : sums) swings_.emplace_back(LaneSum(sum.re), LaneSum(sum.im));
    }
    const auto excess = whole.excess.begin() + (band.first - whole.span.first);
    const double power =
        std::accumulate(excess, excess + band.size(), 0.0) / leaf.along[kTime].span.size();
    double swing = 0;
    for (const std::complex<double> one : swings_) swing += norm(one) / swings_.size();
    is_steady_ = swing < kLeastSwing * power * power;
  }

  // Whether the two are coherent from frame to frame, at most rates. A common symbol clock would
  // make them so at only one.
  bool SwingsWith(const Envelope& other) const {
    constexpr double kCoherent = 0.5, kChance = 8;  // of the power, and times what chance gives
    if (is_steady_ || other.is_steady_) return false;
    double coherence = 0, chance = 0;
    for (int k = 0; k < kRates; ++k) {
      std::complex<double> product = 0;
      double ours = 0, theirs = 0, squares = 0;
      for (int i = 0, t = std::max(frames_.first, other.frames_.first);
           i < frames_.Overlap(other.frames_); ++i, ++t) {
        const std::complex<double> a = At(t, k), b = other.At(t, k);
        product += a * conj(b), ours += norm(a), theirs += norm(b), squares += norm(a) * norm(b);
      }
      if (squares > 0)
        coherence += norm(product) / (ours * theirs), chance += squares / (ours * theirs);
    }
    return coherence > std::max(kCoherent * kRates, kChance * chance);
  }

 private:
  // Rates are in bins. The window itself swings at up to two.
  static constexpr int kFrames = 32, kBins = 48, kFirstRate = 3, kRates = 8;
  // Of the power, squared, at each rate. Less may be a receiver's cross-modulation.
  static constexpr double kLeastSwing = 1e-3;

  std::complex<float> At(int frame, int rate) const {
    return swings_[(frame - frames_.first) * kRates + rate];
  }

  Span frames_;
  bool is_steady_;
  std::vector<std::complex<float>> swings_;  // (frames, rates)
};

// Joins the leaves that arrive alike and swing together. `leaves` has the strongest first.
inline void JoinByEnvelope(std::vector<Leaf>& leaves, const Slices& bins,
                           const Spectrogram& cells) {
  constexpr int kWidestGap = 8;  // times the two bands' width
  std::vector<std::optional<Envelope>> envelopes(leaves.size());
  const auto envelope = [&](size_t i) HWY_ATTR -> const Envelope& {
    return envelopes[i] ? *envelopes[i] : envelopes[i].emplace(leaves[i], cells, bins.layout.size);
  };
  for (size_t i = 0; i < leaves.size(); ++i) {
    for (size_t k = i + 1; k < leaves.size(); ++k) {
      Profile &ours = leaves[i].along[kFrequency], &theirs = leaves[k].along[kFrequency];
      if (-ours.span.Overlap(theirs.span) > kWidestGap * (ours.span.size() + theirs.span.size()) ||
          !leaves[k].IsDuring(leaves[i]) ||
          ours.signature.Change(theirs.signature, kGapDrift) > 0 ||
          !envelope(i).SwingsWith(envelope(k))) {
        continue;
      }
      // A far weaker one is a sidelobe, which is no part of the bandwidth.
      if (theirs.energy > kDip * ours.energy) ours.Join(theirs, bins);
      leaves.erase(leaves.begin() + k), envelopes.erase(envelopes.begin() + k--);
    }
  }
}

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
