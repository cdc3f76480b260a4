// The detector's kernels over the whole band, where each sample is a cell.

#pragma once

#include "pulses/fifo.h"

namespace aiemusic {

struct BandBackground {
  std::vector<Sample> whitener;  // row after row; it gives the background a mean power of 1
  bool noise_free = false;       // as only a simulation is; then zeros are its background
};

// Whether each of the first `count` samples of `x`, whole runs of `kQuietRun`, lies between the
// pulses.
std::vector<bool> QuietSamples(const Fifo& x, size_t count);

// Of the last `count` samples of `quiet`. If there is a `prior`, that makes up half of it.
BandBackground LearnBand(const Fifo& quiet, size_t count, const BandBackground* prior);

// power[n] = |W x[:, first + n]|^2, or -0 where x is not finite. It writes into `power`'s slack.
void WhitenedPower(const BandBackground& background, const Fifo& x, size_t first, size_t count,
                   float* power);

// The first n < count at which power[n - window + 1] + ... + power[n] is above `level`, or below
// it; else `count`. It reads the slack, as does the next.
size_t FirstCrossing(const float* power, size_t count, size_t window, float level, bool above);

// The boundary, up to `count`, at which the power is likeliest to have risen past `level`, or
// fallen.
int PowerEdge(const float* power, int count, float level, bool rising);

}  // namespace aiemusic
