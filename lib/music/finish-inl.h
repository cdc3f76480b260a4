// Everything after the eigenvectors, for the CPU and for any host that had them computed elsewhere:
// separate the signals, fit each one's paths, and write the bearings and flags of each row.
//
// MUSIC's nulls settle how many faint sources there are. They are the answer where the joint fit is
// off, and where they leave it nothing to do.

#if defined(AIEMUSIC_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_FINISH_INL_H_
#undef AIEMUSIC_FINISH_INL_H_
#else
#define AIEMUSIC_FINISH_INL_H_
#endif

#include <memory>

#include "music/bearings-inl.h"
#include "music/fit-inl.h"
#include "music/separate-inl.h"
#include "music/subbands-inl.h"
#include "music/validate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// A row without bearings. Its channel powers are the caller's to write.
inline void WriteBadRow(const Plan& plan, const Output& out, size_t row, uint32_t cause) {
  const size_t m = plan.num_elements, k = plan.max_sources, bins = plan.spectrum.points;
  for (float* field : {out.azimuth_deg, out.elevation_deg, out.power_db, out.sigma_deg}) {
    std::fill_n(field + row * k, k, NAN);
  }
  std::fill_n(out.source_status + row * k, k, 0);
  std::fill_n(out.signal + row * k, k, -1);
  std::fill_n(out.signal_freq_hz + row * k, k, NAN);
  std::fill_n(out.channel_status + row * m, m, 0);
  std::fill_n(out.eigenvalues + row * m, m, cause == plan.status.no_signal ? 0 : NAN);
  out.num_sources[row] = 0;
  out.status[row] = cause | plan.standing_status;
  if (out.spectrum) std::fill_n(out.spectrum + row * bins, bins, 1.0f);
}

// What is known of a group of snapshots besides their covariances.
template <typename T>
struct Received {
  const Samples<T>* samples;  // null for covariances alone
  const Complex<T>* mean;     // calibrated, and times `unit`
  Real<T> unit;               // scales the samples to a trace of 1
  Real<T> scale_db, status;   // the power of that trace, and the receiver's flags
};

// The caller runs `counter`, fills `eigenvectors` as `Admit` asks, and calls `TakeVectors`. If
// `seeks_nulls` has a lane, it starts `nulls`. Then it calls `Run`.
template <typename T>
class Finisher {
 public:
  // `num_samples` is the length of the snapshots at hand, or 0.
  Finisher(const Plan& plan, const Sampling& sampling, const Output& out, size_t num_samples,
           Stopwatch& stopwatch)
      : plan_(plan),
        sampling_(sampling),
        out_(out),
        stopwatch_(stopwatch),
        n_(plan.size),
        num_samples_(num_samples),
        room_(std::min(n_, kMostWaveforms)),
        is_timed_(plan.samp_rate > 0 && num_samples > 1),
        is_wide_(!plan.subband_search.empty() && num_samples == sampling.num_samples &&
                 num_samples >= plan.criteria.least_samples),
        counter(plan, sampling),
        eigenvectors((std::max(plan.max_sources, room_) + 1) * n_),
        signal(plan, sampling, plan.max_sources, room_),
        nulls(plan, plan.max_sources),
        validator_(plan, sampling, counter, signal, nulls),
        paths_(plan, plan.max_sources),
        rivals_(plan, plan.max_sources + plan.spare_minima),
        span_(plan, signal, plan.max_sources, plan.max_sources, 0),
        separator_(plan, sampling, counter, room_),
        bearings_(plan, sampling, std::max(plan.max_sources, plan.max_paths),
                  plan.max_sources + (room_ + 1) * plan.max_paths),
        live_(n_) {}

