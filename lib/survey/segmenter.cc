// From samples to looks, and from each look to its segments. Highway compiles this file once for
// each target.

#include "survey/segmenter.h"

#define HWY_TARGET_INCLUDE "survey/segmenter.cc"
#include "common/dispatch.h"

#include "survey/look-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// Frame n is made of hops n and n + 1, and hop n starts at sample n * hop. Looks lie on a grid too.
class StreamSegmenter final : public Segmenter {
 public:
  StreamSegmenter(const LookShape& shape, uint32_t* cells)
      : shape_(shape),
        hop_(shape.num_bins / 2),
        cells_(shape, cells),
        look_(shape, cells_),
        held_(2 * shape.num_elements * hop_),
        frames_(shape.num_elements) {
    Restart(0);
  }

  void Restart(int64_t index) override {
    position_ = index;
    look_first_ = first_hop_ = (index + hop_ - 1) / hop_;
    look_.Forget();
  }

  void Feed(const Sample* const* x, int64_t count, Segments& found) override {
    const int size = shape_.num_elements;
    int64_t at = std::clamp<int64_t>(first_hop_ * hop_ - position_, 0, count), newest = -1;
    while (at < count) {
      const int64_t hop = (position_ + at) / hop_, had = (position_ + at) % hop_;
      const int64_t taken = std::min(hop_ - had, count - at);
      const bool is_whole = had + taken == hop_;
      for (int m = 0; m < size; ++m) {
        if (taken < hop_) std::copy_n(x[m] + at, taken, Held(hop, m) + had);
        if (is_whole) frames_[m] = {frames_[m][1], taken < hop_ ? Held(hop, m) : x[m] + at};
      }
      for (int m = 0; is_whole && hop > first_hop_ && m < size; ++m) {
        const Spectrogram::Halves later{frames_[0][1], x[0] + at + taken};
        cells_.Add(hop - 1 - look_first_, m, frames_[m], m + 1 < size ? frames_[m + 1] : later);
      }
      at += taken;
      if (is_whole) newest = hop;
      if (is_whole && hop % shape_.num_frames == 0) EndLook(hop, found);
    }
    // The caller's samples do not last until the next call.
    for (int m = 0; m < size && newest >= 0; ++m) {
      const Sample* late = std::exchange(frames_[m][1], Held(newest, m));
      if (late != Held(newest, m)) std::copy_n(late, hop_, Held(newest, m));
    }
    position_ += count;
  }

  void Flush(Segments& found) override { EndLook(position_ / hop_ - 1, found); }

 private:
  Sample* Held(int64_t hop, int m) { return &held_[(hop % 2 * shape_.num_elements + m) * hop_]; }

  void EndLook(int64_t end_frame, Segments& found) {
    if (end_frame <= look_first_) return;
    look_.Segment(look_first_, end_frame - look_first_, found);
    look_first_ = end_frame;
  }

  const LookShape shape_;
  const int64_t hop_;
  Spectrogram cells_;
  Look look_;
  std::vector<Sample> held_;                               // (even and odd hops, elements, hop)
  std::vector<Spectrogram::Halves> frames_;                // each element's latest two whole hops
  int64_t position_ = 0, first_hop_ = 0, look_first_ = 0;  // a sample, a hop and a frame
};

}  // namespace aiemusic::HWY_NAMESPACE::survey

namespace aiemusic::HWY_NAMESPACE {

Segmenter* NewSegmenter(const LookShape& shape, uint32_t* cells) {
  return new survey::StreamSegmenter(shape, cells);
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic {

std::unique_ptr<Segmenter> Segmenter::Make(const LookShape& shape, uint32_t* cells) {
  return std::unique_ptr<Segmenter>(AIEMUSIC_DISPATCH(NewSegmenter)(shape, cells));
}

}  // namespace aiemusic
#endif
