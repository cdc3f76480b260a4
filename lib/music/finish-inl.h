// Everything after the eigenvectors and the null search, for the CPU and for any host that had them
// computed elsewhere: descend to the nulls, judge them, fit where they do not explain the signal
// subspace, measure, and write the bearings and flags of each row.

#if defined(AIEMUSIC_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_FINISH_INL_H_
#undef AIEMUSIC_FINISH_INL_H_
#else
#define AIEMUSIC_FINISH_INL_H_
#endif

#include <memory>

#include "music/fit-inl.h"
#include "music/measure-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// A row without bearings. Its channel powers are the caller's to write.
inline void WriteBadRow(const Plan& plan, const Output& out, size_t row, uint32_t cause) {
  const size_t m = plan.num_elements, k = plan.max_sources, bins = plan.spectrum.points;
  for (float* field : {out.azimuth_deg, out.elevation_deg, out.power_db, out.sigma_deg}) {
    std::fill_n(field + row * k, k, NAN);
  }
  std::fill_n(out.source_status + row * k, k, 0);
  std::fill_n(out.channel_status + row * m, m, 0);
  std::fill_n(out.eigenvalues + row * m, m, cause == plan.status.no_signal ? 0 : NAN);
  out.num_sources[row] = 0;
  out.status[row] = cause | plan.standing_status;
  if (out.spectrum) std::fill_n(out.spectrum + row * bins, bins, 1.0f);
}

// The caller runs `counter`, fills `eigenvectors` as `Admit` asks, calls `TakeVectors`, starts
// `nulls`, and calls `Run`.
template <typename T>
class Finisher {
 public:
  Finisher(const Plan& plan, const Sampling& sampling, const Output& out)
      : plan_(plan),
        sampling_(sampling),
        out_(out),
        n_(plan.size),
        counter(plan, sampling),
        eigenvectors((std::max(plan.max_sources, plan.max_paths + 1) + 1) * n_),
        signal(plan, sampling, plan.max_sources),
        nulls(plan, plan.max_sources),
        judge_(plan, sampling, counter, signal, nulls),
        paths_(plan, plan.max_sources),
        span_(plan, signal, plan.max_sources, plan.max_sources),
        bearings_(plan, sampling) {}

  // Leaves out all but the `good` lanes. Returns how many eigenvectors each needs.
  Real<T> Admit(Mask<T> good) {
    good_ = good;
    counter.count = Where(good, counter.count);
    counter.firm = Where(good, counter.firm);
    const Real<T> most = Max(counter.count, counter.firm);
    const Mask<T> counted = AllIf<T>(plan_.rule == CountRule::kAuto) | (counter.count > T(0));
    fittable_ = good & counted & AllIf<T>(plan_.max_paths) & (most <= T(plan_.max_paths));
    few_ = fittable_ & AllIf<T>(sampling_.few) & (counter.firm < T(2));
    const Real<T> all = Where(few_, T(std::min(n_, sampling_.num_samples)));
    return Max(Select(fittable_, most, counter.count), all);
  }

  void TakeVectors() { signal.Take(eigenvectors, counter.count, counter); }

  // `searched` is what the method minimises, and `scale_db` the power of the trace.
  void Run(const size_t* rows, Subspace<T> searched, Real<T> scale_db) {
    const StatusBits& bits = plan_.status;
    const Real<T> sure = counter.Sure();
    const Real<T> most =
        plan_.rule == CountRule::kAuto ? Real<T>(plan_.max_sources) : counter.count;
    nulls.Descend(searched, signal);
    judge_.Run(paths_);
    span_.Solve(paths_);
    const Mask<T> fitted = Fit();
    Real<T> found = paths_.count;
    if (Any(good_ & !fitted)) {
      span_.DropLeaks(judge_.array_variance);
      bearings_.Measure(paths_, signal, span_, judge_.weights, nulls, most, scale_db);
      Write(rows, good_ & !fitted,
            Where((found == T(0)) & (sure > T(0)), T(bits.poor_fit)) +
                Where(found < judge_.expected, T(bits.unresolved)) +
                Where(counter.weak_count, T(bits.weak)));
    }
    if (Any(fitted)) {
      JointFit<T>& fit = *fit_;
      if (plan_.rule != CountRule::kAuto) KeepDoubts(fit.paths, fit.span.elements);
      found = Select(fitted, fit.paths.count, found);
      bearings_.Measure(fit.paths, fit.signal, fit.span, fit.weights, fit.nulls, most, scale_db);
      for (size_t m = 0; fit.span.live && m < n_; ++m) {
        Real<T>& flags = counter.channel_flags[m];
        flags = Where(!(fit.IsFaded(m) & (flags == T(bits.dead_channel))), flags);
      }
      Write(rows, fitted,
            Where((found == T(0)) & (sure > T(0)), T(bits.poor_fit)) +
                Where(found < Max(sure, judge_.rank), T(bits.unresolved)) +
                Where(few_ & (fit.evident < counter.count) &
                          AllIf<T>(plan_.rule == CountRule::kGiven),
                      T(bits.weak)));
    }
    only_noise = (counter.count > T(0)) & (sure + found == T(0));
  }

