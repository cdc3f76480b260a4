// Binds the SIMD estimator. Only arrays cross, so this needs nothing of GNU Radio's ABI.

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <optional>

#include "music/estimator.h"

namespace py = pybind11;

namespace aiemusic {
namespace {

template <typename T>
using Dense = py::array_t<T, py::array::c_style>;

void Need(bool condition, const char* expected) {
  if (!condition) throw py::value_error(std::string("the core expected ") + expected);
}

template <typename T>
std::vector<T> Values(py::handle from) {
  const auto array = from.cast<py::array_t<T, py::array::c_style | py::array::forcecast>>();
  return {array.data(), array.data() + array.size()};
}

template <typename T>
std::vector<std::array<T, 3>> Triples(py::handle from) {
  const std::vector<T> flat = Values<T>(from);
  std::vector<std::array<T, 3>> rows;
  for (size_t i = 0; i + 2 < flat.size(); i += 3)
    rows.push_back({flat[i], flat[i + 1], flat[i + 2]});
  return rows;
}

// Fields are read by name: TAKE(to, from, x) sets to.x from from["x"].
#define TAKE(to, from, name) to.name = from[#name].cast<decltype(to.name)>()
#define TAKE_ARRAY(to, from, name) to.name = Values<decltype(to.name)::value_type>(from[#name])

template <typename Enum>
Enum Named(py::handle name, const std::map<std::string, Enum>& known) {
  return known.at(name.cast<std::string>());
}

Table MakeTable(const py::dict& f) {
  Table t;
  TAKE(t, f, points), TAKE(t, f, held), TAKE(t, f, shift), TAKE_ARRAY(t, f, doubles);
  t.singles.assign(t.doubles.begin(), t.doubles.end());
  using enum Mirror;
  t.mirror =
      Named<Mirror>(f["mirror"], {{"none", kNone}, {"reversed", kReversed}, {"shifted", kShifted}});
  return t;
}

Sector MakeSector(const py::dict& f) {
  Sector s;
  TAKE(s, f, limited), TAKE(s, f, centre_rad), TAKE(s, f, half_rad);
  return s;
}

StatusBits MakeStatusBits(const py::dict& f) {
  StatusBits s;
  TAKE(s, f, non_finite), TAKE(s, f, no_signal), TAKE(s, f, not_covariance);
  TAKE(s, f, dead_channel), TAKE(s, f, duplicate_channel), TAKE(s, f, poor_fit);
  TAKE(s, f, unresolved), TAKE(s, f, ambiguous), TAKE(s, f, weak), TAKE(s, f, echo);
  return s;
}

Criteria MakeCriteria(const py::dict& f) {
  Need(f.size() * sizeof(double) == sizeof(Criteria), "the criteria that it knows");
  Criteria c;
  TAKE(c, f, noise_only), TAKE(c, f, fade), TAKE(c, f, least_excess), TAKE(c, f, steering_floor);
  TAKE(c, f, poor_depth), TAKE(c, f, poor_jitters), TAKE(c, f, poorest_depth);
  TAKE(c, f, shallow_depth), TAKE(c, f, peer_ratio), TAKE(c, f, stray_ratio);
  TAKE(c, f, misfit_sigmas), TAKE(c, f, seed_share), TAKE(c, f, source_share);
  TAKE(c, f, faint_path), TAKE(c, f, faint_path_ratio), TAKE(c, f, look_ahead_misfit);
  TAKE(c, f, starts), TAKE(c, f, start_share), TAKE(c, f, look_ahead);
  TAKE(c, f, swap_share), TAKE(c, f, echo_misfit), TAKE(c, f, echo_evidence);
  TAKE(c, f, false_pair_misfit), TAKE(c, f, doubt_evidence), TAKE(c, f, sure_freedom);
  TAKE(c, f, least_ripple);
  TAKE(c, f, max_cancellation), TAKE(c, f, scan_notch), TAKE(c, f, twin_coherence);
  TAKE(c, f, rival_sigmas), TAKE(c, f, rival_share), TAKE(c, f, outside_penalty);
  TAKE(c, f, edge_sigmas), TAKE(c, f, edge_deg), TAKE(c, f, leak_variances), TAKE(c, f, leak_share);
  TAKE(c, f, rival_steps), TAKE(c, f, rival_reach), TAKE(c, f, capon_loading);
  TAKE(c, f, close_pair), TAKE(c, f, tie_share);
  return c;
}

// From `dsp.plan`, which is the one place that fills it and vouches for its sizes.
Plan MakePlan(const py::kwargs& f) {
  Plan p;
  TAKE(p, f, num_elements), TAKE(p, f, max_sources), TAKE(p, f, max_paths);
  TAKE_ARRAY(p, f, channels), TAKE_ARRAY(p, f, mirror);
  TAKE_ARRAY(p, f, inverse_gains), TAKE_ARRAY(p, f, decoupling), TAKE_ARRAY(p, f, response);
  using enum CountRule;
  p.rule = Named<CountRule>(f["rule"], {{"given", kGiven},
                                        {"auto", kAuto},
                                        {"mdl", kMdl},
                                        {"aic", kAic},
                                        {"threshold", kThreshold}});
  using enum Method;
  p.method = Named<Method>(
      f["method"],
      {{"music", kMusic}, {"root", kRoot}, {"bartlett", kBartlett}, {"capon", kCapon}});
  TAKE(p, f, threshold), TAKE(p, f, weak_channel), TAKE(p, f, smoothing_gain);
  TAKE(p, f, duplicate_floors), TAKE(p, f, asymmetry);
  TAKE(p, f, element_variance), TAKE(p, f, bearing_error_deg), TAKE(p, f, standing_status);
  p.status = MakeStatusBits(f["status"]);
  p.criteria = MakeCriteria(f["criteria"]);
  p.positions = Triples<double>(f["positions"]);
  p.size = p.positions.size();
  p.axes = Triples<double>(f["axes"]);
  p.dims = p.axes.size();
  p.flat = !f["normal"].is_none();
  if (p.flat) p.normal = Triples<double>(f["normal"]).at(0);
  TAKE(p, f, spacing), TAKE(p, f, reach), TAKE(p, f, centre), TAKE(p, f, beamwidth);
  p.sector = MakeSector(f["sector"]);
  p.bounds = MakeSector(f["bounds"]);
  TAKE(p, f, sector_cosines), TAKE(p, f, num_lags), TAKE(p, f, in_step);
  p.pairs = Triples<uint32_t>(f["pairs"]);
  p.search_points = Triples<double>(f["search_points"]);
  p.search = MakeTable(f["search"]);
  TAKE(p, f, ends_meet), TAKE(p, f, search_step), TAKE(p, f, spare_minima);
  TAKE_ARRAY(p, f, neighbours), TAKE_ARRAY(p, f, penalty);
  p.spectrum = MakeTable(f["spectrum"]);
  p.horizon = Triples<double>(f["horizon"]);
  return p;
}

size_t TableBytes(const Plan& p) {
  const size_t terms = p.search.doubles.size() + p.spectrum.doubles.size();
  return terms * (sizeof(double) + sizeof(float)) +
         (p.response.size() + p.penalty.size()) * sizeof(double) +
         (p.search_points.size() + p.horizon.size()) * sizeof(Point) +
         (p.neighbours.size() + 3 * p.pairs.size()) * sizeof(uint32_t);
}

Sampling MakeSampling(const py::kwargs& f) {
  Sampling s;
  TAKE(s, f, num_samples), TAKE(s, f, independent_samples), TAKE(s, f, eigenvalue_floor);
  TAKE_ARRAY(s, f, firm), TAKE_ARRAY(s, f, faint);
  TAKE_ARRAY(s, f, faint_depth), TAKE_ARRAY(s, f, joint_depth), TAKE_ARRAY(s, f, flat_depth);
  TAKE(s, f, dead_levels), TAKE(s, f, few), TAKE(s, f, pair_coherence), TAKE(s, f, echo_coherence);
  TAKE(s, f, duplicate_floor), TAKE(s, f, path_evidence), TAKE(s, f, few_path_evidence);
  Need(s.num_samples > 0 && s.independent_samples > 0, "at least one sample");
  return s;
}

// Points at the memory of arrays[name], which must be `size` dense values of this very type.
template <typename T>
void PointAt(const T*& to, const py::dict& arrays, const char* name, size_t size) {
  const py::object value = arrays[name];
  Need(py::isinstance<Dense<T>>(value), name);
  const auto array = py::reinterpret_borrow<Dense<T>>(value);
  Need(size_t(array.size()) == size, name);
  to = array.data();
}
#define POINT(to, from, name, size) PointAt(to.name, from, #name, size)

// Makes fields[name] for the core to fill. Allocating here takes a third of NumPy's time.
template <typename T, typename... Sizes>
void Allocate(T*& to, py::dict& fields, const char* name, Sizes... shape) {
  Dense<T> array({static_cast<py::ssize_t>(shape)...});
  if (PyDict_SetItemString(fields.ptr(), name, array.ptr())) throw py::error_already_set();
  to = array.mutable_data();
}
#define ALLOCATE(to, fields, name, ...) Allocate(to.name, fields, #name, __VA_ARGS__)

// Adds the arrays of a `Result` to `fields`.
Output MakeOutput(const Plan& plan, const Sampling& sampling, py::dict& fields, size_t batch,
                  bool spectrum) {
  for (const auto* table : {&sampling.firm, &sampling.faint, &sampling.faint_depth,
                            &sampling.joint_depth, &sampling.flat_depth}) {
    Need(table->size() == plan.size, "a limit an element");
  }
  Need(!sampling.few || std::min(plan.size, sampling.num_samples) <= plan.max_paths + 1,
       "room for the samples");
  const size_t k = plan.max_sources, m = plan.num_elements;
  Output out{};
  ALLOCATE(out, fields, azimuth_deg, batch, k), ALLOCATE(out, fields, elevation_deg, batch, k);
  ALLOCATE(out, fields, power_db, batch, k), ALLOCATE(out, fields, sigma_deg, batch, k);
  ALLOCATE(out, fields, source_status, batch, k), ALLOCATE(out, fields, num_sources, batch);
  ALLOCATE(out, fields, status, batch), ALLOCATE(out, fields, eigenvalues, batch, m);
  ALLOCATE(out, fields, channel_power, batch, m), ALLOCATE(out, fields, channel_status, batch, m);
  ALLOCATE(out, fields, spectrum, batch, spectrum ? plan.spectrum.points : 0);
  if (!spectrum) out.spectrum = nullptr;
  return out;
}

py::dict Run(const Plan& plan, const Sampling& sampling, const py::array& data, bool spectrum,
             size_t threads, std::optional<Dense<double>> stage_s) {
  const size_t m = plan.num_elements;
  Need(data.ndim() == 3 && size_t(data.shape(1)) == m, "(batch, num_elements, n) input");
  Need(!stage_s || (stage_s->size() == kStages && threads == 1), "a time a stage, on one thread");
  const size_t batch = data.shape(0), columns = data.shape(2);
  Input in{nullptr, nullptr, batch, sampling.num_samples};
  if (py::isinstance<Dense<std::complex<float>>>(data) && columns == in.num_samples) {
    in.snapshots = static_cast<const std::complex<float>*>(data.data());
  } else {
    Need(py::isinstance<Dense<std::complex<double>>>(data) && columns == m,
         "dense complex64 snapshots or complex128 covariances");
    in.covariances = static_cast<const std::complex<double>*>(data.data());
  }
  py::dict fields;
  Output out = MakeOutput(plan, sampling, fields, batch, spectrum);
  if (stage_s) out.stage_s = stage_s->mutable_data();
  {
    const py::gil_scoped_release release;
    Estimate(plan, sampling, in, out, threads);
  }
  return fields;
}

py::dict FinishSearched(const Plan& plan, const Sampling& sampling, const py::dict& given,
                        size_t batch, size_t num_nulls, std::optional<Dense<float>> spectrum) {
  Need(plan.dims == 1 && plan.method == Method::kMusic, "a search of MUSIC's spectrum in azimuth");
  const size_t n = plan.size, elements = batch * plan.num_elements;
  Searched in{.batch = batch, .num_nulls = num_nulls};
  POINT(in, given, eigenvalues, batch * n), POINT(in, given, vectors, batch * n * n);
  POINT(in, given, count, batch), POINT(in, given, nulls, batch * num_nulls);
  POINT(in, given, channel_power, elements), POINT(in, given, duplicate, elements);
  py::dict fields;
  Output out = MakeOutput(plan, sampling, fields, batch, false);
  if (spectrum) {
    Need(size_t(spectrum->size()) == batch * plan.spectrum.points, "a spectrum a row");
    fields["spectrum"] = *spectrum;
    out.spectrum = spectrum->mutable_data();
  }
  {
    const py::gil_scoped_release release;
    Finish(plan, sampling, in, out);
  }
  return fields;
}

Dense<std::complex<double>> Covariances(const Dense<std::complex<float>>& x) {
  Need(x.ndim() == 3 && x.shape(1) > 0 && x.shape(2) > 0, "(batch, num_elements, num_samples)");
  Dense<std::complex<double>> r({x.shape(0), x.shape(1), x.shape(1)});
  const Input in{
      .snapshots = x.data(), .batch = size_t(x.shape(0)), .num_samples = size_t(x.shape(2))};
  const size_t num_elements = x.shape(1);
  std::complex<double>* out = r.mutable_data();
  {
    const py::gil_scoped_release release;
    Covariance(in, num_elements, out);
  }
  return r;
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::class_<Plan>(module, "Plan", py::module_local())
      .def(py::init(&MakePlan))
      .def_property_readonly("nbytes", &TableBytes)
      .def("run", &Run)
      .def("finish", &FinishSearched);
  py::class_<Sampling>(module, "Sampling", py::module_local()).def(py::init(&MakeSampling));
  module.attr("BLOCK") = kBlock;
  module.attr("STAGES") = py::make_tuple("covariance", "eigenvalues", "count", "vectors", "search",
                                         "refine", "spectrum");
  module.def("covariance", &Covariances);
  module.def("targets", &Targets);
  module.def("target", &CurrentTarget);
  module.def("use_target", &UseTarget);
  module.def("multiply_add_rate", &MultiplyAddRate, py::call_guard<py::gil_scoped_release>());
  module.def(
      "read_rate", [](const Dense<float>& data) { return ReadRate(data.data(), data.size()); },
      py::call_guard<py::gil_scoped_release>());
}

}  // namespace aiemusic
