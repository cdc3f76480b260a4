// The waveform of one pulse, from the beam that points at it.
//
// A tone or a linear chirp is followed coherently, so it is found whole at a low SNR, and beside
// other pulses from the same direction. Any other pulse is taken from the beam as it is.

#if defined(AIEMUSIC_PULSES_WAVEFORM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_WAVEFORM_INL_H_
#undef AIEMUSIC_PULSES_WAVEFORM_INL_H_
#else
#define AIEMUSIC_PULSES_WAVEFORM_INL_H_
#endif

#include <tuple>

#include "pulses/beam-inl.h"
#include "pulses/edges-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

struct Waveform {
  int start = 0, end = 0;
  double freq = 0, rate = 0;  // at the middle; its change a sample
  double bandwidth = 0;
  bool coded = false;
  float power = 0;            // in the beam
  std::vector<Bins> spectra;  // of the frames that it touches, on the beam's scale

  int width() const { return end - start; }
  double middle() const { return 0.5 * (start + end - 1); }
  int first_frame() const { return start / kHop; }
  int last_frame() const { return (end - 1) / kHop + 1; }
  double FreqAt(double t) const { return freq + rate * (t - middle()); }
  void SetEdges(int new_start, int new_end) {
    freq = FreqAt(0.5 * (new_start + new_end - 1));
    start = new_start, end = new_end;
  }
};

class WaveformFit {
 public:
  WaveformFit(const Transform& transform, Residual& residual, Beam& beam)
      : transform_(transform), in_(residual), beam_(beam) {}

  // Fits the waveform of the pulse in this bin of this frame. Returns false if there is none.
  bool Fit(int frame, int bin, Waveform& w) {
    work_.Reserve(in_.samples());
    InitialGuess(frame, bin, w);
    bool followed = FollowChirp(w, true);
    // A notch beside the pulse blurs its edges, unless the fit itself makes up for the notch.
    for (int pass = 0; pass < kFills && followed && beam_.has_notch && IsNotched(w); ++pass) {
      beam_.Fill(w.spectra, w.first_frame(), frame);
      followed = FollowChirp(w, false);
    }
    if (followed && IsWhole(w)) return true;
    if (beam_.has_notch) beam_.Fill({}, 0, frame);
    return FitCoded(frame, bin, w);
  }

 private:
  // The chirp rates first tried are this far apart: half of it bends a frame's phase by 0.4 rad.
  static constexpr double kRateStep = 1e-3, kMaxRate = 0.04;
  // A pulse is a chirp if its quadratic phase reaches this many radians at its ends.
  static constexpr double kLeastBend = 0.15;
  static constexpr float kFaint = 200;
  static constexpr int kFills = 8;
  // A notch matters if it takes this share of the pulse's power.
  static constexpr float kNotchedShare = 0.002f;
  static constexpr int kMaxSteps = 60;  // enough to grow by halves to any width
  // A pulse does not end at a dip of up to this many samples, or up to kDipShare of its width, as
  // where another pulse crosses it. Noise can add kNoiseDip times its power to such a dip.
  static constexpr float kLongestDip = 24;
  static constexpr float kDipShare = 0.1f;
  static constexpr float kNoiseDip = 8;
  // A fit that leaves this much of the power in its own bins at an edge has stopped at a change of
  // phase or frequency, not at the pulse's end.
  static constexpr float kEdgeResidual = 0.25f;
  // The beam may pass this share of a pulse from another direction.
  static constexpr float kSidelobe = 0.25f;
  // A tone or a chirp has at least this share of the beam's power.
  static constexpr float kLeastShare = 0.3f;
  // A coded pulse's band ends where it falls to this share of its level.
  static constexpr float kSkirt = 0.03f;
  // The mean of three bins stands out of the noise at this SNR.
  static constexpr float kClearOfNoise = 4;

