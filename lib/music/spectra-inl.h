// The spectra of a few beams on a block of the corrected samples, with a snapshot in each lane.
//
// A block is short whatever the snapshot's length, which bounds the cost of all that reads it.

#if defined(AIEMUSIC_SPECTRA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SPECTRA_INL_H_
#undef AIEMUSIC_SPECTRA_INL_H_
#else
#define AIEMUSIC_SPECTRA_INL_H_
#endif

#include <bit>
#include <cmath>

#include "common/fft-inl.h"
#include "music/plan.h"
#include "receiver/receiver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// Of a power spectrum over frequency, in cycles a sample.
template <typename T>
struct Moments {
  Real<T> sum, first, second, squares;
  Complex<T> lag;  // the autocorrelation at one sample

  static HWY_INLINE Moments None() { return {T(0), T(0), T(0), T(0), Zero<T>()}; }

  HWY_INLINE void Add(const Moments& other, Real<T> weight) {
    sum = MulAdd(other.sum, weight, sum), first = MulAdd(other.first, weight, first);
    second = MulAdd(other.second, weight, second), lag = lag + other.lag * weight;
    squares = MulAdd(other.squares, weight * weight, squares);
  }

  // A narrow signal's mean is taken round the circle, since its leakage wraps at the band's edge.
  HWY_INLINE Mask<T> IsNarrow() const { return Norm(lag) > sum * sum * T(0.5); }

  Real<T> Centre() const {
    const Real<T> turns = Atan2(lag.im, lag.re) * T(0.5 / std::numbers::pi);
    return Select(IsNarrow(), turns, first / Max(sum, kTiny<T>));
  }

  Real<T> Variance() const {
    const Real<T> per_sum = Inverse(Max(sum, kTiny<T>)), mean = first * per_sum;
    const Real<T> round =
        (Real<T>(1) - Norm(lag * per_sum)) * T(0.25 / (std::numbers::pi * std::numbers::pi));
    return Max(Select(IsNarrow(), round, MulSub(mean, mean, second * per_sum)), T(0));
  }

  // How many bins the power is spread over.
  Real<T> Bins() const { return Max(sum * sum / Max(squares, kTiny<T> * kTiny<T>), T(1)); }
};

template <typename T>
class Spectra {
 public:
  static constexpr size_t kLanes = kWidth<T>;

  Spectra(const Plan& plan, size_t num_samples, size_t room)
      : plan_(plan),
        n_(plan.size),
        num_samples_(num_samples),
        length(std::min(num_samples, kBlockSamples)),
        bins(std::max<size_t>(std::bit_ceil(length), kLeastBins)),
        num_blocks((num_samples + length - 1) / length),
        fft(bins),
        window_(bins),
        places_(bins),
        phasors_(bins),
        frequencies_(bins),
        starts_(n_ * kLanes),
        staged_(n_ * kChunk),
        rows_(room * bins) {
    // Tukey's window, scaled so that a spectrum's bins add up to the waveform's power.
    double energy = 0, lagged = 0;
    for (size_t t = 0; t < length; ++t) {
      const double edge = std::min(t + 1, length - t) / (kTaper * (length + 1));
      window_[t] = edge < 1 ? 0.5 - 0.5 * std::cos(std::numbers::pi * edge) : 1;
      energy += window_[t] * window_[t], lagged += t ? window_[t] * window_[t - 1] : 0;
    }
    for (T& w : window_) w /= std::sqrt(energy * bins);
    window_variance = (1 - std::pow(lagged / energy, 2)) / std::pow(2 * std::numbers::pi, 2);
    const std::complex<double> step = std::polar(1.0, 2 * std::numbers::pi / bins);
    std::complex<double> phasor = -1;
    for (size_t f = 0; f < bins; ++f, phasor *= step) {
      places_[f] = fft.Place((f + bins / 2) % bins), phasors_[f] = phasor;
      frequencies_[f] = f ? T(f) / bins - T(0.5) : T(0);
    }
  }

  size_t BlockStart(size_t block) const {
    return num_blocks > 1 ? block * (num_samples_ - length) / (num_blocks - 1) : 0;
  }

