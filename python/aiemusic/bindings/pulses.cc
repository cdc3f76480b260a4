#include <mutex>

#include "arrays.h"
#include "pulses/finder.h"
#include "pulses/trigger.h"

using namespace aiemusic::bindings;
using aiemusic::FoundPulse;
using aiemusic::FoundPulses;
using aiemusic::PulseFinder;

namespace {

class Finder {
 public:
  Finder(size_t num_elements, int64_t least_window, int64_t max_width, bool cautious)
      : size_(num_elements) {
    Require(num_elements >= 2 && max_width >= 1, "the limits are too small");
    finder_ = PulseFinder::Make({num_elements, least_window, 1, max_width, cautious});
  }

  // Runs `use` on the finder, one thread at a time and without the GIL.
  template <class Use>
  auto Alone(const Use& use) {
    py::gil_scoped_release release;
    const std::lock_guard lock(mutex_);
    return use(*finder_);
  }

  void Feed(const std::vector<Samples>& x) {
    const auto rows = StreamPointers(x, size_);
    const py::ssize_t count = x[0].size();
    Alone([&](PulseFinder& f) { f.Feed(rows.data(), count, found_); });
  }

  void Remove(py::array_t<std::complex<float>> x, int64_t index) {
    Require(x.ndim() == 2 && x.shape(0) == size_ && x.strides(1) == x.itemsize(),
            "x must have a row of consecutive samples for each element");
    std::vector<std::complex<float>*> rows;
    for (py::ssize_t m = 0; m < size_; ++m) rows.push_back(x.mutable_data(m));
    Alone([&](PulseFinder& f) { f.Remove(rows.data(), index, x.shape(1)); });
  }

  void Flush() {
    Alone([&](PulseFinder& f) { f.Flush(found_); });
  }

  py::object Take() {
    FoundPulses found = Alone([&](PulseFinder&) { return std::exchange(found_, {}); });
    if (found.pulses.empty()) return py::none();
    return py::make_tuple(Rows(found.pulses, {}), Rows(found.covariances, {size_, size_}),
                          Rows(found.beams, {size_}), Rows(found.signatures, {size_}));
  }

 private:
  py::ssize_t size_;
  std::mutex mutex_;
  std::unique_ptr<PulseFinder> finder_;
  FoundPulses found_;
};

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
  py::class_<Finder>(m, "Finder")
      .def(py::init<size_t, int64_t, int64_t, bool>(), py::arg("num_elements"),
           py::arg("least_window"), py::arg("max_width"), py::arg("cautious"))
      .def("feed", &Finder::Feed, py::arg("x"))
      .def("add_hole",
           [](Finder& self, int64_t start, int64_t stop) {
             self.Alone([&](PulseFinder& f) { f.AddHole(start, stop); });
           })
      .def("remove", &Finder::Remove, py::arg("x").noconvert(), py::arg("index"))
      .def_property_readonly(
          "settled", [](Finder& self) { return self.Alone(std::mem_fn(&PulseFinder::Settled)); })
      .def("take_nulled",
           [](Finder& self) { return self.Alone(std::mem_fn(&PulseFinder::TakeNulled)); })
      .def("flush", &Finder::Flush)
      .def("take", &Finder::Take, "The fields of FoundPulses since the last call, or None.")
      .def(
          "restart",
          [](Finder& self, int64_t index, bool same_tuning) {
            Require(index >= 0, "an index cannot be negative");
            self.Alone([&](PulseFinder& f) { f.Restart(index, same_tuning); });
          },
          py::arg("index"), py::arg("same_tuning"))
      .def("set_threshold",
           [](Finder& self, double value) {
             self.Alone([&](PulseFinder& f) { f.SetThreshold(value); });
           })
      .def_property_readonly(
          "undecided",
          [](Finder& self) { return self.Alone(std::mem_fn(&PulseFinder::Undecided)); })
      .def_property_readonly(
          "reach", [](Finder& self) { return self.Alone(std::mem_fn(&PulseFinder::Reach)); });
}
