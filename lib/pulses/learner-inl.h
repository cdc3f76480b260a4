// Chooses the frames from which a background is learnt.

#if defined(AIEMUSIC_PULSES_LEARNER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_LEARNER_INL_H_
#undef AIEMUSIC_PULSES_LEARNER_INL_H_
#else
#define AIEMUSIC_PULSES_LEARNER_INL_H_
#endif

#include "pulses/background-inl.h"
#include "pulses/frames-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

using SharedBackground = std::shared_ptr<Background>;

// The same number under `choices` for the same turn, with no pattern from one turn to the next.
inline int64_t Draw(uint64_t turn, uint64_t choices) {
  const uint64_t mixed = (turn + 1) * 0x9E3779B97F4A7C15u;
  return ((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9u >> 32) * choices >> 32;
}

// One frame of each of the latest strides. It is drawn at random, or a PRI could keep step with it.
class KeptFrames {
 public:
  KeptFrames(int size, int count, int64_t stride)
      : stride(stride), size_(size), spectra_(count * size), kinds_(count) {}

  void Clear() { std::ranges::fill(kinds_, Kind::kBad), due_ = -1; }

  // Takes each frame in turn. Returns the slot in which it is kept, or -1.
  HWY_INLINE int Note(const Frames& frames, int64_t frame) {
    if (frame < std::max<int64_t>(due_, 0)) return -1;
    const int64_t turn = frame / stride;
    due_ = (turn + 1) * stride + Draw(turn + 1, stride);
    if (const int64_t own = turn * stride + Draw(turn, stride); frame != own) {
      if (frame < own) due_ = own;
      return -1;
    }
    const int slot = turn % kinds_.size();
    std::copy_n(frames[frame], size_, &spectra_[slot * size_]);
    kinds_[slot] = frames.kind(frame);
    return slot;
  }

  const Bins* operator[](int slot) const { return &spectra_[slot * size_]; }
  Kind kind(int slot) const { return kinds_[slot]; }

  const int64_t stride;

 private:
  const int size_;
  int64_t due_ = -1;           // the next frame to keep
  std::vector<Bins> spectra_;  // (count, size)
  std::vector<Kind> kinds_;
};

class Learner {
 public:
  // Both windows are at least twice the longest pulse.
  Learner(int size, int64_t max_width, int64_t least_window)
      : count(std::max(128, 16 * size)),  // the noise is then known to a fifteenth
        first_window(2 * count * std::max<int64_t>(2, (max_width - 1) / (kHop * count) + 1)),
        window(std::max<int64_t>(first_window, least_window / (2 * kHop * count) * 2 * count)),
        kept(size, count, window / count),
        size_(size) {}

  // Learns from the frames kept of the latest window. Null if too few are good.
  SharedBackground FromPast() const {
    std::vector<const Bins*> good;
    size_t silent = 0;
    for (int slot = 0; slot < count; ++slot) {
      if (kept.kind(slot) == Kind::kGood) good.push_back(kept[slot]);
      silent += kept.kind(slot) == Kind::kSilent;
    }
    return Learn(good, silent);
  }

  // Learns from frames that are still held.
  SharedBackground FromHeld(const Frames& frames, int64_t first, int64_t end) const {
    std::vector<const Bins*> all, good;
    size_t silent = 0;
    for (int64_t frame = first; frame < end; ++frame) {
      if (frames.kind(frame) == Kind::kGood) all.push_back(frames[frame]);
      silent += frames.kind(frame) == Kind::kSilent;
    }
    const size_t taken = std::min<size_t>(all.size(), count);
    for (size_t i = 0; i < taken; ++i) {
      const size_t from = i * all.size() / taken, to = (i + 1) * all.size() / taken;
      good.push_back(all[from + Draw(i, to - from)]);
    }
    return Learn(good, taken ? silent * taken / all.size() : silent);
  }

  SharedBackground Silence() const { return Make({}, 0); }

  const int count;                     // of the frames learnt from
  const int64_t first_window, window;  // frames that they span: at a start, and from then on
  KeptFrames kept;

 private:
  static constexpr float kLeastNoise = 1e-22f;  // in a bin; less could overflow
  // Where there is no noise, this much of the strongest bin stands in for it.
  static constexpr float kSimulatedNoise = 1e-7f;

  SharedBackground Make(const std::vector<const Bins*>& frames, float strongest) const {
    return SharedBackground(
        new Background(size_, frames, kSimulatedNoise * strongest + kLeastNoise));
  }

  // Whether the elements are exact multiples of each other, as only a simulation's are.
  bool IsNoiseFree(const Bins* frame) const {
    for (int m = 1; m < size_; ++m) {
      C dot = Zero<float>();
      R first = 0.0f, other = 0.0f;
      for (int k = 0; k < kBins; k += kLanes) {
        dot = ConjMulAdd(frame[0].Get(k), frame[m].Get(k), dot);
        first += Norm(frame[0].Get(k)), other += Norm(frame[m].Get(k));
      }
      if (std::norm(Exact(Total(dot))) <= (1 - 1e-5) * Total(first) * Total(other)) return false;
    }
    return true;
  }

  // Zeros are the background of a simulation with no noise. Beside noise, they are what a receiver
  // puts in place of lost samples.
  SharedBackground Learn(std::vector<const Bins*>& good, size_t silent) const {
    bool silence = false;
    for (const Bins* frame : good) silence |= 3 * silent > good.size() && IsNoiseFree(frame);
    if (!silence) {
      if (std::ssize(good) < 2 * size_ + 8) return nullptr;
      const SharedBackground background = Make(good, 0);
      if (!background->noise_free()) return background;
    }
    R top = 0.0f;
    for (const Bins* frame : good) {
      for (int k = 0; k < kBins; k += kLanes) top = Max(top, Norm(frame->Get(k)));
    }
    if (silence) good.clear();
    return Make(good, LaneMax(top));
  }

  const int size_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
