#include "pulses/trigger.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace aiemusic {
namespace {

// A pulse can be found inside a pulse that is itself inside another.
constexpr size_t kMaxNesting = 2;
// An inner background is measured over this many of its pulse's latest samples.
constexpr size_t kInnerSamples = 512;
// These shares of a pulse's power may show in other directions: kDrift as its frequency sweeps, and
// kSpread as it grows so strong that its bandwidth rises out of the noise.
constexpr float kDrift = 3e-5f, kSpread = 1e-2f;
constexpr size_t kMostNestedValues = 1 << 23;  // 64 MB; past it the outer pulse is reported early

bool IsFinite(const Fifo& x, size_t n) {
  for (size_t m = 0; m < x.rows(); ++m) {
    if (!std::isfinite(x.Row(m)[n].real()) || !std::isfinite(x.Row(m)[n].imag())) return false;
  }
  return true;
}

}  // namespace

void CutPulse::Write(size_t num_elements, size_t num_samples, Sample* snapshot) const {
  const size_t own = head.size() / num_elements;
  const size_t more =
      std::min(num_samples - own, quiet ? quiet->size() : filler.size() / num_elements);
  for (size_t m = 0; m < num_elements; ++m, snapshot += num_samples) {
    const Sample* rest = quiet ? quiet->Row(m) + quiet->size() - more : filler.data() + m * more;
    std::fill(std::copy_n(rest, more, std::copy_n(&head[m * own], own, snapshot)),
              snapshot + num_samples, Sample());
  }
}

PowerTrigger::PowerTrigger(size_t num_elements, size_t num_samples, size_t max_width,
                           size_t nesting)
    : elements_(num_elements),
      num_samples_(num_samples),
      max_width_(max_width),
      nesting_(nesting),
      // Each mean has enough terms that noise, even in a quarter of the band, stays under 6 dB.
      window_(std::max<size_t>(4, (64 + num_elements - 1) / num_elements)),
      learning_(nesting ? std::max<size_t>(32, 2 * elements_)
                        : std::max<size_t>(1024, 32 * elements_)),
      measured_(nesting ? std::max(kInnerSamples, 4 * learning_) : learning_),
      x_(num_elements),
      quiet_(num_elements),
      head_(num_elements) {
  // Each pulse takes one of the array's dimensions from those inside it.
  if (nesting < std::min(kMaxNesting, elements_ - 1)) {
    inner_ = std::make_unique<PowerTrigger>(elements_, num_samples, max_width, nesting + 1);
  }
  Restart(0);
}

void PowerTrigger::Restart(int64_t index) {
  x_.KeepLast(0), quiet_.KeepLast(0);
  background_.reset(), start_.reset(), nested_.clear();
  origin_ = position_ = classified_ = quiet_from_ = index;
  after_silence_ = reported_ = false;
}

void PowerTrigger::Feed(std::span<const Sample* const> x, size_t count) {
  for (size_t done = 0, size; done < count; done += size) {
    size = std::min<size_t>(kUpdateSamples / 4, count - done);  // which stay in the L1 cache
    x_.Append([&](size_t m) { return x[m] + done; }, size);
    Run(learning_);
  }
}

void PowerTrigger::Flush() {
  if (!nesting_) Run(4 * std::max<size_t>(kQuietRun, elements_));
  if (start_ && inner_) inner_->Flush(), Collect();
  Report(x_.size());
  if (!background_) reported_ = true;  // too few samples to tell anything from
}

bool PowerTrigger::IsWaiting() const {
  if (!background_) return !nesting_ && x_.size() && !reported_;
  return start_ && (!reported_ || (inner_ && inner_->IsWaiting()));
}

void PowerTrigger::Run(size_t least_to_learn) {
  for (int64_t end; (end = classified_ + static_cast<int64_t>(x_.size())) > position_;) {
    if (!background_ && !Learn(least_to_learn)) return;
    if (position_ == update_at_) Update();
    if (end > position_) Scan(std::min(end, update_at_));
  }
}

