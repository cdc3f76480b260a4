// From samples to events: runs of frames in which something stands out of the background.
// Highway compiles this file once for each target.
//
// Everything that recurs falls on a fixed grid of frames, and the background is learnt afresh each
// time, so that a pulse depends only on the samples near it.

#include "pulses/finder.h"

#include <span>
#include <utility>

#define HWY_TARGET_INCLUDE "pulses/finder.cc"
#include "common/dispatch.h"

#include "pulses/keyed-inl.h"
#include "pulses/pdw-inl.h"
#include "pulses/removal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

class Finder final : public PulseFinder {
 public:
  explicit Finder(const PulseLimits& limits)
      : PulseFinder(limits.num_elements),
        size_(limits.num_elements),
        max_width_(limits.max_width),
        cautious_(limits.cautious),
        frames_(transform_, size_),
        learner_(size_, limits.max_width, limits.least_window),
        keyed_(size_, limits.max_width, learner_.window / 2),
        splitter_(transform_, size_),
        removal_(transform_, size_) {
    Restart(0, false);
  }

  void SetThreshold(double threshold) override {
    threshold_ = threshold;
    // The noise in a bin has mean `size_`, and a spread that grows with its root.
    start_level_ = size_ + threshold * (0.75 + std::sqrt(size_) / 8);
    hold_level_ = size_ + kHoldShare * (start_level_ - size_);
  }

  void Restart(int64_t index, bool same_tuning) override {
    frames_.Restart(index);
    learn_from_ = tested_ = free_from_ = frames_.first;
    owned_from_ = nulled_ = 0;
    if (background_) fallback_ = background_;
    if (!same_tuning) fallback_ = nullptr;
    background_ = fresh_ = nullptr;
    learner_.kept.Clear(), keyed_.Clear();
    event_ = {}, ended_.clear();
    removal_.Clear();
    removed_until_ = frames_.first;
  }

  void AddHole(int64_t start, int64_t stop) override { frames_.holes.push_back({start, stop}); }

  void Feed(const Sample* const* x, int64_t count) override {
    while (frames_.Add(x, count)) Step();
  }

  void Flush() override {
    if (frames_.end != kNever) return;
    while (frames_.AddLast()) Step();
    if (!background_) LearnFirst();
    if (event_.open) Queue(frames_.next - 1, kNever);
    FitEvents(kNever);
  }

  void Remove(Sample* const* x, int64_t index, int64_t count) override {
    removal_.Apply(x, index, count);
  }

  int64_t Settled() const override { return Undecided() - (frames_.end == kNever ? kBins : 0); }

  std::pair<uint64_t, int64_t> TakeNulled() override {
    return {std::exchange(nulled_, 0), nulled_from_};
  }

  int64_t Undecided() const override {
    if (frames_.end != kNever) return frames_.end;
    return std::max({frames_.begin, FirstNeeded() * kHop, owned_from_});
  }

  int64_t Reach() const override { return (5 * learner_.window / 2 + 4 * kFaintMargin) * kHop; }

 private:
  // A frame whose peak is over `start_level_` can start a pulse. One over `hold_level_`, which lies
  // this share of the way up from the noise, is active, and keeps an event open.
  static constexpr float kHoldShare = 0.45f;
  // This many quiet frames end an event, and lead into one. A faint pulse crosses the threshold
  // only now and then, and so needs the longer margin.
  static constexpr int kQuietFrames = 3, kFaintMargin = 14;
  static constexpr int64_t kLongestWait = 160;  // frames; more would not stay in the cache
  // A pulse this many times over `start_level_` passes it in every frame.
  static constexpr float kStrong = 3;

  struct Event {
    bool open = false, triggered = false;
    int64_t first = 0, first_active = 0, last_active = 0, last_strong = -kNever / 2;  // frames
  };

  // The frames of an event that is over, of which the pulses before sample `owned_until` are given.
  struct Ended {
    int64_t first, last, owned_until;
    SharedBackground background;
  };

  HWY_INLINE void Step() {
    const int64_t frame = frames_.next - 1, window = learner_.window;
    if (frame % (window / 2) == 0 && frame - learn_from_ > window) {
      fresh_ = learner_.FromPast(), fresh_until_ = frame;
    }
    learner_.kept.Note(frames_, frame);
    if (!background_ && frame - learn_from_ > learner_.first_window) LearnFirst();
    if (background_) DetectAll();
  }

  // At the start there is no past, so the first window is its own background.
  void LearnFirst() {
    SharedBackground background = learner_.FromHeld(frames_, learn_from_, frames_.next);
    const bool own = background && (!fallback_ || frames_.next - learn_from_ > learner_.count);
    if (!own) background = fallback_;
    if (!background && frames_.end != kNever) return;
    if (!background) background = learner_.Silence();
    background_ = background;
    DetectAll();
  }

