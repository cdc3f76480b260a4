#include <algorithm>
#include <optional>
#include <vector>

#include "arrays.h"
#include "streams/framing.h"
#include "streams/kernels.h"
#include "streams/windows.h"

using namespace aiemusic::bindings;
namespace streams = aiemusic::streams;

namespace {

using Indices = std::vector<size_t>;

constexpr py::ssize_t kSmallCopyBytes = 1 << 17;

void Frame(const std::vector<Samples>& rows, size_t start, size_t hop, Samples out) {
  Require(out.ndim() == 3 && out.size() > 0, "out must have shape (count, streams, samples)");
  const auto firsts = StreamPointers(rows, out.shape(1), start);
  const size_t count = out.shape(0), num_samples = out.shape(2), size = rows[0].size();
  Require(hop > 0 && start <= size && num_samples <= size - start &&
              count - 1 <= (size - start - num_samples) / hop,
          "every stream must hold all the snapshots");
  streams::Sample* snapshots = out.mutable_data();
  // Handing the lock to another block and back takes longer than a small copy.
  std::optional<py::gil_scoped_release> release;
  if (out.nbytes() > kSmallCopyBytes) release.emplace();
  streams::Frame(firsts, count, num_samples, hop, snapshots);
}

Samples Correlate(const Samples& taps, const Samples& x) {
  Require(taps.size() > 0 && taps.size() <= x.size(), "x must be as long as the taps");
  Samples out(x.size() - taps.size() + 1);
  streams::Sample* to = out.mutable_data();
  const size_t count = out.size();
  py::gil_scoped_release release;
  streams::Correlate(Span(taps), x.data(), count, to);
  return out;
}

py::tuple Levels(const Samples& x, size_t length) {
  Require(
      x.ndim() == 2 && length > 0 && length % streams::kLevelStep == 0 && x.shape(1) % length == 0,
      "x must be rows of whole segments");
  const std::vector<size_t> shape{size_t(x.shape(0)), x.shape(1) / length};
  Array<float> peaks(shape);
  Samples sums(shape);
  {
    const auto [to_peaks, to_sums] = std::pair(peaks.mutable_data(), sums.mutable_data());
    py::gil_scoped_release release;
    streams::Levels(x.data(), shape[0] * shape[1], length, to_peaks, to_sums);
  }
  return py::make_tuple(peaks, sums);
}

void Balance(Samples x, const Samples& offsets, const Samples& imbalance) {
  Require(x.ndim() == 2 && x.shape(1) % streams::kLevelStep == 0 && offsets.size() == x.shape(0) &&
              imbalance.size() == x.shape(0),
          "x must be rows of whole segments, with an offset and an imbalance for each");
  streams::Sample* row = x.mutable_data();
  py::gil_scoped_release release;
  for (py::ssize_t m = 0; m < x.shape(0); ++m, row += x.shape(1)) {
    streams::Balance(row, x.shape(1), offsets.data()[m], imbalance.data()[m]);
  }
}

struct BandFilter {
  BandFilter(size_t num_channels, size_t step, size_t skip, int64_t first, double turns,
             const Array<float>& taps, const Array<double>& sections)
      : channels(num_channels) {
    Require(num_channels > 0 && step > 0 && Span(taps).size() <= skip + 1 &&
                sections.size() % 6 == 0 && !taps.size() != !sections.size(),
            "give taps that have settled by the first output, or sections");
    filter = streams::BandFilter::Make(
        {num_channels, step, skip, first, turns, Span(taps), Span(sections)});
  }

  Samples Feed(const std::vector<Samples>& rows) {
    const auto firsts = StreamPointers(rows, channels);
    const size_t count = rows[0].size();
    Samples out({channels, filter->Outputs(count)});
    streams::Sample* to = out.mutable_data();
    py::gil_scoped_release release;
    filter->Feed(firsts, count, to);
    return out;
  }

  size_t channels;
  std::unique_ptr<streams::BandFilter> filter;
};

py::tuple Split(const Samples& x, const Array<float>& taps, size_t num_frames,
                const Indices& delays, const Indices& channels, float least_coherence) {
  const size_t size = taps.size() / streams::Bank::kTapsEach;
  Require(x.ndim() == 3 && size > 1 && num_frames > 0,
          "x must be a batch, and split in two or more");
  const size_t batch = x.shape(0), elements = x.shape(1), num_samples = x.shape(2);
  const size_t needed = (num_frames + streams::Bank::kTapsEach - 1) * size;
  Require(needed <= num_samples && delays.size() == elements &&
              AllUnder(delays, num_samples - needed + 1),
          "every element must hold all the frames");
  Require(!channels.empty() && AllUnder(channels, elements), "channels must be among the elements");
  const streams::Bank bank{size,   elements, num_frames,     Span(taps),
                           delays, channels, least_coherence};
  Samples narrow({size, batch, elements, num_frames});
  Array<bool> kept({size, batch});
  Array<int64_t> loudest(batch);
  {
    const auto [to, flags, which] =
        std::tuple(narrow.mutable_data(), kept.mutable_data(), loudest.mutable_data());
    py::gil_scoped_release release;
    streams::Split(bank, x.data(), batch, num_samples, to, flags, which);
  }
  return py::make_tuple(narrow, kept, loudest);
}

Array<int64_t> Slide(streams::Windows& windows, Array<std::complex<double>> r,
                     const Indices& channels) {
  const py::ssize_t size = windows.num_elements;
  Require(r.ndim() == 3 && r.shape(1) == size && r.shape(2) == size && AllUnder(channels, size),
          "r must have shape (count, elements, elements)");
  Array<int64_t> members(r.shape(0));
  windows.Slide(r.mutable_data(), r.shape(0), channels, members.mutable_data());
  return members;
}

}  // namespace

PYBIND11_MODULE(_streams, m) {
  using namespace py::literals;
  m.doc() = "The inner loops of the stream stages; lib/streams has their contracts.";
  m.attr("TAPS_PER_SUBBAND") = streams::Bank::kTapsEach;
  m.def("frame", Frame, "streams"_a, "start"_a, "hop"_a, "out"_a.noconvert());
  m.def("correlate", Correlate, "taps"_a, "x"_a);
  m.def("levels", Levels, "x"_a, "length"_a);
  m.def("balance", Balance, "x"_a.noconvert(), "offsets"_a, "imbalance"_a);
  m.def("split", Split, "x"_a, "taps"_a, "num_frames"_a, "delays"_a, "channels"_a,
        "least_coherence"_a);
  py::class_<BandFilter>(m, "BandFilter")
      .def(py::init<size_t, size_t, size_t, int64_t, double, Array<float>, Array<double>>(),
           "num_channels"_a, "step"_a, "skip"_a, "first"_a, "turns"_a, "taps"_a, "sections"_a)
      .def("feed", &BandFilter::Feed);
  py::class_<streams::Windows>(m, "Windows")
      .def(py::init<size_t, size_t>())
      .def("reset", &streams::Windows::Reset)
      .def("slide", Slide, "r"_a.noconvert(), "channels"_a);
}
