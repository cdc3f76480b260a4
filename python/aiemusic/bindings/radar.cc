#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <bit>

#include "radar/transform.h"

namespace py = pybind11;
namespace radar = aiemusic::radar;

namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

bool Takes(size_t size) { return size >= radar::kLeastSize && std::has_single_bit(size); }

py::array Transform(const Array<radar::Sample>& frame, const Array<float>& along,
                    const Array<float>& across) {
  const size_t rounds = along.size(), samples = across.size();
  if (frame.ndim() != 3 || frame.shape(0) != along.size() || frame.shape(2) != across.size() ||
      !Takes(rounds) || !Takes(samples)) {
    throw py::value_error("expected a frame with its two windows, of sizes that `takes` allows");
  }
  const size_t num_elements = frame.shape(1);
  Array<radar::Sample> out({rounds, num_elements, samples});
  radar::Sample* first = out.mutable_data();
  {
    py::gil_scoped_release release;
    radar::Transform(frame.data(), num_elements, {along.data(), rounds}, {across.data(), samples},
                     first);
  }
  return out;
}

}  // namespace

PYBIND11_MODULE(_radar, m) {
  m.doc() = "The inner loops of the radar; see lib/radar.";
  m.def("takes", Takes, py::arg("size"));
  m.def("transform", Transform, py::arg("frame"), py::arg("along"), py::arg("across"));
}
