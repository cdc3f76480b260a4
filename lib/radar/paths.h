// The plane waves in one sample of each element: how many, from where, and in which Doppler fold.
//
// Each hypothesis is fitted by Gauss-Newton steps with variable projection, and costs minus the log
// of its Bayesian evidence, by Laplace's approximation. What it leaves is put down to noise,
// clutter, and channel errors of unknown size: each element's own, and those that a transmitter or
// a receiver repeats across the array. Hypotheses grow by a path at a time while their cost falls.
#pragma once

#include <vector>

#include "radar/manifold.h"

namespace aiemusic::radar {

struct Cell {
  algebra::Vector x;   // in white noise of power 1, with the transmitters' delay taken out
  double turns;        // of Doppler in a round, from -1/2 to 1/2
  double range_slope;  // as `Manifold::Steer` takes it
  double false_alarm_rate;

  // The turns of a path in this fold.
  double Unfolded(size_t fold, size_t num_tx) const { return std::remainder(turns + fold, num_tx); }
};

struct Hypothesis {
  std::vector<Path> paths;
  std::vector<double> steps;  // each transmitter's phase, or none if they are alike

  algebra::Matrix steering{0, 0};
  std::vector<algebra::Complex> left{};  // of the cell
  std::vector<double> sigmas{};          // of the azimuths
  double cost = 0;
  double promise = 0;  // by how much the next Gauss-Newton step should lower the cost
  double doubt = 0;    // the power at one element of the noise and the errors that it assumes
};

struct Verdict {
  Hypothesis best;
  std::vector<bool> is_ambiguous;  // for each path: a hypothesis without it is nearly as likely
  bool is_poor_fit;
};

Verdict FindPaths(const Manifold& manifold, const Cell& cell);

}  // namespace aiemusic::radar
