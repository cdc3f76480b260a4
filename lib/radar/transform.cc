// Highway compiles this file once for each target.

#include "radar/transform.h"

#include <algorithm>
#include <bit>
#include <vector>

#define HWY_TARGET_INCLUDE "radar/transform.cc"
#include "common/dispatch.h"

#include "common/fft-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

using radar::Sample;

constexpr size_t kLanes = kWidth<float>;
constexpr size_t kLine = 8;  // samples in a cache line

// A windowed FFT down each column of a matrix, whose result is written as a row.
class Columns {
 public:
  explicit Columns(std::span<const float> window)
      : window_(window), size_(window.size()), fft_(size_), points_(size_) {}

  // The strides are those from row to row, in samples.
  void Run(const Sample* in, size_t in_stride, size_t count, Sample* out, size_t out_stride) {
    Complex<float>* points = points_;
    for (size_t column = 0; column < count; column += kLanes) {
      for (size_t i = 0; i < size_; ++i) {
        const Sample* first = in + i * in_stride + column;
        // Rows lie too far apart for the processor's own prefetcher.
        if (column + 2 * kLine < count) __builtin_prefetch(first + 2 * kLine, 0, 2);
        Complex<float> x;
        hn::LoadInterleaved2(Tag<float>(), reinterpret_cast<const float*>(first), x.re.v, x.im.v);
        points[i] = x * window_[i];
      }
      fft_.Run(points, points, 1);
      Write(out + column * out_stride, out_stride);
    }
  }

 private:
  // Writes each lane to its row, with the bins in order.
  HWY_INLINE void Write(Sample* out, size_t stride) {
    Complex<float>* points = points_;
    for (size_t i = 0; i < size_; ++i) {
      hn::StoreInterleaved2(points[i].re.v, points[i].im.v, Tag<float>(),
                            reinterpret_cast<float*>(points + i));
    }
    for (size_t k = 0; k < size_; k += kLine) {
      const float* bins[kLine];
      for (size_t j = 0; j < kLine; ++j) {
        bins[j] = reinterpret_cast<const float*>(points + fft_.Place(k + j));
      }
      for (size_t lane = 0; lane < kLanes; ++lane) {
        float* line = reinterpret_cast<float*>(out + lane * stride + k);
        for (size_t j = 0; j < kLine; ++j) {
          hwy::CopyBytes<sizeof(Sample)>(bins[j] + 2 * lane, line + 2 * j);
        }
      }
    }
  }

  std::span<const float> window_;
  size_t size_;
  Fft<float> fft_;
  Buffer<Complex<float>> points_;
};

void RangeDoppler(const Sample* frame, size_t num_elements, std::span<const float> along,
                  std::span<const float> across, Sample* out) {
  const size_t rounds = along.size(), samples = across.size(), round = num_elements * samples;
  // Rows a power of two apart would all fall in the same few sets of the cache.
  const size_t padded = rounds + kLine;
  const Buffer<Sample> between(samples * padded);
  Columns doppler(along), range(across);
  for (size_t m = 0; m < num_elements; ++m) {
    doppler.Run(frame + m * samples, round, samples, between, padded);
    range.Run(between, padded, rounds, out + m * samples, round);
  }
}

// The compiler vectorises these two for each target.
void CombineRows(std::span<const Sample> weights, const Sample* rows, std::span<Sample> out) {
  for (const Sample weight : weights) {
    for (Sample& sum : out) sum += weight * *rows++;
  }
}

void SumElements(const radar::Spectra& spectra, float* power, Sample* blend) {
  const size_t count = 2 * spectra.columns;
  const float share = 1.0f / spectra.elements;
  std::vector<float> squares(count);
  float* sums = reinterpret_cast<float*>(blend);
  for (size_t row = 0; row < spectra.rows; ++row, power += count / 2, sums += count) {
    std::ranges::fill(squares, 0), std::fill_n(sums, count, 0);
    for (size_t m = 0; m < spectra.elements; ++m) {
      const float* parts = reinterpret_cast<const float*>(spectra.At(row, m));
      const float sign = std::popcount(m & m >> 1) % 2 ? -1 : 1;
      for (size_t i = 0; i < count; ++i)
        squares[i] += parts[i] * parts[i], sums[i] += sign * parts[i];
    }
    for (size_t i = 0; i < count / 2; ++i) power[i] = (squares[2 * i] + squares[2 * i + 1]) * share;
  }
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic {

void radar::Transform(const Sample* frame, size_t num_elements, std::span<const float> along,
                      std::span<const float> across, Sample* out) {
  AIEMUSIC_DISPATCH(RangeDoppler)(frame, num_elements, along, across, out);
}

void radar::Combine(std::span<const Sample> weights, const Sample* rows, std::span<Sample> out) {
  std::ranges::fill(out, 0);
  AIEMUSIC_DISPATCH(CombineRows)(weights, rows, out);
}

void radar::MeanPower(const Spectra& spectra, float* power, Sample* blend) {
  AIEMUSIC_DISPATCH(SumElements)(spectra, power, blend);
}

}  // namespace aiemusic
#endif
