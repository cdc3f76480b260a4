// The paths of one signature, by weighted subspace fitting (Viberg, Ottersten and Kailath, 1991).
// `oracle/fit.py` is the readable version.
//
// While the residual is more than noise, a path is added where it takes most of what is left, and
// all are moved together. Those that `PathJudge` does not accept stay latent: they only keep a
// likely echo from pulling the others aside.

#if defined(AIEMUSIC_FIT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_FIT_INL_H_
#undef AIEMUSIC_FIT_INL_H_
#else
#define AIEMUSIC_FIT_INL_H_
#endif

#include "music/evidence-inl.h"
#include "music/residual-inl.h"
#include "music/starts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class PathFit {
 public:
  PathFit(const Plan& plan, const Sampling& sampling, Signature<T>& signature, size_t vectors,
          size_t others)
      : plan_(plan),
        criteria_(plan.criteria),
        sampling_(sampling),
        signature_(signature),
        n_(plan.size),
        span(plan, signature, plan.max_paths, vectors, others),
        newton(plan, signature, span, vectors),
        paths(plan, plan.max_paths),
        rivals(plan, plan.max_paths + plan.spare_minima),
        grown_(plan, plan.max_paths),
        kept_(plan, plan.max_paths),
        base_(plan, plan.max_paths),
        best_(plan, plan.max_paths),
        latent_(plan, plan.max_paths),
        judge_(plan, sampling, signature, span, newton, grown_, vectors),
        starts_(plan, signature, span, std::max(vectors, plan.max_paths + others)),
        kept_residual_(vectors),
        strengths_(plan.max_paths),
        order_(plan.max_paths) {}

  // Fills `paths` in these lanes, with `least` of them in any case.
  void Run(Mask<T> lanes, Real<T> least) {
    overloaded = AllIf<T>(false);
    if (signature_.bands == 1) ProbeCrowd(lanes & signature_.is_alone & !signature_.few);
    grown_.Clear(), kept_.Clear(), paths.Clear(), rivals.Clear();
    evident = reported_ = kept_elements_ = T(0), owed = signature_.rank;
    std::fill_n(&kept_residual_[0], signature_.Columns(), Real<T>(0));
    std::fill_n(&strengths_[0], plan_.max_paths, Real<T>(-1));
    Begin();
    // Only a signature that is all there is gets the longer searches, which bounds their cost.
    signals_ = Select(signature_.few, T(1), signature_.rank);
    // With a noise subspace of two dimensions or fewer, a sidelobe's null is as deep as a source's.
    const Mask<T> is_tight = (signals_ > T(2)) & (signals_ + T(2) >= span.live_elements);
    thorough_ = signature_.is_alone & ((signals_ < T(3)) | is_tight);
    seeds_ = signature_.rank - Where(is_tight);
    belief_ = near_belief_ = first_residual_ = last_residual_ = T(0), is_solved_ = AllIf<T>(false);
    Grow(lanes, least);
    if (const Mask<T> stuck = lanes & IsStuck(); Any(stuck)) Restart(stuck);
    if (kept_.size) Measure(kept_.count > T(0));
  }

 private:
  // With nearly as many vectors as elements, some paths will fit any field. They stand only if each
  // vector has a null as deep as a good array's, in a spectrum that is not low everywhere, or else
  // stands far above the noise. Otherwise the vectors are fitted by their power, as a beam would.
  void ProbeCrowd(Mask<T> lanes) {
    Signature<T>& s = signature_;
    lanes = lanes & (s.rank > T(2)) & (s.rank >= span.live_elements * T(criteria_.crowded_share));
    if (!Any(lanes)) return;
    grown_.Clear();
    Begin();
    thorough_ = AllIf<T>(false), seeds_ = s.rank;
    Add(lanes, true, 0, 1);
    const Real<T> spare = span.live_elements - s.rank;
    const Mask<T> is_flat = starts_.Highest() < spare * T(criteria_.flat_spectrum / n_);
    const Mask<T> fits = (grown_.count == s.rank) & (newton.errors < T(criteria_.ridge_errors));
    const Mask<T> is_clear = s.Weakest() > s.noise * T(criteria_.overload_range);
    const Mask<T> explained = judge_.IsExplained();
    overloaded = lanes & ((is_flat & !(fits & is_clear)) | !(explained | fits | is_clear));
    s.few = s.few | overloaded;
    s.samples = Select(overloaded, s.rank, s.samples);
  }

  // Adds paths one by one. A fit is kept if its last path is owed, or if it has as many bright
  // paths as the kept one and leaves less than chance would. Then only those are reported.
  void Grow(Mask<T> trying, Real<T> least) {
    const Signature<T>& s = signature_;
    for (bool first = true; Any(trying); first = false) {
      trying = Add(trying, first, 0, first ? 1 : criteria_.starts, least);
      if (!Any(trying)) return;
      const Real<T> left = judge_.Left(), residual = judge_.Total(span.residual);
      const Mask<T> explained = judge_.IsExplained();
      const Real<T> bright = judge_.CountBright(explained);
      // Beside a path, a bright pair that nearly cancels can take up any slight distortion.
      const Mask<T> near = IsLastNearKept();
      const Mask<T> splits =
          near & (!s.few) & (judge_.Total(judge_.before) < T(criteria_.good_residual));
      // Where any path may be a source, each must add to the bright ones.
      const Real<T> needed = Max(reported_ + Where(s.few | AllIf<T>(s.bands > 1)), T(1));
      const Mask<T> proven =
          (bright >= needed) & (!splits) & judge_.IsSignificant(left, reported_, explained);
      const Mask<T> is_owed =
          (grown_.count <= least) | (first ? judge_.IsSource(proven) : judge_.TakesVector());
      const Mask<T> keep = is_owed | (proven & AllIf<T>(!first));

      const Real<T> evidence = judge_.Evidence(left, judge_.vectors_before);
      const Real<T> belief = Min(evidence * T(2 / sampling_.path_evidence), T(1));
      belief_ = Select(trying, Where(!keep, Max(belief_, belief)), belief_);
      near_belief_ =
          Select(trying, Where(!keep, Max(near_belief_, Where(near, belief))), near_belief_);
      Keep(trying & keep, Select(is_owed, grown_.count, bright));
      evident = Select(trying & proven, bright, evident);
      is_solved_ = (trying & explained & (bright == grown_.count)) | (is_solved_ & !trying);
      first_residual_ = Select(trying & (grown_.count <= signals_), residual, first_residual_);
      last_residual_ =
          Select(trying & ((grown_.count <= T(2)) | proven | !s.few), residual, last_residual_);

      const Real<T> next = grown_.count + T(1);
      const Mask<T> room = (next < span.live_elements) & (next <= T(plan_.max_paths));
      const Mask<T> last =
          trying & !(room & ((next <= least) | (MayHoldMore(keep, left) & !explained)));
      newton.Finish(grown_, last);
      trying = trying & !last;
    }
  }

  // Whether the residual is worth another path, after one that was `kept` or has `left` so much.
  Mask<T> MayHoldMore(Mask<T> kept, Real<T> left) const {
    const Signature<T>& s = signature_;
    const Real<T> count = grown_.count, next = count + T(1);
    const Mask<T> large = judge_.Total(span.residual) > T(criteria_.good_residual);
    // Equal paths each fail the test alone, so the fit looks past a failure that took much.
    // Three vectors that each have a path test the next one well enough.
    const Real<T> ahead = Where((signals_ < T(3)) | (count < s.rank), T(criteria_.look_ahead));
    const Mask<T> hopeful = large & (left < T(criteria_.latent_share)) &
                            (count - kept_.count <= ahead) & (s.few | (kept_.count > T(0)));
    // What cannot hold a bright path is not searched, except for a lone path's one faint echo.
    const Mask<T> worth = large | s.few | (thorough_ & (count == T(1)));
    const Mask<T> fits_in = (count < s.rank) | (s.Freedom(s.rank, span.elements, next) > T(0.9));
    const Mask<T> testable = judge_.IsTestable(next, newton.Independent(span.residual, count));
    return ((kept & worth) | hopeful) & (!s.on_trial) & ((s.few & testable) | (fits_in & !s.few));
  }

  Mask<T> IsLastNearKept() const {
    Vector<T> last = grown_.list[0].place;
    for (size_t i = 1; i < grown_.size; ++i)
      last = Select(grown_.count > T(i), grown_.list[i].place, last);
    return kept_.IsNear(last, T(plan_.beamwidth));
  }

  // Adds a path at the best direction but `skip`, and converges all. Gauss-Newton finds only the
  // nearest minimum, so where much is left the next best of so many `starts` get a turn.
  Mask<T> Add(Mask<T> lanes, bool first, size_t skip, double starts, Real<T> least = T(0)) {
    const Signature<T>& s = signature_;
    judge_.Mark();
    starts_.Scan(newton, grown_.count, first);
    Vector<T> place;
    Mask<T> found = lanes;
    for (size_t i = 0; i <= skip; ++i) found = found & starts_.Next(place);
    // Moving the other paths seldom doubles what an echo takes.
    const Real<T> promise = starts_.Promise();
    found = found & ((promise > T((1 - criteria_.latent_share) / 2)) | s.few |
                     (grown_.count < Max(s.rank, least)));
    newton.Finish(grown_, lanes & (grown_.count > T(0)) & AllIf<T>(has_step_));
    if (!Any(lanes = found)) return lanes;
    base_.Copy(grown_);
    const auto begun = newton.Save();
    grown_.Append(lanes, place);
    if (first && s.bands == 1) starts_.AddSeeds(grown_, lanes & !s.few, seeds_);
    newton.Converge(grown_, lanes, kRough);
    // A residual too small to hold a bright path has no wrong minimum to escape from.
    Mask<T> open = lanes & thorough_ & (judge_.Total(judge_.before) > T(criteria_.faint_path));
    for (int start = 1; start < starts && Any(open); ++start) {
      const Real<T> best = judge_.Total(span.residual);
      open = open & (!judge_.IsExplained()) & starts_.Next(place);
      open = open & (starts_.Promise() > promise * T(criteria_.start_share));
      if (!Any(open)) break;
      best_.Copy(grown_);
      const auto reached = newton.Save();
      grown_.Take(open, base_), grown_.Append(open, place);
      newton.Restore(open, begun);
      newton.Converge(grown_, open, kRough);
      const Mask<T> worse =
          open & !(judge_.Total(span.residual) < best * T(criteria_.latent_share));
      grown_.Take(worse, best_), newton.Restore(worse, reached);
      if (Any(worse)) newton.Converge(grown_, AllIf<T>(false), kRough);
    }
    newton.Weigh(lanes, span.residual, span.elements, grown_.count);
    has_step_ = true;
    return lanes;
  }

  // Takes `grown_` as it is, with the errors of a good array.
  void Begin() {
    newton.Start();
    newton.Solve(grown_);
    has_step_ = false;
  }

  // Strong echoes can put the highest peaks where their sidelobes add, and paths that start there
  // end with more left than a good array leaves.
  Mask<T> IsStuck() const {
    return thorough_ & (signals_ < T(3)) & ((kept_.count > T(0)) | signature_.few) & (!is_solved_) &
           (first_residual_ > T(criteria_.strong_echoes)) &
           (last_residual_ > T(criteria_.exact_residual));
  }

  // Starts the last vector's first two paths at other peaks, until a fit is far better. A second
  // vector makes each start cost more, and a wrong minimum rarer, so it gets fewer.
  void Restart(Mask<T> stuck) {
    const Signature<T>& s = signature_;
    const size_t starts = criteria_.starts;
    latent_.Copy(grown_);
    newton.has_strong_echoes = true;
    for (size_t start = 1; start < starts * starts; ++start) {
      if (!Any(stuck = stuck & ((signals_ == T(1)) | AllIf<T>(start < starts)))) break;
      grown_.Copy(latent_);
      grown_.size = Largest(grown_.count = Where(stuck, signals_ - T(1)));
      Begin();
      Mask<T> trying = stuck;
      const size_t skips[] = {start % starts, start / starts, 0};
      for (size_t level = 0; level < 3; ++level) {
        trying = trying & judge_.IsTestable(grown_.count + T(1), signals_);
        // Only a third path can make up for a second that is not the best.
        if (level == 2 || skips[1])
          trying = trying & judge_.IsTestable(signals_ + T(2), signals_) & !s.few;
        if (!Any(trying)) break;
        trying = Add(trying, false, skips[level], level == 2 ? starts : 1);
        if (!level || !Any(trying)) continue;
        // One more path must beat the best fit without it, and not only this start's.
        const Real<T> residual = judge_.Total(span.residual);
        const Real<T> of_kept = residual / Max(judge_.Total(kept_residual_), kTiny<T>);
        const Real<T> left =
            Max(judge_.Left(), Where((grown_.count > reported_) & !s.few, of_kept));
        const Mask<T> explained = judge_.IsExplained();
        const Mask<T> better = trying & (residual < last_residual_ * T(criteria_.latent_share)) &
                               (judge_.CountBright(explained) == grown_.count) &
                               judge_.IsSignificant(left, reported_, explained);
        Keep(better, grown_.count);
        latent_.Take(better, kept_), evident = Select(better, grown_.count, evident);
        last_residual_ = Select(better, residual, last_residual_);
        stuck = stuck & !(better & (explained | (residual < T(criteria_.exact_residual))));
        trying = trying & stuck;
      }
    }
    grown_.Copy(latent_);
    newton.has_strong_echoes = false;
  }

  // The strongest `count` of the paths are to be reported.
  void Keep(Mask<T> lanes, Real<T> count) {
    if (!Any(lanes)) return;
    reported_ = Select(lanes, count, reported_);
    kept_.Take(lanes, grown_);
    newton.Finish(kept_, lanes);
    kept_elements_ = Select(lanes, span.elements, kept_elements_);
    for (size_t k = 0; k < signature_.Columns(); ++k) {
      kept_residual_[k] = Select(lanes, span.residual[k], kept_residual_[k]);
    }
    for (size_t i = grown_.size; i < plan_.max_paths; ++i)
      strengths_[i] = Select(lanes, T(-1), strengths_[i]);
    for (size_t i = 0; i < grown_.size; ++i) {
      const Real<T> strength =
          Where(!judge_.IsRepeated(i), span.Moment(i, i, signature_.excess).re);
      strengths_[i] = Select(lanes, Select(grown_.count > T(i), strength, T(-1)), strengths_[i]);
    }
  }

  // A vector that no path explains is no plane wave, and says nothing of the array's errors.
  void SetAsideUnexplained() {
    Signature<T>& s = signature_;
    const auto is_unexplained = [&](size_t k) HWY_ATTR {
      return (kept_residual_[k] > T(criteria_.shallow_depth)) & !s.few;
    };
    Real<T> count = T(0);
    for (size_t k = 0; k < s.Columns(); ++k) count += Where(is_unexplained(k));
    const Mask<T> lanes = count < s.rank;
    for (size_t k = 0; k < s.Columns(); ++k) s.variance[k] += Where(lanes & is_unexplained(k));
    s.rank = s.rank - Where(lanes, count);
  }

  // The array's errors are the same in every sub-band, so several do not average them away.
  // Returns by how many times that raises a bearing's variance.
  Real<T> SharedErrors() const {
    if (signature_.bands == 1) return T(1);
    Real<T> sum = T(0), squares = T(0);
    for (size_t k = 0; k < signature_.Columns(); k += signature_.size) {
      sum += newton.weights[k], squares = MulAdd(newton.weights[k], newton.weights[k], squares);
    }
    return MulAdd(sum - squares / sum, newton.errors, T(1));
  }

  // Converges the reported paths, strongest first, and gives each its error and its flag.
  void Measure(Mask<T> lanes) {
    const Signature<T>& s = signature_;
    Rank<T>(strengths_, order_, kept_.size);
    paths.TakeInOrder(kept_, reported_, order_, kept_.size);
    const size_t ordered = kept_.size;
    SetAsideUnexplained();
    newton.Weigh(AllIf<T>(true), kept_residual_, kept_elements_, paths.count);
    const Mask<T> has_latent = (grown_.count > paths.count) & (!s.few) &
                               (judge_.Total(kept_residual_) > T(criteria_.good_residual));
    newton.TrustFully();
    newton.Converge(paths, lanes & !has_latent, kFine);
    newton.Finish(paths, lanes);
    const Real<T> used = newton.weights[0];
    newton.Weigh(lanes, span.residual, span.elements, paths.count);
    // Several paths on a small array leave little residual, which may be small by chance.
    const Real<T> vectors = newton.Independent(span.residual, paths.count);
    const Real<T> freedom = Max(s.Freedom(vectors, span.elements, paths.count), T(1));
    const Real<T> unsure = Max(Real<T>(criteria_.sure_freedom) / freedom - T(1), T(0));
    const Real<T> widen = Where(paths.count > T(1), unsure * newton.errors * newton.weights[0]);
    newton.Spread(paths, (widen + SharedErrors()) * used / newton.weights[0]);
    WidenForEchoes(plan_, span, paths, Where(!s.few, newton.errors * newton.weights[0]),
                   near_belief_, paths.count > owed);
    FlagPoorFits(plan_, s, span, paths, lanes);
    if (plan_.spare_minima && s.bands == 1) starts_.FindRivals(paths, rivals, lanes);

    // Latent paths may be echoes, or scatter. So they move a bearing only as far as they are
    // believed, and it is in doubt by as much.
    kept_.TakeInOrder(grown_, paths.count, order_, ordered);
    for (size_t i = 0; Any(has_latent) && i < paths.size; ++i) {
      Path<T>& path = paths.list[i];
      const Real<T> gap = SquaredDistance(path.place, kept_.list[i].place);
      const Mask<T> moved = has_latent & (gap < T(plan_.beamwidth * plan_.beamwidth / 4));
      const Real<T> share = Where(moved, belief_);
      path.spread.a += gap * share;
      if (plan_.dims == 2) path.spread.c += gap * share;
      path.place = Moved(path.place, Moved(kept_.list[i].place, path.place, T(-1)), share);
    }
  }

  const Plan& plan_;
  const Criteria& criteria_;
  const Sampling& sampling_;
  Signature<T>& signature_;
  const size_t n_;

 public:
  Span<T> span;
  GaussNewton<T> newton;
  Paths<T> paths, rivals;
  Mask<T> overloaded;
  Real<T> owed;     // how many vectors the signature has
  Real<T> evident;  // how many paths there is evidence for, without a given count

 private:
  Paths<T> grown_, kept_;  // with the latent paths, and without
  Paths<T> base_, best_, latent_;
  PathJudge<T> judge_;
  PathStarts<T> starts_;
  Buffer<Real<T>> kept_residual_, strengths_, order_;
  Real<T> kept_elements_, reported_;
  Real<T> belief_, near_belief_;            // that a latent path is an echo, and a near one
  Real<T> seeds_;                           // how many of the nulls may start paths
  Real<T> signals_;                         // how many vectors stand for signals
  Real<T> first_residual_, last_residual_;  // with a path for each vector, and with all
  Mask<T> thorough_, is_solved_;
  bool has_step_ = false;  // whether `newton` has one pending for `grown_`
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