  // exp(j 2 pi phase) of the samples from t on. Doubles bring the phase near; floats do the rest.
  static HWY_INLINE C Carrier(const Waveform& w, int t) {
    const double age = t - w.middle(), turns = age * (w.freq + 0.5 * w.rate * age);
    R step = Ramp(0);
    R freq = MulAdd(step, float(0.5 * w.rate), float(w.freq + w.rate * age));
    return Phasor(MulAdd(step, freq, float(WrapFreq(turns))));
  }

  HWY_NOINLINE void Demodulate(const Waveform& w, int start, int end) {
    beam_.Cover(start, end);
    for (int t = start; t < end; t += kLanes) {
      work_.Put(t, beam_.samples.Get(t) * Conj(Carrier(w, t)));
    }
  }

  static HWY_INLINE C Before(int end, int t, C value) {
    const Mask<float> inside = FirstLanes<float>(std::max(0, end - t));
    return {Where(inside, value.re), Where(inside, value.im)};
  }

  Sample Mean(int start, int end) const {
    C sum = Zero<float>();
    for (int t = start; t < end; t += kLanes) sum = sum + Before(end, t, work_.Get(t));
    return Total(sum) / float(end - start);
  }

  float BeamPower(int start, int end) const {
    R sum = 0.0f;
    for (int t = start; t < end; t += kLanes) sum += Norm(Before(end, t, beam_.samples.Get(t)));
    return Total(sum) / (end - start);
  }

  // Positive where the demodulated sample has over half of this share of the amplitude.
  HWY_INLINE R InPhase(int t, Sample amplitude, R share = 1.0f) const {
    return MulSub(share, 0.5f * std::norm(amplitude),
                  (work_.Get(t) * Broadcast(conj(amplitude))).re);
  }

  // Starts from the chirp rate that makes the frame's peak highest, and that peak's frequency.
  void InitialGuess(int frame, int bin, Waveform& w) {
    Bins samples, flat, spectrum = beam_.Spectrum(frame);
    transform_.Inverse(&spectrum, 1, &samples);
    float best = 0;
    const auto better = [&](double rate, float scale) HWY_ATTR {
      const auto level = [&](int k) HWY_ATTR { return std::norm(spectrum[k]) * scale + 1e-30f; };
      int top = bin;
      for (int k = bin - 2; k <= bin + 2; ++k) top = level(k) > level(top) ? k : top;
      const float left = std::log(level(top - 1) / level(top));
      const float right = std::log(level(top + 1) / level(top));
      const float shift = left < 0 && right < 0 ? 0.5f * (left - right) / (left + right) : 0;
      const float peak = level(top) * std::exp(-0.25f * (left - right) * shift);
      if (!(peak > 1.02f * best)) return false;  // noise alone would lead a short pulse astray
      best = peak, bin = top, w.freq = (top + shift) / kBins, w.rate = rate;
      return true;
    };
    w.freq = double(bin) / kBins, w.rate = 0;
    better(0, 1);
    for (const double step : {kRateStep, -kRateStep}) {
      for (double rate = step; std::abs(rate) < kMaxRate; rate += step) {
        for (int t = 0; t < kBins; t += kLanes) {
          R age = Ramp(t - kHop);
          flat.Put(t, samples.Get(t) * Phasor(age * age * float(-0.5 * rate)));
        }
        transform_.Unwindowed<false>(&flat, 1, &spectrum);
        if (!better(rate, 1.0f / (kBins * kBins))) break;
      }
      if (w.rate) break;
    }
    w.start = frame * kHop, w.end = w.start + 1;
    // No sample is yet known to lie in the pulse: take the best run in the frame.
    const int low = std::max(0, w.start - kHop), high = std::min(in_.samples(), w.start + kHop);
    Demodulate(w, low, high);
    const Sample mean = Mean(low, high);
    const auto [start, end] = BestRun(low, high, [&](int t) HWY_ATTR { return InPhase(t, mean); });
    w.SetEdges(start, end);
  }

