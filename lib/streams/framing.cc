#include "streams/framing.h"

#include <algorithm>
#include <cstring>

namespace aiemusic::streams {

void Frame(std::span<const std::complex<float>* const> streams, size_t count, size_t num_samples,
           size_t hop, std::complex<float>* out) {
  constexpr size_t kLine = 64 / sizeof(*out);
  for (size_t s = 0; s < count; ++s) {
    // Another core has just used both buffers, and short runs defeat the hardware's prefetcher.
    const bool ahead = s + 1 < count && num_samples <= 1024;
    for (const std::complex<float>* stream : streams) {
      const std::complex<float>* in = stream + s * hop;
      size_t n = 0;
      for (; ahead && n + kLine <= num_samples; n += kLine) {
        __builtin_prefetch(in + n + hop);
        __builtin_prefetch(out + n + streams.size() * num_samples, 1);
        std::memcpy(out + n, in + n, kLine * sizeof(*out));
      }
      std::copy(in + n, in + num_samples, out + n);
      out += num_samples;
    }
  }
}

}  // namespace aiemusic::streams