  // Leaves out all but the `good` lanes. Returns how many eigenvectors each needs.
  Real<T> Admit(Mask<T> good) {
    good_ = good;
    counter.count = Where(good, counter.count);
    counter.firm = Where(good, counter.firm);
    const Real<T> most = Max(counter.count, counter.firm);
    const Mask<T> counted = AllIf<T>(plan_.rule == CountRule::kAuto) | (counter.count > T(0));
    fittable_ = good & counted & AllIf<T>(plan_.max_paths) & (most <= T(plan_.max_paths));
    few_ = fittable_ & AllIf<T>(sampling_.few) & (counter.firm < T(2));
    diffuse_ = fittable_ & (counter.firm == T(0)) & counter.ExceedsNoise() & AllIf<T>(room_ == n_);
    // Waveforms can tell a faint signal from uneven noise, so all that may be one is separated.
    dimensions_ = Select(fittable_, most, counter.count);
    if (CanPart()) {
      const Real<T> faint = Min(counter.Faint(), T(plan_.max_paths));
      dimensions_ = Max(dimensions_, Where(fittable_ & (most > T(0)), faint));
    }
    // With a sample rate, a fit is steered at the signal's own frequency, which the nulls are not.
    const Mask<T> is_sure = fittable_ & (counter.count <= counter.firm) & AllIf<T>(is_timed_);
    seeks_nulls = (counter.count > T(0)) & !is_sure;
    // So short a snapshot may hold a source that only a beam can show.
    faint_ = fittable_ & (counter.firm == T(0)) & AllIf<T>(sampling_.brief && room_ == n_) & !few_;
    const Real<T> all = Where(few_ | diffuse_ | faint_, T(std::min(room_, sampling_.num_samples)));
    return Max(dimensions_, all);
  }

  void TakeVectors() { signal.Take(eigenvectors, counter.count, counter); }

  // `searched` is what the method minimises.
  void Run(const size_t* rows, Subspace<T> searched, const Received<T>& received) {
    const StatusBits& bits = plan_.status;
    const bool automatic = plan_.rule == CountRule::kAuto;
    Real<T> rank = counter.firm, trusted = T(0);
    Mask<T> settled = AllIf<T>(false);
    paths_.Clear();
    if (Any(seeks_nulls)) {
      nulls.Descend(searched, signal);
      validator_.Run(paths_);
      span_.Solve(paths_, signal.variance, T(plan_.max_sources));
      rank = Select(seeks_nulls, validator_.rank, rank),
      trusted = Where(seeks_nulls, validator_.trusted);
      settled = seeks_nulls & AreSettled(received.mean);
    }
    stopwatch_.Lap(kNulls);

    // A count that was given vouches for vectors whose nulls a stronger source has swallowed.
    if (plan_.rule == CountRule::kGiven && Any(rank < counter.count)) {
      const Real<T> vouched = Min(counter.count, counter.Faint());
      rank = Max(rank, Where(fittable_ & (counter.firm > T(0)), vouched));
    }
    has_source_ = rank > T(0);
    diffuse_ = diffuse_ & (rank == T(0));
    faint_ = faint_ & (rank == T(0)) & !diffuse_;
    few_ = few_ | diffuse_ | faint_;
    rank = Select(few_, T(std::min(room_, sampling_.num_samples)), rank);
    Mask<T> fitted = fittable_ & (few_ | ((rank > T(0)) & !settled));
    Separate(received, fitted, rank);
    // A wide signal spreads over the eigenvalues, so that it may hide among them or use them all
    // up.
    wide_ = AllIf<T>(false);
    if (is_wide_) {
      const Mask<T> spread =
          (!fitted) | few_ | (dimensions_ >= T(std::min(n_ - 1, plan_.max_paths)));
      wide_ = good_ & (spread | separator_.HasWideGroup());
    }
    fitted = fitted | wide_;
    stopwatch_.Lap(kSeparation);

    bearings_.Clear();
    flags_ = received.status, overloaded_ = AllIf<T>(false);
    Real<T> found = T(0);
    if (Any(fitted)) found = Fit(fitted, received);
    // A count that was given is owed its bearings, and the nulls may have more of them.
    const Mask<T> short_of_nulls = found < Select(AllIf<T>(automatic), trusted, counter.count);
    const Mask<T> yields = seeks_nulls & (!few_) & (!wide_) & short_of_nulls & AllIf<T>(!automatic);
    for (size_t i = 0; Any(fitted & yields) && i < bearings_.size; ++i) {
      bearings_.list[i].kept = bearings_.list[i].kept & !yields;
    }
    fitted = fitted & !yields;
    if (const Mask<T> plain = seeks_nulls & !fitted; Any(plain)) {
      ListNulls(plain);
      found = Select(plain, paths_.count, found);
      flags_ = Select(plain,
                      received.status + Where(found < validator_.expected, T(bits.unresolved)) +
                          Where(counter.weak_count, T(bits.weak)),
                      flags_);
    }
    const Real<T> sure = counter.Sure();
    flags_ += Where((found == T(0)) & (sure > T(0)), T(bits.poor_fit));
    flags_ += Where((fitted & overloaded_) | (fittable_ & counter.HidesOverload(found)),
                    T(bits.overloaded));
    bearings_.Finish(automatic ? Real<T>(plan_.max_sources) : counter.count, received.scale_db);
    Write(rows);
    only_noise = (counter.count > T(0)) & (sure + found == T(0));
    stopwatch_.Lap(kFit);
  }

