// Separates an event into pulses by successive cancellation: it fits the strongest, subtracts it,
// and goes on with the residual.
//
// Given its waveform S, the signature of a pulse is the weighted least-squares solution
//
//   h = F^-1 sum of conj(S) R^-1 X,   F = sum of |S|^2 R^-1,
//
// over its bins and frames. Those in which another pulse shows are weighted down.

#if defined(AIEMUSIC_PULSES_EVENT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_EVENT_INL_H_
#undef AIEMUSIC_PULSES_EVENT_INL_H_
#else
#define AIEMUSIC_PULSES_EVENT_INL_H_
#endif

#include "common/cholesky-inl.h"
#include "pulses/frames-inl.h"
#include "pulses/waveform-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

// An echo of up to this many frames later is a part of its pulse.
inline constexpr int kEchoFrames = 3;

// A steady emitter's power in a bin seldom passes this many times its mean.
inline constexpr float kSteadyPeak = 8;

struct Pulse {
  Waveform waveform;
  int seed_frame = 0, seed_bin = 0;
  float seed_power = 0;            // whitened, and over what was allowed there
  std::vector<Sample> signature;   // what the waveform's spectra are multiplied by
  Steering whitened;               // that signature
  std::vector<Exact> information;  // the lower triangle of F
  std::vector<Exact> factor;       // its Cholesky factor
  std::vector<Levels> allowances;  // in each frame, the power that its fit's residual could have
  double snr = 0, steering_freq = 0;
  double power = 0;  // summed over the elements
  int interferers = 0;
  Levels clear;  // in each bin, the share of its signature that no steady emitter hides
  bool alive = false, echo = false;
};

class EventSplitter {
 public:
  EventSplitter(const Transform& transform, int size)
      : size_(size), beam_(transform, residual_), fit_(transform, residual_, beam_) {
    residual_.size = size;
  }

  // Pulses start from bins whose whitened power exceeds `level`, and are kept if their SNR exceeds
  // `threshold`. They last until the next call. Frames up to `stale` were tested before the
  // background last changed, and what stood out in them may have joined it since.
  std::vector<Pulse*>& Split(const Background& background, Frames& frames, int64_t first,
                             int64_t last, int64_t stale, float level, float threshold) {
    const int count = last - first + 1;
    residual_.background = &background, residual_.frames = count, count_ = 0;
    visits = {};
    Grow(residual_.whitened, count * size_), Grow(residual_.power, count);
    Grow(residual_.raw, count), Grow(allowance_, count), Grow(peaks_, count);
    for (int n = 0; n < count; ++n) {
      residual_.raw[n] = frames[first + n], residual_.power[n] = frames.power(first + n);
      for (int k = 0; k < kBins && first + n <= stale; k += kLanes) {
        if (!Any(residual_.power[n].Get(k) - background.clutter.Get(k) > level)) continue;
        R power = 0.0f;
        for (int m = 0; m < size_; ++m) power += Norm(background.Whitened(m, k, residual_.raw[n]));
        residual_.power[n].Put(k, power);
      }
      const float rounding = kDynamicRange * residual_.power[n].PeakOver({});
      for (int k = 0; k < kBins; k += kLanes)
        allowance_[n].Put(k, background.clutter.Get(k) + rounding);
      Rescore(n);
    }
    const float rise = NoiseRise();
    level_ = level * rise, threshold_ = threshold * rise;
    const int64_t budget = beam_.frames_formed + kPasses * count;
    refit_budget_ = budget - kPasses / 2 * count;  // finding every pulse comes first
    while (beam_.frames_formed < budget) {
      const int top = std::max_element(peaks_.begin(), peaks_.begin() + count) - peaks_.begin();
      if (!(peaks_[top] > level_)) break;
      Extract(top);
    }
    found_.clear();
    for (size_t i = 0; i < count_; ++i) {
      if (pulses_[i].alive) found_.push_back(&pulses_[i]);
    }
    return found_;
  }

