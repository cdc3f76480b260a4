// The inner loops of the signal model. Every sample is a function of its index alone, so a
// stream is the same however it is cut into calls.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>

namespace aiemusic::scene {

using Sample = std::complex<float>;

// Samples `start` onward of the circular Gaussian sequence that `key` names, of RMS `amplitude`.
void Noise(uint64_t key, int64_t start, float amplitude, size_t count, Sample* out);

// out[n] = exp(j 2 pi turns[n]).
void Phasor(const double* turns, size_t count, Sample* out);

// out[n] += weights[(n + skip) / step] * signal[n].
void Mix(const Sample* signal, const Sample* weights, size_t step, size_t skip, size_t count,
         Sample* out);

// out[n] = a[n] * b[n].
void Multiply(const Sample* a, const Sample* b, size_t count, Sample* out);

inline constexpr size_t kMaxReach = 32;

// out[n] = `signal` at n + position[(n + skip) / step], read between its samples through a sinc of
// 2 * reach taps under the window (1 - x^2)^4. It is exact at 0 Hz, and within 0.1% up to
// 0.5 - 1.3 / reach of the sample rate. Each position must leave `reach` samples on either side.
void Delay(const Sample* signal, const double* position, size_t reach, size_t step, size_t skip,
           size_t count, Sample* out);

inline constexpr size_t kTaps = 16, kPhases = 1024;

// out[n] = the sum over t of taps[phase][t] * signal[floor(position[n]) + t], where `phase` is the
// row that the position's fraction falls in. Each tap is stored twice, for I and for Q.
void Interpolate(const Sample* signal, const double* position, const float* taps, size_t count,
                 Sample* out);

}  // namespace aiemusic::scene