 private:
  bool CanPart() const { return num_samples_ >= plan_.criteria.least_samples; }

  // The nulls are the fit's own answer if there is a trusted one for each vector, well apart, and
  // they explain the vectors. One that is as much weaker than another as echoes are may yet be its
  // late echo.
  Mask<T> AreSettled(const Complex<T>* mean) const {
    const Real<T> count = counter.count;
    const T near = T(plan_.criteria.close_pair * plan_.beamwidth);
    Mask<T> settled = (validator_.rank == count) & (validator_.trusted == count) &
                      (!counter.faulty) & AllIf<T>(!is_timed_) &
                      signal.IsExplained(span_.residual, span_.elements, count);
    // An offset may hide in the same paths as a signal.
    if (mean)
      settled =
          settled & ((count < T(2)) | (Norm<T>(mean, n_) < T(plan_.criteria.least_coherence)));
    for (size_t i = 0; Any(settled) && i < paths_.size; ++i) {
      const Real<T> own = span_.Moment(i, i, signal.excess).re;
      for (size_t j = 0; j < i; ++j) {
        const Real<T> other = span_.Moment(j, j, signal.excess).re;
        const Real<T> share = Min(own, other) / Max(own, other);
        const Mask<T> may_echo = AllIf<T>(CanPart()) & (share <= T(plan_.criteria.echo_share)) &
                                 (share > T(plan_.criteria.faintest_echo));
        const Mask<T> close =
            SquaredDistance(paths_.list[i].place, paths_.list[j].place) <= near * near;
        settled = settled & !((paths_.count > T(i)) & (may_echo | close));
      }
    }
    return settled;
  }

  void Separate(const Received<T>& received, Mask<T> fitted, Real<T> rank) {
    const Mask<T> parted = fitted & (!few_) & (dimensions_ > T(1)) & AllIf<T>(CanPart());
    Real<T> dimensions =
        Select(parted, dimensions_, Select(fitted, rank, Min(counter.count, T(room_))));
    separator_.Take(eigenvectors, rank, dimensions, received.mean);
    const Mask<T> heard =
        parted | ((dimensions > T(0)) & AllIf<T>(is_timed_)) | (diffuse_ & AllIf<T>(CanPart()));
    if (!spectra_ && (is_wide_ || Any(heard))) {
      spectra_.reset(new Spectra<T>(plan_, num_samples_, is_wide_ ? n_ : room_));
    }
    if (Any(heard)) separator_.Listen(*spectra_, *received.samples, received.unit, heard, parted);
  }

