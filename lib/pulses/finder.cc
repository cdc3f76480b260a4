// From samples to events: runs of frames in which something stands out of the background.
// Highway compiles this file once for each target.
//
// Frame n is centred on sample 32 n. Everything that recurs falls on a fixed grid of frames, and
// the background is learnt afresh each time, so that a pulse depends only on the samples near it.

#include "pulses/finder.h"

#include <deque>

#include "music/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pulses/finder.cc"
#include "hwy/foreach_target.h"

#include "pulses/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

class Finder final : public PulseFinder {
 public:
  explicit Finder(const PulseLimits& limits)
      : size_(limits.num_elements),
        max_width_(limits.max_width),
        // With 16 frames for each element, the noise is known to a fifteenth.
        learnt_from_(std::max(128, 16 * size_)),
        stride_(2 * std::max<int64_t>(2, (max_width_ - 1) / (kHop * learnt_from_) + 1)),
        window_(stride_ * learnt_from_),
        splitter_(transform_, size_),
        recent_(size_ * kBins),
        gathered_(size_ * kBins),
        sampled_(learnt_from_ * size_),
        sampled_kinds_(learnt_from_) {
    SetThreshold(limits.threshold);
    Restart(0, false);
  }

  void SetThreshold(double threshold) override {
    threshold_ = threshold;
    // The noise in a bin has mean `size_`, and a spread that grows with its root.
    hot_ = size_ + threshold * (0.75 + std::sqrt(size_) / 8);
    warm_ = 0.5 * (size_ + hot_);
  }

  void Restart(int64_t index, bool same_tuning) override {
    begin_ = position_ = index;
    end_ = kNever;
    first_ = stored_from_ = next_ = judged_ = index / kHop - 1;
    std::fill(recent_.begin(), recent_.end(), 0);
    notes_.clear();
    fallback_ = !same_tuning ? nullptr : learnt_.empty() ? fallback_ : learnt_.back().background;
    learnt_.clear();
    event_ = {};
  }

  void Feed(const Sample* const* x, int64_t count, FoundPulses& found) override {
    while ((next_ + 1) * kHop <= position_ + count) Step(x, found);
    const int64_t fresh = std::min<int64_t>(count, kBins);
    for (int m = 0; m < size_; ++m) {
      Sample* row = &recent_[m * kBins];
      std::copy(row + fresh, row + kBins, row);
      std::copy_n(x[m] + count - fresh, fresh, row + kBins - fresh);
    }
    position_ += count;
  }

  void Flush(FoundPulses& found) override {
    if (end_ != kNever || position_ == begin_) return;
    end_ = position_;
    while ((next_ - 2) * kHop < end_) Step(nullptr, found);
    if (learnt_.empty()) LearnFirst(found);
    if (event_.open) Close(next_ - 1, kNever, found);
    if (!learnt_.empty() && !learnt_.back().shown) Show(learnt_.back(), found);
  }

  int64_t Undecided() const override {
    if (end_ != kNever) return end_;
    const int64_t frame = event_.open ? event_.first : judged_ - 1;
    return std::max({begin_, frame * kHop, event_.open ? event_.owned_from : 0});
  }

  int64_t Reach() const override { return (5 * window_ / 2 + 4 * kLeadFrames) * kHop; }

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
  static constexpr int kQuietFrames = 3;    // in a row end an event
  static constexpr int kLeadFrames = 16;    // are shared by the parts of an event that is cut
  static constexpr int kShownEvery = 2;     // windows, the background is given to the caller
  static constexpr float kLargest = 1e12f;  // a larger sample could overflow, and is a bad one

  static constexpr float kLeastNoise = 1e-22f;  // in a bin; less could overflow too
  // Where there is no noise, this much of the strongest bin stands in for it.
  static constexpr float kSimulatedNoise = 1e-7f;

  enum class Kind : char { kGood, kSilent, kBad };

  struct Note {
    Kind kind = Kind::kGood;
    bool has_zero = false;
    uint64_t non_finite = 0;  // a bit for each of the frame's samples
  };

  struct Learnt {
    std::shared_ptr<const Background> background;
    int64_t used_from, first, end;  // frames
    bool shown = false;
  };

