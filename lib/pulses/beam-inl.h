// A run of whitened spectra, and the MVDR beam that is formed in it for one signature h:
//
//   B = (W h)^H W X / |W h|^2,   in each bin.
//
// It passes the pulse unchanged and nulls each steady emitter, except in the bins of one that lies
// in the same direction. Those are turned down instead. Time 0 is the middle of the first frame.

#if defined(AIEMUSIC_PULSES_BEAM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_BEAM_INL_H_
#undef AIEMUSIC_PULSES_BEAM_INL_H_
#else
#define AIEMUSIC_PULSES_BEAM_INL_H_
#endif

#include "pulses/background-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

// Makes room for `count` items. The vector never shrinks, and is not cleared.
template <typename Item>
HWY_INLINE Item* Grow(std::vector<Item>& items, size_t count) {
  if (items.size() < count) items.resize(count);
  return items.data();
}

// The spectra of an event, less the pulses that have been fitted so far. Most are only its margins,
// so each is whitened when it is first asked for.
struct Residual {
  int size = 0, frames = 0;
  const Background* background = nullptr;
  std::vector<const Bins*> raw;  // null once it is whitened
  std::vector<Bins> whitened;    // (frames, size)
  std::vector<Levels> power;     // summed over the elements: `size` where there is only noise

  HWY_INLINE Bins* Frame(int n) {
    if (raw[n]) background->WhitenFrame(raw[n], &whitened[n * size], power[n]), raw[n] = nullptr;
    return &whitened[n * size];
  }
  int samples() const { return (frames - 1) * kHop; }
};

// Complex samples, which may be read and written a little past both ends.
struct Series {
  void Reserve(int samples) {
    re = Grow(storage, 2 * (samples + 4 * kBins)) + kBins;
    im = re + samples + 4 * kBins;
  }
  HWY_INLINE C Get(int t) const { return {Read(re + t), Read(im + t)}; }
  HWY_INLINE void Put(int t, C value) { Write(value.re, re + t), Write(value.im, im + t); }
  Sample operator[](int t) const { return {re[t], im[t]}; }

  float *re = nullptr, *im = nullptr;
  std::vector<float> storage;
};

// A signature h after whitening.
struct Steering {
  std::vector<Bins> steered;  // W h
  Levels gain;                // |W h|^2

  HWY_NOINLINE void Whiten(const Background& background, const std::vector<Sample>& h) {
    const Sample* entries = h.data();
    background.Whiten([entries](int m, int) HWY_ATTR { return Broadcast(entries[m]); },
                      Grow(steered, h.size()), gain);
  }

  HWY_INLINE C Project(const Bins* z, int k) const {
    C sum = Zero<float>();
    for (size_t m = 0; m < steered.size(); ++m)
      sum = ConjMulAdd(steered[m].Get(k), z[m].Get(k), sum);
    return sum;
  }
};

// The beam is formed frame by frame, only as far as it is asked for.
class Beam : public Steering {
 public:
  Beam(const Transform& transform, Residual& residual) : transform_(transform), in_(residual) {}

  void Steer(const Steering& towards, int frame, int bin) {
    Steering::operator=(towards);
    const float share = std::clamp(kNotchSnr / in_.power[frame][bin], kNarrowestNotch, kNotch);
    const float notch = share * gain[bin];
    R variance = 0.0f, least = 1.0f;
    for (int k = 0; k < kBins; k += kLanes) {
      R scale = HWY_NAMESPACE::Inverse(Max(gain.Get(k), notch));
      scale_.Put(k, scale);
      variance = MulAdd(Passed(k), scale, variance);
      least = Min(least, Passed(k));
    }
    has_notch = Any(least < 0.5f);
    noise = Total(variance) / (kBins * kWindowEnergy);
    Grow(spectra_, in_.frames), Grow(beam_snr_, in_.frames);
    samples.Reserve(in_.samples());
    fill_.clear();
    Form(first_ = last_ = frame, false, false);
  }

  // From now on, what the notches take out is made up from these spectra, from `first` on.
  void Fill(const std::vector<Bins>& spectra, int first, int frame) {
    fill_ = spectra, fill_from_ = first;
    Form(first_ = last_ = frame, false, false);
  }

  // Makes `samples` valid from `start` to `end`.
  void Cover(int start, int end) { CoverFrames(start / kHop, (end + kHop - 1) / kHop); }
  void CoverFrames(int first, int last) {
    while (first_ > first) Form(--first_, false, true);
    while (last_ < last) Form(++last_, true, false);
  }

  const Bins& Spectrum(int frame) { return CoverFrames(frame, frame), spectra_[frame]; }
  // The part of the residual's power that comes from this direction: 1 where there is only noise.
  const Levels& BeamSnr(int frame) { return CoverFrames(frame, frame), beam_snr_[frame]; }
  // What the beam makes of a spectrum with this signature: 1, except in a notch.
  HWY_INLINE R Passed(int k) const { return gain.Get(k) * scale_.Get(k); }
  float PassedAt(double freq) const {
    const int bin = std::lround(freq * kBins);
    return gain[bin] * scale_[bin];
  }

  Series samples;
  float noise = 0;  // the power of the noise in `samples`
  bool has_notch = false;
  int64_t frames_formed = 0;

 private:
  // A bin is attenuated where its gain is under kNotch of the seed's. For a strong seed the limit
  // falls to where the seed would have an SNR of kNotchSnr, but never under kNarrowestNotch.
  static constexpr float kNotch = 0.25f, kNotchSnr = 30, kNarrowestNotch = 0.02f;

  HWY_NOINLINE void Form(int n, bool add_early, bool add_late) {
    ++frames_formed;
    const Bins* z = in_.Frame(n);
    for (int k = 0; k < kBins; k += kLanes) {
      C sum = Project(z, k);
      spectra_[n].Put(k, sum * scale_.Get(k));
      beam_snr_[n].Put(k, Norm(sum * InverseSqrt(gain.Get(k))));
    }
    if (n >= fill_from_ && n - fill_from_ < std::ssize(fill_)) {
      for (int k = 0; k < kBins; k += kLanes) {
        spectra_[n].Put(k,
                        spectra_[n].Get(k) + fill_[n - fill_from_].Get(k) * (R(1.0f) - Passed(k)));
      }
    }
    Bins part;
    transform_.Inverse(&spectra_[n], 1, &part);
    for (int t = 0; t < kBins; t += kLanes) {
      const int at = (n - 1) * kHop + t;
      C value = part.Get(t) * (1.0f / kBins);
      samples.Put(at, (t < kHop ? add_early : add_late) ? value + samples.Get(at) : value);
    }
  }

  const Transform& transform_;
  Residual& in_;
  Levels scale_;
  std::vector<Bins> spectra_, fill_;
  std::vector<Levels> beam_snr_;
  int first_ = 0, last_ = 0, fill_from_ = 0;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
