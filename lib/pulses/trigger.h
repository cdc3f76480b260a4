// Cuts a snapshot at each pulse, with the detector run over the whole band and nothing fitted. The
// result does not depend on the chunking.
//
// With R the covariance of the latest samples between pulses, a sample's power is
// p = x^H R^-1 x / elements, which is 1 on average for the background, steady emitters and all.
// A pulse starts when the mean of p over a short window rises above the threshold, and ends when
// it falls below `release`, half-way to 1. The edges are where the running sum of p - release
// turns. A pulse's own samples go to an inner trigger, whose background is that pulse.

#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "pulses/power.h"

namespace aiemusic {

struct CutPulse {
  int64_t start;
  size_t width;
  std::vector<Sample> head, filler;   // its first samples, and the quiet ones before it, row by row
  std::shared_ptr<const Fifo> quiet;  // in place of `filler`, for a pulse inside another

  // snapshot: elements x num_samples. What neither fills is zero.
  void Write(size_t num_elements, size_t num_samples, Sample* snapshot) const;
};

class PowerTrigger {
 public:
  static constexpr int64_t kUpdateSamples = 2048;  // the background is measured anew this often

  PowerTrigger(size_t num_elements, size_t num_samples, size_t max_width, size_t nesting = 0);

  // Forgets all but the pulses found. The next sample has this number.
  void Restart(int64_t index);
  void Feed(std::span<const Sample* const> x, size_t count);
  // Reports the pulses in progress, with their widths so far. The stream may go on.
  void Flush();
  // Whether `Flush` could find one.
  bool IsWaiting() const;

  float threshold = 4;
  std::deque<CutPulse> found;  // in order of their starts

 private:
  void Run(size_t least_to_learn);
  bool Learn(size_t least);
  void Update();
  void Whiten(size_t count);
  void Scan(int64_t stop);
  void ClassifyUntil(int64_t index);
  void DropUntil(int64_t index);
  void KeepQuiet(size_t count);
  void Begin(int64_t edge);
  void Report(size_t unclassified);
  void Finish();
  void Collect();
  const float* PowerAt(int64_t index) const { return &power_[index - power_from_]; }

  const size_t elements_, num_samples_, max_width_, nesting_, window_, learning_, measured_;
  Fifo x_, quiet_, head_;  // x_ starts at `classified_`
  std::vector<float> power_;
  std::optional<BandBackground> background_;
  int64_t origin_ = 0, position_ = 0, classified_ = 0, power_from_ = 0, quiet_from_ = 0,
          update_at_ = 0;
  bool after_silence_ = false;

  std::optional<int64_t> start_;  // of the pulse in progress
  size_t width_ = 0;
  bool reported_ = false;

  std::unique_ptr<PowerTrigger> inner_;
  std::vector<CutPulse> nested_;  // found inside the pulse in progress, and waiting to follow it
  std::shared_ptr<const Fifo> shared_quiet_;
  BandBackground outer_;  // of an inner trigger: the background of the pulse that it lies in,
  float outer_power_ = 1, outer_peak_ = 0;  // and that pulse's latest mean and peak against it
};

}  // namespace aiemusic
