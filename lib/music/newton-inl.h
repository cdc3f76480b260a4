// Moves all paths together to the least of cost = the sum over vectors k of weights[k] residual[k].
//
// A vector's weight is the inverse of its variance: the noise's share, and the array's errors,
// which the residual itself measures. So the weights and the ridge are estimated again at each
// step.

#if defined(AIEMUSIC_NEWTON_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_NEWTON_INL_H_
#undef AIEMUSIC_NEWTON_INL_H_
#else
#define AIEMUSIC_NEWTON_INL_H_
#endif

#include "music/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// When to stop: once a step promises less than `tolerance` of the cost, or after so many.
struct Patience {
  double tolerance;
  int rounds;
};
inline constexpr Patience kRough{0.1, 8};    // while paths are added
inline constexpr Patience kFine{0.003, 12};  // for the answer: the step left is 0.2 sigma at most

template <typename T>
class GaussNewton {
 public:
  GaussNewton(const Plan& plan, const Signature<T>& signature, Span<T>& span, size_t vectors)
      : plan_(plan),
        signature_(signature),
        span_(span),
        dims_(plan.dims),
        step_(2 * plan.max_paths * dims_),
        ridge_variance_(vectors),
        weights(vectors) {}

  // Before any path, the array is taken to be a good one.
  void Start() {
    const Real<T> guess = T(plan_.criteria.first_errors / plan_.size);
    errors = Select(signature_.few, T(1), guess), ridge_errors_ = guess, trust_ = T(1);
    SetWeights();
  }

  // Measures the errors from what `count` paths leave.
  void Weigh(Mask<T> lanes, const Real<T>* residual, Real<T> elements, Real<T> count) {
    const Signature<T>& s = signature_;
    Real<T> freedom = s.Freedom(s.rank, elements, count);
    Real<T> measured =
        UnexplainedVariance<T>(residual, s.variance, s.Columns(), s.KnownVariance(), freedom);
    if (Any(s.few)) {
      freedom = Select(s.few, s.Freedom(Independent(residual, count), elements, count), freedom);
      const Real<T> left = s.Cost(s.excess, residual) / Max(s.excess[0], kTiny<T> * kTiny<T>);
      measured = Select(s.few, Max(left, kRounding * kRounding) / Max(freedom, T(0.5)), measured);
    }
    errors = Select(lanes, measured, errors);
    // A residual of no dimensions says nothing, and a large one is more likely an echo's.
    const T most = T(plan_.criteria.ridge_errors);
    ridge_errors_ =
        Select(lanes, Select(freedom > T(0.9), Min(measured, most), most), ridge_errors_);
    SetWeights();
  }

  // How many independent vectors a residual has. Among few samples, noise spreads over all of them,
  // while channel errors stay in the signals' own vectors.
  Real<T> Independent(const Real<T>* residual, Real<T> count) const {
    const Signature<T>& s = signature_;
    if (!Any(s.few)) return s.rank;
    Real<T> leading = kTiny<T> * kTiny<T>;
    for (size_t k = 0; k < s.size; ++k) leading += Where(count > T(k), s.excess[k] * residual[k]);
    const Real<T> spread = Max(count * s.Cost(s.excess, residual) / leading, count);
    return Select(s.few, Select(count > T(0), Min(spread, s.samples), s.samples), s.rank);
  }

  struct State {
    Real<T> errors, ridge_errors, trust;
  };
  State Save() const { return {errors, ridge_errors_, trust_}; }
  void Restore(Mask<T> lanes, const State& state) {
    errors = Select(lanes, state.errors, errors);
    ridge_errors_ = Select(lanes, state.ridge_errors, ridge_errors_);
    trust_ = Select(lanes, state.trust, trust_);
    SetWeights();
  }

  void TrustFully() { trust_ = T(1); }

  void Solve(const Paths<T>& paths) { span_.Solve(paths, ridge_variance_, Owed()); }

  // Leaves the span solved for `paths`, with a last step for `Finish` to take. A lane that has
  // stopped keeps its weights, so that it does not depend on how long the others go on.
  void Converge(Paths<T>& paths, Mask<T> moving, Patience patience) {
    const size_t unknowns = paths.size * dims_;
    Real<T>* last = step_ + unknowns;
    std::fill_n(last, unknowns, Real<T>(0));
    trust_ = Select(moving, T(1), trust_);
    span_.is_rough = patience.tolerance >= kRough.tolerance;
    for (int round = 1;; ++round) {
      span_.Solve(paths, ridge_variance_, Owed(), weights);
      const Real<T> promise = Propose(unknowns);
      Real<T> turn = T(0);
      for (size_t p = 0; p < unknowns; ++p) turn = MulAdd(step_[p], last[p], turn);
      // A step that turns back has overshot.
      trust_ = Select(moving & (turn < T(0)), trust_ * T(kRetreat), trust_);
      for (size_t p = 0; p < unknowns; ++p) step_[p] = step_[p] * trust_;
      if (round == patience.rounds) return;
      const Real<T> cost = signature_.Cost(weights, span_.residual);
      const Real<T> used = errors, used_ridge = ridge_errors_;
      Weigh(moving, span_.residual, span_.elements, paths.count);
      // While the residual falls fast, the ridge still holds the paths back.
      const Real<T> noise =
          Where(!signature_.few, signature_.variance[0] + signature_.KnownVariance());
      const Mask<T> falling = (errors + noise) * T(kFastFall) < used + noise;
      moving = moving & ((promise * trust_ > cost * T(patience.tolerance)) | falling);
      errors = Select(moving, errors, used),
      ridge_errors_ = Select(moving, ridge_errors_, used_ridge);
      SetWeights();
      if (!Any(moving)) return;
      Finish(paths, moving);
      for (size_t p = 0; p < unknowns; ++p) last[p] = Select(moving, step_[p], last[p]);
    }
  }

