#include "arrays.h"
#include "pulses/finder.h"
#include "pulses/trigger.h"

using namespace aiemusic::bindings;
using aiemusic::FoundPulse;
using aiemusic::FoundPulses;
using aiemusic::PulseFinder;

namespace {

std::unique_ptr<PulseFinder> Make(size_t size, int64_t window, int64_t max_width, bool cautious) {
  Require(size >= 2 && max_width >= 1, "the limits are too small");
  return PulseFinder::Make({size, window, max_width, cautious});
}

void Restart(PulseFinder& finder, int64_t index, bool same_tuning) {
  Require(index >= 0, "an index cannot be negative");
  finder.Restart(index, same_tuning);
}

void Feed(PulseFinder& finder, const std::vector<Samples>& x) {
  const auto rows = StreamPointers(x, finder.num_elements);
  const py::ssize_t count = x[0].size();
  py::gil_scoped_release release;
  finder.Feed(rows.data(), count);
}

void Remove(PulseFinder& finder, py::array_t<std::complex<float>> x, int64_t index) {
  const py::ssize_t size = finder.num_elements;
  Require(x.ndim() == 2 && x.shape(0) == size && x.strides(1) == x.itemsize(),
          "x must have a row of consecutive samples for each element");
  std::vector<std::complex<float>*> rows;
  for (py::ssize_t m = 0; m < size; ++m) rows.push_back(x.mutable_data(m));
  py::gil_scoped_release release;
  finder.Remove(rows.data(), index, x.shape(1));
}

py::object Take(PulseFinder& finder) {
  FoundPulses found = std::exchange(finder.found, {});
  const py::ssize_t size = finder.num_elements;
  if (found.pulses.empty()) return py::none();
  return py::make_tuple(Rows(found.pulses, {}), Rows(found.covariances, {size, size}),
                        Rows(found.beams, {size}), Rows(found.signatures, {size}));
}

struct PowerTrigger : aiemusic::PowerTrigger {
  PowerTrigger(size_t num_elements, size_t length, size_t max_width)
      : aiemusic::PowerTrigger(num_elements, length, max_width),
        elements(num_elements),
        num_samples(length) {
    Require(num_elements > 0 && length > 0 && max_width > 0, "the sizes must be positive");
  }

  void FeedRows(const std::vector<Samples>& rows) {
    const auto firsts = StreamPointers(rows, elements);
    const size_t count = rows[0].size();
    py::gil_scoped_release release;
    Feed(firsts, count);
  }

  py::tuple Take(size_t most) {
    const size_t count = std::min(most, found.size());
    Samples x({count, elements, num_samples});
    Array<int64_t> starts(count), widths(count);
    for (size_t i = 0; i < count; ++i, found.pop_front()) {
      found.front().Write(elements, num_samples, x.mutable_data(i));
      starts.mutable_at(i) = found.front().start;
      widths.mutable_at(i) = static_cast<int64_t>(found.front().width);
    }
    return py::make_tuple(x, starts, widths);
  }

  const size_t elements, num_samples;
};

}  // namespace

PYBIND11_MODULE(_pulses, m) {
  m.doc() = "Finds pulses; see finder.h and trigger.h in lib/pulses.";
  PYBIND11_NUMPY_DTYPE(FoundPulse, start, width, freq, bandwidth, chirp_rate, steering_freq, snr,
                       interferers, coded, echo, endless, cut);
  m.attr("BINS") = aiemusic::kPulseBins;
  m.attr("UPDATE_SAMPLES") = aiemusic::PowerTrigger::kUpdateSamples;
  m.def("pulse_samples", aiemusic::PulseSamples);
  py::class_<PowerTrigger>(m, "PowerTrigger")
      .def(py::init<size_t, size_t, size_t>())
      .def_readwrite("threshold", &PowerTrigger::threshold)
      .def_property_readonly("is_waiting", &PowerTrigger::IsWaiting)
      .def("restart", &PowerTrigger::Restart)
      .def("feed", &PowerTrigger::FeedRows)
      .def("flush", &PowerTrigger::Flush)
      .def("take", &PowerTrigger::Take);
  py::class_<PulseFinder>(m, "Finder")
      .def(py::init(&Make))
      .def("restart", Restart)
      .def("set_threshold", &PulseFinder::SetThreshold)
      .def("add_hole", &PulseFinder::AddHole)
      .def("feed", Feed)
      .def("flush", &PulseFinder::Flush, py::call_guard<py::gil_scoped_release>())
      .def("remove", Remove, py::arg("x").noconvert(), py::arg("index"))
      .def("take", Take, "The fields of FoundPulses since the last call, or None.")
      .def("take_nulled", &PulseFinder::TakeNulled)
      .def_property_readonly("settled", &PulseFinder::Settled)
      .def_property_readonly("undecided", &PulseFinder::Undecided)
      .def_property_readonly("reach", &PulseFinder::Reach);
}