  // A greatest-of CFAR test: the pulse must also stand out of what its own beam hears in its own
  // bin, before it and after it. The peaks of a faint or restless long signal do not.
  bool StandsOut(const Pulse& p) {
    const Waveform& w = p.waveform;
    const double level = p.snr * std::min(1.0, kBins / 1.5 / w.width());  // in one cell
    const float most = std::max<float>(kQuietFlank, level / threshold_);
    for (const int side : {-1, 1}) {
      const int bin = Wrap(std::lround(w.FreqAt(side < 0 ? w.start : w.end) * kBins));
      int count = 0, loud = 0, n = side < 0 ? w.first_frame() - 1 : w.last_frame() + 1;
      for (; count < kFlankFrames && n >= 0 && n < residual_.frames; n += side, ++count) {
        if (residual_.power[n][bin] <= most) continue;  // a beam hears only a part of that
        const C sum = p.whitened.Project(residual_.Frame(n), bin - bin % kLanes);
        loud += Norm(sum)[bin % kLanes] > most * p.whitened.gain[bin];
      }
      if (2 * count >= kFlankFrames && 2 * loud >= count) return false;
    }
    return true;
  }

  // Whether this is a wide FM signal's brief visit to the edge of its band. Then its signature is
  // nulled from next to it up to a bin that has as much power, and whose skirts are too wide for
  // the window's. Most visits show in their seeds, and need not be fitted.
  bool IsVisit(const Pulse& p, bool fitted) {
    const int frames =
        fitted ? p.waveform.width() / (p.waveform.coded ? kBins : kHop) : RidgeFrames(p);
    if (frames > kVisitFrames) return false;
    const Levels &power = residual_.background->gross_power(),
                 &usual = residual_.background->mean_gain();
    float norm = 0;
    for (const Sample& h : p.signature) norm += std::norm(h);
    for (const int side : {-1, 1}) {
      int top = fitted ? std::lround(p.waveform.freq * kBins) : p.seed_bin;
      bool nulled = false;
      for (int d = 0, k = top; d < kVisitBins; ++d, k += side) {
        const float clear = p.whitened.gain[k] / (usual[k] * norm);
        if (d >= 2 && clear > 2 * kHidden) break;
        if (clear < kHidden && (!nulled || power[k] > power[top])) top = k, nulled = true;
      }
      for (int d = 0; d < kVisitBins && power[top + side] > power[top]; ++d) top += side;
      // That peak must be a steady emitter's own, and no train of pulses.
      const bool steady = residual_.background->power()[top] > kSteadyShare * power[top];
      if (power[top - side] > power[top] || !steady) continue;
      nulled &= p.whitened.gain[top] < kHidden * usual[top] * norm;
      const bool wide = std::min(power[top - 2], power[top + 2]) > kWideSkirt * power[top];
      if (nulled && wide && (fitted ? p.power * kHop * kHop : norm) < kSteadyPeak * power[top])
        return true;
    }
    return false;
  }

  Residual& residual() { return residual_; }

  Levels visits;  // in each bin, the power of the strongest seed that was passed over as a visit

 private:
  // An event gets at most this many passes, which bounds the time that it can take.
  static constexpr int kPasses = 40;
  // The median of this many frames of noise, whose mean is 1, seldom passes kQuietFlank.
  static constexpr int kFlankFrames = 12;
  static constexpr float kQuietFlank = 2;
  static constexpr float kMostRise = 8;
  static constexpr float kDynamicRange = 1e-8f;
  // A fit may leave these shares of a real pulse's power: kRipple in other directions, from the
  // receivers' ripple; kDroop in its own, from droop and drift; and kEcho from echoes and the shape
  // of its edges.
  static constexpr float kRipple = 0.003f, kDroop = 0.1f, kEcho = 0.5f, kEdgeShape = 2;
  // Between the edges, echoes may leave this many times what they leave in the median frame.
  static constexpr float kEchoSpread = 6;
  // A pulse with less than this share of another's power cannot have spoilt its fit.
  static constexpr double kDisturbing = 0.03;
  // A visit lasts up to this many frames, and lies up to this many bins from its signal's peak.
  static constexpr int kVisitFrames = 6, kVisitBins = 8;
  // Two bins from its peak, the window leaves a narrow signal less than this share of its power.
  static constexpr float kWideSkirt = 0.02f;
  // The background keeps this share, at least, of such a signal's power at its peak.
  static constexpr float kSteadyShare = 0.1f;
  // A ridge is followed back until it falls to this share of its peak.
  static constexpr float kRidge = 0.05f;
  // A pivot of F this far under its diagonal is a direction that a steady emitter hides.
  static constexpr double kHidden = 0.25;
  // F is summed in float32, so its diagonal is loaded by this share.
  static constexpr double kRounding = 1e-5;

