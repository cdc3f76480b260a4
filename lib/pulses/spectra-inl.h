// Short spectra, with bins in the SIMD lanes.
//
//   X[k] = sum over t of sin^2(pi t / 64) x[t] exp(-j 2 pi k t / 64),   t = 0 .. 63
//
// Windows half a length apart add up to 1, so inverse transforms add up to the samples.

#if defined(AIEMUSIC_PULSES_SPECTRA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_SPECTRA_INL_H_
#undef AIEMUSIC_PULSES_SPECTRA_INL_H_
#else
#define AIEMUSIC_PULSES_SPECTRA_INL_H_
#endif

#include <array>
#include <cmath>
#include <vector>

#include "common/fft-inl.h"
#include "pulses/finder.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

using R = Real<float>;
using C = Complex<float>;
using Exact = std::complex<double>;

inline constexpr int kLanes = kWidth<float>, kBins = kPulseBins, kHop = kBins / 2;
inline constexpr float kWindowEnergy = 3 * kBins / 8;  // a bin's noise over a sample's
inline constexpr double kPi = std::numbers::pi;

HWY_INLINE float Total(R a) { return LaneSum(a); }
HWY_INLINE Sample Total(C a) { return {Total(a.re), Total(a.im)}; }
HWY_INLINE R Ramp(float from) { return R(hn::Iota(Tag<float>(), 0)) + from; }
HWY_INLINE C Broadcast(Sample z) { return {z.real(), z.imag()}; }
HWY_INLINE C ReadSamples(const Sample* x) {
  C z;
  hn::LoadInterleaved2(Tag<float>(), reinterpret_cast<const float*>(x), z.re.v, z.im.v);
  return z;
}

HWY_INLINE void WriteSamples(C z, Sample* x) {
  hn::StoreInterleaved2(z.re.v, z.im.v, Tag<float>(), reinterpret_cast<float*>(x));
}

// Bins go round: the last is beside the first.
constexpr int Wrap(int bin) { return bin & (kBins - 1); }
// The same frequency, from -0.5 to 0.5.
inline double WrapFreq(double freq) { return freq - std::floor(freq + 0.5); }

struct alignas(64) Levels {
  float at[kBins];

  HWY_INLINE R Get(int k) const { return Read(at + k); }
  HWY_INLINE void Put(int k, R value) { Write(value, at + k); }
  float operator[](int bin) const { return at[Wrap(bin)]; }
  HWY_INLINE float PeakOver(const Levels& floor) const {
    R top = 0.0f;
    for (int k = 0; k < kBins; k += kLanes) top = Max(top, Get(k) - floor.Get(k));
    return LaneMax(top);
  }
};

struct alignas(64) Bins {
  float re[kBins], im[kBins];

  HWY_INLINE C Get(int k) const { return {Read(re + k), Read(im + k)}; }
  HWY_INLINE void Put(int k, C value) { Write(value.re, re + k), Write(value.im, im + k); }
  Sample operator[](int bin) const { return {re[Wrap(bin)], im[Wrap(bin)]}; }
};

// Frames come one at a time, so the lanes hold the columns of an 8 x 8 FFT: butterflies down the
// columns, twiddles, a transpose, and butterflies again. Vectors of 16 lanes take two at once.
class Transform {
 public:
  Transform() {
    for (int t = 0; t < kBins; ++t) {
      for (int side = 0; side < 2; ++side) {
        windows_[t / 8].at[side * 8 + t % 8] = std::pow(std::sin(kPi * t / kBins), 2);
        twiddles_[t / 8].re[side * 8 + t % 8] = std::cos(2 * kPi * (t / 8) * (t % 8) / kBins);
        twiddles_[t / 8].im[side * 8 + t % 8] = -std::sin(2 * kPi * (t / 8) * (t % 8) / kBins);
      }
    }
  }

  // Of `count` rows of samples.
  HWY_NOINLINE void Forward(const Sample* const* x, int count, Bins* out) const {
    Run<false>(count, out, [&](int first, int last, int row, int column) HWY_ATTR {
      return ReadSides(x[first] + 8 * row + column, x[last] + 8 * row + column) *
             windows_[row].Get(column);
    });
  }

  // Of `count` frames of one stream, from these samples on.
  HWY_NOINLINE void Forward(const float* re, const float* im, int count, Bins* out) const {
    Run<false>(count, out, [&](int first, int last, int row, int column) HWY_ATTR {
      const int a = first * kHop + 8 * row + column, b = a + (last - first) * kHop;
      return C{ReadSides(re + a, re + b), ReadSides(im + a, im + b)} * windows_[row].Get(column);
    });
  }

  // The windowed samples, times kBins.
  HWY_INLINE void Inverse(const Bins* in, int count, Bins* out) const {
    Unwindowed<true>(in, count, out);
  }

