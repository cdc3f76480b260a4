#include <bit>

#include "arrays.h"
#include "radar/cells.h"
#include "radar/cfar.h"
#include "radar/transform.h"

using namespace aiemusic::bindings;
namespace radar = aiemusic::radar;
using aiemusic::algebra::Complex;
using aiemusic::algebra::Matrix;

namespace {

radar::Spectra AsSpectra(const Samples& x) {
  Require(x.ndim() == 3 && x.size(), "expected the shape (rounds, elements, samples)");
  return {x.data(), size_t(x.shape(0)), size_t(x.shape(1)), size_t(x.shape(2))};
}

Matrix AsMatrix(const Array<Complex>& x) {
  Require(x.ndim() == 2, "expected a matrix");
  return Matrix(x.shape(0), x.shape(1), x.data());
}

bool Takes(size_t size) { return size >= radar::kLeastSize && std::has_single_bit(size); }

Samples Transform(const Samples& frame, const Array<float>& along, const Array<float>& across) {
  const auto [in, rounds, elements, samples] = AsSpectra(frame);
  Require(
      HasShape(along, {rounds}) && HasShape(across, {samples}) && Takes(rounds) && Takes(samples),
      "expected a frame with its two windows, of sizes that `takes` allows");
  Samples out({rounds, elements, samples});
  radar::Sample* first = out.mutable_data();
  {
    py::gil_scoped_release release;
    radar::Transform(in, elements, {along.data(), rounds}, {across.data(), samples}, first);
  }
  return out;
}

py::tuple MeanPower(const Samples& x) {
  const radar::Spectra spectra = AsSpectra(x);
  Array<float> power({spectra.rows, spectra.columns});
  Samples blend({spectra.rows, size_t{1}, spectra.columns});
  radar::MeanPower(spectra, power.mutable_data(), blend.mutable_data());
  return py::make_tuple(power, blend);
}

Array<radar::Detection> Find(const radar::Cfar& cfar, const Array<float>& power, double factor) {
  Require(HasShape(power, {cfar.doppler.size(), cfar.ranges.size()}),
          "expected a map of the axes' sizes");
  const std::vector<radar::Detection> found = cfar.Find(power.data(), factor);
  return Array<radar::Detection>(found.size(), found.data());
}

Array<radar::Echo> Resolve(const radar::Cfar& cfar, const Samples& x,
                           const Array<radar::Detection>& found, const radar::Manifold& manifold,
                           double false_alarm_rate) {
  const radar::Spectra spectra = AsSpectra(x);
  Require(HasShape(x, {cfar.doppler.size(), manifold.size(), cfar.ranges.size()}),
          "expected spectra of the axes' and the manifold's sizes");
  std::vector<radar::Echo> echoes;
  for (const radar::Detection& at : std::span(found.data(), found.size())) {
    Require(at.row < spectra.rows && at.column < spectra.columns, "expected detections in the map");
    py::gil_scoped_release release;
    radar::Resolve(spectra, at, cfar, manifold, false_alarm_rate, echoes);
  }
  return Array<radar::Echo>(echoes.size(), echoes.data());
}

using Table = std::vector<double>;

radar::Axis MakeAxis(Table sidelobes, size_t length, Complex turn, Table offsets,
                     Table discriminants, Table gains) {
  Require(!sidelobes.empty() && !offsets.empty() && discriminants.size() == offsets.size() &&
              gains.size() == offsets.size(),
          "expected sidelobes, and a discriminant and a gain for each offset");
  return {sidelobes, length, turn, offsets, discriminants, gains};
}

radar::Manifold MakeManifold(size_t num_tx, size_t num_live,
                             std::vector<std::array<double, 3>> positions, double wavenumber,
                             double bins_per_wavelength, Table azimuths, Table elevations,
                             const Array<Complex>& gains, const Array<Complex>& whitener) {
  radar::Manifold made{
      num_tx,   num_live,   positions,       wavenumber,         bins_per_wavelength,
      azimuths, elevations, AsMatrix(gains), AsMatrix(whitener), {}};
  const size_t size = made.size(), count = num_tx ? size / num_tx : 0;
  Require(count && count * num_tx == size && azimuths.size() > 1 && !elevations.empty() &&
              gains.size() && made.gains.columns() == size &&
              (!whitener.size() || HasShape(whitener, {count, count})),
          "expected a grid, a gain for each element, and a whitener of the receivers or none");
  made.FillGrid();
  return made;
}

radar::Cfar MakeCfar(const radar::Axis& doppler, const radar::Axis& ranges,
                     const std::vector<size_t>& rows, const std::vector<size_t>& steps) {
  Require(rows.size() != 1 && steps.size() != 1 &&
              std::ranges::all_of(rows, [&](size_t row) { return row < doppler.size(); }),
          "expected two cells or more for a median, in the map");
  return {doppler, ranges, rows, steps};
}

}  // namespace

PYBIND11_MODULE(_radar, m) {
  m.doc() = "The inner loops of the radar; see lib/radar.";
  PYBIND11_NUMPY_DTYPE(radar::Detection, row, column, noise);
  PYBIND11_NUMPY_DTYPE(radar::Echo, row, column, azimuth, elevation, sigma, power, noise, chance,
                       is_ambiguous, is_bounce);
  m.attr("POINTS_PER_BEAM") = radar::kPointsPerBeam;
  m.attr("ROUNDING") = radar::kRounding;
  m.attr("MIN_WINDOWED") = radar::kLeastWindowed;
  py::class_<radar::Axis>(m, "Axis").def(py::init(&MakeAxis)).def("offset", &radar::Axis::Offset);
  py::class_<radar::Cfar>(m, "Cfar")
      .def(py::init(&MakeCfar))
      .def("find", Find)
      .def("resolve", Resolve);
  py::class_<radar::Manifold>(m, "Manifold").def(py::init(&MakeManifold));
  m.def("takes", Takes);
  m.def("transform", Transform);
  m.def("mean_power", MeanPower);
}
