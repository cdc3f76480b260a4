// The latest spectra of a stretch of samples. Frame n is centred on sample 32 n.

#if defined(AIEMUSIC_PULSES_FRAMES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_FRAMES_INL_H_
#undef AIEMUSIC_PULSES_FRAMES_INL_H_
#else
#define AIEMUSIC_PULSES_FRAMES_INL_H_
#endif

#include <deque>

#include "pulses/spectra-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

enum class Kind : char { kGood, kSilent, kBad };

class Frames {
 public:
  Frames(const Transform& transform, int size)
      : transform_(transform),
        size_(size),
        recent_(size * kBins),
        gathered_(size * kBins),
        rows_(size) {}

  void Restart(int64_t index) {
    begin = position_ = index, end = kNever;
    Forget(next);
    first = oldest = next = index / kHop - 1;  // one frame of zeros leads in
    holes.clear();
    std::fill(recent_.begin(), recent_.end(), 0);
  }

  // Adds the next frame, if the chunk `x` completes it. Otherwise the chunk is used up.
  HWY_INLINE bool Add(const Sample* const* x, int64_t count) {
    if ((next + 1) * kHop <= position_ + count) return Analyse(x), true;
    const int64_t fresh = std::min<int64_t>(count, kBins);
    for (int m = 0; m < size_; ++m) {
      Sample* row = &recent_[m * kBins];
      std::copy(row + fresh, row + kBins, row);
      std::copy_n(x[m] + count - fresh, fresh, row + kBins - fresh);
    }
    position_ += count;
    return false;
  }

  // Ends the stretch, and adds the next frame that has any of its samples, or one of zeros.
  bool AddLast() {
    end = position_;
    if (end == begin || (next - 2) * kHop >= end) return false;
    return Analyse(nullptr), true;
  }

  void Forget(int64_t before) {
    for (; oldest < before; ++oldest, held_.pop_front()) spare_.push_back(std::move(held_.front()));
    while (!holes.empty() && holes.front().stop < (oldest - 2) * kHop) holes.pop_front();
  }

  // A spectrum for each element.
  const Bins* operator[](int64_t frame) const { return held_[frame - oldest]->spectra.data(); }
  Kind kind(int64_t frame) const { return held_[frame - oldest]->kind; }
  // Its whitened power in each bin, as the detector found it.
  Levels& power(int64_t frame) { return held_[frame - oldest]->power; }

  // Whether any of these samples was a bad one, and is now 0.
  bool HasHole(int64_t start, int64_t stop) const {
    const auto hole = std::ranges::upper_bound(holes, start, {}, &Hole::stop);
    return hole != holes.end() && hole->start < stop;
  }

  // Whether these frames have zeros, or the power in this bin varies as a steady tone's does not.
  bool Fluctuates(int64_t from, int64_t last, int bin) const {
    float least = std::numeric_limits<float>::max(), most = 0;
    for (int64_t n = from; n <= last; ++n) {
      if (held_[n - oldest]->has_zero) return true;
      float power = 0;
      for (int m = 0; m < size_; ++m) power += std::norm((*this)[n][m][bin]);
      least = std::min(least, power), most = std::max(most, power);
    }
    return most > 1.5f * least;
  }

  struct Hole {
    int64_t start, stop;
  };

  std::deque<Hole> holes;                   // in order
  int64_t begin = 0, end = kNever;          // samples
  int64_t first = 0, oldest = 0, next = 0;  // frames: of the stretch, still held, and to come

 private:
  struct Frame {
    std::vector<Bins> spectra;
    Kind kind = Kind::kGood;
    bool has_zero = false;
    Levels power = {};
  };

  static HWY_INLINE bool HasZero(const Sample* x) {
    R least = 1.0f;
    for (int t = kHop / 2; t < 3 * kHop / 2; t += kLanes) {
      least = Min(least, Norm(ReadSamples(x + t)));
    }
    return Any(least == 0.0f);
  }

  HWY_NOINLINE void Analyse(const Sample* const* x) {
    const int64_t start = (next - 1) * kHop, offset = start - position_;
    if (spare_.empty()) spare_.emplace_back(new Frame{std::vector<Bins>(size_)});
    Frame& note = *held_.emplace_back(std::move(spare_.back()));
    spare_.pop_back(), ++next;
    Bins* out = note.spectra.data();
    bool silent = true;
    for (int m = 0; m < size_; ++m) {
      rows_[m] = x && offset >= 0 ? x[m] + offset : Gather(x ? x[m] : nullptr, m, offset);
      for (int t = 0; t < kHop; t += 8) __builtin_prefetch(rows_[m] + 4 * kBins + t);
    }
    transform_.Forward(rows_.data(), size_, out);
    note.has_zero = HasZero(rows_[0]);
    for (int m = 0; m < size_ && silent; ++m) silent = out[m][0] == 0.0f && out[m][1] == 0.0f;
    note.kind = silent ? Kind::kSilent : Kind::kGood;
    if (start < begin || start + kBins > end || HasHole(start, start + kBins))
      note.kind = Kind::kBad;
  }

  // The samples of a frame that lies across two chunks, or at an end of the stream.
  const Sample* Gather(const Sample* x, int m, int64_t offset) {
    Sample* row = &gathered_[m * kBins];
    for (int64_t t = 0, at = offset; t < kBins; ++t, ++at) {
      row[t] = at >= 0 && x ? x[at] : 0;
      if (at < 0 && at >= -kBins) row[t] = recent_[m * kBins + kBins + at];
    }
    return row;
  }

  const Transform& transform_;
  const int size_;
  int64_t position_ = 0;                   // the index of the chunk's first sample
  std::vector<Sample> recent_, gathered_;  // (size, kBins); the first ends at `position_`
  std::vector<const Sample*> rows_;
  // The last to come free is used first, since it is in the cache.
  std::deque<std::unique_ptr<Frame>> held_, spare_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
