#include "radar/cells.h"

#include "radar/paths.h"

namespace aiemusic::radar {
namespace {

using namespace algebra;

constexpr float kFarStronger = 4;  // in power: noise makes no such peak of an echo's own main lobe

enum Bin : size_t { kCentre, kNearer, kFurther, kBefore, kAfter, kNumBins };

// A column for each element, and a row for each Bin.
Matrix Gather(const Spectra& spectra, size_t row, size_t column) {
  Matrix bins(kNumBins, spectra.elements);
  const size_t rows = spectra.rows, columns = spectra.columns;
  for (size_t m = 0; m < spectra.elements; ++m) {
    bins[kCentre][m] = spectra.At(row, m)[column];
    bins[kNearer][m] = spectra.At(row, m)[(column + columns - 1) % columns];
    bins[kFurther][m] = spectra.At(row, m)[(column + 1) % columns];
    bins[kBefore][m] = spectra.At((row + rows - 1) % rows, m)[column];
    bins[kAfter][m] = spectra.At((row + 1) % rows, m)[column];
  }
  return bins;
}

// How far past the centre bin lies what this beam passes: in Doppler, and in range.
std::pair<double, double> Offsets(const Matrix& bins, Vector beam, const Cfar& cfar) {
  const auto in = [&](Bin bin) { return Dot(beam, bins[bin]); };
  return {cfar.doppler.Offset(in(kBefore), in(kCentre), in(kAfter)),
          cfar.ranges.Offset(in(kNearer), in(kCentre), in(kFurther))};
}

// The most that the far stronger peaks along an axis put in this bin.
double Sidelobe(const std::vector<Sample>& line, size_t bin, const Axis& axis) {
  const size_t size = line.size();
  double most = 0;
  for (size_t i = 0; i < size; ++i) {
    const float power = norm(line[i]);
    if (power < kFarStronger * norm(line[bin]) || (i + size + 1 - bin) % size < 3) continue;
    if (power < norm(line[(i + 1) % size]) || power < norm(line[(i + size - 1) % size])) continue;
    most = std::max(most, std::sqrt(power) * axis.Leakage(i, bin));
  }
  return kSidelobeMargin * most;
}

// The amplitude that other echoes may have put in a beam on this cell. It is measured in that beam,
// since on the map a stronger echo from elsewhere can hide them.
double Sidelobes(const Spectra& spectra, const Detection& found, const Cfar& cfar, Vector beam) {
  std::vector<Sample> weights(beam.size()), ranges(spectra.columns), dopplers(spectra.rows);
  for (size_t m = 0; m < beam.size(); ++m) weights[m] = conj(beam[m]) / std::sqrt(found.noise);
  Combine(weights, spectra.At(found.row, 0), ranges);
  for (size_t row = 0; row < spectra.rows; ++row) {
    for (size_t m = 0; m < beam.size(); ++m) {
      dopplers[row] += weights[m] * spectra.At(row, m)[found.column];
    }
  }
  return Sidelobe(ranges, found.column, cfar.ranges) + Sidelobe(dopplers, found.row, cfar.doppler);
}

}  // namespace

void Resolve(const Spectra& spectra, const Detection& found, const Cfar& cfar,
             const Manifold& manifold, double false_alarm_rate, std::vector<Echo>& echoes) {
  // The scale is that of the noise, which keeps the search's single precision in range.
  Matrix bins = Gather(spectra, found.row, found.column);
  for (Complex& value : bins.all()) value /= std::sqrt(found.noise);
  for (size_t bin = 0; bin < kNumBins; ++bin) manifold.Whiten(bins[bin]);
  const auto [row_offset, column_offset] = Offsets(bins, bins[kCentre], cfar);
  const double turns = std::remainder((found.row + row_offset) / spectra.rows, 1);
  // As many echoes stand still as move, and a Doppler of exactly 0 is no chance.
  const double snr = Dot(bins[kCentre], bins[kCentre]).real() / spectra.elements;
  const double sharpness = spectra.rows * std::sqrt(snr) / 2;
  const double still_odds = sharpness * exp(-std::numbers::pi * std::pow(turns * sharpness, 2));
  const Cell cell{bins[kCentre], turns, cfar.ranges.Slope(column_offset), log1p(still_odds),
                  false_alarm_rate};
  // TDM-MIMO's Doppler compensation: a target moves on before each later transmitter's turn.
  for (size_t bin = 0; bin < kNumBins; ++bin) manifold.Turn(bins[bin], -cell.turns);

  const auto [best, is_ambiguous, chance] = FindPaths(manifold, cell);
  const Unmixing unmixing(best.steering);
  for (size_t k = 0; k < best.paths.size(); ++k) {
    Matrix beam(1, spectra.elements, unmixing.beams[k].data());  // for the spectra as they are
    manifold.Turn(beam[0], cell.turns), manifold.Whiten(beam[0]);
    const double own = 1 - Sidelobes(spectra, found, cfar, beam[0]) / std::sqrt(best.powers[k]);
    const bool is_first = best.snrs[k] == std::ranges::max(best.snrs);
    const double least = is_first ? 0 : std::sqrt(-log(false_alarm_rate));
    if (own * std::sqrt(best.snrs[k]) < least) continue;
    const auto [rows, columns] = Offsets(bins, unmixing.beams[k], cfar);
    const double gain = cfar.doppler.Gain(rows) * cfar.ranges.Gain(columns);
    const auto [angles, fold] = best.paths[k];
    echoes.push_back({cell.Unfolded(fold, manifold.num_tx) * spectra.rows - row_offset + rows,
                      found.column + columns, angles[0], angles[1], best.sigmas[k],
                      best.powers[k] / (gain * gain) * found.noise, found.noise, chance,
                      is_ambiguous[k], best.IsBounce(k)});
  }
}

}  // namespace aiemusic::radar
