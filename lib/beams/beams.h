// The two passes that a beamformer makes over its samples. Both take the channels as rows of
// `count` samples, cut into segments of `length`, of which the last may be shorter.
#pragma once

#include <complex>
#include <cstddef>
#include <span>

namespace aiemusic::beams {

using Sample = std::complex<float>;
using Rows = std::span<const Sample* const>;

// sums[segment][i][j] = the sum over its samples of x[i] conj(x[j]). An instant at which any
// channel is not finite is left out. A segment whose noise would be lost in the rounding of
// single precision is summed in double.
void SumProducts(Rows rows, size_t count, size_t length, std::complex<double>* sums);

inline constexpr size_t kGlideSamples = 2048;  // a sample on the glide costs twice as much

// out[beam][n] = the sum over m of w[m] x[m][n]. Through a segment, or its first kGlideSamples,
// w moves in a straight line from weights[segment][beam] to weights[segment + 1][beam].
void Combine(Rows rows, size_t count, size_t length, const Sample* weights,
             std::span<Sample* const> out);

}  // namespace aiemusic::beams