  // How far the noise is over the background's, as after a small step in the receivers' gain. It
  // shows in every frame, and all across the band.
  float NoiseRise() const {
    float least = kMostRise;
    for (int n = residual_.frames / 4; n < residual_.frames && least > 1; ++n) {
      R sum = 0.0f;
      for (int k = 0; k < kBins; k += kLanes)
        sum += Min(residual_.power[n].Get(k), kMostRise * size_);
      least = std::min(least, Total(sum) / (kBins * size_));
    }
    return std::max(least, 1.0f);
  }

  float Unexplained(int frame, int bin) const {
    return residual_.power[frame][bin] - allowance_[frame][bin];
  }

  HWY_INLINE void Rescore(int n) { peaks_[n] = residual_.power[n].PeakOver(allowance_[n]); }

  int BestBin(int frame, int low, int high) const {
    int best = low;
    for (int k = low; k <= high; ++k) {
      if (Unexplained(frame, k) > Unexplained(frame, best)) best = k;
    }
    return best;
  }

  // Where two pulses on one frequency overlap, the peak holds both. The start of its ridge holds
  // only the first, so the seed is the first full frame there.
  void Seed(int frame, Pulse& p) {
    int bin = BestBin(frame, 0, kBins - 1);
    p.seed_frame = frame, p.seed_bin = bin;
    const float least = std::max(level_, kRidge * peaks_[frame]);
    // A chirp is not followed back to where a steady emitter hides a part of its signature.
    const float loudest = 4 * residual_.background->power()[bin];
    for (float later = peaks_[frame]; frame-- > 0;) {
      const int earlier = BestBin(frame, bin - 2, bin + 2);
      const float power = Unexplained(frame, earlier);
      if (power < least || std::abs(earlier - bin) > 1) break;
      if (residual_.background->power()[earlier] > loudest) break;
      bin = earlier;
      if (power > 0.7f * later) p.seed_frame = frame, p.seed_bin = Wrap(bin);
      later = power;
    }
    FirstSignature(p);
  }

  // (R^-1 + I / prior)^-1 R^-1 X in the seed's bin, which leaves out what steady emitters put into
  // X. The prior is the power that the seed would have on each element if nothing hid it, doubled.
  void FirstSignature(Pulse& p) {
    const Background& background = *residual_.background;
    const int lane = p.seed_bin % kLanes;
    Grow(solved_, size_);
    for (int m = 0; m < size_; ++m) {
      C sum = background.Adjoint(m, p.seed_bin - lane, residual_.Frame(p.seed_frame));
      solved_[m] = {sum.re[lane], sum.im[lane]};
    }
    Levels weights = {};
    weights.at[p.seed_bin] = 1;
    p.signature.assign(size_, 0);
    const double gain = size_ * background.mean_gain()[p.seed_bin];
    Solve(p, weights, gain / (2 * residual_.power[p.seed_frame][p.seed_bin]));
  }