  // Takes the step that is pending.
  void Finish(Paths<T>& paths, Mask<T> lanes) const {
    const Real<T> ratio = signature_.bands > 1 ? T(1) : signature_.Ratio(0);
    for (size_t i = 0; i < paths.size; ++i) {
      Vector<T> place = paths.list[i].place;
      for (size_t s = 0; s < dims_; ++s) {
        place = Moved(place, span_.frames[i].tangents[s], step_[i * dims_ + s]);
      }
      paths.list[i].place = Select(lanes, Confine(plan_, place, ratio), paths.list[i].place);
    }
  }

  // Sets each path's `spread` to half the inverse of the curvature, times `scale`. It spoils the
  // step.
  void Spread(Paths<T>& paths, Real<T> scale) {
    const size_t unknowns = paths.size * dims_;
    for (size_t p = 0; p < unknowns; ++p) {
      for (size_t q = 0; q < unknowns; ++q) step_[q] = p == q ? scale * T(0.5) : T(0);
      cholesky::Solve(&span_.curvature[0], unknowns, &step_[0]);
      Form<T>& spread = paths.list[p / dims_].spread;
      if (p % dims_ == 0) spread.a = step_[p];
      if (p % dims_ == 1) spread.b = step_[p - 1], spread.c = step_[p];
    }
  }

 private:
  static constexpr T kRetreat = 0.7;      // of a step, each time that one has overshot
  static constexpr T kFastFall = 2;       // times in one step
  static constexpr T kLongestMove = 0.2;  // in beamwidths: how far the linear model holds
  static constexpr T kRounding = 4 * std::numeric_limits<T>::epsilon();

  // Among few samples any path may be a source of its own.
  HWY_INLINE Real<T> Owed() const {
    const T all = T(plan_.max_paths);
    return signature_.bands > 1 || has_strong_echoes ? all
                                                     : Select(signature_.few, all, signature_.rank);
  }

  HWY_INLINE void SetWeights() {
    const Signature<T>& s = signature_;
    const bool any_few = Any(s.few);
    for (size_t k = 0; k < s.Columns(); ++k) {
      const Real<T> noise = s.variance[k] + s.KnownVariance();
      weights[k] = Inverse(noise + errors), ridge_variance_[k] = noise + ridge_errors_;
      if (!any_few) continue;
      const Real<T> share = Max(s.excess[k] / Max(s.excess[0], kTiny<T> * kTiny<T>), kTiny<T>);
      weights[k] = Select(s.few, share / errors, weights[k]);
      ridge_variance_[k] = Select(s.few, ridge_errors_ / share, ridge_variance_[k]);
    }
  }

  // Leaves the next step in `step_`, and the curvature factored. Returns the step's promise.
  Real<T> Propose(size_t unknowns) {
    Real<T>* curvature = span_.curvature;
    // A path is known to half a beamwidth from its start, which holds still one that has faded.
    for (size_t p = 0; p < unknowns; ++p) {
      curvature[Row(p) + p] += T(2 / (plan_.beamwidth * plan_.beamwidth));
      step_[p] = span_.gradient[p];
    }
    cholesky::Factor(curvature, unknowns, Real<T>(T(1e-6)), Real<T>(kTiny<T>));
    cholesky::Solve(curvature, unknowns, &step_[0]);
    Real<T> longest = T(kLongestMove * plan_.beamwidth), promise = T(0);
    for (size_t p = 0; p < unknowns; ++p) {
      longest = Max(longest, Abs(step_[p]));
      promise = MulAdd(step_[p], span_.gradient[p], promise);
    }
    const Real<T> shorten = Real<T>(kLongestMove * plan_.beamwidth) / longest;
    for (size_t p = 0; p < unknowns; ++p) step_[p] = step_[p] * shorten;
    return promise * shorten;
  }

  const Plan& plan_;
  const Signature<T>& signature_;
  Span<T>& span_;
  const size_t dims_;
  Buffer<Real<T>> step_, ridge_variance_;
  Real<T> ridge_errors_;
  Real<T> trust_ = T(1);  // the share of its step that a lane takes

 public:
  bool has_strong_echoes = false;
  Buffer<Real<T>> weights;
  // The variance that the array's errors add to each vector. Among few samples, it is all of the
  // strongest vector's.
  Real<T> errors;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
