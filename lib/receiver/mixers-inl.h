// Finds each mixer's IQ imbalance k, so that x - k conj(x) has no image.
//
// Every image adds to the covariance's determinant, so the likeliest k minimise it. Each round is a
// least-squares fit, weighted by the inverse W of the covariance so far. With R = E[x x^H] and
// C = E[x x^T], it solves (W .* R + ridge) k = the row sums of W .* C.

#if defined(AIEMUSIC_MIXERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_MIXERS_INL_H_
#undef AIEMUSIC_MIXERS_INL_H_
#else
#define AIEMUSIC_MIXERS_INL_H_
#endif

#include "common/cholesky-inl.h"
#include "receiver/receiver.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Mixers {
 public:
  Mixers(const ReceiverPlan& plan, size_t num_samples)
      : plan_(plan),
        limits_(plan.limits),
        n_(plan.channels.size()),
        num_samples_(num_samples),
        factor_(Row(n_)),
        weight_(Row(n_)),
        tried_(n_),
        pivots_(n_),
        pseudo(Row(n_)),
        imbalance(n_) {}

  // The lanes in which a signal of r, of trace 1, stands so far above the noise that its image
  // could show. The least pivot is about the noise, and no eigenvalue exceeds the Frobenius norm. A
  // few channels tell both as well as all. It starts the factor that `Fit` goes on with.
  Mask<T> MayHaveImages(const Complex<T>* r) {
    const size_t n = std::min(n_, kScreened);
    Factor(r, 0, n);
    Real<T> most = T(0), squares = Norm<T>(r, Row(n)) * T(2);
    for (size_t i = 0; i < n; ++i) {
      most = Max(most, cholesky::InversePivot(&factor_[0], i));
      squares = MulSub(r[Row(i) + i].re, r[Row(i) + i].re, squares);
    }
    return most * Sqrt(squares) > T(limits_.image_range * n);
  }

  // Sets `imbalance` from r and `pseudo`. Returns the lanes in which it is worth taking out.
  Mask<T> Fit(const Complex<T>* r, Mask<T> lanes) {
    std::fill_n(&imbalance[0], n_, Zero<T>());
    Factor(r, kScreened, n_);
    for (size_t i = 0; i < n_; ++i) pivots_[i] = cholesky::InversePivot(&factor_[0], i);
    const T least = T(plan_.image_evidence / num_samples_);
    gain = T(0);
    Mask<T> moving = lanes;
    for (int round = 0; round < limits_.image_rounds && Any(moving); ++round) {
      // A step that takes q from the trace of W R gains about -log(1 - q) at most.
      const Real<T> taken = Step(r);
      if (!round && !Any(moving = moving & (taken > 1 - std::exp(-least)))) return moving;
      for (size_t i = 0; i < n_; ++i) imbalance[i] = Select(moving, tried_[i], imbalance[i]);
      Balance(r, factor_);
      const Real<T> gained = Where(moving, LogShrink());
      gain += gained;
      // A round that gains little has left an image that no longer bends the weights.
      moving = moving & (gained > Max(Real<T>(least), T(0.1)));
    }
    Real<T> worst = T(0);
    for (size_t i = 0; i < n_; ++i) worst = Max(worst, Norm(imbalance[i]));
    // The prior alone holds back a real emitter's removal, and that then costs as much as it gains.
    const Real<T> cost = Norm<T>(imbalance, n_) * T(2 / (limits_.image_prior * n_));
    surplus = gain - cost;
    return lanes & (surplus > least) & (worst < T(limits_.worst_image));
  }

  // The lanes whose k differ in phase alone, as those would that cancel a second emitter. For
  // a tone, each channel's own C / R shows its k well enough.
  Mask<T> MimicPlaneWave(const Complex<T>* r) const {
    Complex<T> sum = Zero<T>();
    Real<T> power = T(0), squares = T(0);
    for (size_t i = 0; i < n_; ++i) {
      const Complex<T> k = pseudo[Row(i) + i] * Inverse(Max(r[Row(i) + i].re, kTiny<T>));
      const Real<T> own = Norm(k);
      sum = sum + k, power += own, squares = MulAdd(own, own, squares);
    }
    return (Norm(sum) < power * T(limits_.alike_mixers * n_)) &
           (squares * T(n_) < power * power * T(1 + limits_.plane_wave_spread));
  }

  // The covariance of x - k conj(x). It may be written over r.
  void Balance(const Complex<T>* r, Complex<T>* to) const {
    for (size_t i = 0; i < n_; ++i) {
      for (size_t j = 0, at = Row(i); j <= i; ++j, ++at) {
        Complex<T> own = r[at], rest = ConjMulSub(own, imbalance[i], pseudo[at]);
        to[at] = ConjMulSub(imbalance[j], rest, ConjMulSub(pseudo[at], imbalance[i], own));
      }
      to[Row(i) + i].im = T(0);
    }
  }

 private:
  // Of a channel's power: a pivot under this is rounding, in the samples or in T.
  static constexpr T kRounding = kSingle<T> ? 1e-6 : 1e-13;
  static constexpr size_t kScreened = 16;

  // Factors these rows of r into `factor_`, which r may be.
  HWY_INLINE void Factor(const Complex<T>* r, size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      for (size_t at = Row(i); at <= Row(i) + i; ++at) factor_[at] = r[at];
      cholesky::FactorRow(&factor_[0], i, MulAdd(r[Row(i) + i].re, kRounding, kRounding / n_));
    }
  }

  // Factors `factor_`. Returns the log of the last determinant over this one.
  Real<T> LogShrink() {
    Factor(factor_, 0, n_);
    Real<T> ratio = T(1);
    for (size_t i = 0; i < n_; ++i) {
      const Real<T> inverse = cholesky::InversePivot(&factor_[0], i);
      ratio = Min(Max(ratio * inverse / pivots_[i], kTiny<T>), 1 / kTiny<T>);
      pivots_[i] = inverse;
    }
    return Log(ratio);
  }

  // Leaves the next k in `tried_`. Returns by how much it lowers the weighted squares.
  Real<T> Step(const Complex<T>* r) {
    cholesky::Invert<T>(factor_, n_, weight_);
    for (size_t i = 0; i < n_; ++i) {
      tried_[i] = weight_[Row(i) + i] * pseudo[Row(i) + i];
      for (size_t j = 0, at = Row(i); j < i; ++j, ++at) {
        tried_[i] = MulAdd(weight_[at], pseudo[at], tried_[i]);
        tried_[j] = ConjMulAdd(weight_[at], pseudo[at], tried_[j]);
      }
      for (size_t at = Row(i); at <= Row(i) + i; ++at) factor_[at] = weight_[at] * r[at];
      factor_[Row(i) + i].re += T(1 / (limits_.image_prior * n_));
    }
    cholesky::Factor(&factor_[0], n_, Real<T>(kRounding), Real<T>(kTiny<T>));
    cholesky::ForwardSubstitute(&factor_[0], n_, &tried_[0]);
    Real<T> taken = T(0);
    for (size_t i = 0; i < n_; ++i) {
      taken = MulAdd(Norm(tried_[i]), cholesky::InversePivot(&factor_[0], i), taken);
    }
    cholesky::BackSubstitute(&factor_[0], n_, &tried_[0]);
    return taken;
  }

  const ReceiverPlan& plan_;
  const ReceiverLimits& limits_;
  const size_t n_, num_samples_;
  Buffer<Complex<T>> factor_, weight_, tried_;
  Buffer<Real<T>> pivots_;

 public:
  Buffer<Complex<T>> pseudo;  // C, for the caller to fill
  Buffer<Complex<T>> imbalance;
  Real<T> gain,
      surplus;  // a sample's log-likelihood that `imbalance` gains, and that less its prior
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