  // Takes one Newton step on the linear and quadratic phase. Returns its size in radians.
  HWY_NOINLINE double NewtonStep(Waveform& w, Sample& amplitude) const {
    const double half = 0.5 * w.width(), spread = (1 - 0.25 / (half * half)) / 3;
    C sum = Zero<float>(), slope = sum, bend = sum;
    for (int t = w.start; t < w.end; t += kLanes) {
      C value = Before(w.end, t, work_.Get(t));
      R place = Ramp(t - w.middle()) * float(1 / half);
      sum = sum + value;
      slope = slope + value * place;
      bend = bend + value * MulAdd(place, place, float(-spread));
    }
    const Exact total = Total(sum);
    amplitude = total / double(w.width());
    if (w.width() < 2 || total == 0.0) return 0;
    const double tilt = std::clamp((Exact(Total(slope)) / total).imag() / spread, -1.0, 1.0);
    w.freq += tilt / (2 * kPi * half);
    // The error of the bend is sqrt(45 / 8 / snr) radians. One that noise could make is none.
    const double to_bend = kPi * half * half, old_bend = w.rate * to_bend;
    const double snr = w.width() * std::norm(amplitude) / beam_.noise;
    double curve = std::clamp((Exact(Total(bend)) / total).imag() * 45 / 4, -1.0, 1.0);
    if (w.width() < 8 || std::pow(old_bend + curve, 2) * snr < 9 * 45 / 8) curve = -old_bend;
    w.rate = curve == -old_bend ? 0 : w.rate + curve / to_bend;
    amplitude *= Sample(std::polar(1.0, -curve * spread));
    return std::abs(tilt) + std::abs(curve);
  }

  // Finds the edges with the phase as it is known, and the phase between those edges, in turn.
  // Each edge is where the part in phase with the pulse falls under half of its amplitude.
  bool FollowChirp(Waveform& w, bool open_notches) {
    Sample amplitude;
    for (int step = 0;; ++step) {
      const int reach = std::max(kHop, w.width() / 2), inward = std::min(kBins, w.width() / 2);
      const int low = std::max(0, w.start - reach), high = std::min(in_.samples(), w.end + reach);
      int first = w.start, last = w.end;  // of what has been demodulated
      Demodulate(w, first, last);
      amplitude = Mean(w.start, w.end);
      const float silence = std::max(kLongestDip, kDipShare * w.width());
      const float dip = 0.5f * silence * std::norm(amplitude) + kNoiseDip * beam_.noise;
      // A chirp that sweeps through a notch is expected to fade there.
      const bool fades = open_notches && beam_.has_notch && w.rate;
      const auto score = [&](int t) HWY_ATTR {
        if (const int from = std::max(low, t); from < first)
          Demodulate(w, from, first), first = from;
        if (const int to = std::min(high, t + kLanes); to > last)
          Demodulate(w, last, to), last = to;
        R share = 1.0f;
        for (int i = 0; fades && i < kLanes; ++i) share.Set(i, beam_.PassedAt(w.FreqAt(t + i)));
        return InPhase(t, amplitude, share);
      };
      const int start = CusumEdge(w.start + inward, low, score, dip);
      const int end = CusumEdge(w.end - inward, high, score, dip);
      if (end <= start || step == kMaxSteps) return false;
      // An edge may flit between two samples for ever, so more is allowed as the steps go by.
      const int moved = std::abs(start - w.start) + std::abs(end - w.end);
      w.SetEdges(start, end);
      if (NewtonStep(w, amplitude) < 0.1 && moved <= step / 8) break;
    }
    // The last step may have moved the middle, from which the phase is counted.
    C sum = Zero<float>();
    for (int t = w.start; t < w.end; t += kLanes) {
      work_.Put(t, Carrier(w, t));
      sum = sum + Before(w.end, t, beam_.samples.Get(t) * Conj(work_.Get(t)));
    }
    amplitude = Total(sum) / float(w.width());
    w.coded = false, w.power = std::norm(amplitude);
    Analyse(w, work_, amplitude);
    return true;
  }

