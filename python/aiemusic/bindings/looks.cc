// Binds the second looks. `dsp.looks.kernels` is the one caller, and names the arrays' fields.

#include "looks/looks.h"

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;

namespace aiemusic::looks {
namespace {

template <typename T>
using Dense = py::array_t<T, py::array::c_style>;

constexpr size_t kMaxPaths = 8;

void Need(bool condition, const char* expected) {
  if (!condition) throw py::value_error(std::string("a second look expected ") + expected);
}

// Uninitialised, of this shape.
template <typename T, typename... Sizes>
Dense<T> Make(Sizes... shape) {
  return Dense<T>(std::vector<py::ssize_t>{static_cast<py::ssize_t>(shape)...});
}

Antennas MakeAntennas(const py::dict& from, const py::dict& limits) {
  Antennas a;
#define AIEMUSIC_READ(name) a.name = from[#name].cast<decltype(a.name)>();
  AIEMUSIC_READ(num_elements)
  AIEMUSIC_READ(channels)
  AIEMUSIC_READ(positions)
  AIEMUSIC_READ(gains)
  AIEMUSIC_READ(skews)
  AIEMUSIC_READ(axes)
  AIEMUSIC_READ(dims)
  AIEMUSIC_READ(aperture)
  AIEMUSIC_READ(band)
  AIEMUSIC_READ(grid)
  AIEMUSIC_READ(preference)
  AIEMUSIC_READ(fits_anything)
#undef AIEMUSIC_READ
#define AIEMUSIC_READ(name) a.limits.name = limits[#name].cast<float>();
  AIEMUSIC_LOOK_LIMITS(AIEMUSIC_READ)
#undef AIEMUSIC_READ
  const size_t size = a.channels.size();
  Need(size >= 2 && a.positions.size() == size && a.gains.size() == size && a.skews.size() == size,
       "a position, gain and skew for each of two or more channels");
  for (const size_t channel : a.channels) Need(channel < a.num_elements, "channels that exist");
  Need(a.grid.size() == a.preference.size() && a.grid.size() % 2 == 0,
       "a preference for each direction");
  Need((a.dims == 1 || a.dims == 2) && (a.axes.empty() || a.axes.size() == a.dims),
       "an axis a dimension");
  return a;
}

Snapshots Pick(const Antennas& antennas, const Dense<Sample>& x, const Dense<int64_t>* rows) {
  Need(x.ndim() == 3 && size_t(x.shape(1)) == antennas.num_elements && x.shape(2) > 0,
       "(batch, num_elements, num_samples)");
  if (!rows) return {x.data(), size_t(x.shape(2)), nullptr, size_t(x.shape(0))};
  const Snapshots in{x.data(), size_t(x.shape(2)), rows->data(), size_t(rows->size())};
  for (size_t i = 0; i < in.count; ++i)
    Need(in.rows[i] >= 0 && in.rows[i] < x.shape(0), "rows that exist");
  return in;
}

py::tuple FocusRows(const Antennas& antennas, const Dense<Sample>& x, const Dense<int64_t>& rows,
                    size_t guard, float ramp, float edge, float leak, size_t max_paths,
                    bool careful) {
  const Snapshots in = Pick(antennas, x, &rows);
  Need(guard > 0 && 2 * guard < in.num_samples && ramp > 0 && edge > 0,
       "guards that leave samples");
  Need(max_paths < antennas.channels.size() && max_paths <= kMaxPaths, "fewer paths");
  Need(!max_paths || !antennas.grid.empty(), "a grid");
  auto y = Make<Sample>(in.count, antennas.num_elements, in.num_samples - 2 * guard);
  auto paths = Make<float>(in.count, max_paths, sizeof(Path) / sizeof(float));
  auto power = Make<double>(in.count, antennas.num_elements);
  auto at_edge = Make<bool>(in.count);
  std::fill_n(paths.mutable_data(), paths.size(), 0.0f);
  const Focusing out{guard,
                     ramp,
                     edge,
                     leak,
                     max_paths,
                     careful,
                     y.mutable_data(),
                     reinterpret_cast<Path*>(paths.mutable_data()),
                     power.mutable_data(),
                     at_edge.mutable_data()};
  {
    const py::gil_scoped_release release;
    Focus(antennas, in, out);
  }
  return py::make_tuple(y, paths, power, at_edge);
}

// As an argument's own conversion, which is slow even when there is nothing to convert.
template <typename T>
Dense<T> Borrow(py::handle array) {
  if (py::isinstance<Dense<T>>(array)) return py::reinterpret_borrow<Dense<T>>(array);
  return py::cast<Dense<T>>(array);
}

// `arrays` are the snapshots, then a `Result`'s as named below. None if no row has a reason.
py::object GlanceAtRows(const Antennas& antennas, const py::tuple& arrays, uint32_t echo,
                        uint32_t poor_fit) {
  const auto x = Borrow<Sample>(arrays[0]);
  const auto azimuth_deg = Borrow<float>(arrays[1]), elevation_deg = Borrow<float>(arrays[2]);
  const auto power_db = Borrow<float>(arrays[3]);
  const auto source_status = Borrow<uint32_t>(arrays[4]), status = Borrow<uint32_t>(arrays[5]);
  const auto num_sources = Borrow<int32_t>(arrays[6]);
  const auto eigenvalues = Borrow<double>(arrays[7]), channel_power = Borrow<double>(arrays[8]);
  const Snapshots in = Pick(antennas, x, nullptr);
  const py::ssize_t batch = in.count, sources = azimuth_deg.size();
  Need(azimuth_deg.ndim() == 2 && azimuth_deg.shape(0) == batch &&
           elevation_deg.size() == sources && power_db.size() == sources &&
           source_status.size() == sources && num_sources.size() == batch &&
           status.size() == batch && eigenvalues.size() == batch * x.shape(1) &&
           channel_power.size() == eigenvalues.size(),
       "the result of these snapshots");
  const Bearings found{size_t(azimuth_deg.shape(1)),
                       azimuth_deg.data(),
                       elevation_deg.data(),
                       power_db.data(),
                       source_status.data(),
                       num_sources.data(),
                       eigenvalues.data(),
                       channel_power.data(),
                       status.data(),
                       echo,
                       poor_fit};
  for (size_t i = 0; i < in.count; ++i)
    Need(size_t(found.num_sources[i]) <= found.max_sources, "counts that fit");
  std::vector<uint8_t> reasons(in.count);
  uint8_t* out = reasons.data();
  {
    const py::gil_scoped_release release;
    Glance(antennas, in, found, out);
  }
  if (std::all_of(out, out + in.count, [](uint8_t reason) { return !reason; })) return py::none();
  return Dense<uint8_t>(batch, out);
}

// Returns None if nothing was found.
py::object ExamineRows(const Antennas& antennas, const Dense<Sample>& x, const Dense<int64_t>& rows,
                       const Dense<uint8_t>& reasons) {
  const Snapshots in = Pick(antennas, x, &rows);
  Need(reasons.size() == rows.size(), "a reason a row");
  auto findings = Make<uint8_t>(in.count, sizeof(Finding));
  auto y = Make<Sample>(in.count, antennas.num_elements, in.num_samples);
  Finding* out = reinterpret_cast<Finding*>(findings.mutable_data());
  Sample* mended = y.mutable_data();
  {
    const py::gil_scoped_release release;
    Examine(antennas, in, reasons.data(), out, mended);
  }
  const auto is_clean = [](const Finding& f) {
    return !(f.clipped > 0 || f.step > 1 || f.no_q || f.mended || f.constant || f.real);
  };
  if (std::all_of(out, out + in.count, is_clean)) return py::none();
  return py::make_tuple(findings, y);
}

// Whether `share` of any row's first eigenvalue exceeds the last of its `size`.
bool AnyOverNoise(py::handle array, size_t size, double share) {
  const auto eigenvalues = Borrow<double>(array);
  Need(eigenvalues.ndim() == 2 && size && size <= size_t(eigenvalues.shape(1)), "eigenvalues");
  const auto values = eigenvalues.unchecked<2>();
  for (py::ssize_t row = 0; row < values.shape(0); ++row) {
    if (values(row, 0) * share > values(row, size - 1)) return true;
  }
  return false;
}

Dense<Sample> WithoutMeans(const Dense<Sample>& x) {
  Need(x.ndim() == 3 && x.shape(2) > 0, "(batch, num_elements, num_samples)");
  auto y = Make<Sample>(x.shape(0), x.shape(1), x.shape(2));
  const size_t count = x.shape(0) * x.shape(1), num_samples = x.shape(2);
  Sample* out = y.mutable_data();
  {
    const py::gil_scoped_release release;
    RemoveMeans(x.data(), count, num_samples, out);
  }
  return y;
}

}  // namespace

PYBIND11_MODULE(_looks, module) {
  py::class_<Antennas>(module, "Antennas", py::module_local())
      .def(py::init(&MakeAntennas))
      .def("focus", &FocusRows)
      .def("glance", &GlanceAtRows)
      .def("examine", &ExamineRows);
  module.def("any_over_noise", &AnyOverNoise);
  module.def("without_means", &WithoutMeans);
}

}  // namespace aiemusic::looks
