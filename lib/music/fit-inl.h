// The joint fit: the fewest paths whose steering vectors span the signal vectors, by weighted
// subspace fitting (Viberg, Ottersten and Kailath, 1991). `oracle/fit.py` is the readable version.
//
// While the misfit is more than noise, a path is added where it takes most of what is left, and all
// are moved together. Channel errors leave a misfit that points nowhere in particular, of which a
// path takes a beta-distributed share. So a path is kept only if it takes more than chance allows.
//
// A few samples give no noise eigenvalues to go by. Then the samples themselves are fitted, through
// all their eigenvectors weighted by eigenvalue, and the same test tells paths from noise.

#if defined(AIEMUSIC_FIT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_FIT_INL_H_
#undef AIEMUSIC_FIT_INL_H_
#else
#define AIEMUSIC_FIT_INL_H_
#endif

#include "music/judge-inl.h"
#include "music/settle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class JointFit {
 public:
  JointFit(const Plan& plan, const Sampling& sampling, const Counter<T>& counter)
      : plan_(plan),
        criteria_(plan.criteria),
        sampling_(sampling),
        counter_(counter),
        n_(plan.size),
        room_(plan.max_paths + 1),
        signal(plan, sampling, room_),
        span(plan, signal, room_, room_),
        paths(plan, room_),
        weights(room_),
        nulls(plan, room_),
        scanner_(plan, no_lookahead_),
        gauss_newton_(plan, signal, span, weights),
        grown_(plan, room_),
        base_(plan, room_),
        start_(plan, room_),
        best_(plan, room_),
        live_(n_),
        misfits_(4 * room_),
        leftover_(room_ * n_),
        outside_(plan.search.points + 2 * kBlock) {}

  // Fits the `wanted` lanes, from the nulls that the judge trusts. Returns those in which `paths`
  // should replace MUSIC's.
  Mask<T> Run(Mask<T> wanted, Mask<T> few, const Complex<T>* eigenvectors, const Judge<T>& judge) {
    const bool automatic = plan_.rule == CountRule::kAuto;
    few_ = few, parted_ = AllIf<T>(false);
    TakeSignal(wanted, eigenvectors, judge.rank);
    judge.Seed(start_);
    paths.Clear();
    paths.Take(wanted, start_);
    Grow(wanted, Select(few & AllIf<T>(!automatic), counter_.count, judge.Least()));

    // An eigenvector that no path explains does MUSIC no harm, and nor does a count too high.
    const Real<T> enough =
        automatic ? Where(judge.rank == counter_.count, judge.rank) : counter_.count;
    const Mask<T> adopted =
        wanted & (few | (paths.count > judge.trusted) | (paths.count >= enough));
    if (!Any(adopted)) return adopted;
    Measure(adopted);
    if (plan_.spare_minima) {
      const Subspace<T> spanned{span.basis, span.size};
      scanner_.Use(spanned);
      nulls.Search(scanner_, Where(adopted, paths.count));
      nulls.Descend(spanned, spanned);
    }
    return adopted;
  }

  // Whether the paths cancel at this element, so that a fade explains its silence.
  Mask<T> IsFaded(size_t element) const {
    Real<T> there = T(0), all = T(0);
    for (size_t k = 0; k < signal.size; ++k) {
      Complex<T> field = Zero<T>();
      for (size_t i = 0; i < span.size; ++i) {
        field = MulAdd(span.steering[i * n_ + element], span.Amplitude(i, k), field);
      }
      there = MulAdd(Norm(field), signal.excess[k], there);
      all += Where(signal.rank > T(k), signal.excess[k]);
    }
    return (paths.count > T(1)) & (there < all * T(criteria_.fade / n_));
  }

 private:
  // A step that promises less than this share of the cost is not taken: while paths are tried,
  // for the seeds, whose misfit sets the weights, and for the answer.
  static constexpr T kRough = 2e-2, kSeeds = 1e-3, kFine = 3e-7;
  static constexpr int kRoughRounds = 10, kFineRounds = 30;
  static constexpr size_t kPeaks = 3;
  static constexpr size_t kRoundsAPath = 2;  // one to add it, and one to swap it

  void TakeSignal(Mask<T> wanted, const Complex<T>* eigenvectors, Real<T> rank) {
    rank = Where(wanted, Select(few_, T(std::min(n_, sampling_.num_samples)), rank));
    signal.Take(eigenvectors, rank, counter_);
    for (size_t k = 0; k < signal.size; ++k) {
      signal.excess[k] = Select(few_, counter_.values[k], signal.excess[k]);
    }
    elements_ = T(n_);
    span.live = nullptr;
    if (!Any(counter_.faulty)) return;
    Real<T> sound = T(0);
    for (size_t m = 0; m < n_; ++m) sound += Where(counter_.channel_flags[m] == T(0));
    const Mask<T> too_few = sound <= Max(Max(counter_.count, counter_.firm), T(1));
    for (size_t m = 0; m < n_; ++m) live_[m] = Where((counter_.channel_flags[m] == T(0)) | too_few);
    elements_ = Select(too_few, elements_, sound);
    span.live = live_;
  }

  // Adds paths to the seeds: `least` in any case, and then as the evidence asks.
  void Grow(Mask<T> trying, Real<T> least) {
    grown_.Copy(paths);
    evident = paths.count;
    span.Solve(grown_);
    Resettle(trying, kSeeds, kRoughRounds);
    paths.Copy(grown_);
    // The parent is the fit of one path fewer, against which `grown_` is tested.
    Real<T>*before = misfits_, *parent = misfits_ + room_, parent_columns = T(1);
    for (size_t k = 0; k < signal.size; ++k) parent[k] = T(0);
    for (size_t round = 0; round < kRoundsAPath * plan_.max_paths; ++round) {
      const Real<T> columns = Weigh(grown_.count), next = grown_.count + T(1),
                    cost = Cost(span.misfit);
      trying = trying & (next < elements_) & (next <= T(plan_.max_paths)) &
               ((next <= least) | (IsOwed(next) & IsPatient()) |
                (IsTestable(next, columns) & IsHopeful()));
      if (!Any(trying)) return;
      for (size_t k = 0; k < signal.size; ++k) before[k] = span.misfit[k];
      trying = AddPath(trying, IsOwed(next), cost);
      TryOtherPairs(trying & (next == T(2)) &
                    (Unexplained(span.misfit) > T(criteria_.look_ahead_misfit)) &
                    (few_ | (signal.rank == T(1))));
      const Mask<T> swapped = Swap(trying, cost);
      for (size_t k = 0; k < signal.size; ++k) parent[k] = Select(swapped, parent[k], before[k]);
      parent_columns = Select(swapped, parent_columns, columns);

      const Mask<T> owed = IsOwed(grown_.count),
                    significant = IsSignificant(parent, parent_columns);
      const Real<T> taken = Unexplained(parent) - Unexplained(span.misfit);
      const Mask<T> keep = (grown_.count <= Max(least, paths.count)) | significant |
                           (owed & (taken > T(criteria_.source_share)));
      // The misfit that is gone had evened out the weights.
      Resettle(trying & keep & (signal.rank > T(1)) & !few_, kFine, kFineRounds);
      const Mask<T> cancels = trying & span.Cancels(criteria_.max_cancellation);
      Part(cancels & keep & owed);
      trying = trying & !cancels;
      evident = Select(trying & significant, grown_.count, evident);
      paths.Take(trying & keep, grown_);
    }
  }

  // Noise can make two close sources fit best in one place. Powers c times too large mean a gap
  // sqrt(2 c - 1) times too small, so the two loudest paths are put that much further apart.
  void Part(Mask<T> lanes) {
    if (!Any(lanes)) return;
    Real<T>*power = misfits_ + 2 * room_, *order = power + room_;
    for (size_t i = 0; i < grown_.size; ++i) power[i] = span.Moment(i, i, signal.excess).re;
    Rank<T>(power, order, grown_.size);
    Vector<T> middle = Splat<T>(Point{});
    for (size_t i = 0; i < grown_.size; ++i) {
      middle = Moved(middle, grown_.list[i].place, Where(order[i] < T(2), T(0.5)));
    }
    const Real<T> stretch = Sqrt(Max(MulAdd(span.Cancellation(), T(2), T(-1)), T(1)));
    start_.Copy(grown_);
    for (size_t i = 0; i < grown_.size; ++i) {
      Vector<T>& place = start_.list[i].place;
      const Vector<T> parted = Confine(plan_, Moved(middle, Moved(place, middle, T(-1)), stretch));
      place = Select(order[i] < T(2), parted, place);
      lanes = lanes & ((order[i] >= T(2)) |
                       (SquaredDistance(place, middle) < T(plan_.beamwidth * plan_.beamwidth / 4)));
    }
    paths.Take(lanes, start_);
    parted_ = parted_ | lanes;
  }

  void Resettle(Mask<T> lanes, T tolerance, int rounds) {
    if (!Any(lanes)) return;
    Weigh(grown_.count);
    gauss_newton_.Settle(grown_, lanes, tolerance, rounds);
  }

  // Sets the weights for the span's misfit. Returns how many independent vectors that misfit has.
  Real<T> Weigh(Real<T> count) {
    const T known = signal.KnownVariance();
    const Real<T> extra = UnexplainedVariance<T>(span.misfit, signal.variance, signal.size, known,
                                                 signal.Freedom(signal.rank, elements_, count));
    array_variance_ = Where(!few_, extra + known);
    Real<T> all = T(0), leading = kTiny<T> * kTiny<T>;
    for (size_t k = 0; k < signal.size; ++k) {
      weights[k] = Select(few_, signal.excess[k], Inverse(signal.variance[k] + extra + known));
      all = MulAdd(weights[k], span.misfit[k], all);
      leading += Where(count > T(k), weights[k] * span.misfit[k]);
    }
    // Noise spreads over all the samples; channel errors stay in the signals' own vectors.
    const Real<T> samples = T(sampling_.num_samples);
    const Real<T> spread = Select(count > T(0), Max(count * all / leading, count), samples);
    return Select(few_, Min(spread, samples), signal.rank);
  }

  HWY_INLINE Mask<T> IsExplained(Real<T> count) const {
    return signal.IsExplained(span.misfit, elements_, count) & !few_;
  }

  HWY_INLINE Mask<T> IsOwed(Real<T> count) const { return (count <= signal.rank) & !few_; }

  Real<T> Cost(const Real<T>* misfit) const { return signal.Cost(weights, misfit); }

  // In vectors; with few samples, as a share of their power.
  Real<T> Unexplained(const Real<T>* misfit) const {
    Real<T> sum = T(0);
    for (size_t k = 0; k < signal.size; ++k) sum += misfit[k];
    return Select(few_, Cost(misfit), sum);
  }

  // Two equal paths each fail the test alone, so the fit looks past a failure.
  Mask<T> IsPatient() const { return grown_.count - paths.count <= T(criteria_.look_ahead); }

  Mask<T> IsHopeful() const {
    const Real<T> vectors = Select(few_, T(1), signal.rank);
    const Mask<T> much_left = Unexplained(span.misfit) > vectors * T(criteria_.look_ahead_misfit);
    return ((grown_.count == paths.count) | (IsPatient() & much_left)) & !IsExplained(grown_.count);
  }

  // Whether so many paths leave a misfit to test, and no other set would fit as well.
  HWY_INLINE Mask<T> IsTestable(Real<T> count, Real<T> columns) const {
    return (signal.Freedom(columns, elements_, count) >= T(1)) &
           (count + count < elements_ + columns);
  }

  // Whether one more path took more of the parent's cost than chance allows, by Chernoff's bound on
  // the beta distribution, and is no lobe that the array's errors make.
  Mask<T> IsSignificant(const Real<T>* parent, Real<T> columns) const {
    const Real<T> rest = Max(signal.Freedom(columns, elements_, grown_.count), T(1));
    const Real<T> taken = columns + T(0.5) * plan_.dims, usual = rest / (rest + taken);
    const Real<T> left = Min(Max(Cost(span.misfit) / Max(Cost(parent), kTiny<T>), kTiny<T>), usual);
    const Real<T> evidence =
        rest * Log(usual / left) + taken * Log((Real<T>(1) - usual) / (Real<T>(1) - left));
    Mask<T> bright = AllIf<T>(true);
    for (size_t i = 0; i < span.size; ++i) {
      Real<T> share = T(0);
      for (size_t k = 0; k < signal.size; ++k) {
        share =
            Max(share, Norm(span.Amplitude(i, k)) * Select(few_, weights[k] / weights[0], T(1)));
      }
      bright = bright & ((share > T(criteria_.faint_path / n_)) | (grown_.count <= T(i)));
    }
    return IsTestable(grown_.count, columns) & (bright | (left < T(criteria_.faint_path_ratio))) &
           (evidence > Select(few_, T(sampling_.few_path_evidence), T(sampling_.path_evidence)));
  }

  // Paths placed one by one can sit on the lobes of others, and fade when those are found. Returns
  // the lanes in which dropping the weakest leaves clearly less than the `cost` before the
  // addition.
  Mask<T> Swap(Mask<T> lanes, Real<T> cost) {
    Real<T> weakest = T(0), least = std::numeric_limits<T>::max();
    for (size_t i = 0; i < span.size; ++i) {
      const Real<T> strength = span.Moment(i, i, weights).re;
      const Mask<T> weaker = (strength < least) & (grown_.count > T(i));
      weakest = Select(weaker, T(i), weakest), least = Select(weaker, strength, least);
    }
    lanes = lanes & (weakest + T(1) < grown_.count);
    if (!Any(lanes)) return lanes;
    start_.Copy(grown_);
    start_.Remove(lanes, weakest);
    const Real<T> reached = gauss_newton_.Settle(start_, lanes, kRough, kRoughRounds);
    lanes = lanes & (reached < cost * T(criteria_.swap_share));
    grown_.Take(lanes, start_);
    span.Solve(grown_);
    return lanes;
  }

  // Grows `grown_` by the best of a few starts, and returns the lanes in which one served. A path
  // that is `owed` to an eigenvalue may cancel until the weights are right.
  Mask<T> AddPath(Mask<T> trying, Mask<T> owed, Real<T> cost) {
    ScanLeftover(cost);
    base_.Copy(grown_);
    Real<T> best = std::numeric_limits<T>::max(), promise = T(0);
    Mask<T> open = trying, added = AllIf<T>(false), stale = added;
    for (size_t s = 0; s < criteria_.starts; ++s) {
      Vector<T> place;
      open = open & nulls.minima.NextPlace(place);
      const Real<T> takes = Real<T>(1) - nulls.minima.Depth();
      if (s == 0) promise = takes;
      open = open & ((takes >= promise * T(criteria_.start_share)) | !added);
      if (!Any(open)) break;
      start_.Copy(base_);
      start_.Append(open, Confine(plan_, place));
      Real<T> reached = gauss_newton_.Settle(start_, open, kRough, kRoughRounds);
      // Of two aliases, the one in the sector wins.
      for (size_t i = 0; plan_.sector.limited && i < start_.size; ++i) {
        reached += Where(IsOutside(plan_, start_.list[i].place) & (start_.count > T(i)), reached);
      }
      const Mask<T> cancels = span.Cancels(criteria_.max_cancellation) & !owed;
      const Mask<T> better = open & (reached < best) & !cancels;
      best = Select(better, reached, best);
      grown_.Take(better, start_);
      added = added | better;
      stale = trying & !better;
      open = open & !(better & IsExplained(start_.count));
    }
    if (Any(stale)) span.Solve(grown_);
    return added;
  }

  // The highest peak of two paths can be where their sidelobes add, so the next peaks get a turn
  // as the first path.
  void TryOtherPairs(Mask<T> lanes) {
    if (!Any(lanes)) return;
    best_.Copy(grown_);
    Real<T> least = Cost(span.misfit);
    grown_.Clear();
    span.Solve(grown_);
    ScanLeftover(Cost(span.misfit));
    Vector<T> peaks[kPeaks];
    Mask<T> high[kPeaks];
    for (size_t p = 0; p < kPeaks; ++p) {
      high[p] = lanes = lanes & nulls.minima.NextPlace(peaks[p]);
    }
    for (size_t p = 1; p < kPeaks && Any(high[p]); ++p) {
      grown_.Clear();
      grown_.Append(high[p], Confine(plan_, peaks[p]));
      span.Solve(grown_);
      const Mask<T> added = AddPath(high[p], AllIf<T>(false), Cost(span.misfit));
      const Mask<T> better = added & (Cost(span.misfit) < least * T(criteria_.swap_share));
      least = Select(better, Cost(span.misfit), least);
      best_.Take(better, grown_);
    }
    grown_.Copy(best_);
    span.Solve(grown_);
  }

  // Ranks directions by the share of the cost that a path there would take:
  // sum over vectors k of weights[k] |residual_k^H a|^2 / (cost |a outside the span|^2).
  void ScanLeftover(Real<T> cost) {
    for (size_t k = 0; k < signal.size; ++k) {
      const Real<T> scale = Sqrt(weights[k] / Max(cost, kTiny<T>));
      for (size_t i = k * n_; i < (k + 1) * n_; ++i) leftover_[i] = span.residuals[i] * scale;
    }
    Real<T>*depth = nulls.minima.Depths(), *outside = outside_ + kBlock;
    scanner_.Use({leftover_, signal.size});
    scanner_.Evaluate(plan_.search, depth);
    scanner_.Use({span.basis, span.size});
    scanner_.Evaluate(plan_.search, outside);
    const Real<T> notch = MulAdd(elements_, T(1) / n_, T(criteria_.scan_notch - 1));
    for (size_t i = 0; i < plan_.search.points; ++i) {
      const Real<T> room = Max(outside[i] + notch, T(criteria_.scan_notch));
      depth[i] = Real<T>(1) - (Real<T>(1) - depth[i]) / room;
    }
    nulls.minima.Find();
  }

  // Settles the paths for good, and leaves inverse variances in `weights`.
  void Measure(Mask<T> lanes) {
    span.Solve(paths);
    Weigh(paths.count);
    const Real<T> cost = gauss_newton_.Settle(paths, lanes & !parted_, kFine, kFineRounds);
    const Real<T> freedom = signal.Freedom(Weigh(paths.count), elements_, paths.count);
    const Real<T> scale = Select(few_, Max(freedom, T(0.5)) / Max(cost, kTiny<T>), T(1));
    for (size_t k = 0; k < signal.size; ++k) weights[k] = weights[k] * scale;
    gauss_newton_.Spread(paths);
    for (size_t i = 0; i < paths.size; ++i) {
      Real<T> power = kTiny<T> * kTiny<T>, misfit = T(0), variance = T(0);
      for (size_t k = 0; k < signal.size; ++k) {
        const Real<T> part = Norm(span.Amplitude(i, k)) * signal.excess[k];
        power += part;
        misfit = MulAdd(part, span.misfit[k], misfit);
        variance = MulAdd(part, signal.variance[k], variance);
      }
      const Real<T> expected = Select(few_, T(1), variance / power * (elements_ - paths.count));
      const Mask<T> judged = (counter_.firm > T(0)) | !few_;
      paths.list[i].poor = Where(judged & (misfit > power * PoorDepth(criteria_, expected)));
    }
    span.DropLeaks(array_variance_);
  }

  const Plan& plan_;
  const Criteria& criteria_;
  const Sampling& sampling_;
  const Counter<T>& counter_;
  const size_t n_, room_;

 public:
  Signal<T> signal;
  Span<T> span;
  Paths<T> paths;
  Buffer<Real<T>> weights;
  Nulls<T> nulls;   // of the paths' span: any that is not a path is a rival
  Real<T> evident;  // how many paths there is evidence for, without a given count

 private:
  Lookahead no_lookahead_;
  Scanner<T> scanner_;
  GaussNewton<T> gauss_newton_;
  Paths<T> grown_, base_, start_, best_;
  Buffer<Real<T>> live_, misfits_;
  Buffer<Complex<T>> leftover_;
  Buffer<Real<T>> outside_;
  Real<T> elements_, array_variance_;
  Mask<T> few_, parted_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
