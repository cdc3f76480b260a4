#include "radar/manifold.h"

#include <algorithm>
#include <numbers>

namespace aiemusic::radar {

using namespace algebra;
using std::numbers::pi;

bool Manifold::is_round() const { return azimuths.back() - azimuths[0] > 2 * pi - 1e-9; }

void Manifold::FillGrid() {
  const size_t count = azimuths.size() * elevations.size();
  grid.resize(size() * count);
  Matrix a(3, size());
  for (size_t i = 0; i < count; ++i) {
    Steer({{azimuths[i % azimuths.size()], elevations[i / azimuths.size()]}, 0}, 0, a);
    const double norm = std::sqrt(Dot(a[0], a[0]).real());
    for (size_t m = 0; norm && m < size(); ++m) grid[m * count + i] = conj(a[0][m]) / norm;
  }
}

void Manifold::Whiten(std::span<Complex> x) const {
  const size_t count = whitener.rows();
  for (size_t first = 0; count && first < size(); first += count) {
    const Matrix own(1, count, &x[first]);
    std::ranges::fill(x.subspan(first, count), 0);
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < count; ++j) x[first + i] += whitener[i][j] * own[0][j];
    }
  }
}

void Manifold::Turn(std::span<Complex> x, double turns) const {
  for (size_t tx = 1; turns && tx < num_tx; ++tx) {
    const Complex by = std::polar(1.0, 2 * pi * turns * tx / num_tx);
    for (Complex& value : x.subspan(tx * num_receivers(), num_receivers())) value *= by;
  }
}

void Manifold::Clamp(Path& path) const {
  auto& [azimuth, elevation] = path.angles;
  azimuth = is_round() ? std::remainder(azimuth, 2 * pi)
                       : std::clamp(azimuth, azimuths[0], azimuths.back());
  elevation = std::clamp(elevation, elevations[0], elevations.back());
}

// Gives how much nearer a position is than the centre, and the derivative of that by each angle.
static auto Toward(const Path& path) {
  const auto [azimuth, elevation] = path.angles;
  const double c = cos(azimuth), s = sin(azimuth), level = cos(elevation), up = sin(elevation);
  return [=](const std::array<double, 3>& position) {
    const auto [x, y, z] = position;
    const double ahead = x * c + y * s;
    return std::array{ahead * level + z * up, (y * c - x * s) * level, z * level - ahead * up};
  };
}

std::array<double, 3> Manifold::Leaving(const Path& path, size_t tx) const {
  const auto [nearer, by_azimuth, by_elevation] = Toward(path)(positions[tx * num_receivers()]);
  return {wavenumber * nearer, wavenumber * by_azimuth, wavenumber * by_elevation};
}

void Manifold::Steer(const Path& path, double range_slope, Matrix& out) const {
  const auto toward = Toward(path);
  const Complex exponent(-range_slope * bins_per_wavelength, wavenumber);
  // The gains are interpolated between two rows, which are the same if there is only one.
  const size_t last = gains.rows() - 1;
  const double rows_per_radian = last / (azimuths.back() - azimuths[0]);
  const double place = (path.angles[0] - azimuths[0]) * rows_per_radian;
  const size_t high = std::min<size_t>(place + 1, last), low = high - (last > 0);
  for (size_t m = 0; m < size(); ++m) {
    const auto [nearer, by_azimuth, by_elevation] = toward(positions[m]);
    const Complex wave = exp(exponent * nearer);
    const Complex change = gains[high][m] - gains[low][m];
    const Complex a = out[0][m] = wave * (gains[low][m] + change * (place - low));
    out[1][m] = a * exponent * by_azimuth + wave * change * rows_per_radian;
    out[2][m] = a * exponent * by_elevation;
  }
  for (size_t row = 0; row <= num_angles(); ++row) Turn(out[row], path.fold), Whiten(out[row]);
}

std::vector<Sample> Manifold::Beams(Vector x, size_t fold) const {
  Matrix unfolded(1, size(), x.data());
  Turn(unfolded[0], -static_cast<double>(fold));
  std::vector<Sample> beams(grid.size() / size());
  Combine(std::vector<Sample>(unfolded[0].begin(), unfolded[0].end()), grid.data(), beams);
  return beams;
}

std::vector<std::pair<double, Path>> Manifold::Peaks(const std::vector<float>& levels, size_t fold,
                                                     float least) const {
  std::vector<std::pair<double, Path>> peaks;
  const size_t rows = elevations.size(), columns = azimuths.size();
  for (size_t i = 0; i < levels.size(); ++i) {
    if (!(levels[i] >= least)) continue;
    const size_t row = i / columns, column = i % columns;
    bool is_peak = true;
    for (size_t r = row - (row > 0); r < std::min(row + 2, rows); ++r) {
      for (size_t c = column - (column > 0); c < std::min(column + 2, columns); ++c) {
        // Of equal neighbours, the first is the peak.
        is_peak &= std::pair(levels[r * columns + c], i) <= std::pair(levels[i], r * columns + c);
      }
    }
    if (is_peak) peaks.push_back({levels[i], {{azimuths[column], elevations[row]}, fold}});
  }
  return peaks;
}

}  // namespace aiemusic::radar