  HWY_NOINLINE void DetectAll() {
    for (; tested_ < frames_.next; ++tested_) {
      const bool overdue = tested_ > fresh_until_ + learner_.window / 4;
      if (fresh_ && (!event_.open || overdue)) {
        background_ = std::exchange(fresh_, nullptr);
        keyed_.Rewhiten(), changed_ = tested_;
      }
      Levels& power = frames_.power(tested_);
      background_->WhitenFrame(frames_[tested_], nullptr, power);
      const int joined = keyed_.Note(frames_, tested_, power, *background_);
      if (joined) changed_ = tested_;
      if (!nulled_) nulled_from_ = Settled();
      nulled_ |= background_->nulled();
      // The whole band has risen in most directions: the receivers' gain has changed.
      if (2 * joined > size_ && event_.open && keyed_.FillsBand() &&
          event_.first > learn_from_ + learner_.first_window) {
        return LearnAnew();
      }
      if (const float peak = power.PeakOver(background_->clutter); peak > hold_level_)
        ExtendEvent(peak);
      if (event_.open) EndEvent();
      // An event waits to see whether it was the beginning of a faint, long signal.
      FitEvents(tested_ - std::min(keyed_.span, kLongestWait));
    }
    frames_.Forget(FirstNeeded());
  }

  // Goes back to where the open event began, as if the stream had started there.
  void LearnAnew() {
    FitEvents(kNever);
    learn_from_ = tested_ = free_from_ = event_.first;
    background_ = fresh_ = fallback_ = nullptr, event_ = {};
    keyed_.Clear();
  }

  int64_t FirstNeeded() const {
    if (!ended_.empty()) return ended_.front().first;
    return event_.open ? event_.first : std::max(tested_ - kFaintMargin, free_from_);
  }

  // Ends the event if it has gone quiet. One that goes on is cut on the grid, once every pulse that
  // starts before the cut is over.
  void EndEvent() {
    const bool sharp = event_.last_active - event_.last_strong < kQuietFrames;
    const int64_t cut = tested_ - learner_.first_window / 2 - kFaintMargin;
    if (tested_ - event_.last_active == (sharp ? kQuietFrames : kFaintMargin)) {
      Queue(sharp ? event_.last_active + 1 : tested_, kNever);
      if (event_.triggered) free_from_ = sharp ? event_.last_active + 1 : tested_;
      event_.open = false;
    } else if (cut > event_.first && cut % learner_.first_window == 0) {
      Queue(tested_, cut * kHop);
      event_.first = std::max(event_.first, cut - kFaintMargin);
      event_.triggered = true;
    }
  }

  void Queue(int64_t last, int64_t owned_until) {
    if (!event_.triggered || last == event_.first) return;
    ended_.push_back({event_.first, last, owned_until, background_});
  }

  // Those that began before this frame.
  HWY_INLINE void FitEvents(int64_t before) {
    for (; !ended_.empty() && ended_.front().first < before; ended_.pop_front()) {
      Fit(ended_.front());
      if (ended_.front().owned_until != kNever) owned_from_ = ended_.front().owned_until;
    }
  }

  void ExtendEvent(float peak) {
    if (!event_.open) {
      event_ = {true, false, std::max(free_from_, tested_ - kFaintMargin), tested_};
    }
    event_.triggered |= peak > start_level_;
    event_.last_active = tested_;
    if (peak > kStrong * start_level_) {
      // If only noise has made frames active so far, a strong pulse needs no long lead.
      if (event_.last_strong < event_.first && tested_ - event_.first_active < kQuietFrames) {
        event_.first = std::max(event_.first, event_.first_active - 1);
      }
      event_.last_strong = tested_;
    }
  }

  HWY_NOINLINE void Fit(const Ended& event) {
    const auto& [first, last, owned_until, background] = event;
    auto& pulses =
        splitter_.Split(*background, frames_, first, last, changed_, start_level_, threshold_);
    if (cautious_ || nulled_) {
      NoteRemoval(Removable(pulses, event), first, std::min(last + 1, owned_until / kHop));
    }
    // What stays in the stream as a longer signal is not also given as pulses.
    if (cautious_) pulses = Unchained(pulses, max_width_);
    Validate(pulses);
    const int64_t origin = first * kHop;
    for (Pulse* p : pulses) {
      Waveform& w = p->waveform;
      // A slow sweep is never long in any one bin, and is given in pieces.
      const bool endless = w.width() > max_width_;
      if (endless && origin + w.end > owned_from_ && origin + w.start < owned_until) {
        w.SetEdges(std::max<int64_t>(w.start, owned_from_ - origin),
                   std::min<int64_t>(w.end, owned_until - origin));
        if (w.rate) w.bandwidth = std::abs(w.rate) * w.width();
      }
      const int64_t start = std::max(frames_.begin, origin + w.start);
      const int64_t end = std::min(frames_.end, origin + w.end);
      if (start < owned_from_ || start >= owned_until || end <= start) continue;
      if (IsOfBackground(*p, event, endless)) {
        if (!IsSpoilt(start, end, kHop / 2)) NoteClutter(*background, p->seed_bin, p->seed_power);
        continue;
      }
      found.pulses.push_back({start, end - start, WrapFreq(w.freq), w.bandwidth, w.rate,
                              p->steering_freq, p->snr, Interferers(*p), w.coded, p->echo, endless,
                              IsSpoilt(start, end, 1)});
      Describe(*p, found);
    }
    for (int bin = 0; bin < kBins; ++bin) NoteClutter(*background, bin, splitter_.visits[bin]);
  }

