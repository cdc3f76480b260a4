#include "streams/windows.h"

#include <algorithm>
#include <cmath>

namespace aiemusic::streams {

Windows::Windows(size_t elements, size_t length)
    : num_elements(elements),
      length_(length),
      size_(elements * elements),
      block_((length + 1) * size_),
      head_(size_) {}

void Windows::Slide(std::complex<double>* r, size_t count, std::span<const size_t> channels,
                    int64_t* members) {
  for (size_t row = 0; row < count; ++row, r += size_) {
    double power = 0;
    for (const size_t m : channels) power += r[m * num_elements + m].real();
    members[row] = 1;
    if (!(power > 0 && std::isfinite(power))) continue;
    const size_t at = seen_ % length_;
    if (!at) std::fill(head_.begin(), head_.end(), 0);
    std::complex<double>* place = &block_[at * size_];
    const std::complex<double>* tail = &block_[(seen_ < length_ ? length_ : at + 1) * size_];
    members[row] = static_cast<int64_t>(std::min(++seen_, length_));
    const double scale = 1.0 / static_cast<double>(members[row]);
    for (size_t i = 0; i < size_; ++i) {
      head_[i] += place[i] = r[i];
      r[i] = (head_[i] + tail[i]) * scale;
    }
    if (at + 1 < length_) continue;
    for (size_t i = at * size_; i-- > size_;) block_[i] += block_[i + size_];
  }
}

}  // namespace aiemusic::streams
