// Highway compiles this file once for each target.

#include "beams/passes.h"

#include <algorithm>
#include <cmath>

#include "music/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "beams/passes.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::beams::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kTile = 256;  // samples: eight channels of them stay in the first cache
static_assert(kGlideSamples % kTile == 0);
constexpr size_t kLine = 8;           // samples in a cache line
constexpr double kLeastPivot = 3e-6;  // of the loudest channel: fifty times a float sum's error

// Sums the lower triangle a tile at a time, with I and Q apart and the samples in the lanes.
template <typename T>
class Summer {
 public:
  explicit Summer(size_t size)
      : size_(size),
        even_(size + size % 2),
        tile_(hwy::AllocateAligned<T>(even_ * 2 * kTile)),
        lanes_(hwy::AllocateAligned<T>(even_ * even_ * 2 * hn::Lanes(D()))) {
    std::fill(Row(size_), Row(even_), 0);
  }

  void Sum(Rows rows, size_t end, algebra::Matrix& out) {
    const size_t width = hn::Lanes(D());
    std::fill_n(lanes_.get(), even_ * even_ * 2 * width, 0);
    for (size_t begin = 0; begin < end; begin += kTile) {
      Load(rows, begin, std::min(kTile, end - begin));
      // Each of the first sums fetches a row of the next tile meanwhile.
      size_t m = begin + 2 * kTile <= end ? 0 : size_;
      for (size_t i = 0; i < even_; i += 2) {
        for (size_t j = 0; j <= i; j += 2, ++m) {
          AddFour(i, j, m < size_ ? rows[m] + begin + kTile : nullptr);
        }
      }
    }
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        double re = 0, im = 0;
        for (size_t lane = 0; lane < width; ++lane) {
          re += Lanes(i, j)[lane];
          im += Lanes(i, j)[width + lane];
        }
        out[j][i] = {re, -im};
        out[i][j] = {re, i == j ? 0 : im};
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;

  T* Row(size_t m) { return tile_.get() + m * 2 * kTile; }
  T* Lanes(size_t i, size_t j) { return lanes_.get() + (i * even_ + j) * 2 * hn::Lanes(D()); }

  void Load(Rows rows, size_t begin, size_t count) {
    for (size_t m = 0; m < size_; ++m) {
      const float* __restrict in = reinterpret_cast<const float*>(rows[m] + begin);
      T* __restrict row = Row(m);
      for (size_t n = 0; n < count; ++n) row[n] = in[2 * n], row[kTile + n] = in[2 * n + 1];
      for (size_t n = count; n < kTile; ++n) row[n] = row[kTile + n] = 0;
    }
    // A bad sample always sends its segment on to double precision.
    if constexpr (std::is_same_v<T, double>) {
      T total[kTile] = {};
      for (size_t m = 0; m < size_; ++m) {
        for (size_t n = 0; n < kTile; ++n) total[n] += Row(m)[n] + Row(m)[kTile + n];
      }
      for (size_t n = 0; n < count; ++n) {
        if (std::isfinite(total[n])) continue;
        for (size_t m = 0; m < size_; ++m) Row(m)[n] = Row(m)[kTile + n] = 0;
      }
    }
  }

  // Rows i and i + 1 against rows j and j + 1.
  HWY_INLINE void AddFour(size_t i, size_t j, const Sample* next) {
    const D d;
    const size_t width = hn::Lanes(d);
    hn::Vec<D> re[4], im[4];
    for (size_t k = 0; k < 4; ++k) re[k] = im[k] = hn::Zero(d);
    for (size_t n = 0; n < kTile; n += width) {
      for (size_t k = 0; next && k < width; k += kLine) __builtin_prefetch(next + n + k);
#pragma GCC unroll 4
      for (size_t k = 0; k < 4; ++k) {
        const T *a = Row(i + k / 2) + n, *b = Row(j + k % 2) + n;
        const auto a_re = hn::Load(d, a), a_im = hn::Load(d, a + kTile);
        const auto b_re = hn::Load(d, b), b_im = hn::Load(d, b + kTile);
        re[k] = hn::MulAdd(a_im, b_im, hn::MulAdd(a_re, b_re, re[k]));
        im[k] = hn::NegMulAdd(a_re, b_im, hn::MulAdd(a_im, b_re, im[k]));
      }
    }
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) {
      T* sum = Lanes(i + k / 2, j + k % 2);
      hn::Store(hn::Add(hn::Load(d, sum), re[k]), d, sum);
      hn::Store(hn::Add(hn::Load(d, sum + width), im[k]), d, sum + width);
    }
  }

  size_t size_, even_;
  hwy::AlignedFreeUniquePtr<T[]> tile_, lanes_;
};

