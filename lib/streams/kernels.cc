// Highway compiles this file once for each target, and picks one at run time.

#include "streams/kernels.h"

#include <algorithm>
#include <array>
#include <vector>

#define HWY_TARGET_INCLUDE "streams/kernels.cc"
#include "common/dispatch.h"

#include "streams/band-inl.h"
#include "streams/bank-inl.h"
#include "streams/levels-inl.h"

#if HWY_ONCE
namespace aiemusic {

void streams::Correlate(std::span<const Sample> taps, const Sample* x, size_t count, Sample* out) {
  const auto kernel = AIEMUSIC_DISPATCH(CorrelateAll);
  std::vector<float> real, imag;
  for (const Sample tap : taps) {
    real.push_back(tap.real());
    imag.push_back(tap.imag());
  }
  const bool is_real = std::ranges::all_of(imag, [](float tap) { return tap == 0; });
  std::array<Sample, 1024> turned;  // what the imaginary taps give, a piece at a time
  for (size_t at = 0; at < count; at += turned.size()) {
    const size_t length = std::min(turned.size(), count - at);
    const float* from = reinterpret_cast<const float*>(x + at);
    kernel(real, from, 2 * length, reinterpret_cast<float*>(out + at));
    if (is_real) continue;
    kernel(imag, from, 2 * length, reinterpret_cast<float*>(turned.data()));
    for (size_t n = 0; n < length; ++n) out[at + n] += Sample(-turned[n].imag(), turned[n].real());
  }
}

std::unique_ptr<streams::BandFilter> streams::BandFilter::Make(const Design& design) {
  return std::unique_ptr<BandFilter>(AIEMUSIC_DISPATCH(NewBandFilter)(design));
}

void streams::Split(const Bank& bank, const Sample* x, size_t batch, size_t num_samples,
                    Sample* narrow, bool* kept, int64_t* loudest) {
  AIEMUSIC_DISPATCH(SplitAll)(bank, x, batch, num_samples, narrow, kept, loudest);
}

void streams::Levels(const Sample* x, size_t count, size_t length, float* peaks, Sample* sums) {
  AIEMUSIC_DISPATCH(MeasureLevels)(x, count, length, peaks, sums);
}

void streams::Balance(Sample* x, size_t count, Sample offset, Sample imbalance) {
  AIEMUSIC_DISPATCH(BalanceRow)(x, count, offset, imbalance);
}

}  // namespace aiemusic
#endif
