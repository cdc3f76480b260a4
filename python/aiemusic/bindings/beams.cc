#include "beams/beams.h"

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

namespace py = pybind11;
namespace beams = aiemusic::beams;

namespace {

using Samples = py::array_t<beams::Sample, py::array::c_style | py::array::forcecast>;

// The channels, checked, and how many segments they hold.
struct Channels {
  Channels(const std::vector<Samples>& streams, size_t length) {
    if (streams.empty() || !length) throw py::value_error("expected streams and a length");
    count = streams[0].size();
    segments = (count + length - 1) / length;
    for (const Samples& stream : streams) {
      if (stream.size() != streams[0].size()) throw py::value_error("streams differ in length");
      rows.push_back(stream.data());
    }
  }

  std::vector<const beams::Sample*> rows;
  size_t count, segments;
};

py::array SumProducts(const std::vector<Samples>& streams, size_t length) {
  const Channels in(streams, length);
  py::array_t<std::complex<double>> sums({in.segments, streams.size(), streams.size()});
  std::complex<double>* first = sums.mutable_data();
  {
    py::gil_scoped_release release;
    beams::SumProducts(in.rows, in.count, length, first);
  }
  return sums;
}

void Combine(const std::vector<Samples>& streams, size_t length, const Samples& weights,
             Samples out, size_t start) {
  const Channels in(streams, length);
  if (weights.ndim() != 3 || static_cast<size_t>(weights.shape(0)) <= in.segments ||
      weights.shape(2) != std::ssize(streams) || out.ndim() != 2 ||
      out.shape(0) != weights.shape(1) || static_cast<size_t>(out.shape(1)) < start + in.count) {
    throw py::value_error("expected weights (segments + 1, beams, streams) and out (beams, any)");
  }
  std::vector<beams::Sample*> rows;
  for (py::ssize_t beam = 0; beam < out.shape(0); ++beam) {
    rows.push_back(out.mutable_data() + beam * out.shape(1) + start);
  }
  py::gil_scoped_release release;
  beams::Combine(in.rows, in.count, length, weights.data(), rows);
}

}  // namespace

PYBIND11_MODULE(_beams, m) {
  m.doc() = "The inner loops of the beamformer; see lib/beams.";
  m.def("sum_products", SumProducts, py::arg("streams"), py::arg("length"));
  m.def("combine", Combine, py::arg("streams"), py::arg("length"), py::arg("weights"),
        py::arg("out").noconvert(), py::arg("start"));
}
