// A FIFO of samples of several channels. Each channel's samples are contiguous.

#pragma once

#include <algorithm>
#include <vector>

#include "pulses/finder.h"

namespace aiemusic {

class Fifo {
 public:
  static constexpr size_t kSlack = 64;  // samples of room past the end of each row

  explicit Fifo(size_t rows) : rows_(rows) {}

  size_t rows() const { return rows_; }
  size_t size() const { return end_ - begin_; }
  const Sample* Row(size_t m) const { return data_.data() + m * stride_ + begin_; }

  // `row(m)` points to channel m's samples.
  template <typename Source>
  void Append(Source row, size_t count) {
    if (end_ + count + kSlack > stride_) MakeRoom(count);
    for (size_t m = 0; m < rows_; ++m) std::copy_n(row(m), count, &data_[m * stride_ + end_]);
    end_ += count;
  }
  void Append(const Fifo& other, size_t first, size_t count) {
    Append([&](size_t m) { return other.Row(m) + first; }, count);
  }
  // Those of the other's first `count` samples for which `wanted(n)` holds.
  template <typename Test>
  void AppendWhere(const Fifo& other, size_t count, const Test& wanted) {
    for (size_t n = 0, end; n < count; n = end + 1) {
      for (end = n; end < count && wanted(end);) ++end;
      if (end > n) Append(other, n, end - n);
    }
  }

  void DropFirst(size_t count) {
    begin_ += count;
    if (begin_ == end_) begin_ = end_ = 0;
  }
  void KeepLast(size_t count) { DropFirst(size() - std::min(size(), count)); }

  // The last samples, row after row.
  std::vector<Sample> Last(size_t count) const {
    std::vector<Sample> copy;
    copy.reserve(rows_ * count);
    for (size_t m = 0; m < rows_; ++m) {
      copy.insert(copy.end(), Row(m) + size() - count, Row(m) + size());
    }
    return copy;
  }

 private:
  void MakeRoom(size_t count) {
    const size_t held = size(), needed = 2 * (held + count) + kSlack;
    // An odd number of cache lines, so that the rows fall in different sets.
    const size_t stride = needed > stride_ ? ((needed / 8 + 1) | 1) * 8 : stride_;
    std::vector<Sample> wider(stride > stride_ ? rows_ * stride : 0);
    Sample* to = wider.empty() ? data_.data() : wider.data();
    for (size_t m = 0; m < rows_; ++m) std::copy_n(Row(m), held, to + m * stride);
    if (!wider.empty()) data_.swap(wider);
    stride_ = stride, begin_ = 0, end_ = held;
  }

  size_t rows_, stride_ = 0, begin_ = 0, end_ = 0;
  std::vector<Sample> data_;
};

}  // namespace aiemusic