  // Adds (F + loading I)^-1 (solved_ - loading h) to the signature h, and keeps the factor.
  HWY_NOINLINE void Solve(Pulse& p, const Levels& weights, double loading) {
    p.information.resize(Row(size_));
    for (int i = 0; i < size_; ++i) {
      solved_[i] -= loading * Exact(p.signature[i]);
      Exact* row = &p.information[Row(i)];
      for (int j = 0; j <= i; ++j) {
        const Bins& inverse = residual_.background->Inverse(i, j);
        C sum = Zero<float>();
        for (int k = 0; k < kBins; k += kLanes) sum = sum + inverse.Get(k) * weights.Get(k);
        row[j] = Total(sum);
      }
      row[i] = row[i].real() * (1 + kRounding) + loading;
    }
    p.factor = p.information;
    p.interferers = 0;
    for (int i = 0; i < size_; ++i) {
      const double diagonal = p.information[Row(i) + i].real();
      const double pivot = cholesky::FactorRow(p.factor.data(), i, kRounding * diagonal);
      p.interferers += pivot < kHidden * diagonal;
    }
    cholesky::Solve(p.factor.data(), size_, solved_.data());
    for (int i = 0; i < size_; ++i) p.signature[i] += Sample(solved_[i]);
    p.whitened.Whiten(*residual_.background, p.signature);
  }

  HWY_NOINLINE void FitSignature(Pulse& p) {
    const Waveform& w = p.waveform;
    const int first = w.first_frame(), frames = w.spectra.size();
    beam_.CoverFrames(first, w.last_frame());
    Bins *weighted = Grow(weighted_, frames), *sums = Grow(sums_, size_);
    Levels weights = {};
    // A bin with far less noise than the seed's lies past the edge of the receivers' filters, where
    // the model's skirts are wrong. And each sample is in two frames, hence the half.
    Levels caps;
    const Levels& usual_gain = residual_.background->mean_gain();
    for (int k = 0; k < kBins; k += kLanes) {
      caps.Put(k, Min(R(usual_gain[p.seed_bin]) / usual_gain.Get(k), 0.5f));
    }
    R energy = 0.0f;
    for (int n = 0; n < frames; ++n) {
      const Levels &heard = beam_.BeamSnr(first + n), &all = residual_.power[first + n];
      for (int k = 0; k < kBins; k += kLanes) {
        // A bin is weighted down where other directions hold more than noise and the seed's own
        // error could put there.
        R usual =
            MulAdd(heard.Get(k), 0.01f + 2.0f * size_ / residual_.power[p.seed_frame][p.seed_bin],
                   3.0f * size_);
        R trust = usual / Max(all.Get(k) - heard.Get(k), usual);
        C model = w.spectra[n].Get(k);
        R weight = trust * trust * caps.Get(k);
        weighted[n].Put(k, model * weight);
        weights.Put(k, MulAdd(Norm(model), weight, weights.Get(k)));
        energy = MulAdd(Norm(model) * caps.Get(k), beam_.gain.Get(k), energy);
      }
    }
    for (int m = 0; m < size_; ++m) {
      for (int k = 0; k < kBins; k += kLanes) {
        C sum = beam_.steered[m].Get(k) * -weights.Get(k);
        for (int n = 0; n < frames; ++n) {
          sum = ConjMulAdd(weighted[n].Get(k), residual_.Frame(first + n)[m].Get(k), sum);
        }
        sums[m].Put(k, sum);
      }
    }
    double power = 0;
    for (int m = 0; m < size_; ++m) {
      C sum = Zero<float>();
      for (int k = 0; k < kBins; k += kLanes) sum = sum + residual_.background->Adjoint(m, k, sums);
      solved_[m] = Total(sum);
      power += std::norm(p.signature[m]);
    }
    Solve(p, weights, size_ / power);

    R shift = 0.0f, total = 0.0f;
    for (int k = 0; k < kBins; k += kLanes) {
      R away = Ramp(k) * (1.0f / kBins) - float(w.freq);
      R weight = weights.Get(k) * beam_.gain.Get(k);
      shift = MulAdd(away - R(hn::Round(away.v)), weight, shift);
      total += weight;
      p.clear.Put(k, beam_.gain.Get(k) / (usual_gain.Get(k) * float(power)));
    }
    // A tone's skirts go all round the band, and tell nothing of where it is.
    const bool wide = w.bandwidth * w.width() > 2 && Total(total) > 0;
    p.steering_freq = WrapFreq(w.freq) + (wide ? Total(shift) / Total(total) : 0);
    p.snr = w.coded ? w.width() * w.power / beam_.noise : Total(energy);
    p.power = 0;
    for (const Sample& h : p.signature) p.power += std::norm(h) * w.power;
  }