  bool IsNotched(const Waveform& w) const {
    R lost = 0.0f, all = 0.0f;
    for (const Bins& spectrum : w.spectra) {
      for (int k = 0; k < kBins; k += kLanes) {
        lost += Norm(spectrum.Get(k) * (R(1.0f) - beam_.Passed(k))), all += Norm(spectrum.Get(k));
      }
    }
    return Total(lost) > kNotchedShare * Total(all);
  }

  // Whether the tone or chirp that was followed is all of its pulse. If so, it is completed.
  bool IsWhole(Waveform& w) {
    if (!ExplainsBeam(w) || ContinuesPast(w, w.start, -1) || ContinuesPast(w, w.end, 1))
      return false;
    if (std::abs(w.rate) * kPi * std::pow(0.5 * w.width(), 2) < kLeastBend) w.rate = 0;
    w.bandwidth = std::max(std::abs(w.rate) * w.width(), 1.0 / w.width());
    return IsEdge(w, w.start) && IsEdge(w, w.end) && !ContinuesFaintly(w, w.start, -1) &&
           !ContinuesFaintly(w, w.end, 1);
  }

  // The edge of a faint pulse shows only over several frames.
  bool ContinuesFaintly(const Waveform& w, int edge, int outward) {
    const float level = w.power / beam_.noise * kBins / 1.5f;  // in its bin of a frame
    if (level > kFaint) return false;
    const int bin = std::floor(w.FreqAt(edge) * kBins), frame = (edge + kHop / 2) / kHop;
    float excess = 0;
    for (int n = frame + 2 * outward, i = 0; i < 4 && n >= 0 && n < in_.frames; n += outward, ++i) {
      excess += beam_.BeamSnr(n)[bin] + beam_.BeamSnr(n)[bin + 1] - 2 - 0.4f * level;
    }
    return excess > 0;
  }

  // What the fit leaves in the beam may be other pulses, which beat with this one. If the envelope
  // is level instead, it is all one pulse, with a code.
  bool ExplainsBeam(const Waveform& w) const {
    const float all = BeamPower(w.start, w.end), share = w.power / (all - beam_.noise);
    if (share > 0.8f || share < 0) return true;
    R fourth = 0.0f;
    for (int t = w.start; t < w.end; t += kLanes) {
      R power = Norm(Before(w.end, t, beam_.samples.Get(t))) * (1 / all);
      fourth = MulAdd(power, power, fourth);
    }
    const float signal = 1 - beam_.noise / all;
    const float beats = (Total(fourth) / w.width() - 2) / (signal * signal) + 1;
    return share > kLeastShare && (beats > share * (1 - share) || signal < 0.8f);
  }

  // Whether something as strong takes over at this edge, as the next chip of a code does. Another
  // pulse would be there on both sides. `work_` holds the fit.
  bool ContinuesPast(const Waveform& w, int edge, int outward) const {
    const int count = std::min({8, w.width(), outward < 0 ? edge : in_.samples() - edge});
    float excess = 0;
    for (int i = 0; i < count; ++i) {
      const int out = outward < 0 ? edge - 1 - i : edge + i, in = 2 * edge - 1 - out;
      excess += std::norm(beam_.samples[out]) - 2 * std::norm(beam_.samples[in] - work_[in]);
    }
    return excess > count * (0.5f * w.power + beam_.noise);
  }

  // The spectra of `scale` times the samples between the edges.
  HWY_NOINLINE void Analyse(Waveform& w, const Series& samples, Sample scale) {
    for (int t = w.start; t < w.end; t += kLanes) work_.Put(t, samples.Get(t) * Broadcast(scale));
    for (int t = 0; t < kBins; t += kLanes) {
      work_.Put(w.start - kBins + t, Zero<float>());
      work_.Put(w.end + t, Zero<float>());
    }
    w.spectra.resize(w.last_frame() - w.first_frame() + 1);
    const int t = (w.first_frame() - 1) * kHop;
    transform_.Forward(work_.re + t, work_.im + t, w.spectra.size(), w.spectra.data());
  }

