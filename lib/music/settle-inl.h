// Moves all paths together to the least of cost = sum over vectors k of weights[k] misfit[k].
//
// Gauss-Newton with the amplitudes B projected out (Kaufman, 1975). With d the slopes of the
// steering vectors outside their span, H[i][j] = Re(d_i^H d_j sum_k weights[k] conj(B_ik) B_jk)
// and g[i] = Re sum_k weights[k] conj(B_ik) d_i^H residual_k. The step is H^-1 g, and where the
// weights are inverse variances the directions' covariance is H^-1 / 2.

#if defined(AIEMUSIC_SETTLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SETTLE_INL_H_
#undef AIEMUSIC_SETTLE_INL_H_
#else
#define AIEMUSIC_SETTLE_INL_H_
#endif

#include "music/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// When to stop: once a step promises less than `tolerance` of the cost, or after so many.
struct Patience {
  double tolerance;
  int rounds;
};
inline constexpr Patience kRough{2e-2, 10};  // while paths are tried
inline constexpr Patience kSeeds{1e-3, 10};  // for the seeds, whose misfit sets the weights
inline constexpr Patience kFine{3e-7, 30};   // for the answer: a few thousandths of an error bar

template <typename T>
class GaussNewton {
 public:
  GaussNewton(const Plan& plan, const Signal<T>& signal, Span<T>& span, const Real<T>* weights)
      : plan_(plan),
        signal_(signal),
        span_(span),
        weights_(weights),
        n_(plan.size),
        dims_(plan.dims),
        room_(plan.max_paths * dims_),
        tried_(plan, plan.max_paths),
        slopes_(room_ * n_),
        outside_(room_ * n_),
        parts_(plan.max_paths),
        factor_(Row(room_)),
        step_(2 * room_),
        moves_(plan.max_paths) {}

  // Returns the cost, and leaves the span solved for `paths`.
  Real<T> Settle(Paths<T>& paths, Mask<T> moving, Patience patience) {
    tried_.Copy(paths);
    Real<T> cost = T(0), promise = T(0);
    Mask<T> better = AllIf<T>(true), stale = AllIf<T>(false);
    for (size_t i = 0; i < paths.size; ++i) moves_[i] = Splat<T>(Point{});
    for (int round = 0;; ++round) {
      span_.Solve(tried_, slopes_);
      const Real<T> reached = signal_.Cost(weights_, span_.misfit);
      if (round) {
        // Twice the limit, so that a fit which heads for a cancellation does get past it.
        better = moving & (reached < cost) & !span_.Cancels(2 * plan_.criteria.max_cancellation);
        stale = moving & !better;
      }
      cost = Select(better, reached, cost);
      paths.Take(better, tried_);
      if (round == patience.rounds) break;
      promise = Select(better, Propose(paths, better), promise * kRetreat);
      moving = moving & (promise > cost * T(patience.tolerance));
      if (!Any(moving)) break;
      for (size_t i = 0; i < paths.size; ++i) {
        const Vector<T>& place = paths.list[i].place;
        tried_.list[i].place = Select(moving, Confine(plan_, Moved(place, moves_[i], T(1))), place);
      }
    }
    if (Any(stale)) span_.Solve(paths);
    return cost;
  }

  // Sets each path's `spread` to H^-1 / 2.
  void Spread(Paths<T>& paths) {
    span_.Solve(paths, slopes_);
    Factorise(paths);
    Real<T>* column = step_;
    for (size_t i = 0; i < paths.size; ++i) {
      Form<T>& spread = paths.list[i].spread;
      for (size_t s = 0, at = i * dims_; s < dims_; ++s) {
        for (size_t j = 0; j < paths.size * dims_; ++j) column[j] = T(j == at + s ? 0.5 : 0);
        Substitute(column, paths.size * dims_);
        if (s == 0) spread.a = column[at];
        if (s == 1) spread.b = column[at], spread.c = column[at + 1];
      }
    }
  }

