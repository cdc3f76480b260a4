// The range and Doppler transforms of an FMCW frame, with many short FFTs side by side in the
// lanes. SciPy's FFT has two or four lanes, and takes twice as long. The other loops that
// gain from wide vectors are here too.
#pragma once

#include <complex>
#include <cstddef>
#include <span>

namespace aiemusic::radar {

using Sample = std::complex<float>;

struct Spectra {
  const Sample* first;  // (rows, elements, columns): Doppler, antenna, range
  size_t rows, elements, columns;

  const Sample* At(size_t row, size_t element) const {
    return first + (row * elements + element) * columns;
  }
};

inline constexpr size_t kLeastSize = 16;  // the widest vector

// out[d][m][k] = the sum over r and n of
//   along[r] across[n] frame[r][m][n] exp(-j 2 pi (d r / rounds + k n / samples)).
// The windows give the sizes, which must be powers of two, and kLeastSize or more.
void Transform(const Sample* frame, size_t num_elements, std::span<const float> along,
               std::span<const float> across, Sample* out);

// out[i] = the sum over m of weights[m] rows[m][i]
void Combine(std::span<const Sample> weights, const Sample* rows, std::span<Sample> out);

// power[d][k] = the mean over m of |spectra[d][m][k]|^2. blend[d][k] is the sum of those elements
// with the signs of a Rudin-Shapiro sequence, which favour no direction.
void MeanPower(const Spectra& spectra, float* power, Sample* blend);

}  // namespace aiemusic::radar
