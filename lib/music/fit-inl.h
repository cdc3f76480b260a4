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
        misfits_(2 * room_),
        doubts_(room_) {}

  // Fits the `wanted` lanes, from the nulls that the judge trusts. Returns those in which `paths`
  // should replace MUSIC's.
  Mask<T> Run(Mask<T> wanted, Mask<T> few, const Complex<T>* eigenvectors, const Judge<T>& judge) {
    const bool automatic = plan_.rule == CountRule::kAuto;
    few_ = few;
    TakeSignal(wanted, eigenvectors, judge.rank);
    LeaveOutFaulty(AllIf<T>(false));
    KeepFaded(wanted & !few, judge);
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
  }

  void LeaveOutFaulty(Mask<T> except) {
    span.elements = T(n_);
    span.live = nullptr;
    if (!Any(counter_.faulty)) return;
    Real<T> sound = T(0);
    for (size_t m = 0; m < n_; ++m) sound += Where(counter_.channel_flags[m] == T(0));
    const Mask<T> whole = except | (sound <= Max(Max(counter_.count, counter_.firm), T(1)));
    for (size_t m = 0; m < n_; ++m) live_[m] = Where((counter_.channel_flags[m] == T(0)) | whole);
    span.elements = Select(whole, span.elements, sound);
    span.live = live_;
  }

  // Three elements cannot show an echo, so a silent fourth stays in if an echo explains it.
  void KeepFaded(Mask<T> lanes, const Judge<T>& judge) {
    lanes = lanes & (span.elements == T(3)) & (signal.rank == T(1));
    if (n_ != 4 || !Any(lanes)) return;
    LeaveOutFaulty(lanes);
    judge.Seed(lanes, paths);
    Grow(lanes, judge.Least());
    span.Solve(paths);
    lanes = lanes & IsExplained(paths.count);
    for (size_t m = 0; m < n_; ++m) {
      lanes = lanes & (IsFaded(m) | (counter_.channel_flags[m] == T(0)));
    }
    LeaveOutFaulty(lanes);
  }

  // Adds paths to the seeds: `least` in any case, and then as the evidence asks.
  void Grow(Mask<T> trying, Real<T> least) {
    grown_.Copy(paths);
    evident = paths.count;
    parted_ = AllIf<T>(false);
    std::fill_n(&doubts_[0], room_, Real<T>(0));
    span.Solve(grown_);
    Resettle(trying, kSeeds);
    paths.Copy(grown_);
    // The parent is the fit of one path fewer, against which `grown_` is tested.
    Real<T>*before = misfits_, *parent = misfits_ + room_, parent_columns = T(1);
    for (size_t k = 0; k < signal.size; ++k) parent[k] = T(0);
    Mask<T> echoing = AllIf<T>(false);  // the paths kept leave more than channel errors would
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
      const Mask<T> all_kept = grown_.count == paths.count;
      echoing = (echoing & !all_kept) |
                (all_kept & (Unexplained(before) > signal.rank * T(criteria_.echo_misfit)));
      trying = placer_.Add(grown_, trying, IsOwed(next), few_, thorough);
      const Mask<T> one_signal = trying & (few_ | (signal.rank == T(1)));
      const Mask<T> unexplained = one_signal & (!few_) & !IsExplained(next);
      // With elevation, a false pair can fit nearly as well as the true one.
      const Mask<T> suspect = IsMuchLeft() | (unexplained & echoing & AllIf<T>(plan_.dims == 2));
      placer_.TryOtherPairs(grown_, one_signal & (next == T(2)) & suspect, few_);
      placer_.TryOtherTriples(grown_, unexplained & (next == T(3)) & (all_kept | echoing) &
                                          (Unexplained(before) > T(criteria_.false_pair_misfit)));
      const Mask<T> swapped = placer_.Swap(grown_, trying, cost);
      for (size_t k = 0; k < signal.size; ++k) parent[k] = Select(swapped, parent[k], before[k]);
      parent_columns = Select(swapped, parent_columns, columns);

      const Mask<T> owed = IsOwed(grown_.count);
      const Real<T> evidence = Evidence(parent, parent_columns);
      const Mask<T> solved = echoing & IsExplained(grown_.count);
      const Mask<T> significant = evidence > Select(solved, T(criteria_.echo_evidence), T(1));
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
      const Mask<T> kept = (trying & keep) | parted;
      paths.Take(kept, grown_);
      for (size_t i = 0; i < paths.size; ++i) doubts_[i] = Where(!kept, doubts_[i]);
      Doubt(trying & (!few_) & (grown_.count == paths.count + T(1)), evidence);
    }
  }

  // A path that nearly passed may be an echo after all. Then each bearing is off by as much as it
  // moves, to the strongest of the grown paths that are nearest to it.
  void Doubt(Mask<T> lanes, Real<T> evidence) {
    lanes = lanes & (evidence > T(0));
    if (!Any(lanes)) return;
    const Real<T> belief = Min(evidence * T(1 / criteria_.doubt_evidence), T(1));
    for (size_t i = 0; i < paths.size; ++i) {
      Real<T> strongest = T(0);
      for (size_t j = 0; j < grown_.size; ++j) {
        const Vector<T>& place = grown_.list[j].place;
        const Real<T> gap = SquaredDistance(place, paths.list[i].place);
        const Real<T> strength = span.Moment(j, j, weights).re;
        Mask<T> heir = lanes & (grown_.count > T(j)) & (strength > strongest) &
                       (gap < T(plan_.beamwidth * plan_.beamwidth));
        for (size_t k = 0; k < paths.size; ++k) {
          if (k == i) continue;
          heir =
              heir & ((paths.count <= T(k)) | (gap <= SquaredDistance(place, paths.list[k].place)));
        }
        strongest = Select(heir, strength, strongest);
        doubts_[i] = Select(heir, belief * gap, doubts_[i]);
      }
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

  // For the last path added, as a share of what chance allows.
  Real<T> Evidence(const Real<T>* parent, Real<T> columns) const {
    // Until there is a source, there are no channel errors to tell a path from: only noise.
    columns = Select(few_ & (paths.count == T(0)), T(sampling_.num_samples), columns);
    const Real<T> chance = Select(few_, T(sampling_.few_path_evidence), T(sampling_.path_evidence));
    const Real<T> evidence = Surprise(Cost(span.misfit), Cost(parent), columns) / chance;
    // A firm signal's echo lies in its own vector, clear of the other samples' noise.
    const Mask<T> firm = few_ & (counter_.firm > T(0));
    if (!Any(firm)) return evidence;
    const Real<T> own = Surprise(span.misfit[0], parent[0], T(1)) / T(sampling_.path_evidence);
    return Max(evidence, Where(firm, own));
  }

  // The -log of the chance that a path takes so much of the misfit, by Chernoff's bound on the beta
  // distribution. It is 0 for a lobe that the array's errors make.
  Real<T> Surprise(Real<T> after, Real<T> before, Real<T> columns) const {
    const Real<T> rest = Max(signal.Freedom(columns, span.elements, grown_.count), T(1));
    const Real<T> taken = columns + T(0.5) * plan_.dims, usual = rest / (rest + taken);
    // With no noise to compare with, a direction's rounding would pass for a path beside it.
    const T step = T(2 * std::numbers::pi / plan_.beamwidth) * std::numeric_limits<T>::epsilon();
    after += Where(few_, step * step);
    const Real<T> left = Min(Max(after / Max(before, kTiny<T>), kTiny<T>), usual);
    Mask<T> bright = AllIf<T>(true);
    for (size_t i = 0; i < span.size; ++i) {
      Real<T> share = T(0);
      for (size_t k = 0; k < signal.size; ++k) {
        share =
            Max(share, Norm(span.Amplitude(i, k)) * Select(few_, weights[k] / weights[0], T(1)));
      }
      bright = bright & ((share > T(criteria_.faint_path / n_)) | (grown_.count <= T(i)));
    }
    return Where(
        IsTestable(grown_.count, columns) & (bright | (left < T(criteria_.faint_path_ratio))),
        rest * Log(usual / left) + taken * Log((Real<T>(1) - usual) / (Real<T>(1) - left)));
  }

  // Real echoes make standing waves. Several paths that leave every element as loud as the others
  // are only mimicking a fault of phase, such as two swapped cables.
  Mask<T> LacksRipple(Mask<T> lanes) const {
    lanes = lanes & (!few_) & (paths.count > signal.rank + T(1));
    if (!Any(lanes)) return lanes;
    Real<T> sum = T(0), squares = T(0), fringes = T(0);
    for (size_t m = 0; m < n_; ++m) {
      Real<T> power = T(0);
      for (size_t k = 0; k < signal.size; ++k) {
        power = MulAdd(Norm(signal.vectors[k * n_ + m]), signal.excess[k], power);
      }
      sum += power;
      squares = MulAdd(power, power, squares);
    }
    for (size_t i = 1; i < span.size; ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Real<T> alike = Norm(Dot<T>(span.steering + i * n_, span.steering + j * n_, n_));
        const Real<T> apart = Real<T>(1) - alike * T(1.0 / (n_ * n_));
        fringes = MulAdd(Norm(span.Moment(i, j, signal.excess)), apart + apart, fringes);
      }
    }
    const Real<T> ripple = MulSub(sum, sum * T(1.0 / n_), squares);
    return lanes & (ripple < fringes * T(n_ * criteria_.least_ripple));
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
    // Several paths on a small array leave little misfit, which may be small by chance.
    const Real<T> unsure = Max(Real<T>(criteria_.sure_freedom) / Max(freedom, T(1)) - T(1), T(0));
    const Real<T> from_misfit = Select(few_, T(1), array_variance_ * weights[0]);
    const Real<T> widen = Where(paths.count > T(1), unsure * from_misfit) + T(1);
    const Mask<T> mimics = LacksRipple(lanes);
    for (size_t i = 0; i < paths.size; ++i) {
      auto& [a, b, c] = paths.list[i].spread;
      a = MulAdd(a, widen, doubts_[i]);
      if (plan_.dims == 2) b = b * widen, c = MulAdd(c, widen, doubts_[i]);
      Real<T> power = kTiny<T> * kTiny<T>, misfit = T(0), variance = T(0);
      for (size_t k = 0; k < signal.size; ++k) {
        const Real<T> part = Norm(span.Amplitude(i, k)) * signal.excess[k];
        power += part;
        misfit = MulAdd(part, span.misfit[k], misfit);
        variance = MulAdd(part, signal.variance[k], variance);
      }
      const Real<T> expected = Select(few_, T(1), variance / power * (span.elements - paths.count));
      const Mask<T> judged = (counter_.firm > T(0)) | !few_;
      paths.list[i].poor =
          Where(mimics | (judged & (misfit > power * PoorDepth(criteria_, expected))));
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
  Buffer<Real<T>> doubts_;  // what each path's variance gains from a path that nearly passed
  Real<T> array_variance_;
  Mask<T> few_, parted_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
