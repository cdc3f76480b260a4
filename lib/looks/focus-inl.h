// Rewrites a snapshot as if every signal were at the carrier, and every channel on time:
// y(f) = x(f) + (A(0) - A(f)) s(f), for the paths and signals that `PathFit` finds.
//
// The ends of the snapshot and the edges of the band are faded first, and the ends cropped
// afterwards, since a delay across either would wrap round.

#if defined(AIEMUSIC_LOOKS_FOCUS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LOOKS_FOCUS_INL_H_
#undef AIEMUSIC_LOOKS_FOCUS_INL_H_
#else
#define AIEMUSIC_LOOKS_FOCUS_INL_H_
#endif

#include "looks/paths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class Focuser {
 public:
  Focuser(const looks::Antennas& antennas, size_t num_samples, const looks::Focusing& out)
      : antennas_(antennas),
        out_(out),
        size_(antennas.channels.size()),
        rows_(std::bit_ceil(
                  std::max<size_t>(num_samples, PathFit::kGroup * std::max<size_t>(kLanes, 8))) /
              kLanes),
        waves_(antennas, num_samples, rows_),
        fourier_(rows_),
        fit_(antennas, rows_, num_samples, out.max_paths),
        window_(rows_),
        gate_(rows_),
        tapers_(2 * rows_),
        filter_(rows_ * size_),
        product_(rows_) {
    for (size_t m = 0; m < size_; ++m) calibrated_ |= antennas.skews[m] || antennas.gains[m] != 1.0;
    const float edges[] = {out.edge, std::min(out.edge, antennas.limits.narrow_edge)};
    for (size_t row = 0; row < rows_; ++row) {
      const Reals t = Counting(row * kLanes), f = fit_.Frequency(row);
      // Alternating signs put the band's lower edge in bin 0.
      const Reals signs = Select(Phasor(Counting(row % 2 * kLanes) * 0.5f).re > 0.0f, 1.0f, -1.0f);
      const Reals inside = Min(t + 0.5f, Reals(num_samples - 0.5f) - t);
      window_[row] = Fade(inside / out.ramp) * signs;
      gate_[row] =
          Fade((Reals(0.85f * out.guard) - inside) / (0.25f * out.guard)) / float(rows_ * kLanes);
      for (size_t i = 0; i < 2; ++i)
        tapers_[i * rows_ + row] = Fade((Reals(0.5f) - Abs(f)) / edges[i]);
      for (size_t m = 0; m < size_; ++m) {
        filter_[row * size_ + m] =
            Phasor(f * float(antennas.skews[m])) * Splat<float>(1.0 / antennas.gains[m]);
      }
    }
    for (size_t row = 0; row < rows_; ++row) window_energy_ += Total(window_[row] * window_[row]);
  }

  // `next` is the snapshot to fetch from memory meanwhile.
  void Run(const looks::Sample* x, const looks::Sample* next, size_t index) {
    const size_t n = waves_.num_samples, kept = n - 2 * out_.guard, all = antennas_.num_elements;
    looks::Sample* y = out_.y + index * all * kept;
    double* channel_power = out_.channel_power + index * all;
    out_.at_edge[index] = false;
    const bool usable = waves_.Load(x);
    if (!usable || size_ < all) {
      for (size_t m = 0; m < all; ++m) {
        std::copy_n(x + m * n + out_.guard, kept, y + m * kept);
        double energy = 0;
        for (size_t t = 0; t < n; ++t) energy += std::norm(std::complex<double>(x[m * n + t]));
        channel_power[m] = energy / n;
        if (!std::isfinite(energy)) y[m * kept] = NAN;  // even if it lay in the ends
      }
      if (!usable) return;
    }
    const double unscale = 1 / double{waves_.scale};
    for (size_t m = 0; m < size_; ++m) {
      channel_power[antennas_.channels[m]] = waves_.energy[m] * unscale * unscale / n;
    }
    const double restore = Analyse(out_.at_edge[index]) * unscale;
    if (out_.max_paths) {
      const double leak = out_.leak * fit_.Start();
      fit_.Extend(leak, out_.careful);
      if (out_.careful && fit_.count) {
        ClearEnds();
        fit_.Descend();
        fit_.Extend(leak * antennas_.limits.cleared_leak, true);
      }
      Describe(out_.paths + index * out_.max_paths, restore);
    }
    Synthesise(restore, y, kept, next);
  }

 private:
  static constexpr size_t kFetched = 256;  // samples of a row; the hardware follows longer ones

  // sin^2, from 0 at t <= 0 to 1 at t >= 1.
  static HWY_INLINE Reals Fade(Reals t) {
    const Reals sine = Phasor(Min(Max(t, 0.0f), 1.0f) * 0.25f).im;
    return sine * sine;
  }

  // Fills the fit's bins. Returns the factor that gives back the power which the taper took.
  double Analyse(bool& at_edge) {
    for (size_t m = 0; m < size_; ++m) {
      fourier_.Forward(waves_[m], window_, fit_.bins + m, size_);
    }
    Reals whole = 0.0f, left[2] = {0.0f, 0.0f};
    for (size_t row = 0; row < rows_; ++row) {
      Reals energy = 0.0f;
      for (size_t m = 0; m < size_; ++m) energy += Norm(fit_.bins[row * size_ + m]);
      whole += energy;
      for (size_t i = 0; i < 2; ++i)
        left[i] += energy * tapers_[i * rows_ + row] * tapers_[i * rows_ + row];
    }
    at_edge = Total(left[0]) < Total(whole) / 2;  // the signal is, so fade less of it
    for (size_t row = 0; row < rows_; ++row) {
      const Reals taper = tapers_[at_edge * rows_ + row];
      for (size_t i = row * size_, end = i + size_; i < end; ++i) {
        fit_.bins[i] = fit_.bins[i] * taper;
        if (calibrated_) fit_.bins[i] = fit_.bins[i] * filter_[i];
      }
    }
    return std::sqrt(Total(whole) / (Total(left[at_edge]) + 1e-30));
  }

  // Takes the residual out of the bins within the guards, where the strong paths leak.
  void ClearEnds() {
    for (size_t m = 0; m < size_; ++m) {
      for (size_t row = 0; row < rows_; ++row) product_[row] = fit_.residual[row * size_ + m];
      fourier_.Inverse(product_, waves_[m]);
      fourier_.Forward(waves_[m], gate_, product_, 1);
      for (size_t row = 0, i = m; row < rows_; ++row, i += size_)
        fit_.bins[i] = fit_.bins[i] - product_[row];
    }
  }

  HWY_INLINE Lanes Signal(size_t row, size_t k) const {
    return fit_.signals[row * out_.max_paths + k];
  }

  void Describe(looks::Path* paths, double restore) {
    double energy[PathFit::kMaxPaths];
    for (size_t k = 0; k < fit_.count; ++k) {
      Reals sums[3] = {0.0f, 0.0f, 0.0f};
      for (size_t row = 0; row < rows_; ++row) {
        const Reals power = Norm(Signal(row, k)), f = fit_.Frequency(row);
        sums[0] += power, sums[1] += power * f, sums[2] += power * f * f;
      }
      energy[k] = Total(sums[0]) + 1e-30;
      const auto [u, variance] = fit_.Refined(k);
      looks::Path& path = paths[k];
      std::copy_n(u.begin(), 3, path.u);
      path.power_db =
          10 * std::log10(energy[k] * restore * restore / (rows_ * kLanes * window_energy_));
      path.evidence = fit_.evidence[k];
      path.variance = variance;
      path.centre = Total(sums[1]) / energy[k];
      path.width = std::sqrt(std::max(0.0, Total(sums[2]) / energy[k] - path.centre * path.centre));
    }
    for (size_t k = 0; k < fit_.count; ++k) {
      for (size_t l = 0; l < fit_.count; ++l) {
        if (energy[l] <= energy[k]) continue;
        paths[k].coherence =
            std::max<float>(paths[k].coherence, BestMatch(k, l) / (energy[k] * energy[l]));
      }
    }
  }

  // The largest squared cross-correlation of two paths' signals.
  float BestMatch(size_t k, size_t l) {
    for (size_t row = 0; row < rows_; ++row) product_[row] = Signal(row, k) * Conj(Signal(row, l));
    fourier_.Inverse(product_, waves_[0]);
    Reals best = 0.0f;
    for (size_t row = 0; row < rows_; ++row) best = Max(best, Norm(waves_[0][row]));
    return Peak(best);
  }

  // Channel m's residual, with the paths added back as they would be at the carrier.
  void Resteer(size_t m, Lanes* bins) const {
    const Lanes *from = (out_.max_paths ? fit_.residual : fit_.bins) + m, *signals = fit_.signals;
    const size_t size = size_, rows = rows_, stride = out_.max_paths;
    Lanes a[PathFit::kMaxPaths];
    const size_t count = fit_.count;
    for (size_t k = 0; k < count; ++k) {
      a[k] = Phasor(Reals(float(fit_.Along(m, fit_.u[k])))) * Splat<float>(fit_.gains[m]);
    }
    for (size_t row = 0; row < rows; row += 2) {
      Lanes even = from[row * size], odd = from[(row + 1) * size];
      for (size_t k = 0; k < count; ++k) {
        even = MulAdd(a[k], signals[row * stride + k], even);
        odd = MulAdd(a[k], signals[(row + 1) * stride + k], odd);
      }
      bins[row] = even, bins[row + 1] = odd;
    }
  }

  void Synthesise(double restore, looks::Sample* y, size_t kept, const looks::Sample* next) {
    looks::Sample* whole = reinterpret_cast<looks::Sample*>(&product_[0]);
    const size_t rows = rows_;
    for (size_t m = 0; m < size_; ++m) {
      const size_t n = waves_.num_samples;
      for (size_t t = 0; t < std::min(n, kFetched); t += 8)
        __builtin_prefetch(next + antennas_.channels[m] * n + t, 0, 2);
      Lanes* time = waves_[m];
      Resteer(m, product_);
      fourier_.Inverse(product_, time);
      // The shift of half the band stays in: it changes no covariance.
      Lanes factor = Splat<float>(antennas_.gains[m] * (restore / (rows * kLanes)));
      looks::Sample* to = y + antennas_.channels[m] * kept;
      const bool in_step = out_.guard % kLanes == 0;  // so that no second copy is needed
      if (in_step) time += out_.guard / kLanes;
      for (size_t t = 0, end = in_step ? kept : rows * kLanes; t < end; t += kLanes) {
        StoreSamples(time[t / kLanes] * factor, in_step ? to : whole, t, end);
      }
      if (!in_step) std::copy_n(whole + out_.guard, kept, to);
    }
  }

  const looks::Antennas& antennas_;
  const looks::Focusing& out_;
  const size_t size_, rows_;
  Waves waves_;
  Fourier fourier_;
  PathFit fit_;
  Buffer<Reals> window_, gate_, tapers_;
  Buffer<Lanes> filter_, product_;
  double window_energy_ = 0;
  bool calibrated_ = false;  // or `filter_` is all ones
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