// Whether each channel holds enough that the others cannot explain.
bool ResolvesNoise(algebra::Matrix sums) {
  double loudest = 0;
  for (size_t k = 0; k < sums.rows(); ++k) loudest = std::max(loudest, sums[k][k].real());
  return Factor(sums, kLeastPivot * loudest);
}

void SumProducts(Rows rows, size_t count, algebra::Matrix& sums) {
  Summer<float>(rows.size()).Sum(rows, count, sums);
  if (!ResolvesNoise(sums)) Summer<double>(rows.size()).Sum(rows, count, sums);
}

// The weights' path through one segment, for one beam.
struct Glide {
  const Sample *from, *to;
  float step;    // the share of the way that a sample takes
};

// From float `i` of the tile at sample `begin` on, the rows summed by the weights' real parts, and
// by their imaginary parts. I and Q stay interleaved. Returns where it stopped.
template <bool kGlides, class D>
HWY_INLINE size_t Weigh(D d, Rows rows, const Glide& glide, size_t begin, size_t i, size_t end,
                        float* by_real, float* by_imag) {
  constexpr size_t kParts = kGlides ? 4 : 2, kVectors = 8 / kParts;
  const size_t width = hn::Lanes(d);
  for (; i + kVectors * width <= end; i += kVectors * width) {
    hn::Vec<D> sums[8];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (size_t m = 0; m < rows.size(); ++m) {
      const float* in = reinterpret_cast<const float*>(rows[m] + begin) + i;
      const float parts[4] = {glide.to[m].real(), glide.to[m].imag(), glide.from[m].real(),
                              glide.from[m].imag()};
#pragma GCC unroll 8
      for (size_t k = 0; k < 8; ++k) {
        const auto x = hn::LoadU(d, in + k / kParts * width);
        sums[k] = hn::MulAdd(hn::Set(d, parts[k % kParts]), x, sums[k]);
      }
    }
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      const size_t at = i + v * width;
      auto* sum = sums + v * kParts;
      if constexpr (kGlides) {
        const int place = static_cast<int>(2 * (begin + 1) + at);
        const hn::RebindToSigned<D> whole;
        const auto index = hn::ShiftRight<1>(hn::Add(hn::Iota(whole, 0), hn::Set(whole, place)));
        const auto share = hn::Mul(hn::ConvertTo(d, index), hn::Set(d, glide.step));
        sum[0] = hn::MulAdd(share, hn::Sub(sum[0], sum[2]), sum[2]);
        sum[1] = hn::MulAdd(share, hn::Sub(sum[1], sum[3]), sum[3]);
      }
      hn::StoreU(sum[0], d, by_real + at);
      hn::StoreU(sum[1], d, by_imag + at);
    }
  }
  return i;
}

template <bool kGlides>
HWY_INLINE void WeighTile(Rows rows, const Glide& glide, size_t begin, size_t count, Sample* out) {
  float by_real[2 * kTile], by_imag[2 * kTile];
  const size_t end = 2 * count;
  const size_t i =
      Weigh<kGlides>(hn::ScalableTag<float>(), rows, glide, begin, 0, end, by_real, by_imag);
  Weigh<true>(hn::CappedTag<float, 1>(), rows, glide, begin, i, end, by_real, by_imag);
  float* __restrict parts = reinterpret_cast<float*>(out + begin);
  for (size_t n = 0; n < end; n += 2) {
    parts[n] = by_real[n] - by_imag[n + 1];
    parts[n + 1] = by_real[n + 1] + by_imag[n];
  }
}

void Combine(Rows rows, size_t count, const Sample* from, const Sample* to,
             std::span<Sample* const> out) {
  const float step = 1.0f / static_cast<float>(std::min(count, kGlideSamples));
  for (size_t begin = 0; begin < count; begin += kTile) {
    const size_t tile = std::min(kTile, count - begin);
    for (size_t beam = 0, at = 0; beam < out.size(); ++beam, at += rows.size()) {
      if (from != to && begin < kGlideSamples) {
        WeighTile<true>(rows, {from + at, to + at, step}, begin, tile, out[beam]);
      } else {
        WeighTile<false>(rows, {to + at, to + at, 0}, begin, tile, out[beam]);
      }
    }
  }
}

}  // namespace aiemusic::beams::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic::beams {

HWY_EXPORT(SumProducts);
HWY_EXPORT(Combine);

algebra::Matrix SumProducts(Rows rows, size_t count) {
  algebra::Matrix sums(rows.size(), rows.size());
  HWY_DYNAMIC_DISPATCH(SumProducts)(rows, count, sums);
  return sums;
}

void Combine(Rows rows, size_t count, const Sample* from, const Sample* to,
             std::span<Sample* const> out) {
  HWY_DYNAMIC_DISPATCH(Combine)(rows, count, from, to, out);
}

}  // namespace aiemusic::beams
#endif
