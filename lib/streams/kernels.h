// The SIMD kernels of the stream stages. Each runs on the widest instruction set that the CPU has.

#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace aiemusic::streams {

using Sample = std::complex<float>;
using Rows = std::span<const Sample* const>;  // a pointer for each channel

// out[n] = the sum over t of taps[t] x[n + t], for n < count.
void Correlate(std::span<const Sample> taps, const Sample* x, size_t count, Sample* out);

// Moves a band to 0 Hz, filters and decimates: y = lowpass(x[n] exp(-j 2 pi turns n)), kept at
// n = first + skip, first + skip + step, ... No output depends on how the input is cut.
class BandFilter {
 public:
  struct Design {
    size_t num_channels, step, skip;
    int64_t first;                     // the number of the first sample
    double turns;                      // of the band's centre, a sample
    std::span<const float> taps;       // of a symmetric FIR filter, skip + 1 at most; or
    std::span<const double> sections;  // of an IIR filter: b0 b1 b2 1 a1 a2 for each
  };

  static std::unique_ptr<BandFilter> Make(const Design& design);
  virtual ~BandFilter() = default;

  // How many outputs `count` more samples will give.
  virtual size_t Outputs(size_t count) const = 0;
  // out: channels x Outputs(count). An IIR filter takes a sample that is not finite as zero, and
  // gives NaN in that channel's next output.
  virtual void Feed(Rows x, size_t count, Sample* out) = 0;
};

// A polyphase filter bank of K sub-bands, K / 2 at 0 Hz:
//   y[k][f] = the sum over t of taps[t] x[f K + t] exp(-j 2 pi (k - K / 2) t / K).
// A sub-band of a snapshot is kept unless it is plainly noise: the mean squared coherence of its
// channels with the first is under `least_coherence`, and their powers are within a factor of two.
// The loudest is always kept.
struct Bank {
  static constexpr size_t kTapsEach = 8;

  size_t num_subbands, num_elements, num_frames;
  std::span<const float> taps;       // kTapsEach * num_subbands
  std::span<const size_t> delays;    // where each element's samples start
  std::span<const size_t> channels;  // those that are tested for a signal
  float least_coherence;
};

// x: batch x elements x num_samples. narrow: subbands x batch x elements x frames, with each
// sub-band's kept snapshots first. kept: subbands x batch. loudest: batch.
void Split(const Bank& bank, const Sample* x, size_t batch, size_t num_samples, Sample* narrow,
           bool* kept, int64_t* loudest);

// Lengths in the next two are multiples of this.
inline constexpr size_t kLevelStep = 16;

// The largest I or Q, in magnitude, and the sum, of each of `count` segments of `length` samples.
void Levels(const Sample* x, size_t count, size_t length, float* peaks, Sample* sums);

// x = y - imbalance conj(y), where y = x - offset. A zero stands for a lost sample, and stays.
void Balance(Sample* x, size_t count, Sample offset, Sample imbalance);

}  // namespace aiemusic::streams