// Takes the first background from the first samples that are not zero, if enough have come.
bool PowerTrigger::Learn(size_t least) {
  const auto is_zero = [&](size_t n) {
    for (size_t m = 0; m < elements_; ++m) {
      if (x_.Row(m)[n] != Sample()) return false;
    }
    return true;
  };
  size_t zeros = 0;
  while (zeros < x_.size() && is_zero(zeros)) ++zeros;
  after_silence_ |= zeros > 0;
  DropUntil(position_ = classified_ + static_cast<int64_t>(zeros));
  reported_ = false;
  if (x_.size() < least) return false;
  const size_t count = std::min(learning_, x_.size());
  quiet_.KeepLast(0);
  quiet_.AppendWhere(x_, count, [&](size_t n) { return IsFinite(x_, n); });
  if (nesting_) {
    DropUntil(position_ += static_cast<int64_t>(count));
  } else {
    const Fifo all = std::exchange(quiet_, Fifo(elements_));
    const std::vector<bool> is_quiet = QuietSamples(all, all.size() / kQuietRun * kQuietRun);
    quiet_.AppendWhere(all, is_quiet.size(), [&](size_t n) { return is_quiet[n]; });
    if (after_silence_ && LearnBand(quiet_, quiet_.size(), nullptr).noise_free) quiet_.KeepLast(0);
  }
  power_.assign(3 * window_, 1.0f);
  power_from_ = position_ - static_cast<int64_t>(power_.size());
  update_at_ = position_;
  return true;
}

void PowerTrigger::Update() {
  const size_t count = std::min(measured_, quiet_.size());
  // A pulse's few samples say little of the noise, so the outer background makes up half.
  if (!start_ || !background_) background_ = LearnBand(quiet_, count, nesting_ ? &outer_ : nullptr);
  if (nesting_) {
    std::vector<float> power(count + Fifo::kSlack);
    WhitenedPower(outer_, quiet_, quiet_.size() - count, count, power.data());
    outer_power_ = std::accumulate(&power[0], &power[count], 1.0f) / std::max<size_t>(1, count);
    update_at_ += static_cast<int64_t>(std::max(learning_, count / 4));
  } else {
    // On a fixed grid, so that a stream picked up in the middle soon gives the same pulses.
    update_at_ += kUpdateSamples - (update_at_ - origin_) % kUpdateSamples;
  }
}

// Extends `power_` from `position_` on.
void PowerTrigger::Whiten(size_t count) {
  const size_t past = 3 * window_;
  const int64_t from = position_ - static_cast<int64_t>(past);
  std::copy_n(PowerAt(from), past, power_.begin());
  power_.resize(std::max(power_.size(), past + 2 * (count + Fifo::kSlack)));
  power_from_ = from;
  float *power = &power_[past], *outer = power + count + Fifo::kSlack;
  WhitenedPower(*background_, x_, position_ - classified_, count, power);
  if (!nesting_) return;
  WhitenedPower(outer_, x_, position_ - classified_, count, outer);
  // The outer pulse may swell, as on a slow edge, and must not then pass for a new one. Each of
  // its two strongest directions holds 2 / elements of the background's power, and a tenth more
  // leaks through a null made from so few samples.
  const float share = 4.0f / static_cast<float>(elements_) + 0.1f, scale = 1 / outer_power_;
  for (size_t n = 0; n < count; ++n) {
    outer_peak_ = std::max(outer[n], 0.8f * outer_peak_);  // bridges the fades of a noisy signal
    const float swell = share * std::max(0.0f, outer[n] * scale - 1) + kDrift * outer[n] +
                        kSpread * std::max(0.0f, outer_peak_ - 5 * outer_power_);
    if (power[n] > 0) power[n] = std::max(power[n] - swell, std::numeric_limits<float>::min());
  }
}

