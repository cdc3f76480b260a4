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
#include "music/place-inl.h"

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
        placer_(plan, signal, span, weights, gauss_newton_, scanner_, nulls.minima),
        grown_(plan, room_),
        live_(n_),
        misfits_(2 * room_) {}

  // Fits the `wanted` lanes, from the nulls that the judge trusts. Returns those in which `paths`
  // should replace MUSIC's.
  Mask<T> Run(Mask<T> wanted, Mask<T> few, const Complex<T>* eigenvectors, const Judge<T>& judge) {
    const bool automatic = plan_.rule == CountRule::kAuto;
    few_ = few, parted_ = AllIf<T>(false);
    TakeSignal(wanted, eigenvectors, judge.rank);
    judge.Seed(wanted, paths);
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
  static constexpr size_t kRoundsAPath = 2;  // one to add it, and one to swap it

  void TakeSignal(Mask<T> wanted, const Complex<T>* eigenvectors, Real<T> rank) {
    rank = Where(wanted, Select(few_, T(std::min(n_, sampling_.num_samples)), rank));
    signal.Take(eigenvectors, rank, counter_);
    for (size_t k = 0; k < signal.size; ++k) {
      signal.excess[k] = Select(few_, counter_.values[k], signal.excess[k]);
    }
    span.elements = T(n_);
    span.live = nullptr;
    if (!Any(counter_.faulty)) return;
    Real<T> sound = T(0);
    for (size_t m = 0; m < n_; ++m) sound += Where(counter_.channel_flags[m] == T(0));
    const Mask<T> too_few = sound <= Max(Max(counter_.count, counter_.firm), T(1));
    for (size_t m = 0; m < n_; ++m) live_[m] = Where((counter_.channel_flags[m] == T(0)) | too_few);
    span.elements = Select(too_few, span.elements, sound);
    span.live = live_;
  }

  // Adds paths to the seeds: `least` in any case, and then as the evidence asks.
  void Grow(Mask<T> trying, Real<T> least) {
    grown_.Copy(paths);
    evident = paths.count;
    span.Solve(grown_);
    Resettle(trying, kSeeds);
    paths.Copy(grown_);
    // The parent is the fit of one path fewer, against which `grown_` is tested.
    Real<T>*before = misfits_, *parent = misfits_ + room_, parent_columns = T(1);
    for (size_t k = 0; k < signal.size; ++k) parent[k] = T(0);
    for (size_t round = 0; round < kRoundsAPath * plan_.max_paths; ++round) {
      const Real<T> columns = Weigh(grown_.count), next = grown_.count + T(1);
      const Real<T> cost = Cost(span.misfit);
      trying = trying & (next < span.elements) & (next <= T(plan_.max_paths)) &
               ((next <= least) | (IsOwed(next) & IsPatient()) |
                (IsTestable(next, columns) & IsHopeful()));
      if (!Any(trying)) return;
      for (size_t k = 0; k < signal.size; ++k) before[k] = span.misfit[k];
      // What little two paths leave is nearly always channel errors, and not worth a long search.
      const Mask<T> thorough = (next <= T(2)) | IsMuchLeft();
      trying = placer_.Add(grown_, trying, IsOwed(next), few_, thorough);
      const Mask<T> one_signal = few_ | (signal.rank == T(1));
      placer_.TryOtherPairs(grown_, trying & (next == T(2)) & IsMuchLeft() & one_signal, few_);
      const Mask<T> swapped = placer_.Swap(grown_, trying, cost);
      for (size_t k = 0; k < signal.size; ++k) parent[k] = Select(swapped, parent[k], before[k]);
      parent_columns = Select(swapped, parent_columns, columns);

      const Mask<T> owed = IsOwed(grown_.count);
      const Mask<T> significant = IsSignificant(parent, parent_columns);
      const Real<T> taken = Unexplained(parent) - Unexplained(span.misfit);
      const Mask<T> keep = (grown_.count <= Max(least, paths.count)) | significant |
                           (owed & (taken > T(criteria_.source_share)));
      // The misfit that is gone had evened out the weights.
      Resettle(trying & keep & (signal.rank > T(1)) & !few_, kFine);
      const Mask<T> cancels = trying & span.Cancels(criteria_.max_cancellation);
      const Mask<T> parted = placer_.Part(grown_, cancels & keep & owed);
      parted_ = parted_ | parted;
      trying = trying & !cancels;
      evident = Select(trying & significant, grown_.count, evident);
      paths.Take((trying & keep) | parted, grown_);
    }
  }

  void Resettle(Mask<T> lanes, Patience patience) {
    if (!Any(lanes)) return;
    Weigh(grown_.count);
    gauss_newton_.Settle(grown_, lanes, patience);
  }

  // Sets the weights for the span's misfit. Returns how many independent vectors that misfit has.
  Real<T> Weigh(Real<T> count) {
    const T known = signal.KnownVariance();
    const Real<T> extra = UnexplainedVariance<T>(span.misfit, signal.variance, signal.size, known,
                                                 signal.Freedom(signal.rank, span.elements, count));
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
    return signal.IsExplained(span.misfit, span.elements, count) & !few_;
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

  Mask<T> IsMuchLeft() const {
    const Real<T> vectors = Select(few_, T(1), signal.rank);
    return Unexplained(span.misfit) > vectors * T(criteria_.look_ahead_misfit);
  }

  Mask<T> IsHopeful() const {
    return ((grown_.count == paths.count) | (IsPatient() & IsMuchLeft())) &
           !IsExplained(grown_.count);
  }

  // Whether so many paths leave a misfit to test, and no other set would fit as well.
  HWY_INLINE Mask<T> IsTestable(Real<T> count, Real<T> columns) const {
    return (signal.Freedom(columns, span.elements, count) >= T(1)) &
           (count + count < span.elements + columns);
  }

  // Whether one more path took more of the parent's cost than chance allows, by Chernoff's bound on
  // the beta distribution, and is no lobe that the array's errors make.
  Mask<T> IsSignificant(const Real<T>* parent, Real<T> columns) const {
    const Real<T> rest = Max(signal.Freedom(columns, span.elements, grown_.count), T(1));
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

  // Settles the paths for good, and leaves inverse variances in `weights`.
  void Measure(Mask<T> lanes) {
    span.Solve(paths);
    Weigh(paths.count);
    const Real<T> cost = gauss_newton_.Settle(paths, lanes & !parted_, kFine);
    const Real<T> freedom = signal.Freedom(Weigh(paths.count), span.elements, paths.count);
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
      const Real<T> expected = Select(few_, T(1), variance / power * (span.elements - paths.count));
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
  Placer<T> placer_;
  Paths<T> grown_;
  Buffer<Real<T>> live_, misfits_;
  Real<T> array_variance_;
  Mask<T> few_, parted_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