  // A chirp that was not followed from a seed at its edge may be from a better one.
  void SeedInMiddle(Pulse& p) const {
    const Waveform& w = p.waveform;
    const int frame = (w.middle() + kHop / 2) / kHop;
    const Bins& spectrum = w.spectra[frame - w.first_frame()];
    float best = 0;
    for (int k = 0; k < kBins; ++k) {
      const float power = std::norm(spectrum[k]) * beam_.gain[k];
      if (power > std::max(best, level_)) best = power, p.seed_frame = frame, p.seed_bin = k;
    }
  }

  // A coded waveform is what the beam gave, so it gains from more passes, each with a better beam.
  bool Measure(Pulse& p, int passes) {
    for (int pass = 0; pass == 0 || (pass < passes && p.waveform.coded); ++pass) {
      beam_.Steer(p.whitened, p.seed_frame, p.seed_bin);
      if (!(beam_.noise > 0) || !fit_.Fit(p.seed_frame, p.seed_bin, p.waveform)) return false;
      FitSignature(p);
      if (p.waveform.coded) SeedInMiddle(p);
    }
    return p.snr > threshold_ && std::isfinite(p.snr + p.power);
  }

  // Takes the pulse out of the residual, or with a sign of -1 puts it back.
  HWY_NOINLINE void Subtract(Pulse& p, float sign) {
    const Waveform& w = p.waveform;
    const int frames = w.spectra.size();
    const auto& [steered, gain] = p.whitened;
    Grow(own_, frames), Grow(same_, frames), Grow(left_, frames);
    for (int i = 0; i < frames; ++i) {
      const int n = w.first_frame() + i;
      Bins* z = residual_.Frame(n);
      R left = 0.0f, all = kTiny<float>;
      for (int k = 0; k < kBins; k += kLanes) {
        C model = w.spectra[i].Get(k) * sign, along = Zero<float>();
        R power = 0.0f, own = Norm(model) * gain.Get(k);
        for (int m = 0; m < size_; ++m) {
          C rest = MulSub(steered[m].Get(k), model, z[m].Get(k));
          z[m].Put(k, rest);
          power += Norm(rest);
          along = ConjMulAdd(steered[m].Get(k), rest, along);
        }
        residual_.power[n].Put(k, power);
        own_[i].Put(k, own), same_[i].Put(k, Norm(along * InverseSqrt(gain.Get(k))));
        left += Min(power - float(size_), own) * Where(own > level_), all += own;
      }
      left_[i] = Total(left) / Total(all);
    }
    if (sign > 0) Allow(p);
    for (int i = 0; i < std::ssize(p.allowances); ++i) {
      const int n = w.first_frame() - 1 + i;
      if (n < 0 || n >= residual_.frames) continue;
      for (int k = 0; k < kBins; k += kLanes) {
        allowance_[n].Put(k, MulAdd(p.allowances[i].Get(k), sign, allowance_[n].Get(k)));
      }
      Rescore(n);
    }
    p.alive = sign > 0;
  }

  // What the pulse's echoes and the errors of its fit may leave in each cell, from the frame before
  // its first. That starts no other pulse.
  void Allow(Pulse& p) {
    const int frames = p.waveform.spectra.size(), body = 2 + kEchoFrames, end = frames - 2;
    float echoes = kRipple;
    if (body < end) {
      std::nth_element(&left_[body], &left_[(body + end) / 2], &left_[end]);
      echoes = std::clamp(kEchoSpread * left_[(body + end) / 2], kRipple, kEcho);
    }
    p.allowances.resize(frames + 1 + kEchoFrames);
    for (int i = -1; i < frames + kEchoFrames; ++i) {
      const bool inside = i >= body && i < end;
      const float shape = inside && !p.waveform.coded ? kDroop : kEdgeShape;
      for (int k = 0; k < kBins; k += kLanes) {
        R lately = 0.0f;
        for (int j = std::max(0, i - kEchoFrames); j <= std::min(frames - 1, i + 1); ++j) {
          lately = Max(lately, own_[j].Get(k));
        }
        R same = i >= 0 && i < frames ? Min(same_[i].Get(k), own_[i].Get(k) * shape) : 0.0f;
        p.allowances[i + 1].Put(k, MulAdd(lately, inside ? echoes : kEcho, same));
      }
    }
  }