void PowerTrigger::Scan(int64_t stop) {
  Whiten(stop - position_);
  const int64_t window = static_cast<int64_t>(window_), longest = static_cast<int64_t>(max_width_);
  const float release = (1 + threshold) / 2;
  for (int64_t now = position_;; ++now) {
    const float level = (start_ ? release : threshold) * static_cast<float>(window_);
    now += FirstCrossing(PowerAt(now), stop - now, window_, level, !start_);
    if (start_ && now - *start_ >= longest + 2 * window) {
      // It is steady, and the background is learned anew with it.
      ClassifyUntil(*start_ + longest);
      Finish();
      background_.reset();
      position_ = quiet_from_ = classified_, after_silence_ = false;
      return;
    }
    if (now == stop) break;
    // The moving mean lags the edge.
    const int64_t from = std::max(now - 2 * window, classified_ + (start_ == classified_));
    const int64_t edge =
        from + PowerEdge(PowerAt(from), std::max(from, now) - from, release, !start_);
    if (start_) {
      ClassifyUntil(edge);
      Finish();
      quiet_from_ = edge + window;
    } else {
      ClassifyUntil(edge - window);
      DropUntil(edge);
      Begin(edge);
    }
  }
  position_ = stop;
  ClassifyUntil(stop - 3 * window);
}

void PowerTrigger::ClassifyUntil(int64_t index) {
  if (!start_) DropUntil(std::min(index, quiet_from_));
  if (index <= classified_) return;
  const size_t count = index - classified_;
  if (start_) {
    head_.Append(x_, 0, std::min(count, num_samples_ - head_.size()));
    width_ += count;
    if (inner_) {
      inner_->threshold = threshold;
      inner_->x_.Append(x_, 0, count);
      inner_->Run(inner_->learning_);
      Collect();
    }
  } else {
    KeepQuiet(count);
  }
  DropUntil(index);
}

void PowerTrigger::DropUntil(int64_t index) {
  if (index > classified_) x_.DropFirst(index - classified_), classified_ = index;
}

// Leaves out bad samples, and the zeros that a receiver puts in place of lost ones.
void PowerTrigger::KeepQuiet(size_t count) {
  const float* power = PowerAt(classified_);
  const bool zeros_count = background_->noise_free;
  quiet_.AppendWhere(x_, count, [=](size_t n) {
    return power[n] > 0 || (zeros_count && !std::signbit(power[n]));
  });
  quiet_.KeepLast(nesting_ ? measured_ : std::max(num_samples_, measured_));
}

void PowerTrigger::Begin(int64_t edge) {
  start_ = edge, width_ = 0, reported_ = false;
  head_.KeepLast(0);
  shared_quiet_.reset();
  if (inner_) inner_->Restart(edge), inner_->outer_ = *background_, inner_->outer_peak_ = 0;
}

// Reports the pulse in progress, once.
void PowerTrigger::Report(size_t unclassified) {
  if (!start_ || reported_ || !(width_ + unclassified)) return;
  head_.Append(x_, 0, std::min(unclassified, num_samples_ - head_.size()));
  const size_t more = nesting_ ? 0 : std::min(quiet_.size(), num_samples_ - head_.size());
  found.push_back(
      {*start_, width_ + unclassified, head_.Last(head_.size()), quiet_.Last(more), {}});
  reported_ = true;
  Collect();
}

void PowerTrigger::Finish() {
  if (inner_ && inner_->start_) {
    // A falling edge reaches the antennas at different times, and so looks like a brief new pulse.
    if (inner_->width_ + inner_->x_.size() < 2 * window_) inner_->reported_ = true;
    inner_->Flush();
    Collect();
  }
  Report(0);
  start_.reset();
}

// Takes over the inner trigger's pulses, which follow the one that they lie in.
void PowerTrigger::Collect() {
  for (; inner_ && !inner_->found.empty(); inner_->found.pop_front()) {
    if (!nesting_ && !shared_quiet_) shared_quiet_ = std::make_shared<Fifo>(quiet_);
    nested_.push_back(std::move(inner_->found.front()));
    nested_.back().quiet = shared_quiet_;
  }
  if (reported_) {
    std::move(nested_.begin(), nested_.end(), std::back_inserter(found));
    nested_.clear();
  } else if (!nested_.empty() && width_ * elements_ > kMostNestedValues) {
    Report(0);
  }
}

}  // namespace aiemusic
