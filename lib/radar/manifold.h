// What a radar's virtual array makes of a plane wave. Python's `manifold` fills it in.
#pragma once

#include <array>
#include <vector>

#include "common/matrix.h"
#include "radar/transform.h"

namespace aiemusic::radar {

// The scanned grid has this many points in a beamwidth, and so misses a peak by 5% at most.
inline constexpr double kPointsPerBeam = 4;

struct Path {
  std::array<double, 2> angles;  // azimuth and elevation, in radians
  // How often its Doppler has wrapped. Each wrap turns transmitter t by t / num_tx of a circle.
  size_t fold;
};

struct Manifold {
  size_t num_tx, num_live;
  std::vector<std::array<double, 3>> positions;  // in wavelengths, from the array's centre
  double wavenumber;                             // 2 pi, or -2 pi where a mixer conjugates
  double bins_per_wavelength;                    // of path, in the range transform
  // The grid that is scanned. Its ends bound the search, unless its azimuths span the circle.
  std::vector<double> azimuths, elevations;
  // Each element's gain: one row, or rows at even steps from the first azimuth to the last.
  algebra::Matrix gains;
  algebra::Matrix whitener;  // of the receivers; it may be empty
  std::vector<Sample> grid;  // (elements, elevations, azimuths): conjugate unit steering vectors

  size_t size() const { return positions.size(); }
  size_t num_receivers() const { return size() / num_tx; }
  size_t num_angles() const { return elevations.size() > 1 ? 2 : 1; }
  bool is_round() const;

  void FillGrid();
  void Whiten(std::span<algebra::Complex> x) const;
  // Multiplies transmitter t's elements by exp(j 2 pi turns t / num_tx).
  void Turn(std::span<algebra::Complex> x, double turns) const;
  void Clamp(Path& path) const;

  // Writes the steering vector, and then its derivative by each angle, as three rows of `out`. A
  // wide sweep sees nearer elements at less range, so `range_slope`, that of the log of the range
  // response in a bin, tilts it.
  void Steer(const Path& path, double range_slope, algebra::Matrix& out) const;
  // The phase with which a path leaves a transmitter, and then its derivative by each angle.
  std::array<double, 3> Leaving(const Path& path, size_t tx) const;
  // The grid's beams on x, for one fold.
  std::vector<Sample> Beams(algebra::Vector x, size_t fold) const;
  // The local maxima of a level for each beam, with their levels.
  std::vector<std::pair<double, Path>> Peaks(const std::vector<float>& levels, size_t fold,
                                             float least) const;
};

}  // namespace aiemusic::radar
