// A signal subspace, and how far noise moves it.
//
// From N samples, eigenvector k of eigenvalue l strays into each noise dimension with the variance
// noise l / (N (l - noise)^2) (Stoica and Nehorai, 1989). An imperfect array adds to that.

#if defined(AIEMUSIC_SIGNAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SIGNAL_INL_H_
#undef AIEMUSIC_SIGNAL_INL_H_
#else
#define AIEMUSIC_SIGNAL_INL_H_
#endif

#include "music/count-inl.h"
#include "music/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// The level, that many sigmas up, of a sum of `freedom` squared complex normals, whose variance
// was measured on `measured` others: Wilson and Hilferty's cube root is close to normal.
template <typename T>
Real<T> ChanceLimit(Real<T> freedom, double sigmas, AsReal<T> measured = T(1e30)) {
  freedom = Max(freedom, T(0.5));
  const Real<T> own = Inverse(freedom * T(9)), other = Inverse(Max(measured, T(1)) * T(9));
  const Real<T> root = MulAdd(Sqrt(own + other), T(sigmas), Real<T>(1) - own);
  return freedom * root * root * root;
}

template <typename T>
class Signal {
 public:
  Signal(const Plan& plan, const Sampling& sampling, size_t room)
      : plan_(plan),
        sampling_(sampling),
        n_(plan.size),
        vectors(room * n_),
        excess(room),
        variance(room) {}

  // The first `wanted` of each lane's eigenvectors, with zeros after them.
  void Take(const Complex<T>* eigenvectors, Real<T> wanted, const Counter<T>& counter) {
    size = Largest(rank = wanted);
    noise = counter.Noise(rank);
    // Each source has taken up one sample's share of the noise.
    const Real<T> samples = T(sampling_.independent_samples);
    const Real<T> per_sample =
        noise * samples / (Max(samples - rank, T(1)) * T(sampling_.num_samples));
    for (size_t k = 0; k < size; ++k) {
      const Mask<T> in = rank > T(k);
      for (size_t i = k * n_; i < (k + 1) * n_; ++i) {
        vectors[i] = {Where(in, eigenvectors[i].re), Where(in, eigenvectors[i].im)};
      }
      excess[k] = Max(counter.values[k] - noise, noise * T(plan_.criteria.least_excess));
      const Real<T> inverse = Inverse(excess[k]);
      variance[k] = (per_sample * inverse) * (counter.values[k] * inverse);
    }
  }

  operator Subspace<T>() const { return {vectors, size}; }

  // What the calibration and rounding are known to add to each variance.
  T KnownVariance() const {
    return T((plan_.element_variance + plan_.criteria.steering_floor) / n_);
  }

  // Complex dimensions of misfit that `paths` directions leave in `columns` vectors.
  Real<T> Freedom(Real<T> columns, Real<T> elements, Real<T> paths) const {
    return MulSub(paths, T(0.5) * plan_.dims, columns * (elements - paths));
  }

  Real<T> Cost(const Real<T>* weights, const Real<T>* misfit) const {
    Real<T> sum = T(0);
    for (size_t k = 0; k < size; ++k) sum = MulAdd(weights[k], misfit[k], sum);
    return sum;
  }

  // Whether noise explains what `paths` directions leave of each vector.
  Mask<T> IsExplained(const Real<T>* misfit, Real<T> elements, Real<T> paths) const {
    Real<T> sum = T(0);
    for (size_t k = 0; k < size; ++k) sum += misfit[k] / (variance[k] + KnownVariance());
    const Real<T> measured = (Real<T>(n_) - rank) * (Real<T>(sampling_.num_samples) - rank);
    return sum <
           ChanceLimit(Freedom(rank, elements, paths), plan_.criteria.misfit_sigmas, measured);
  }

 private:
  const Plan& plan_;
  const Sampling& sampling_;
  const size_t n_;

 public:
  Buffer<Complex<T>> vectors;
  Buffer<Real<T>> excess, variance;  // eigenvalue less the noise; of the straying
  size_t size = 0;
  Real<T> rank, noise;
};

// The variance x that the array's own errors must add, so that the sum of misfit / (variance + x)
// is `freedom` (Paule and Mandel, 1982). Noise gets one standard deviation's benefit of the doubt.
template <typename T>
Real<T> UnexplainedVariance(const Real<T>* misfit, const Real<T>* variance, size_t size, T known,
                            Real<T> freedom) {
  constexpr int kRounds =
      5;  // of Newton's method on the sum's reciprocal, which is nearly straight
  const Real<T> per_freedom = Inverse(Max(freedom, T(0.5))), doubt = Sqrt(per_freedom) + T(1);
  Real<T> extra = T(0);
  for (int round = 0; round < kRounds; ++round) {
    Real<T> sum = T(0), slope = kTiny<T>;
    for (size_t k = 0; k < size; ++k) {
      const Real<T> weight = Inverse(MulAdd(variance[k] + known, doubt, extra));
      sum = MulAdd(misfit[k], weight, sum);
      slope = MulAdd(misfit[k] * weight, weight, slope);
    }
    const Real<T> over = MulAdd(sum, per_freedom, T(-1));
    if (!Any(over > T(1e-3))) break;
    extra += Where(over > T(1e-3), over * sum / slope);
  }
  return extra;
}

// How much of a steering vector may lie outside the subspace, when noise alone leaves `expected`.
template <typename T>
HWY_INLINE Real<T> PoorDepth(const Criteria& criteria, Real<T> expected) {
  return Min(MulAdd(expected, T(criteria.poor_jitters), T(criteria.poor_depth)),
             T(criteria.poorest_depth));
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