  struct Event {
    bool open = false, hot = false;
    int64_t first = 0, last_warm = 0;  // frames
    int64_t owned_from = 0;            // pulses that start before this sample have been given
  };

  Bins* Stored(int64_t frame) { return &stored_[(frame - stored_from_) * size_]; }

  // One frame of each stride is kept to learn from. It is drawn, or a radar could keep step.
  bool IsSampled(int64_t frame) const {
    const uint64_t turn = frame / stride_, mixed = (turn + 1) * 0x9E3779B97F4A7C15u;
    return frame % stride_ ==
           int64_t(((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9u >> 40) % stride_);
  }

  void Step(const Sample* const* x, FoundPulses& found) {
    const int64_t frame = next_++;
    if (!learnt_.empty() && frame % (window_ / 2) == 0) LearnAgain(frame, found);
    Room(stored_, (next_ - stored_from_) * size_);
    notes_.push_back(Analyse(x, (frame - 1) * kHop, Stored(frame)));
    if (frame >= 0 && IsSampled(frame)) {
      const int slot = frame / stride_ % learnt_from_;
      std::copy_n(Stored(frame), size_, &sampled_[slot * size_]);
      sampled_kinds_[slot] = notes_.back().kind;
    }
    if (learnt_.empty() && next_ - first_ == window_ + 2) LearnFirst(found);
    if (!learnt_.empty()) JudgeAll(found);
  }

  static HWY_INLINE bool HasZero(const Sample* x) {
    R least = 1.0f;
    for (int t = kHop / 2; t < 3 * kHop / 2; t += kLanes)
      least = Min(least, Norm(ReadSamples(x + t)));
    return Any(least == 0.0f);
  }

  HWY_INLINE Note Analyse(const Sample* const* x, int64_t start, Bins* out) {
    Note note;
    if (x && start >= position_) {
      float sum = 0;  // every sample counts in bin 0, so a bad one shows there
      for (int m = 0; m < size_; ++m) {
        const Sample* row = x[m] + (start - position_);
        for (int t = 0; t < kHop; t += 8) __builtin_prefetch(row + 3 * kBins + t);
        transform_.Forward(row, out[m]);
        sum += std::abs(out[m].re[0]) + std::abs(out[m].im[0]);
      }
      note.has_zero = HasZero(x[0] + (start - position_));
      if (sum > 0 && sum < kLargest) return note;
    }
    // Across two chunks, at an end of the stream, silent or bad. A bad sample is zeroed on every
    // element, so that the hole has no signature of its own.
    for (int m = 0; m < size_; ++m) {
      for (int t = 0; t < kBins; ++t) {
        const int64_t at = start + t - position_;
        const Sample value =
            at >= 0 ? (x ? x[m][at] : 0) : (at >= -kBins ? recent_[m * kBins + kBins + at] : 0);
        const bool good = std::abs(value.real()) + std::abs(value.imag()) < kLargest;
        note.non_finite |= uint64_t{!good} << t;
        gathered_[m * kBins + t] = value;
      }
    }
    note.has_zero = HasZero(gathered_.data());
    bool silent = true;
    for (int m = 0; m < size_; ++m) {
      for (int t = 0; t < kBins && note.non_finite; ++t) {
        if (note.non_finite >> t & 1) gathered_[m * kBins + t] = 0;
      }
      transform_.Forward(&gathered_[m * kBins], out[m]);
      silent &= out[m][0] == 0.0f && out[m][1] == 0.0f;
    }
    if (silent) note.kind = Kind::kSilent;
    if (note.non_finite || start < begin_ || start + kBins > end_) note.kind = Kind::kBad;
    return note;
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

  // Null if there are too few good frames. Zeros are the background of a simulation with no
  // noise; beside noise, they are what a receiver puts in place of lost samples.
  std::shared_ptr<const Background> Learn(std::vector<const Bins*>& good, size_t silent) const {
    const auto noise_free = [this](const Bins* frame) HWY_ATTR { return IsNoiseFree(frame); };
    const bool silence =
        3 * silent > good.size() && std::any_of(good.begin(), good.end(), noise_free);
    if (!silence) {
      if (std::ssize(good) < 2 * size_ + 8) return nullptr;
      const auto background = std::make_shared<const Background>(size_, good, kLeastNoise);
      if (!background->noise_free()) return background;
    }
    R top = 0.0f;
    for (const Bins* frame : good) {
      for (int k = 0; k < kBins; k += kLanes) top = Max(top, Norm(frame->Get(k)));
    }
    if (silence) good.clear();
    return std::make_shared<const Background>(size_, good,
                                              kSimulatedNoise * Highest(top) + kLeastNoise);
  }

  // At the start there is no past, so the first window is its own background.
  void LearnFirst(FoundPulses& found) {
    std::vector<const Bins*> all, good;
    size_t silent = 0;
    for (int64_t frame = first_; frame < next_; ++frame) {
      const Kind kind = notes_[frame - stored_from_].kind;
      if (kind == Kind::kGood) all.push_back(Stored(frame));
      silent += kind == Kind::kSilent;
    }
    const size_t count = std::min<size_t>(all.size(), learnt_from_);
    for (size_t i = 0; i < count; ++i) {
      const size_t from = i * all.size() / count, to = (i + 1) * all.size() / count;
      good.push_back(all[from + (i * i * 0x9E3779B9u >> 16) % (to - from)]);
    }
    auto background = Learn(good, count ? silent * count / all.size() : silent);
    const bool own = background && (count == size_t(learnt_from_) || !fallback_);
    if (!own) background = fallback_;
    if (!background && end_ != kNever) return;
    if (!background)
      background = std::make_shared<const Background>(size_, decltype(good){}, kLeastNoise);
    learnt_.push_back({background, first_, first_, next_, !own});
    if (own) Show(learnt_.back(), found);
    JudgeAll(found);
  }

  void LearnAgain(int64_t frame, FoundPulses& found) {
    std::vector<const Bins*> good;
    size_t silent = 0;
    for (int i = 0; i < learnt_from_; ++i) {
      const int slot = (frame / stride_ + i) % learnt_from_;
      if (sampled_kinds_[slot] == Kind::kGood) good.push_back(&sampled_[slot * size_]);
      silent += sampled_kinds_[slot] == Kind::kSilent;
    }
    const auto background = Learn(good, silent);
    if (!background) return;
    learnt_.push_back({background, frame, frame - window_, frame});
    if (frame % (kShownEvery * window_) == 0) Show(learnt_.back(), found);
    while (learnt_.size() > 1 && learnt_[1].used_from <= stored_from_) learnt_.pop_front();
  }

  void Show(Learnt& learnt, FoundPulses& found) const {
    learnt.shown = true;
    if (!learnt.background->num_frames()) return;
    const int64_t start = std::max(begin_, learnt.first * kHop);
    for (const int64_t value : {start, std::min(end_, learnt.end * kHop) - start,
                                int64_t{learnt.background->num_frames()}}) {
      found.background_spans.push_back(value);
    }
    found.backgrounds.resize(found.backgrounds.size() + kBins * size_ * size_);
    learnt.background->Covariances(&found.backgrounds.end()[-kBins * size_ * size_]);
  }

  void JudgeAll(FoundPulses& found) {
    for (; judged_ < next_; ++judged_) {
      Levels power;
      learnt_.back().background->WhitenFrame(Stored(judged_), nullptr, power);
      R top = 0.0f;
      for (int k = 0; k < kBins; k += kLanes) top = Max(top, power.Get(k));
      const float peak = Highest(top);
      if (peak > warm_) {
        if (!event_.open) event_ = {true, false, std::max(first_, judged_ - 1), judged_, 0};
        event_.hot |= peak > hot_;
        event_.last_warm = judged_;
      }
      if (!event_.open) continue;
      // An event that goes on is cut on the grid, once every pulse that starts before is over.
      const int64_t cut = judged_ - window_ / 2 - kLeadFrames;
      if (judged_ - event_.last_warm == kQuietFrames) {
        Close(event_.last_warm + 1, kNever, found);
        event_.open = false;
      } else if (cut > event_.first && cut % window_ == 0) {
        Close(judged_, cut * kHop, found);
        event_.first = std::max(event_.first, cut - kLeadFrames);
        event_.owned_from = cut * kHop;
        event_.hot = true;
      }
    }
    // Forget the frames that no event can need, seldom enough that moving the rest costs little.
    const int64_t needed = event_.open ? event_.first : next_ - 1;
    if (needed - stored_from_ >= std::max<int64_t>(4, (next_ - needed) / 2)) {
      std::copy_n(Stored(needed), (next_ - needed) * size_, stored_.begin());
      notes_.erase(notes_.begin(), notes_.begin() + (needed - stored_from_));
      stored_from_ = needed;
    }
  }

  bool HasNonFinite(int64_t start, int64_t end) const {
    const int64_t last = std::min(end / kHop, next_ - 1);
    for (int64_t frame = std::max(start / kHop, stored_from_); frame <= last; ++frame) {
      const uint64_t bits = notes_[frame - stored_from_].non_finite;
      for (int t = 0; t < kBins && bits; ++t) {
        const int64_t at = (frame - 1) * kHop + t;
        if (bits >> t & 1 && at >= start && at < end) return true;
      }
    }
    return false;
  }

  bool IsKeyed(int64_t first, int64_t last) {
    for (int64_t frame = first; frame <= last; ++frame) {
      if (notes_[frame - stored_from_].has_zero) return true;
    }
    R before = 0.0f, after = 0.0f;
    for (int k = 0; k < kBins; k += kLanes) {
      before += Norm(Stored(first)->Get(k)), after += Norm(Stored(last)->Get(k));
    }
    return Total(before) > 2 * Total(after) || Total(after) > 2 * Total(before);
  }

  // Gives the pulses of the event, up to this frame, that start before this sample.
  HWY_NOINLINE void Close(int64_t last, int64_t owned_until, FoundPulses& found) {
    if (!event_.hot || last == event_.first) return;
    auto learnt = learnt_.rbegin();
    while (learnt + 1 != learnt_.rend() &&
           learnt->used_from > std::max(event_.first, event_.owned_from / kHop)) {
      ++learnt;
    }
    auto& pulses = splitter_.Split(*learnt->background, Stored(event_.first),
                                   last - event_.first + 1, hot_, threshold_);
    KeepReal(pulses);
    for (const Pulse* p : pulses) {
      const Waveform& w = p->waveform;
      const int64_t start = std::max(begin_, event_.first * kHop + w.start);
      const int64_t end = std::min(end_, event_.first * kHop + w.end);
      const auto spoilt = [&](int margin) HWY_ATTR {
        return start - margin < begin_ || end + margin > end_ ||
               HasNonFinite(start - margin, end + margin);
      };
      if (start < event_.owned_from || start >= owned_until || end <= start) continue;
      if (IsClick(*p, spoilt(kHop / 2), p->like_steady && IsKeyed(event_.first, last))) continue;
      const int interferers = std::min(p->interferers, size_ - 2);
      found.pulses.push_back({start, end - start, Folded(w.freq), w.bandwidth, w.rate,
                              p->steering_freq, p->snr, interferers, w.coded, spoilt(1),
                              HasNonFinite(start - 1, end + 1)});
      Describe(*p, interferers, found);
    }
  }

  const int size_;
  const int64_t max_width_;
  const int learnt_from_;                     // frames
  const int64_t stride_, window_;             // frames: between those, and that they span
  float threshold_ = 0, hot_ = 0, warm_ = 0;  // the last two start and prolong an event
  Transform transform_;
  EventSplitter splitter_;

  int64_t begin_ = 0, position_ = 0, end_ = kNever;              // samples
  int64_t first_ = 0, stored_from_ = 0, judged_ = 0, next_ = 0;  // frames
  std::vector<Sample> recent_, gathered_;  // (size, kBins); the first ends at `position_`
  std::vector<Bins> stored_, sampled_;     // (frames, size)
  std::vector<Note> notes_;                // on the stored frames
  std::vector<Kind> sampled_kinds_;
  std::deque<Learnt> learnt_;
  std::shared_ptr<const Background> fallback_;
  Event event_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses

namespace aiemusic::HWY_NAMESPACE {

PulseFinder* NewFinder(const PulseLimits& limits) { return new pulses::Finder(limits); }

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic {

HWY_EXPORT(NewFinder);

std::unique_ptr<PulseFinder> PulseFinder::Make(const PulseLimits& limits) {
  return std::unique_ptr<PulseFinder>(HWY_DYNAMIC_DISPATCH(NewFinder)(limits));
}

}  // namespace aiemusic
#endif