  // Returns whether the fit has changed.
  bool Refit(Pulse& p) {
    const int start = p.waveform.start, end = p.waveform.end;
    const double snr = p.snr;
    Subtract(p, -1);
    if (Measure(p, 1)) Subtract(p, 1);
    return start != p.waveform.start || end != p.waveform.end ||
           !(std::abs(p.snr - snr) < 0.02 * snr);
  }

  // Whether the later pulse can have spoilt the fit of the earlier one.
  static bool Disturbs(const Pulse& later, const Pulse& earlier) {
    const Waveform &a = later.waveform, &b = earlier.waveform;
    if (a.start > b.end + kHop || b.start > a.end + kHop) return false;
    const double t = std::clamp<double>(a.middle(), b.start, b.end);
    const double near = 0.5 * (a.bandwidth + b.coded * b.bandwidth) + 3.0 / kBins;
    const bool shares_bins = std::abs(WrapFreq(a.freq - b.FreqAt(t))) < near;
    return later.power > kDisturbing * earlier.power && (shares_bins || b.coded);
  }

  int RidgeFrames(const Pulse& p) const {
    const float least = std::max(level_, kRidge * peaks_[p.seed_frame]);
    int n = p.seed_frame;
    while (n < residual_.frames && n <= p.seed_frame + kVisitFrames &&
           Unexplained(n, BestBin(n, p.seed_bin - 1, p.seed_bin + 1)) >= least)
      ++n;
    return n - p.seed_frame;
  }

  void Extract(int frame) {
    Pulse& p = Grow(pulses_, count_ + 1)[count_];
    Seed(frame, p);
    const int seed_frame = p.seed_frame, seed_bin = p.seed_bin;
    const float before = p.seed_power = Unexplained(seed_frame, seed_bin);
    if (IsVisit(p, false)) {
      visits.at[seed_bin] = std::max(visits[seed_bin], before);
    } else if (Measure(p, 3)) {
      Subtract(p, 1);
      for (int round = 0; round < 2 && beam_.frames_formed < refit_budget_; ++round) {
        bool changed = false;
        for (size_t i = 0; i < count_ && p.alive; ++i) {
          if (pulses_[i].alive && Disturbs(p, pulses_[i])) changed |= Refit(pulses_[i]);
        }
        if (!changed || !Refit(p)) break;
      }
      count_ += p.alive;
    }
    // A seed that no fit accounts for is not tried again.
    if (Unexplained(seed_frame, seed_bin) > 0.5f * before) {
      for (int k = seed_bin - 1; k <= seed_bin + 1; ++k) {
        allowance_[seed_frame].at[Wrap(k)] += std::max(0.0f, Unexplained(seed_frame, k));
      }
      Rescore(seed_frame);
    }
  }

  int size_;
  float level_ = 0, threshold_ = 0;
  Residual residual_;
  Beam beam_;
  WaveformFit fit_;
  std::vector<Levels> allowance_;  // residual power that starts no pulse
  std::vector<float> peaks_;       // of the power over that allowance, in each frame
  std::vector<Pulse> pulses_;      // the first `count_`; the others keep their memory
  size_t count_ = 0;
  int64_t refit_budget_ = 0;
  std::vector<Pulse*> found_;
  std::vector<Bins> weighted_, sums_;
  std::vector<Levels> own_, same_;  // a pulse's power, and what it leaves in its own direction
  std::vector<float> left_;         // the share of its power that it leaves in each frame
  std::vector<Exact> solved_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
