// The board, for Python.
#include "batch_arrays.h"
#include "host/board.h"

namespace py = pybind11;
using namespace music;
using namespace pybind11::literals;

namespace {

using Ports = decltype(Layout::inputs);

std::unique_ptr<Board> open_board(unsigned device, const std::string& xclbin,
                                  const std::tuple<Ports, Ports, std::vector<std::size_t>>& layout,
                                  bool gmio, std::size_t chunk_iterations, double timeout_s) {
  if (chunk_iterations == 0 || !(timeout_s > 0))
    throw std::invalid_argument("chunk_iterations and timeout_s must be positive");
  const auto& [inputs, outputs, parameter_floats] = layout;
  for (std::size_t floats : parameter_floats)
    if (floats == 0 || floats % kParameterStep || floats > kLargestParameter)
      throw std::invalid_argument("no host can send a parameter of that size; see interface.h");
  const py::gil_scoped_release release;
  return std::make_unique<Board>(BoardSetup{device,
                                            xclbin,
                                            {inputs, outputs, parameter_floats},
                                            gmio ? Interface::gmio : Interface::plio,
                                            chunk_iterations,
                                            std::chrono::duration<double>(timeout_s)});
}

std::vector<Floats> process(Board& board, const std::vector<Floats>& parameters,
                            const py::array& input) {
  const BatchArrays arrays(board.layout(), parameters, input);
  {
    const py::gil_scoped_release release;
    board.process(arrays.batch);
  }
  return arrays.results;
}

}  // namespace

PYBIND11_MODULE(_xrt, m) {
  m.attr("RELEASE") = xrt_release();
  m.def("require_device", require_device, "index"_a);
  py::class_<Board>(m, "Board", "The loaded design, for one thread at a time.")
      .def(py::init(&open_board), "device"_a, "xclbin"_a, "layout"_a, "gmio"_a,
           "chunk_iterations"_a, "timeout_s"_a)
      .def("process", process, "parameters"_a, "input"_a);
}