 private:
  // Paths that leave one dimension fit nearly anything. If they are more than the count, a null
  // that was poor stays so.
  void KeepDoubts(Paths<T>& fitted, Real<T> elements) const {
    Real<T> poor = T(0);
    for (size_t i = 0; i < paths_.size; ++i) poor = Max(poor, paths_.list[i].poor);
    poor = Where((fitted.count > counter.count) & (fitted.count + T(1) >= elements), poor);
    for (size_t i = 0; i < fitted.size; ++i) fitted.list[i].poor = Max(fitted.list[i].poor, poor);
  }

  HWY_INLINE Mask<T> AreApart() const {
    const T near = T(plan_.criteria.close_pair * plan_.beamwidth);
    Mask<T> apart = AllIf<T>(true);
    for (size_t i = 1; plan_.max_paths && i < paths_.size; ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Real<T> gap = SquaredDistance(paths_.list[i].place, paths_.list[j].place);
        apart = apart & ((gap > near * near) | (paths_.count <= T(i)));
      }
    }
    return apart;
  }

  // A clean snapshot has a trusted null for each vector, well apart, and they explain the vectors.
  Mask<T> Fit() {
    const Real<T> count = counter.count;
    const Mask<T> clean = (judge_.rank == count) & (judge_.trusted == count) & (!counter.faulty) &
                          AreApart() & signal.IsExplained(span_.misfit, span_.elements, count);
    const Mask<T> wanted = few_ | (fittable_ & (judge_.rank > T(0)) & !clean);
    if (!Any(wanted)) return wanted;
    if (!fit_) fit_.reset(new JointFit<T>(plan_, sampling_, counter));
    return fit_->Run(wanted, few_, eigenvectors, judge_);
  }

  // Writes go through copies of the pointers, which the compiler need not reload after each.
  void Write(const size_t* rows, Mask<T> lanes, Real<T> flags) const {
    const Output out = out_;
    const size_t m = plan_.num_elements, k = plan_.max_sources, listed = bearings_.size;
    const Real<T> written = Where(lanes), faulty = Where(counter.faulty);
    const Bearing<T>* list = bearings_.list;
    const Real<T>* order = bearings_.order;
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      if (!written[lane]) continue;
      const size_t row = rows[lane];
      const int found = out.num_sources[row] = static_cast<int>(bearings_.found[lane]);
      uint32_t status = static_cast<int>(flags[lane]);
      for (size_t i = 0; i < listed; ++i) {
        const int place = static_cast<int>(order[i][lane]);
        if (place >= found) continue;
        const size_t at = row * k + place;
        out.azimuth_deg[at] = list[i].azimuth_deg[lane];
        out.elevation_deg[at] = list[i].elevation_deg[lane];
        out.power_db[at] = list[i].power_db[lane];
        out.sigma_deg[at] = list[i].sigma_deg[lane];
        status |= out.source_status[at] = static_cast<int>(list[i].status[lane]);
      }
      for (size_t i = row * k + found; i < (row + 1) * k; ++i) {
        out.azimuth_deg[i] = out.elevation_deg[i] = out.power_db[i] = out.sigma_deg[i] = NAN;
        out.source_status[i] = 0;
      }
      std::fill_n(out.channel_status + row * m, m, 0);
      for (size_t i = 0; faulty[lane] && i < plan_.channels.size(); ++i) {
        status |= out.channel_status[row * m + plan_.channels[i]] = counter.channel_flags[i][lane];
      }
      out.status[row] = (status & ~plan_.status.echo) | plan_.standing_status;
    }
  }

  const Plan& plan_;
  const Sampling& sampling_;
  const Output& out_;
  const size_t n_;

 public:
  Counter<T> counter;
  Buffer<Complex<T>> eigenvectors;
  Signal<T> signal;
  Nulls<T> nulls;
  Mask<T> only_noise;  // all that was on trial failed, so the spectrum should be flat

 private:
  Judge<T> judge_;
  Paths<T> paths_;
  Span<T> span_;
  Bearings<T> bearings_;
  std::unique_ptr<JointFit<T>> fit_;
  Mask<T> good_, fittable_, few_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
