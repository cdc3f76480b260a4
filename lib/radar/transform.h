// The range and Doppler transforms of an FMCW frame, with many short FFTs side by side in the
// lanes. SciPy's FFT has two or four lanes, and takes twice as long.
#pragma once

#include <complex>
#include <cstddef>
#include <span>

namespace aiemusic::radar {

using Sample = std::complex<float>;

inline constexpr size_t kLeastSize = 16;  // the widest vector

// out[d][m][k] = the sum over r and n of
//   along[r] across[n] frame[r][m][n] exp(-j 2 pi (d r / rounds + k n / samples)).
// The windows give the sizes, which must be powers of two, and kLeastSize or more.
void Transform(const Sample* frame, size_t num_elements, std::span<const float> along,
               std::span<const float> across, Sample* out);

}  // namespace aiemusic::radar