  // Only a cautious finder gives up the pulses that are weaker than a steady emitter's swings.
  void NoteClutter(Background& background, int bin, float power) const {
    if (cautious_) background.clutter.at[bin] = std::max(background.clutter[bin], power);
  }

  // Whether an end of the stream, or a bad sample, lies within `margin` of these samples.
  bool IsSpoilt(int64_t start, int64_t end, int margin) const {
    return start - margin < frames_.begin || end + margin > frames_.end ||
           frames_.HasHole(start - margin, end + margin);
  }

  // Whether a steady emitter has made it.
  bool IsOfBackground(const Pulse& p, const Ended& event, bool endless) {
    const auto& [first, last, owned_until, background] = event;
    const int64_t start = std::max(frames_.begin, first * kHop + p.waveform.start);
    const int64_t end = std::min(frames_.end, first * kHop + p.waveform.end);
    const bool spoilt = IsSpoilt(start, end, kHop / 2);
    if (spoilt && IsTransient(p, end - start, *background)) return true;
    // A steady tone makes no splatter, except where it is cut.
    const int bin = endless ? -1 : SplatteringBin(p, frames_[first + p.seed_frame], *background);
    const int64_t from = std::max(first, start / kHop - 2), to = std::min(last, end / kHop + 3);
    if (bin >= 0 && (spoilt || frames_.Fluctuates(from, to, bin))) return true;
    if (cautious_ && MayBeModulation(p, *background)) return true;
    return !splitter_.StandsOut(p) || splitter_.IsVisit(p, true) || IsExcursion(p, threshold_);
  }

  // A part of a longer signal stays in the stream, since a hole in that signal would splatter. But
  // what lies under a stronger pulse is more likely its echo.
  const std::vector<Pulse*>& Removable(const std::vector<Pulse*>& pulses, const Ended& event) {
    removable_ = Unchained(pulses, max_width_);
    std::erase_if(removable_, [&](Pulse* p) HWY_ATTR { return IsOfBackground(*p, event, false); });
    const size_t count = removable_.size();
    for (Pulse* p : pulses) {
      const auto sure = std::span(removable_).first(count);
      const auto covers = [&](const Pulse* over) HWY_ATTR {
        const Waveform &w = p->waveform, &s = over->waveform;
        return over->snr > p->snr && w.start < s.end + kEchoFrames * kHop && w.end > s.start &&
               w.width() < s.width() + 2 * kEchoFrames * kHop;
      };
      if (std::ranges::find(sure, p) == sure.end() && std::ranges::any_of(sure, covers))
        removable_.push_back(p);
    }
    return removable_;
  }

  // The frames that a pulse touches lose it, and so do those after it that its echoes keep active.
  void NoteRemoval(const std::vector<Pulse*>& pulses, int64_t first, int64_t end) {
    bool active = false;
    for (int64_t frame = std::max(first, removed_until_); frame < end; ++frame) {
      const int n = frame - first;
      const auto within = [&](int margin) HWY_ATTR {
        return std::ranges::any_of(pulses, [&](const Pulse* p) HWY_ATTR {
          return n >= p->waveform.first_frame() - margin && n <= p->waveform.last_frame() + margin;
        });
      };
      active = within(0) ||
               ((active || within(1)) && splitter_.residual().power[n].PeakOver({}) > hold_level_);
      if (!active) continue;
      removal_.Add(splitter_.residual(), pulses, n, frame);
      removed_until_ = frame + 1;
    }
  }

  const int size_;
  const int64_t max_width_;
  const bool cautious_;
  float threshold_ = 0, start_level_ = 0, hold_level_ = 0;
  Transform transform_;
  Frames frames_;
  Learner learner_;
  KeyedSignals keyed_;
  EventSplitter splitter_;
  Removal removal_;
  std::vector<Pulse*> removable_;
  uint64_t nulled_ = 0;
  int64_t nulled_from_ = 0;              // a sample
  int64_t removed_until_ = 0;            // a frame
  int64_t tested_ = 0, free_from_ = 0;   // frames: the next to test, and the last event's end
  int64_t learn_from_ = 0;               // the frame from which the first background is learnt
  int64_t changed_ = 0;                  // the frame at which the background last changed
  int64_t owned_from_ = 0;               // pulses that start before this sample have been given
  int64_t fresh_until_ = 0;              // the frame up to which `fresh_` was learnt
  SharedBackground background_, fresh_;  // the second waits for the open event to end
  SharedBackground fallback_;
  Event event_;
  std::deque<Ended> ended_;
};

}  // namespace aiemusic::HWY_NAMESPACE::pulses

namespace aiemusic::HWY_NAMESPACE {

PulseFinder* NewFinder(const PulseLimits& limits) { return new pulses::Finder(limits); }

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic {

std::unique_ptr<PulseFinder> PulseFinder::Make(const PulseLimits& limits) {
  return std::unique_ptr<PulseFinder>(AIEMUSIC_DISPATCH(NewFinder)(limits));
}

}  // namespace aiemusic
#endif
