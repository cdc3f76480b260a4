// Where the joint fit puts its paths, for given weights. Gauss-Newton finds only the nearest
// minimum, so a new path starts at each of the few directions that take most of the cost:
//
//   sum over vectors k of weights[k] |residual_k^H a|^2 / (cost |a outside the span|^2).
//
// Each method expects the span solved for `paths`, and leaves it so.

#if defined(AIEMUSIC_PLACE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PLACE_INL_H_
#undef AIEMUSIC_PLACE_INL_H_
#else
#define AIEMUSIC_PLACE_INL_H_
#endif

#include "music/minima-inl.h"
#include "music/settle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Placer {
 public:
  Placer(const Plan& plan, const Signal<T>& signal, Span<T>& span, const Real<T>* weights,
         GaussNewton<T>& gauss_newton, Scanner<T>& scanner, Minima<T>& minima)
      : plan_(plan),
        criteria_(plan.criteria),
        signal_(signal),
        span_(span),
        weights_(weights),
        gauss_newton_(gauss_newton),
        scanner_(scanner),
        minima_(minima),
        n_(plan.size),
        room_(plan.max_paths + 1),
        base_(plan, room_),
        start_(plan, room_),
        best_(plan, room_),
        keys_(2 * room_),
        leftover_(room_ * n_),
        outside_(plan.search.points + 2 * kBlock) {}

  // Grows `paths` by the best of a few starts, and returns the lanes in which one served. A path
  // that is `owed` to an eigenvalue may cancel until the weights are right. Unless
  // `thorough`, the first start that serves is taken.
  Mask<T> Add(Paths<T>& paths, Mask<T> trying, Mask<T> owed, Mask<T> few, Mask<T> thorough) {
    ScanLeftover();
    base_.Copy(paths);
    Real<T> best = std::numeric_limits<T>::max(), promise = T(0);
    Mask<T> open = trying, added = AllIf<T>(false), stale = added;
    for (size_t s = 0; s < criteria_.starts; ++s) {
      Vector<T> place;
      open = open & minima_.NextPlace(place);
      const Real<T> takes = Real<T>(1) - minima_.Depth();
      if (s == 0) promise = takes;
      open = open & ((thorough & (takes >= promise * T(criteria_.start_share))) | !added);
      if (!Any(open)) break;
      start_.Copy(base_);
      start_.Append(open, Confine(plan_, place));
      Real<T> reached = gauss_newton_.Settle(start_, open, kRough);
      // Of two aliases, the one in the sector wins.
      for (size_t i = 0; plan_.sector.limited && i < start_.size; ++i) {
        reached += Where(IsOutside(plan_, start_.list[i].place) & (start_.count > T(i)), reached);
      }
      const Mask<T> cancels = span_.Cancels(criteria_.max_cancellation) & !owed;
      const Mask<T> better = open & (reached < best) & !cancels;
      best = Select(better, reached, best);
      paths.Take(better, start_);
      added = added | better;
      stale = trying & !better;
      open = open &
             !(better & (!few) & signal_.IsExplained(span_.misfit, span_.elements, start_.count));
    }
    if (Any(stale)) span_.Solve(paths);
    return added;
  }

  // The highest peak of two paths can be where their sidelobes add, so the next peaks get a turn
  // as the first path.
  void TryOtherPairs(Paths<T>& paths, Mask<T> lanes, Mask<T> few) {
    if (!Any(lanes)) return;
    best_.Copy(paths);
    Real<T> least = Cost();
    paths.Clear();
    span_.Solve(paths);
    const Peaks first = FindPeaks(lanes);
    for (size_t p = 1; p < kPeaks && Any(first.high[p]); ++p) {
      paths.Clear();
      paths.Append(first.high[p], first.places[p]);
      span_.Solve(paths);
      Challenge(paths, first.high[p], few, least);
    }
    paths.Copy(best_);
    span_.Solve(paths);
  }

  // The best two paths need not be among the best three, so the third is added to other pairs too,
  // until noise explains the rest.
  void TryOtherTriples(Paths<T>& paths, Mask<T> lanes) {
    if (!Any(lanes)) return;
    best_.Copy(paths);
    Real<T> least = Cost();
    paths.Clear();
    span_.Solve(paths);
    const Peaks first = FindPeaks(lanes);
    for (size_t p = 0; p + 1 < kPeaks && Any(lanes & first.high[p]); ++p) {
      paths.Clear();
      paths.Append(lanes & first.high[p], first.places[p]);
      span_.Solve(paths);
      const Peaks second = FindPeaks(lanes & first.high[p]);
      for (size_t q = 0; q < kPeaks && Any(lanes & second.high[q]); ++q) {
        const Mask<T> open = lanes & second.high[q];
        paths.Clear();
        paths.Append(open, first.places[p]);
        paths.Append(open, second.places[q]);
        gauss_newton_.Settle(paths, open, kRough);
        const Mask<T> better = Challenge(paths, open, AllIf<T>(false), least);
        lanes = lanes & !(better & signal_.IsExplained(span_.misfit, span_.elements, paths.count));
      }
    }
    paths.Copy(best_);
    span_.Solve(paths);
  }

  // Paths placed one by one can sit on the lobes of others, and fade when those are found. Returns
  // the lanes in which dropping the weakest leaves clearly less than the `cost` before the
  // addition.
  Mask<T> Swap(Paths<T>& paths, Mask<T> lanes, Real<T> cost) {
    Real<T> weakest = T(0), least = std::numeric_limits<T>::max();
    for (size_t i = 0; i < span_.size; ++i) {
      const Real<T> strength = span_.Moment(i, i, weights_).re;
      const Mask<T> weaker = (strength < least) & (paths.count > T(i));
      weakest = Select(weaker, T(i), weakest), least = Select(weaker, strength, least);
    }
    lanes = lanes & (weakest + T(1) < paths.count);
    if (!Any(lanes)) return lanes;
    start_.Copy(paths);
    start_.Remove(lanes, weakest);
    const Real<T> reached = gauss_newton_.Settle(start_, lanes, kRough);
    lanes = lanes & (reached < cost * T(criteria_.swap_share));
    paths.Take(lanes, start_);
    span_.Solve(paths);
    return lanes;
  }

  // Noise can make two close sources fit best in one place. Powers c times too large mean a gap
  // sqrt(2 c - 1) times too small, so the two loudest paths are put that much further apart.
  // Returns the lanes in which they were a pair. The span is not solved again.
  Mask<T> Part(Paths<T>& paths, Mask<T> lanes) {
    if (!Any(lanes)) return lanes;
    Real<T>*power = keys_, *order = power + room_;
    for (size_t i = 0; i < paths.size; ++i) power[i] = span_.Moment(i, i, signal_.excess).re;
    Rank<T>(power, order, paths.size);
    Vector<T> middle = Splat<T>(Point{});
    for (size_t i = 0; i < paths.size; ++i) {
      middle = Moved(middle, paths.list[i].place, Where(order[i] < T(2), T(0.5)));
    }
    const Real<T> stretch = Sqrt(Max(MulAdd(span_.Cancellation(), T(2), T(-1)), T(1)));
    start_.Copy(paths);
    for (size_t i = 0; i < paths.size; ++i) {
      Vector<T>& place = start_.list[i].place;
      const Vector<T> parted = Confine(plan_, Moved(middle, Moved(place, middle, T(-1)), stretch));
      place = Select(order[i] < T(2), parted, place);
      lanes = lanes & ((order[i] >= T(2)) |
                       (SquaredDistance(place, middle) < T(plan_.beamwidth * plan_.beamwidth / 4)));
    }
    paths.Take(lanes, start_);
    return lanes;
  }

 private:
  static constexpr size_t kPeaks = 3;

  struct Peaks {
    Vector<T> places[kPeaks];
    Mask<T> high[kPeaks];  // the lanes that have so many
  };

  Real<T> Cost() const { return signal_.Cost(weights_, span_.misfit); }

  Peaks FindPeaks(Mask<T> lanes) {
    ScanLeftover();
    Peaks peaks;
    for (size_t p = 0; p < kPeaks; ++p) {
      peaks.high[p] = lanes = lanes & minima_.NextPlace(peaks.places[p]);
      peaks.places[p] = Confine(plan_, peaks.places[p]);
    }
    return peaks;
  }

  // Adds a path. Where that leaves clearly less than `least`, the paths become `best_`.
  Mask<T> Challenge(Paths<T>& paths, Mask<T> lanes, Mask<T> few, Real<T>& least) {
    const Mask<T> added = Add(paths, lanes, AllIf<T>(false), few, lanes);
    const Mask<T> better = added & (Cost() < least * T(criteria_.swap_share));
    least = Select(better, Cost(), least);
    best_.Take(better, paths);
    return better;
  }

  void ScanLeftover() {
    const Real<T> cost = Cost();
    for (size_t k = 0; k < signal_.size; ++k) {
      const Real<T> scale = Sqrt(weights_[k] / Max(cost, kTiny<T>));
      for (size_t i = k * n_; i < (k + 1) * n_; ++i) leftover_[i] = span_.residuals[i] * scale;
    }
    Real<T>*depth = minima_.Depths(), *outside = outside_ + kBlock;
    scanner_.Use({leftover_, signal_.size});
    scanner_.Evaluate(plan_.search, depth);
    scanner_.Use({span_.basis, span_.size});
    scanner_.Evaluate(plan_.search, outside);
    const Real<T> notch = MulAdd(span_.elements, T(1) / n_, T(criteria_.scan_notch - 1));
    for (size_t i = 0; i < plan_.search.points; ++i) {
      const Real<T> room = Max(outside[i] + notch, T(criteria_.scan_notch));
      depth[i] = Real<T>(1) - (Real<T>(1) - depth[i]) / room;
    }
    minima_.Find();
  }

  const Plan& plan_;
  const Criteria& criteria_;
  const Signal<T>& signal_;
  Span<T>& span_;
  const Real<T>* const weights_;
  GaussNewton<T>& gauss_newton_;
  Scanner<T>& scanner_;
  Minima<T>& minima_;
  const size_t n_, room_;
  Paths<T> base_, start_, best_;
  Buffer<Real<T>> keys_;
  Buffer<Complex<T>> leftover_;
  Buffer<Real<T>> outside_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