  // Row k becomes the spectrum of the sum over elements m of conj(beams[k][m]) x[m].
  void Take(const Samples<T>& samples, size_t start, const Complex<T>* beams, size_t count) {
    for (size_t at = 0; at < n_ * kLanes; ++at) {
      const size_t lane = at % kLanes, offset = plan_.channels[at / kLanes] * samples.pitch[lane];
      starts_[at] = reinterpret_cast<const float*>(samples.rows[lane] + offset + start);
    }
    for (size_t t = 0; t < length; t += kChunk) {
      for (size_t m = 0; m < n_; ++m) Stage(samples, m, t, std::min(kChunk, length - t));
      for (size_t k = 0; k < count; ++k) Project(beams + k * n_, t, rows_ + k * bins + t);
    }
    for (size_t k = 0; k < count; ++k) {
      Complex<T>* row = rows_ + k * bins;
      std::fill(row + length, row + bins, Zero<T>());
      fft.Run(row, row, 1);
    }
  }

  // In these lanes, the samples become a block that is the sum of all blocks, so that it holds a
  // burst from anywhere. Rudin and Shapiro's signs let a tone of any frequency through.
  Samples<T> Folded(Samples<T> samples, size_t start, Mask<T> lanes) {
    const size_t m = plan_.num_elements;
    folded_.resize(kLanes * m * length);
    const Real<T> wanted = Where(lanes);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (!wanted[lane]) {
        samples.rows[lane] += start;
        continue;
      }
      std::complex<float>* block = &folded_[lane * m * length];
      for (size_t i = 0; i < n_; ++i) {
        const size_t channel = plan_.channels[i];
        const Complex<T> offset = samples.offset ? samples.offset[i] : Zero<T>();
        Fold(samples.rows[lane] + channel * samples.pitch[lane],
             std::complex<float>(offset.re[lane], offset.im[lane]), block + channel * length);
      }
      samples.rows[lane] = block, samples.pitch[lane] = length;
    }
    return samples;
  }

  // Bins ascend in frequency, from half the sample rate below the carrier.
  HWY_INLINE Complex<T>* Bin(size_t f) const { return rows_ + places_[f]; }

  // out[f - first] = the sum over the first `count` rows j of weights[j] times bin f of row j.
  template <size_t kAtOnce = kRegisters / 4>
  HWY_INLINE void Combine(const Complex<T>* weights, size_t count, size_t first, size_t end,
                          Complex<T>* HWY_RESTRICT out) const {
    for (; first + kAtOnce <= end; first += kAtOnce, out += kAtOnce) {
      const Complex<T>* from[kAtOnce];
      Complex<T> sums[kAtOnce];
#pragma GCC unroll 8
      for (size_t i = 0; i < kAtOnce; ++i) from[i] = Bin(first + i), sums[i] = Zero<T>();
      for (size_t j = 0; j < count; ++j) {
        Complex<T> weight = weights[j];
#pragma GCC unroll 8
        for (size_t i = 0; i < kAtOnce; ++i) sums[i] = MulAdd(weight, from[i][j * bins], sums[i]);
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < kAtOnce; ++i) out[i] = sums[i];
    }
    if constexpr (kAtOnce > 1) Combine<1>(weights, count, first, end, out);
  }

  HWY_INLINE void Add(Moments<T>& moments, size_t f, Real<T> power) const {
    const T frequency = frequencies_[f];
    moments.sum += power, moments.squares = MulAdd(power, power, moments.squares);
    moments.first = MulAdd(power, frequency, moments.first);
    moments.second = MulAdd(power, frequency * frequency, moments.second);
    moments.lag = {MulAdd(power, phasors_[f].real(), moments.lag.re),
                   MulAdd(power, phasors_[f].imag(), moments.lag.im)};
  }

  // Adds x conj(y) over some bins to the lower triangle of the first `count` rows' covariance.
  void AddCovariance(size_t first, size_t end, size_t count, Complex<T>* lower) const {
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        Real<T> rr = T(0), ii = T(0), ri = T(0), ir = T(0);
        for (size_t f = first; f < end; ++f) {
          const Complex<T>*x = Bin(f) + i * bins, *y = Bin(f) + j * bins;
          rr = MulAdd(x->re, y->re, rr), ii = MulAdd(x->im, y->im, ii);
          ri = MulAdd(x->re, y->im, ri), ir = MulAdd(x->im, y->re, ir);
        }
        lower[Row(i) + j] = lower[Row(i) + j] + Complex<T>{rr + ii, ir - ri};
      }
    }
  }

 private:
  static constexpr size_t kChunk = 16, kLeastBins = 16;
  static constexpr double kTaper = 0.15;  // of the block, at each end

  // Brings `count` corrected samples of one element into the lanes.
  HWY_INLINE void Stage(const Samples<T>& samples, size_t m, size_t start, size_t count) {
    Complex<T>* staged = staged_ + m * kChunk;
    Real<T>* parts = &staged->re;
    const float* const* starts = &starts_[m * kLanes];
    const auto from = [&](size_t lane) { return starts[lane] + 2 * start; };
    size_t at = 0;
    for (; at + kLanes <= 2 * count; at += kLanes) {
      Vec<T> rows[kLanes];
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) rows[lane] = LoadFloats<T>(from(lane) + at);
      Transpose<T>(rows);
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i) parts[at + i] = rows[i];
    }
    for (; at < 2 * kChunk; ++at) {
      parts[at] = T(0);
      for (size_t lane = 0; at < 2 * count && lane < kLanes; ++lane)
        parts[at].Set(lane, from(lane)[at]);
    }
    for (size_t t = 0; samples.offset && t < kChunk; ++t) staged[t] = staged[t] - samples.offset[m];
    for (size_t t = 0; samples.imbalance && t < kChunk; ++t) {
      staged[t] = ConjMulSub(staged[t], samples.imbalance[m], staged[t]);
    }
  }

  HWY_INLINE void Project(const Complex<T>* beam, size_t start, Complex<T>* out) const {
    constexpr size_t kAtOnce = kRegisters / 4;
    for (size_t t = 0; t < kChunk; t += kAtOnce) {
      Complex<T> sums[kAtOnce];
#pragma GCC unroll 8
      for (size_t i = 0; i < kAtOnce; ++i) sums[i] = Zero<T>();
      for (size_t m = 0; m < n_; ++m) {
        Complex<T> weight = beam[m];
#pragma GCC unroll 8
        for (size_t i = 0; i < kAtOnce; ++i) {
          sums[i] = ConjMulAdd(weight, staged_[m * kChunk + t + i], sums[i]);
        }
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < kAtOnce; ++i) out[t + i] = sums[i] * window_[start + t + i];
    }
  }

  // The offset stays in once, since `Stage` takes it out.
  void Fold(const std::complex<float>* x, std::complex<float> offset,
            std::complex<float>* out) const {
    constexpr Tag<float> d;
    const float scale = 1 / std::sqrt(float(num_blocks));
    const auto sign = [&](size_t block) {
      return std::popcount(block & block >> 1) % 2 ? -scale : scale;
    };
    float signs = 0;
    for (size_t block = 0; block < num_blocks; ++block) signs += sign(block);
    std::fill_n(out, length, offset * (1 - signs));
    for (size_t block = 0; block < num_blocks; ++block) {
      const float* from = reinterpret_cast<const float*>(x + BlockStart(block));
      float* to = reinterpret_cast<float*>(out);
      const Vec<float> weight = hn::Set(d, sign(block));
      for (size_t t = 0; t < 2 * length; t += kWidth<float>) {
        hn::StoreU(hn::MulAdd(hn::LoadU(d, from + t), weight, hn::LoadU(d, to + t)), d, to + t);
      }
    }
  }

  const Plan& plan_;
  const size_t n_, num_samples_;

 public:
  const size_t length, bins, num_blocks;
  T window_variance;  // the width that the window gives a tone
  Fft<T> fft;

 private:
  std::vector<T> window_;
  std::vector<uint32_t> places_;
  std::vector<std::complex<T>> phasors_;
  std::vector<T> frequencies_;  // of each bin, in cycles a sample
  std::vector<std::complex<float>> folded_;
  Buffer<const float*> starts_;  // of the block, for each element and lane
  Buffer<Complex<T>> staged_, rows_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