  bool IsEdge(const Waveform& w, int t) {
    if (t == 0 || t == in_.samples()) return true;
    const int frame = (t + kHop / 2) / kHop;
    const Bins &model = w.spectra[frame - w.first_frame()], &seen = beam_.Spectrum(frame);
    R top = 0.0f, fitted = 0.0f, left = 0.0f;
    for (int k = 0; k < kBins; k += kLanes) top = Max(top, Norm(model.Get(k)));
    for (int k = 0; k < kBins; k += kLanes) {
      const Mask<float> own = Norm(model.Get(k)) > 0.2f * LaneMax(top);
      fitted += Where(own, Norm(model.Get(k)) * beam_.gain.Get(k));
      R elsewhere = in_.power[frame].Get(k) - beam_.BeamSnr(frame).Get(k);
      R allowance = MulAdd(elsewhere, kSidelobe, kClearOfNoise);
      left += Where(own, Norm(seen.Get(k) - model.Get(k)) * beam_.gain.Get(k) - allowance);
    }
    return Total(left) < kEdgeResidual * Total(fitted);
  }

  struct Band {
    int low, high;  // bins, which may run past either end
    float power;
  };

  // The bins in or next to `near` that stand out in this frame, and their power.
  Band Follow(int frame, Band near, float level) {
    const Levels &heard = beam_.BeamSnr(frame), &all = in_.power[frame];
    const auto own = [&](int k) HWY_ATTR {
      return heard[k] > kLeastShare * (all[k] - 2 * in_.size) ? heard[k] : 0;
    };
    const auto stands = [&](int k) HWY_ATTR {
      return own(k - 1) + own(k) + own(k + 1) > 3 * std::max(kClearOfNoise, kSkirt * level);
    };
    Band band{near.low - 1, near.high + 1, 0};
    while (band.low <= band.high && !stands(band.low)) ++band.low;
    while (band.low < band.high && !stands(band.high)) --band.high;
    if (band.low > band.high) return {near.low, near.high, 0};
    band.high = std::min(band.high, band.low + kBins - 1);
    while (band.high - band.low < kBins - 1 && stands(band.low - 1)) --band.low;
    while (band.high - band.low < kBins - 1 && stands(band.high + 1)) ++band.high;
    for (int k = band.low; k <= band.high; ++k) band.power += own(k);
    return band;
  }

  // Follows the pulse's band from frame to frame, then finds its edges by the beam's envelope.
  bool FitCoded(int frame, int bin, Waveform& w) {
    const float level = beam_.BeamSnr(frame)[bin];
    Band* bands = Grow(bands_, in_.frames);
    bands[frame] = Follow(frame, {bin, bin, 0}, level);
    int ends[2] = {frame, frame};
    float sum = bands[frame].power;
    for (const int side : {0, 1}) {
      const int step = side ? 1 : -1;
      // A long pulse may fade for a few frames.
      for (int n = frame + step; n >= 0 && n < in_.frames; n += step) {
        const int frames = ends[1] - ends[0] + 1;
        bands[n] = Follow(n, bands[n - step], level);
        if (bands[n].power > 2 * kSkirt * sum / frames) {
          ends[side] = n, sum += bands[n].power;
        } else if (std::abs(n - ends[side]) > std::min(frames / 16, 4)) {
          break;
        }
      }
    }
    const int low = std::max(0, ends[0] - 1) * kHop;
    const int high = std::min(in_.frames - 1, ends[1] + 1) * kHop;
    beam_.Cover(low, high);
    for (int t = low; t < high; t += kLanes) {
      work_.Put(t, {Sqrt(Norm(beam_.samples.Get(t))), 0.0f});
    }
    // The level is the mean between the edges, and the edges are where half of it is passed.
    int start = low, end = high;
    for (int pass = 0, width = 0; pass < 4 && width != end - start; ++pass) {
      const float half = 0.5f * (Mean(start, end).real() + 0.9f * std::sqrt(beam_.noise));
      width = end - start;
      std::tie(start, end) =
          BestRun(low, high, [&](int t) HWY_ATTR { return work_.Get(t).re - half; });
    }
    if (end <= start) return false;
    w.start = start, w.end = end, w.rate = 0, w.coded = true;
    w.power = BeamPower(start, end) - beam_.noise;
    if (w.power * std::sqrt(w.width()) < 5 * beam_.noise) return false;
    Analyse(w, beam_.samples, 1);
    for (int n = w.first_frame(); n <= w.last_frame(); ++n) {
      KeepOwn(n, bands[std::clamp(n, ends[0], ends[1])], level, w.spectra[n - w.first_frame()]);
    }
    return MeasureBand(w);
  }