  // Fits each group in turn, and lists its paths. Returns how many there are in all.
  Real<T> Fit(Mask<T> lanes, const Received<T>& received) {
    if (!fit_) MakeFit();
    Signature<T>& s = *signature_;
    PathFit<T>& fit = *fit_;
    const StatusBits& bits = plan_.status;
    const bool given = plan_.rule != CountRule::kAuto;
    LeaveOutFaulty();
    Real<T> found = T(0);
    Mask<T> unresolved = AllIf<T>(false);
    for (size_t g = 0; g < separator_.num_groups + Any(wide_); ++g) {
      // The sub-bands come last, since they take the place of the components' spectra.
      const bool in_subbands = g == separator_.num_groups;
      Mask<T> own = wide_, heard = wide_;
      if (in_subbands) {
        subbands_->Describe(*spectra_, *received.samples, received.unit, received.mean, own,
                            has_source_, s);
      } else {
        own = separator_.Describe(g, lanes & !wide_, few_, diffuse_, s), heard = separator_.heard;
        if (!Any(own)) continue;
      }
      fit.Run(own, Where(AllIf<T>(given) & (few_ | wide_), counter.count));
      unresolved =
          unresolved | (own & (!wide_) & (!s.few) & (!s.on_trial) & (fit.paths.count < fit.owed));
      const Mask<T> unproven =
          AllIf<T>(plan_.rule == CountRule::kGiven) & (fit.evident < counter.count);
      flags_ += Where(own & few_ & (!wide_) & (unproven | (faint_ & (fit.paths.count > T(0)))),
                      T(bits.weak));
      overloaded_ = overloaded_ | (own & FitsOverload());
      if (!fit.paths.size) continue;
      found += fit.paths.count;
      // Paths that leave one dimension fit nearly anything, so if they are more than were given,
      // the strongest must fit on its own.
      const Mask<T> loose = AllIf<T>(given) & (!wide_) & (fit.paths.count > counter.count) &
                            (fit.owed > counter.count) &
                            (fit.paths.count + T(1) >= fit.span.elements) &
                            (Norm(Dot<T>(fit.span.Steering(0), s.vectors, n_)) <
                             T((1 - plan_.criteria.poor_depth) * n_));
      for (size_t i = 0; i < fit.paths.size; ++i)
        fit.paths.list[i].poor = Select(loose, T(1), fit.paths.list[i].poor);
      if (fit.span.live) ClearFades();
      bearings_.echoes.is_whole = false;
      bearings_.echoes.Run(s, fit.span, fit.paths.count,
                           Where(!s.few, fit.newton.errors + s.KnownVariance()), spectra_.get(),
                           heard);
      bearings_.Add(own, fit.paths, fit.rivals, s, fit.span, fit.newton.weights, heard);
    }
    flags_ += Where(unresolved, T(bits.unresolved));
    return found;
  }

  void MakeFit() {
    const size_t vectors = std::max(plan_.subband_search.size() * Subbands<T>::kVectors, room_);
    signature_.reset(new Signature<T>(plan_, sampling_, vectors, is_wide_ ? n_ : room_));
    fit_.reset(new PathFit<T>(plan_, sampling_, *signature_, vectors, room_));
    if (is_wide_) subbands_.reset(new Subbands<T>(plan_, sampling_));
  }

  // With more signals than the antennas can part, what passes for noise is more of them. It is then
  // not white, and turns each vector by about its own share of that vector's power.
  Mask<T> FitsOverload() const {
    const Signature<T>& s = *signature_;
    const PathFit<T>& fit = *fit_;
    if (s.bands > 1) return AllIf<T>(false);
    const Mask<T> full = (s.rank + T(2) >= T(n_)) & (s.rank > T(2)) & !s.few;
    const Mask<T> near_noise = s.Weakest() < s.noise * T(plan_.criteria.overload_range);
    const Mask<T> fits =
        (fit.paths.count == fit.owed) & (fit.newton.errors < T(plan_.criteria.ridge_errors));
    return fit.overloaded | (diffuse_ & s.is_owed) | (full & near_noise & !fits);
  }

  void ListNulls(Mask<T> lanes) {
    separator_.DescribeEigenvectors(signal);
    const Mask<T> heard = separator_.heard & (counter.count <= T(room_)) & AllIf<T>(!is_wide_);
    rivals_.Clear();
    for (size_t c = 0; plan_.spare_minima && c < nulls.size; ++c) {
      const Null<T>& null = nulls.list[c];
      rivals_.Append(lanes & null.exists &
                         !paths_.IsNear(null.place, T(plan_.criteria.rival_gap * plan_.beamwidth)),
                     null.place);
    }
    bearings_.echoes.is_whole = true;
    bearings_.echoes.Run(signal, span_, paths_.count, validator_.array_variance, spectra_.get(),
                         heard & lanes);
    bearings_.Add(lanes, paths_, rivals_, signal, span_, validator_.weights, heard);
  }