 private:
  static constexpr T kRetreat = 0.3;      // of a step that made things worse
  static constexpr T kLongestMove = 0.2;  // in beamwidths: how far the linear model holds
  static constexpr T kLeastPivot = 1e-6;  // of H's diagonal

  // Leaves the next step in `moves_`, a shorter one where the last failed. Returns its promise.
  Real<T> Propose(const Paths<T>& paths, Mask<T> better) {
    const size_t unknowns = paths.size * dims_;
    Factorise(paths);
    Real<T>*step = step_, *gradient = step_ + room_;
    for (size_t p = 0; p < unknowns; ++p) {
      Real<T> sum = T(0);
      for (size_t k = 0; k < signal_.size; ++k) {
        Complex<T> b = span_.Amplitude(p / dims_, k);
        Complex<T> pull = Dot<T>(outside_ + p * n_, span_.residuals + k * n_, n_);
        sum = MulAdd(MulAdd(b.re, pull.re, b.im * pull.im), weights_[k], sum);
      }
      step[p] = gradient[p] = sum;
    }
    Substitute(step, unknowns);
    Real<T> longest = T(kLongestMove * plan_.beamwidth), promise = T(0);
    for (size_t p = 0; p < unknowns; ++p) {
      longest = Max(longest, Abs(step[p]));
      promise = MulAdd(step[p], gradient[p], promise);
    }
    const Real<T> shorten = Real<T>(kLongestMove * plan_.beamwidth) / longest;
    for (size_t i = 0; i < paths.size; ++i) {
      Vector<T> move = Splat<T>(Point{});
      for (size_t s = 0; s < dims_; ++s) {
        move = Moved(move, span_.frames[i].tangents[s], step[i * dims_ + s] * shorten);
      }
      moves_[i] = Select(better, move, Moved(moves_[i], moves_[i], kRetreat - 1));
    }
    return promise * shorten;
  }

  // H = L D L^T, with 1 / D on the diagonal of `factor_`.
  void Factorise(const Paths<T>& paths) {
    for (size_t p = 0; p < paths.size * dims_; ++p) {
      Complex<T>* d = outside_ + p * n_;
      span_.Project(slopes_ + p * n_, paths.size, d, parts_);
      Real<T>* row = factor_ + Row(p);
      for (size_t q = 0; q <= p; ++q) {
        Complex<T> overlap = Dot<T>(d, outside_ + q * n_, n_);
        Complex<T> moment = span_.Moment(p / dims_, q / dims_, weights_);
        row[q] = MulSub(overlap.im, moment.im, overlap.re * moment.re);
      }
      Real<T> pivot = row[p];
      const Real<T> least = MulAdd(pivot, kLeastPivot, kTiny<T>);
      for (size_t q = 0; q < p; ++q) {
        for (size_t j = 0; j < q; ++j) row[q] = MulSub(row[j], factor_[Row(q) + j], row[q]);
      }
      for (size_t q = 0; q < p; ++q) {
        const Real<T> ratio = row[q] * factor_[Row(q) + q];
        pivot = MulSub(ratio, row[q], pivot);
        row[q] = ratio;
      }
      row[p] = Inverse(Max(pivot, least));
    }
  }

  void Substitute(Real<T>* x, size_t unknowns) const {
    for (size_t p = 0; p < unknowns; ++p) {
      for (size_t q = 0; q < p; ++q) x[p] = MulSub(factor_[Row(p) + q], x[q], x[p]);
    }
    for (size_t p = unknowns; p-- > 0;) {
      x[p] = x[p] * factor_[Row(p) + p];
      for (size_t q = p + 1; q < unknowns; ++q) x[p] = MulSub(factor_[Row(q) + p], x[q], x[p]);
    }
  }

  const Plan& plan_;
  const Signal<T>& signal_;
  Span<T>& span_;
  const Real<T>* const weights_;
  const size_t n_, dims_, room_;
  Paths<T> tried_;
  Buffer<Complex<T>> slopes_, outside_, parts_;
  Buffer<Real<T>> factor_, step_;
  Buffer<Vector<T>> moves_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