  // Clears the bins that another pulse holds: those with much power from other directions, and
  // those outside the band with more than its skirts could have.
  void KeepOwn(int frame, Band band, float level, Bins& spectrum) {
    const Levels &heard = beam_.BeamSnr(frame), &all = in_.power[frame];
    const float half = 0.5f * (band.high - band.low + 1);
    for (int k = 0; k < kBins; k += kLanes) {
      R away = Ramp(k - 0.5f * (band.low + band.high)) * (1.0f / kBins);
      away = (away - R(hn::Round(away.v))) * (kBins / half);
      const Mask<float> pure = all.Get(k) < MulAdd(heard.Get(k), 2.0f, 4.0f * in_.size);
      const Mask<float> low = (Abs(away) <= 1.0f) | (heard.Get(k) * away * away < 2 * level);
      spectrum.Put(k, spectrum.Get(k) * Where(pure & low));
    }
  }

  // The mean frequency, and the width of the flat band that has the same spread about it. Only
  // bins within 13 dB of the highest count, since a code's skirts have no finite spread.
  bool MeasureBand(Waveform& w) const {
    Levels power;
    R top = 0.0f;
    for (int k = 0; k < kBins; k += kLanes) {
      R sum = 0.0f;
      for (const Bins& spectrum : w.spectra) sum += Norm(spectrum.Get(k));
      power.Put(k, sum - beam_.noise * w.width() * kWindowEnergy / kHop);
      top = Max(top, power.Get(k));
    }
    C turn = Zero<float>();
    for (int k = 0; k < kBins; k += kLanes) {
      power.Put(k, Where(power.Get(k) > 0.05f * LaneMax(top), power.Get(k)));
      turn = turn + Phasor(Ramp(k) * (1.0f / kBins)) * power.Get(k);
    }
    // Bins go round, except for a pulse that fills most of them.
    w.freq = std::arg(Total(turn)) / (2 * kPi);
    double all = 0, moment = 0;
    for (int k = 0; k < kBins; ++k)
      all += power[k], moment += power[k] * WrapFreq(double(k) / kBins);
    if (std::abs(Total(turn)) < 0.3 * all) w.freq = moment / all;
    double sum = 0, spread = 0;
    for (int k = 0; k < kBins; ++k) {
      sum += power[k];
      spread += power[k] * std::pow(WrapFreq(double(k) / kBins - w.freq), 2);
    }
    // The window itself spreads a tone by a third of a bin squared.
    spread = std::max(0.0, spread / sum - 1.0 / (3 * kBins * kBins));
    w.bandwidth = std::max(std::sqrt(12 * spread), 1.0 / w.width());
    return sum > 0;
  }

  const Transform& transform_;
  Residual& in_;
  Beam& beam_;
  Series work_;
  std::vector<Band> bands_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