  // With no window. `out` may be `in`.
  template <bool kInverse>
  HWY_NOINLINE void Unwindowed(const Bins* in, int count, Bins* out) const {
    Run<kInverse>(count, out, [in](int first, int last, int row, int column) HWY_ATTR {
      const int at = 8 * row + column;
      return C{ReadSides(in[first].re + at, in[last].re + at),
               ReadSides(in[first].im + at, in[last].im + at)};
    });
  }

 private:
  // `read` gives a vector of a row, from a column on, of two transforms side by side.
  template <bool kInverse, typename Reader>
  HWY_INLINE void Run(int count, Bins* out, const Reader& read) const {
    for (int first = 0; first < count; first += kSides) {
      const int last = std::min(first + kSides, count) - 1;
      // Exchanging the real and imaginary parts, before and after, gives the inverse.
      const auto re = [](auto& bins) HWY_ATTR { return kInverse ? bins.im : bins.re; };
      const auto im = [](auto& bins) HWY_ATTR { return kInverse ? bins.re : bins.im; };
      R u[kParts][8], v[kParts][8];
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        const auto load = [&](size_t row, Vec<float>& a, Vec<float>& b) HWY_ATTR {
          C z = read(first, last, row, part * kLanes);
          a = (kInverse ? z.im : z.re).v, b = (kInverse ? z.re : z.im).v;
        };
        Vec<float> a[8], b[8];
        Butterfly<8>(load, a, b);
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row) {
          C z{a[row], b[row]};
          if (row) z = z * twiddles_[row].Get(part * kLanes);
          u[part][row] = z.re, v[part][row] = z.im;
        }
      }
      Transpose8(u), Transpose8(v);
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        const auto load = [&](size_t row, Vec<float>& a, Vec<float>& b)
                              HWY_ATTR { a = u[part][row].v, b = v[part][row].v; };
        Vec<float> a[8], b[8];
        Butterfly<8>(load, a, b);
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row) {
          const int at = 8 * row + part * kLanes;
          WriteSides(a[row], re(out[first]) + at, re(out[last]) + at);
          WriteSides(b[row], im(out[first]) + at, im(out[last]) + at);
        }
      }
    }
  }

  // How many transforms lie side by side in a vector, and how many vectors make a row of one.
  static constexpr int kSides = kLanes > 8 ? 2 : 1, kParts = kLanes < 8 ? 8 / kLanes : 1;
  static constexpr Tag<float> d{};

  static HWY_INLINE Vec<float> ReadSides(const float* a, [[maybe_unused]] const float* b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const hn::Half<Tag<float>> half;
    return hn::Combine(d, hn::LoadU(half, b), hn::LoadU(half, a));
#else
    return hn::LoadU(d, a);
#endif
  }

  static HWY_INLINE C ReadSides(const Sample* a, [[maybe_unused]] const Sample* b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const R low = Read(reinterpret_cast<const float*>(a)),
            high = Read(reinterpret_cast<const float*>(b));
    return {hn::ConcatEven(d, high.v, low.v), hn::ConcatOdd(d, high.v, low.v)};
#else
    return ReadSamples(a);
#endif
  }

  static HWY_INLINE void WriteSides(Vec<float> both, float* a, [[maybe_unused]] float* b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const hn::Half<Tag<float>> half;
    hn::Store(hn::LowerHalf(half, both), half, a), hn::Store(hn::UpperHalf(half, both), half, b);
#else
    hn::Store(both, d, a);
#endif
  }

  // Transposes each block of 4 x 4, and exchanges the two blocks off the diagonal.
  static HWY_INLINE void Transpose8(R (&rows)[kParts][8]) {
#if HWY_TARGET == HWY_SCALAR
    for (int i = 0; i < 8; ++i) {
      for (int j = 0; j < i; ++j) std::swap(rows[i][j], rows[j][i]);
    }
#else
#pragma GCC unroll 4
    for (int block = 0; block < 2 * kParts; ++block) {
      R* r = rows[block / 2] + block % 2 * 4;
      const auto a = hn::InterleaveLower(d, r[0].v, r[2].v),
                 b = hn::InterleaveUpper(d, r[0].v, r[2].v);
      const auto c = hn::InterleaveLower(d, r[1].v, r[3].v),
                 e = hn::InterleaveUpper(d, r[1].v, r[3].v);
      r[0] = hn::InterleaveLower(d, a, c), r[1] = hn::InterleaveUpper(d, a, c);
      r[2] = hn::InterleaveLower(d, b, e), r[3] = hn::InterleaveUpper(d, b, e);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      R &upper = rows[kParts - 1][i], &lower = rows[0][i + 4];
      const auto a = upper.v, b = lower.v;
      upper = kParts > 1 ? b : hn::OddEvenBlocks(hn::SwapAdjacentBlocks(b), a);
      lower = kParts > 1 ? a : hn::OddEvenBlocks(b, hn::SwapAdjacentBlocks(a));
    }
#endif
  }

  Levels windows_[8];  // each row's, twice over
  Bins twiddles_[8];   // likewise
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
