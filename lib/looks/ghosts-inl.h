// Takes a snapshot apart into waveforms, strongest first, by Gram-Schmidt on its channels.
//
// A waveform that is the conjugate of a much stronger one is an IQ image, and is subtracted.
// The waveforms also show whether a part is constant, and, the last being noise, how wide that is.

#if defined(AIEMUSIC_LOOKS_GHOSTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LOOKS_GHOSTS_INL_H_
#undef AIEMUSIC_LOOKS_GHOSTS_INL_H_
#else
#define AIEMUSIC_LOOKS_GHOSTS_INL_H_
#endif

#include "looks/rails-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class Examiner {
 public:
  Examiner(const looks::Antennas& antennas, size_t num_samples)
      : antennas_(antennas),
        limits_(antennas.limits),
        size_(antennas.channels.size()),
        length_(hwy::DivCeil(num_samples, kLanes)),
        waves_(antennas, num_samples, length_),
        declipper_(waves_, limits_),
        rest_(size_ * length_),
        images_(2 * kMaxImages * length_),
        line_(length_),
        left_(size_),
        response_(size_),
        strengths_(size_) {}

  looks::Finding Run(const looks::Sample* x, uint8_t reasons, looks::Sample* y) {
    found_ = {};
    found_.step = 1;
    if (!waves_.Load(x)) return found_;
    found_.no_q = LacksQ();
    if (found_.no_q) return found_;
    if (reasons & looks::kRails) found_.clipped = declipper_.FindRails();
    if (waves_.num_samples < 2 * size_) return found_;  // too few to tell any of this from chance
    found_.mended = found_.clipped > 0;
    // Holes would spread a signal over the band, which matters only where that is wide.
    const bool may_blank = antennas_.band * antennas_.aperture < limits_.blanked_delay;
    if (found_.mended && !(may_blank && declipper_.Blank())) declipper_.Restore(found_.clipped);
    if (waves_.num_samples < limits_.timed_samples) reasons &= ~(looks::kNarrow | looks::kConstant);
    if (reasons & looks::kNarrow) {
      TakeApart(reasons & looks::kConstant);
      found_.step = NoiseStep(reasons & looks::kMisfit);
    }
    // Among few independent samples, chance makes images.
    const uint8_t wanted = looks::kImage | (reasons & looks::kNarrow ? 0 : looks::kConstant);
    if (reasons & wanted && found_.step == 1) TakeApart(reasons);
    if (found_.mended) {
      std::copy_n(x, antennas_.num_elements * waves_.num_samples, y);
      waves_.Store(y);
    }
    return found_;
  }

 private:
  static constexpr size_t kMaxImages = 8;

  // The conjugate of a waveform, `whole`, and the `part` of it that no waveform so far explains.
  struct Image {
    Lanes *whole, *part;
    bool of_first;               // waveform
    float parent, energy, left;  // the energy of all that was left then, of `whole`, of `part`
  };

  bool HasQ(const Lanes* wave) const {
    for (size_t t = 0; t < length_; ++t) {
      if (Any(!(wave[t].im == 0.0f))) return true;
    }
    return false;
  }

  // On every channel, or on one that is the fainter for it: a reference may be real by design.
  bool LacksQ() const {
    const float most = *std::max_element(waves_.energy.begin(), waves_.energy.end());
    bool all = true, one = false;
    for (size_t m = 0; m < size_; ++m) {
      const bool lacks = !HasQ(waves_[m]);
      all &= lacks;
      one |= lacks && waves_.energy[m] > 0 && waves_.energy[m] < limits_.half_power * most;
    }
    return all || (one && waves_.num_samples >= 2 * size_);
  }

  HWY_INLINE Lanes* Rest(size_t m) const { return rest_ + m * length_; }

  void TakeApart(uint8_t reasons) {
    std::copy_n(waves_[0], size_ * length_, Rest(0));
    for (size_t m = 0; m < size_; ++m) left_[m] = Energy(Rest(m), length_);
    pending_.clear(), order_.clear();
    double constant = 0;
    for (size_t made = 0; order_.size() < size_;) {
      float total = 0;
      for (const float energy : left_) total += energy;
      if (RemoveImage(total)) continue;
      const size_t pivot = std::max_element(left_.begin(), left_.end()) - left_.begin();
      const float energy = std::exchange(left_[pivot], 0);
      if (!(energy > 0)) break;
      order_.push_back(pivot);
      const Lanes* wave = Rest(pivot);
      for (size_t m = 0; m < size_; ++m) {
        const std::complex<double> match = left_[m] > 0 ? Match(wave, Rest(m), energy) : m == pivot;
        if (left_[m] > 0) left_[m] = Subtract(match, wave, Rest(m), length_);
        if (order_.size() == 1) response_[m] = match;
      }
      // An image needs room below its parent, so the weaker half have none that shows.
      if (reasons & looks::kImage && made < std::min(kMaxImages, (size_ + 1) / 2)) {
        Lanes* whole = images_ + 2 * made++ * length_;
        for (size_t t = 0; t < length_; ++t) whole[t] = whole[length_ + t] = Conj(wave[t]);
        pending_.push_back({whole, whole + length_, order_.size() == 1, total, energy, energy});
        for (size_t i = 0; i + 1 < order_.size(); ++i) Exclude(Rest(order_[i]), pending_.back());
      }
      for (Image& image : pending_) Exclude(wave, image);
      if (order_.size() == 1 && !pending_.empty()) {
        found_.real = pending_[0].left < limits_.proper_share * pending_[0].energy;
      }
      Lanes sum = Zero<float>();
      for (size_t t = 0; t < length_; ++t) sum = sum + wave[t];
      constant += std::norm(Total(sum)) / energy;
    }
    found_.constant =
        reasons & looks::kConstant &&
        constant > std::max<double>(limits_.constant_share * waves_.num_samples, size_);
  }

  HWY_INLINE std::complex<double> Match(const Lanes* a, const Lanes* b, float energy_of_a) const {
    return Total(Dot(a, b, length_)) / double{energy_of_a};
  }

  void Exclude(const Lanes* wave, Image& image) const {
    image.left =
        Subtract(Match(wave, image.part, Energy(wave, length_)), wave, image.part, length_);
  }

  // Subtracts the first image that explains enough of the `total` that is left.
  bool RemoveImage(float total) {
    for (size_t i = 0; i < pending_.size(); ++i) {
      const Image image = pending_[i];
      if (total > limits_.ghost_share * image.parent) continue;
      if (image.left < limits_.proper_share * image.energy) continue;
      double explained = 0;
      for (size_t m = 0; m < size_; ++m) {
        strengths_[m] = left_[m] > 0 ? Match(image.part, Rest(m), image.left) : 0;
        explained += std::norm(strengths_[m]) * image.left;
      }
      if (!(explained > (limits_.ghost_explains + 4.0 / waves_.num_samples) * total)) continue;
      const std::complex<double> own = image.of_first ? OwnImage() : 0;
      for (size_t m = 0; m < size_; ++m) {
        if (left_[m] > 0) left_[m] = Subtract(strengths_[m], image.part, Rest(m), length_);
        Subtract(strengths_[m] + own * response_[m], image.whole, waves_[m], length_);
      }
      found_.tonal |= Lag(image.whole) > limits_.tonal_lag * waves_.num_samples;
      pending_.erase(pending_.begin() + i);
      for (Image& other : pending_) {
        const std::complex<double> shared = Match(image.part, other.part, image.left);
        other.left = Subtract(shared, image.part, other.part, length_);
        Subtract(shared, image.whole, other.whole, length_);
      }
      found_.mended = true;
      return true;
    }
    return false;
  }

  // The first waveform is a channel's, with that channel's own image in it. With like mixers,
  // the strengths are then that one's times conj(response) - response.
  std::complex<double> OwnImage() const {
    std::complex<double> sum = 0;
    double norm = 0;
    for (size_t m = 0; m < size_; ++m) {
      const std::complex<double> gap = std::conj(response_[m]) - response_[m];
      sum += std::conj(gap) * strengths_[m], norm += std::norm(gap) + limits_.ghost_share;
    }
    return sum / norm;
  }

  // The first lag, of a ladder, at which a waveform is less than half like itself.
  size_t Lag(const Lanes* wave) {
    const size_t n = waves_.num_samples;
    looks::Sample* samples = reinterpret_cast<looks::Sample*>(&line_[0]);
    for (size_t t = 0; t < length_; ++t)
      StoreSamples(wave[t], samples, t * kLanes, length_ * kLanes);
    const float energy = Energy(wave, length_);
    size_t lag = 1;
    for (; lag < n; lag += 1 + lag / 8) {
      Lanes sum = Zero<float>();
      for (size_t t = 0; t * kLanes + lag < n; ++t) {
        sum = ConjMulAdd(wave[t], LoadSamples(samples, t * kLanes + lag, n), sum);
      }
      if (std::norm(Total(sum)) < 0.25 * energy * energy) break;
    }
    return lag;
  }

  int32_t NoiseStep(bool misfit) {
    // Many elements can have more waveforms than such noise fills, and the rest are rounding.
    size_t last = order_.size();
    const float rounding = last ? limits_.rounding * Energy(Rest(order_[0]), length_) : 0;
    while (last > 2 * limits_.narrow_rows && Energy(Rest(order_[last - 1]), length_) < rounding)
      --last;
    if (misfit) last = std::min<size_t>(last, limits_.narrow_rows);
    if (last < 2 || Lag(Rest(order_[last - 1])) < limits_.narrow_lag) return 1;
    if (!misfit && order_.size() < size_) return 1;  // there is no noise at all
    // A waveform beyond the number of independent samples is quicker than the noise, and a
    // signal's may be slower.
    size_t first = 0, longest = 0;
    for (size_t k = last; k; --k) {
      first = Lag(Rest(order_[k - 1]));
      if (first * k < limits_.narrow_valid * waves_.num_samples) longest = std::max(longest, first);
    }
    return std::min<size_t>(waves_.num_samples, limits_.narrow_step * (longest ? longest : first));
  }

  const looks::Antennas& antennas_;
  const looks::Limits& limits_;
  const size_t size_, length_;
  Waves waves_;
  Declipper declipper_;
  Buffer<Lanes> rest_, images_, line_;
  std::vector<float> left_;    // the energy of each channel's rest; 0 once it is a waveform
  std::vector<size_t> order_;  // the channels whose rests are the waveforms
  std::vector<Image> pending_;
  std::vector<std::complex<double>> response_;   // of each channel to the first waveform
  std::vector<std::complex<double>> strengths_;  // of an image in each
  looks::Finding found_{};
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
