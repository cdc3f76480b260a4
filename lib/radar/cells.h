// From a frame's detections to their targets.
#pragma once

#include <vector>

#include "radar/cfar.h"
#include "radar/manifold.h"

namespace aiemusic::radar {

struct Echo {
  double row, column;                // in bins; the row is signed, and unfolded
  double azimuth, elevation, sigma;  // in radians; the standard error is the azimuth's
  double power, noise;               // at one element, were it at the middle of a bin
  double chance;                     // that random samples would fit its cell as well
  bool is_ambiguous, is_bounce;
};

// Appends the targets in one detection, but for those that are another echo's sidelobe. Each but
// the strongest must pass as a detection itself, at this false-alarm rate.
void Resolve(const Spectra& spectra, const Detection& found, const Cfar& cfar,
             const Manifold& manifold, double false_alarm_rate, std::vector<Echo>& echoes);

}  // namespace aiemusic::radar
