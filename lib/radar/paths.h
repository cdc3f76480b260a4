// The plane waves in one sample of each element: how many, from where, and in which Doppler fold.
//
// Each hypothesis is fitted by Gauss-Newton steps with variable projection, and costs minus the log
// of its Bayesian evidence, by Laplace's approximation. What it leaves has three variance
// components: noise, each element's own errors or diffuse clutter, and the gains of the
// transmitters and the receivers, which repeat across the array and so look like further paths.
// Hypotheses grow by a path at a time while their cost falls.
#pragma once

#include <vector>

#include "radar/manifold.h"

namespace aiemusic::radar {

struct Cell {
  algebra::Vector x;   // in white noise of power 1, with the transmitters' delay taken out
  double turns;        // of Doppler in a round, from -1/2 to 1/2
  double range_slope;  // as `Manifold::Steer` takes it
  double still_cost;   // of a faster fold, where the slowest would stand still
  double false_alarm_rate;

  // The turns of a path in this fold.
  double Unfolded(size_t fold, size_t num_tx) const { return std::remainder(turns + fold, num_tx); }
};

struct Hypothesis {
  std::vector<Path> paths;
  std::vector<double> steps{};  // each transmitter's phase, or none if they are alike
  // Whether the first two paths are a bounce between two reflectors, in its two senses: each
  // leaves the transmitters toward where the other arrives from.
  bool has_bounce = false;

  algebra::Matrix steering{0, 0};
  algebra::Matrix jacobian{0, 0};        // by each path's angles, and then by each step
  std::vector<algebra::Complex> left{};  // of the cell
  std::vector<double> powers{};          // of each path, at one element
  std::vector<double> snrs{};            // in a beam on each path that nulls the others
  std::vector<double> sigmas{};          // of the azimuths
  double cost = 0;
  double doubt = 0;  // the power at one element of what it leaves, were that white

  bool IsBounce(size_t path) const { return has_bounce && path < 2; }
};

struct Verdict {
  Hypothesis best;
  std::vector<bool> is_ambiguous;  // for each path: a hypothesis that denies it is nearly as likely
  double chance;                   // that random samples would fit as well
};

Verdict FindPaths(const Manifold& manifold, const Cell& cell);

}  // namespace aiemusic::radar