  // Three elements cannot show an echo, so a silent fourth stays in where the others have the
  // standing waves of one.
  void LeaveOutFaulty() {
    Span<T>& span = fit_->span;
    span.live_elements = T(n_), span.live = nullptr;
    if (!Any(counter.faulty)) return;
    Real<T> sound = T(0), sum = T(0), squares = T(0);
    for (size_t m = 0; m < n_; ++m) {
      const Real<T> level = Where(counter.channel_flags[m] == T(0), counter.levels[m]);
      sound += Where(counter.channel_flags[m] == T(0)), sum += level,
          squares = MulAdd(level, level, squares);
    }
    const Mask<T> ripples = squares * sound > sum * sum * T(1 + plan_.criteria.fade_ripple);
    const Mask<T> whole = (sound <= Max(Max(counter.count, counter.firm), T(1))) |
                          (ripples & (sound == T(3)) & (counter.firm == T(1)));
    for (size_t m = 0; m < n_; ++m) live_[m] = Where((counter.channel_flags[m] == T(0)) | whole);
    span.live_elements = Select(whole, span.live_elements, sound), span.live = live_;
  }

  // A channel is not dead if the paths cancel there, as nearly as they are known.
  void ClearFades() {
    for (size_t m = 0; m < n_; ++m) {
      Real<T>& flags = counter.channel_flags[m];
      const Mask<T> dead = flags == T(plan_.status.dead_channel);
      if (Any(dead))
        flags = Where(
            !(dead & MayFadeAt(plan_, *signature_, fit_->span, fit_->paths, m) &
              (counter.levels[m] > counter.Noise(counter.count) * T(plan_.criteria.least_noise))),
            flags);
    }
  }

  // Writes go through copies of the pointers, which the compiler need not reload after each.
  void Write(const size_t* rows) const {
    const Output out = out_;
    const size_t m = plan_.num_elements, k = plan_.max_sources, listed = bearings_.size;
    const Real<T> written = Where(good_), faulty = Where(counter.faulty);
    const double samp_rate = is_timed_ ? plan_.samp_rate : NAN;
    const Bearing<T>* list = bearings_.list;
    const Real<T>* order = bearings_.order;
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      if (!written[lane]) continue;
      const size_t row = rows[lane];
      const int found = out.num_sources[row] = static_cast<int>(bearings_.found[lane]);
      uint32_t status = static_cast<int>(flags_[lane]);
      for (size_t i = 0; i < listed; ++i) {
        const int place = static_cast<int>(order[i][lane]);
        if (place >= found) continue;
        const size_t at = row * k + place;
        out.azimuth_deg[at] = list[i].azimuth_deg[lane];
        out.elevation_deg[at] = list[i].elevation_deg[lane];
        out.power_db[at] = list[i].power_db[lane];
        out.sigma_deg[at] = list[i].sigma_deg[lane];
        out.signal[at] = static_cast<int>(list[i].signal[lane]);
        out.signal_freq_hz[at] = plan_.carrier_hz + samp_rate * list[i].centre[lane];
        status |= out.source_status[at] = static_cast<int>(list[i].status[lane]);
      }
      for (size_t i = row * k + found; i < (row + 1) * k; ++i) {
        out.azimuth_deg[i] = out.elevation_deg[i] = out.power_db[i] = out.sigma_deg[i] = NAN;
        out.source_status[i] = 0, out.signal[i] = -1, out.signal_freq_hz[i] = NAN;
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
  Stopwatch& stopwatch_;
  const size_t n_, num_samples_, room_;
  const bool is_timed_, is_wide_;

 public:
  Counter<T> counter;
  Buffer<Complex<T>> eigenvectors;
  Signature<T> signal;  // the eigenvectors that were counted
  Nulls<T> nulls;
  Mask<T> seeks_nulls;
  Mask<T> only_noise;  // all that was on trial failed, so the spectrum should be flat

 private:
  Validator<T> validator_;
  Paths<T> paths_, rivals_;
  Span<T> span_;
  Separator<T> separator_;
  Bearings<T> bearings_;
  Buffer<Real<T>> live_;
  // A clean snapshot needs none of these.
  std::unique_ptr<Spectra<T>> spectra_;
  std::unique_ptr<Subbands<T>> subbands_;
  std::unique_ptr<Signature<T>> signature_;
  std::unique_ptr<PathFit<T>> fit_;
  Mask<T> good_, fittable_, few_;
  Mask<T> faint_, overloaded_;
  Mask<T> wide_;        // fitted in sub-bands
  Mask<T> has_source_;  // the whole band has shown one
  Mask<T> diffuse_;     // more than noise is there, but no eigenvalue stands clear of the next
  Real<T> dimensions_, flags_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
