// The cells of one look: a Hann-windowed spectrum of each element in each frame.
//
// A cell keeps the upper 16 bits of each float. That halves the traffic to memory, which sets the
// speed, and the rounding stays 55 dB under the cell's own power.

#if defined(AIEMUSIC_SURVEY_SPECTROGRAM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_SPECTROGRAM_INL_H_
#undef AIEMUSIC_SURVEY_SPECTROGRAM_INL_H_
#else
#define AIEMUSIC_SURVEY_SPECTROGRAM_INL_H_
#endif

#include "common/fft-inl.h"
#include "survey/segmenter.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

using R = Real<float>;
using C = Complex<float>;
using Sample = std::complex<float>;

inline constexpr int kLanes = kWidth<float>;

class Spectrogram {
  using Bits = Tag<uint32_t>;
  static constexpr uint32_t kUpperHalf = 0xffff0000;

 public:
  Spectrogram(const LookShape& shape, uint32_t* cells)
      : shape_(shape),
        rows_(shape.num_bins / kLanes),
        cells_(cells),
        down_(rows_),
        window_(rows_),
        twiddles_(rows_),
        points_(rows_),
        powers_(rows_),
        levels_(rows_) {
    // With this scale, white noise has the same power in a cell as in a sample.
    const float scale = std::sqrt(8.0f / 3 / shape.num_bins), step = 1.0f / shape.num_bins;
    const R lane = hn::Iota(Tag<float>(), 0);
    for (int i = 0; i < rows_; ++i) {
      window_[i] = (R(1.0f) - Phasor<float>((lane + i * kLanes) * step).re) * (scale / 2);
      twiddles_[i] = Phasor<float>(lane * (-step * i));
    }
  }

  // A frame of one element, in two halves.
  using Halves = std::array<const Sample*, 2>;

