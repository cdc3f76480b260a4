#include "streams/windows.h"

#include <algorithm>
#include <cmath>

namespace aiemusic::streams {

Windows::Windows(size_t elements, size_t length)
    : num_elements(elements),
      length_(length),
      size_(2 * elements * elements),
      block_((length + 1) * size_),
      head_(size_) {}

void Windows::Slide(std::complex<double>* r, size_t count, std::span<const size_t> channels,
                    int64_t* members) {
  for (size_t row = 0; row < count; ++row, r += size_ / 2) {
    double power = 0;
    for (const size_t m : channels) power += r[m * num_elements + m].real();
    members[row] = 1;
    if (!(power > 0 && std::isfinite(power))) continue;
    const size_t at = seen_ % length_;
    if (!at) std::fill(head_.begin(), head_.end(), 0);
    double *place = &block_[at * size_], *head = head_.data(),
           *parts = reinterpret_cast<double*>(r);
    const double* tail = &block_[(seen_ < length_ ? length_ : at + 1) * size_];
    members[row] = static_cast<int64_t>(std::min(++seen_, length_));
    const double scale = 1.0 / static_cast<double>(members[row]);
    for (size_t i = 0; i < size_; ++i) {
      head[i] += place[i] = parts[i];
      parts[i] = (head[i] + tail[i]) * scale;
    }
    if (!at || at + 1 < length_) continue;
    while ((place -= size_) > block_.data()) {
      for (size_t i = 0; i < size_; ++i) place[i] += place[i + size_];
    }
  }
}

}  // namespace aiemusic::streams
