#include "kernels/bank.h"

#include "kernels/integers.h"

namespace music {

inline constexpr unsigned kButterflies = kGroups / 2;  // in a frame's pass

// `x` starts with the oldest frame that the first of them needs.
template <unsigned Frames>
inline void fold_frames(const cint16* __restrict x, const int16* __restrict taps,
                        int32* __restrict folded) {
  PIPELINED_FOR (i, Frames * kGroups) {
    const auto samples = [&](unsigned t) {
      return aie::load_v<kLanes>(x + t * kSubbands + i * kLanes).cast_to<int16>();
    };
    const int16* weights = taps + i % kGroups * 2 * kLanes;
    auto sum = aie::mul(samples(0), aie::load_v<2 * kLanes>(weights));
    UNROLLED_FOR (t, kTapsPerSubband - 1) {
      sum =
          aie::mac(sum, samples(t + 1), aie::load_v<2 * kLanes>(weights + (t + 1) * 2 * kSubbands));
    }
    aie::store_v(folded + i * 2 * kLanes, sum.template to_vector<int32>(kFoldShift));
  }
}

inline void copy_past(const cint16* __restrict from, cint16* __restrict to) {
  PIPELINED_FOR (i, Fold::kPastSize / kLanes) {
    aie::store_v(to + i * kLanes, aie::load_v<kLanes>(from + i * kLanes));
  }
}

void Fold::run(In<cint16, kCallSamples>& __restrict samples,
               Out<int32, 2 * kCallSamples>& __restrict folded) {
  constexpr unsigned kPast = kTapsPerSubband - 1;
  copy_past(samples.data(), seam + kPastSize);
  fold_frames<kPast>(seam, taps, folded.data());
  fold_frames<kFramesPerCall - kPast>(samples.data(), taps, folded.data() + 2 * kPastSize);
  copy_past(samples.data() + kCallSamples - kPastSize, seam);
}

// Vectors i and i + 4 of a frame become 2 i and 2 i + 1: their sum, and their difference times a
// twiddle. load(v) gives vector v, counted over all frames.
template <bool Zip, class Load>
inline void fft_pass(Load load, const float* __restrict twiddles, float* __restrict out) {
  PIPELINED_FOR (n, kFramesPerCall * kButterflies) {
    const unsigned i = n % kButterflies, upper = 2 * n - i;
    const Complex a = load(upper), b = load(upper + kButterflies);
    // In this order, the values fit the registers.
    const Lanes sum_re = aie::add(a.re, b.re), less_re = aie::sub(a.re, b.re);
    const Lanes sum_im = aie::add(a.im, b.im), less_im = aie::sub(a.im, b.im);
    const Lanes cosine = row(twiddles, 2 * i);
    const Sum re = aie::mul(less_re, cosine), im = aie::mul(less_im, cosine);
    const Lanes sine = row(twiddles, 2 * i + 1);
    const Complex turned{value(aie::msc(re, less_im, sine)), value(aie::mac(im, less_re, sine))};
    const auto store = [&](unsigned part, const Lanes& sum, const Lanes& less) {
      if constexpr (Zip) {
        const auto zipped = aie::interleave_zip(sum, less, 1);
        set_row(out, 4 * n + part, zipped.first);
        set_row(out, 4 * n + 2 + part, zipped.second);
      } else {
        set_row(out, 4 * n + part, sum);
        set_row(out, 4 * n + 2 + part, less);
      }
    };
    store(0, sum_re, turned.re);
    store(1, sum_im, turned.im);
  }
}

template <bool Zip>
inline void fft_pass_of(const float* __restrict in, const float* twiddles, float* __restrict out) {
  fft_pass<Zip>([=](unsigned v) { return entry(in, v); }, twiddles, out);
}

void FftFirst::run(In<int32, 2 * kCallSamples>& __restrict folded,
                   RowsOut<kCallRows>& __restrict frames) {
  const Lanes bias = bias_for(kIntegerScale / (1 << (kTapBits - kFoldShift)));
  const auto load = [&](unsigned v) {
    const Lanes low = to_lanes(aie::load_v<kLanes>(folded.data() + 2 * v * kLanes), bias);
    const Lanes high = to_lanes(aie::load_v<kLanes>(folded.data() + (2 * v + 1) * kLanes), bias);
    const auto parts = aie::interleave_unzip(low, high, 1);
    return Complex{parts.first, parts.second};
  };
  fft_pass<true>(load, twiddles, frames.data());
}

void FftMiddle::run(RowsIn<kCallRows>& __restrict frames_in,
                    RowsOut<kCallRows>& __restrict frames_out) {
  fft_pass_of<true>(frames_in.data(), twiddles, between);
  fft_pass_of<true>(between, twiddles + kTwiddlesSize, frames_out.data());
}

void FftLast::run(RowsIn<kCallRows>& __restrict frames, Group& __restrict g0, Group& __restrict g1,
                  Group& __restrict g2, Group& __restrict g3, Group& __restrict g4,
                  Group& __restrict g5, Group& __restrict g6, Group& __restrict g7) {
  fft_pass_of<false>(frames.data(), twiddles, between);
  fft_pass_of<false>(between, twiddles + kTwiddlesSize, frames.data());
  float* const groups[kGroups] = {g0.data(), g1.data(), g2.data(), g3.data(),
                                  g4.data(), g5.data(), g6.data(), g7.data()};
  for (unsigned i = 0; i < kButterflies; ++i) {
    PIPELINED_FOR (frame, kFramesPerCall) {
      const Complex a = entry(frames.data(), frame * kGroups + i);
      const Complex b = entry(frames.data(), frame * kGroups + i + kButterflies);
      set_entry(groups[2 * i], frame, {aie::add(a.re, b.re), aie::add(a.im, b.im)});
      set_entry(groups[2 * i + 1], frame, {aie::sub(a.re, b.re), aie::sub(a.im, b.im)});
    }
  }
}

}  // namespace music