  // Transforms it, and meanwhile fetches the `next`. Elements and frames come in order. Bin
  // `num_bins / 2` is at 0 Hz.
  //
  // The lanes hold interleaved subsequences, so one FFT runs down the rows and a short one across.
  HWY_NOINLINE void Add(int frame, int element, Halves x, Halves next) {
    // The stores could change any member, as far as the compiler knows.
    const size_t rows = rows_, half = rows / 2, row_cells = shape_.bin_cells() * kLanes;
    C *const points = points_, *const twiddles = twiddles_;
    R *const powers = powers_, *const window = window_, largest = 0.0f;
    uint32_t* const cells = At(frame, element, 0);
    for (size_t i = 0; i < half; ++i) {
      C early, late;
      hn::LoadInterleaved2(Tag<float>(), Floats(x[0] + i * kLanes), early.re.v, early.im.v);
      hn::LoadInterleaved2(Tag<float>(), Floats(x[1] + i * kLanes), late.re.v, late.im.v);
      points[i] = early = early * window[i], points[half + i] = late = late * window[half + i];
      largest =
          Max(largest, Max(Max(Abs(early.re), Abs(early.im)), Max(Abs(late.re), Abs(late.im))));
    }
    largest_ = std::max(frame || element ? largest_ : 0, LaneMax(largest));
    if (!element) std::fill_n(powers, rows, R(0.0f));
    down_.Run(points, points, 1);
    for (size_t first = 0; first < rows; first += kLanes) {
      Vec<float> re[kLanes], im[kLanes];
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i) {
        for (const Sample* ahead : next) __builtin_prefetch(ahead + (first + i) * kLanes / 2, 0, 2);
        const C z = points[down_.Place(first + i)] * twiddles[first + i];
        re[i] = z.re.v, im[i] = z.im.v;
      }
      Transpose<float>(re), Transpose<float>(im);
      Across(re, im, [&](size_t i, C z) HWY_ATTR {
        const size_t row = ((first + i * rows) / kLanes) ^ half;
        Store(z, cells + row * row_cells);
        powers[row] = MulAdd(z.re, z.re, MulAdd(z.im, z.im, powers[row]));
      });
    }
    if (element + 1 < shape_.num_elements) return;
    for (int i = 0; i < rows_; ++i) {
      const Levels last = frame ? levels_[i] : Levels{0.0f, 0.0f, 0.0f};
      const R power = powers_[i];
      levels_[i] = {last.total + power, Max(last.peak, (power + last.latest) * 0.5f), power};
    }
  }

  // Brings the cells to where their fourth powers fit in a float, whatever the samples' units.
  float Scale() const { return std::ldexp(1.0f, -std::clamp(std::ilogb(largest_), -100, 100)); }

  // The cells of `kLanes` bins, from a multiple of that on.
  HWY_INLINE C Get(int frame, int element, int bin) const {
    return Unpack(Packed(frame, element, bin));
  }

  // The same bins' cells, still packed, with the frames from `first` on in the lanes.
  HWY_INLINE void GetAcross(int first, int end, int element, int bin,
                            Vec<float> (&cells)[kLanes]) const {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) cells[i] = Packed(std::min(first + i, end - 1), element, bin);
    Transpose<float>(cells);
  }

  // The memory of so many frames of a vector of bins, which need not exist.
  Lookahead Ahead(int frame, int bin, int num_frames) const {
    if (bin >= shape_.num_bins || frame >= shape_.num_frames) return {};
    const int end = std::min(frame + num_frames, shape_.num_frames);
    return {reinterpret_cast<char*>(At(frame, 0, bin)), reinterpret_cast<char*>(At(end, 0, bin))};
  }

  static HWY_INLINE C Unpack(Vec<float> cells) {
    const auto bits = hn::BitCast(Bits(), cells);
    return {hn::BitCast(Tag<float>(), hn::And(bits, hn::Set(Bits(), kUpperHalf))),
            hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(bits))};
  }

  // A bin's power summed over the look and the elements, and its greatest mean in two frames
  // running.
  float total(int bin) const { return levels_[bin / kLanes].total[bin % kLanes]; }
  float peak(int bin) const { return levels_[bin / kLanes].peak[bin % kLanes]; }

  HWY_INLINE void Put(int frame, int element, int bin, C z) { Store(z, At(frame, element, bin)); }

 private:
  struct Levels {
    R total, peak, latest;
  };

  static const float* Floats(const Sample* x) { return reinterpret_cast<const float*>(x); }

  static HWY_INLINE void Store(C z, uint32_t* cells) {
    const auto half_step = hn::Set(Bits(), 0x8000);
    const auto re = hn::Add(hn::BitCast(Bits(), z.re.v), half_step);
    const auto im = hn::Add(hn::BitCast(Bits(), z.im.v), half_step);
    const auto both = hn::Or(hn::And(re, hn::Set(Bits(), kUpperHalf)), hn::ShiftRight<16>(im));
    // The cells are scattered, and not read until the look ends, so they go round the cache.
    hn::Stream(both, Bits(), cells);
  }

  // Calls `use(k, X[k])` for each bin of the transform of `kLanes` points, which fits the
  // registers.
  template <typename Use>
  static HWY_INLINE void Across(const Vec<float>* re, const Vec<float>* im, const Use& use) {
    constexpr int kPart = std::min(kLanes, 8), kParts = kLanes / kPart;
    const auto load = [&](size_t t, Vec<float>& u, Vec<float>& v)
                          HWY_ATTR { u = re[t], v = im[t]; };
    Vec<float> even_re[kPart], even_im[kPart], odd_re[kPart], odd_im[kPart];
    Butterfly<kPart, 0, kParts>(load, even_re, even_im);
    if constexpr (kParts == 2) Butterfly<kPart, 1, kParts>(load, odd_re, odd_im);
#pragma GCC unroll 8
    for (int k = 0; k < kPart; ++k) {
      const C even{even_re[k], even_im[k]};
      if constexpr (kParts == 2) {
        const C odd =
            C{odd_re[k], odd_im[k]} * Splat<float>(std::polar(1.0, -std::numbers::pi * k / 8));
        use(k, even + odd), use(k + kPart, even - odd);
      } else {
        use(k, even);
      }
    }
  }

  HWY_INLINE Vec<float> Packed(int frame, int element, int bin) const {
    return hn::BitCast(Tag<float>(), hn::Load(Bits(), At(frame, element, bin)));
  }

  uint32_t* At(int frame, int element, int bin) const {
    return cells_ + bin * shape_.bin_cells() + (frame * shape_.num_elements + element) * kLanes;
  }

  const LookShape shape_;
  const int rows_;
  uint32_t* const cells_;
  Fft<float> down_;
  Buffer<R> window_;
  Buffer<C> twiddles_, points_;
  Buffer<R> powers_;  // of the frame so far
  Buffer<Levels> levels_;
  float largest_ = 0;  // of the look's windowed samples
};

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
