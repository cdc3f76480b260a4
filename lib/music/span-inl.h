// Regularised least squares of a signature's vectors v on some paths' steering vectors A:
//
//   v = A b + r, with b = (A^H A + ridge)^-1 A^H v.
//
// The ridge is the vector's error variance over each amplitude's prior variance. It vanishes for a
// precise vector, and keeps two paths from cancelling each other to fit a poor one. Other signals
// that may have leaked in are columns of A too. A lane's unused columns are zeros.

#if defined(AIEMUSIC_SPAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SPAN_INL_H_
#undef AIEMUSIC_SPAN_INL_H_
#else
#define AIEMUSIC_SPAN_INL_H_
#endif

#include <utility>

#include "common/cholesky-inl.h"
#include "music/paths-inl.h"
#include "music/signature-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Span {
 public:
  Span(const Plan& plan, const Signature<T>& signature, size_t paths, size_t vectors, size_t others)
      : plan_(plan),
        signature_(signature),
        n_(plan.size),
        dims_(plan.dims),
        room_(paths + others),
        bands_(std::max<size_t>(plan.subband_search.size(), 1)),
        steerer_(plan),
        columns_(bands_ * room_ * n_),
        factors_(bands_ * Row(room_)),
        gram_(Row(room_)),
        inverse_priors_(room_),
        slopes_(paths * dims_ * n_),
        slope_gram_(Row(paths * dims_)),
        overlaps_(2 * paths * dims_ * room_),
        amplitudes_(vectors * room_),
        frames(paths),
        residuals(vectors * n_),
        residual(vectors),
        curvature(Row(paths * dims_)),
        gradient(paths * dims_) {}

  // `variance` is each vector's, for the ridge. The first `owed` paths may be as strong as the
  // whole signature, and the others are echoes. With `weights`, it also sums Gauss-Newton's
  // equations.
  void Solve(const Paths<T>& paths, const Real<T>* variance, Real<T> owed,
             const Real<T>* weights = nullptr) {
    size = paths.size;
    for (size_t i = 0; i < size; ++i) SetFrame(plan_, paths.list[i].place, frames[i]);
    ChooseOthers(variance);
    for (size_t i = 0; i < size; ++i) {
      const T echo = T(n_ / plan_.criteria.echo_power);
      inverse_priors_[others_ + i] = Select(owed > T(i), T(n_), echo);
    }
    if (weights) {
      std::fill_n(&curvature[0], Row(size * dims_), Real<T>(0));
      std::fill_n(&gradient[0], size * dims_, Real<T>(0));
    }
    for (size_t band = 0; band < signature_.bands; ++band) {
      Steer(paths, band, weights);
      FitBand(band, variance, weights);
    }
    elements = live_elements;
    for (size_t j = 0; j < others_ && signature_.bands == 1; ++j) {
      elements = elements - gram_[Row(j) + j].re / MulAdd(inverse_priors_[j], variance[0], T(1));
    }
  }

  // b: of path i in vector k.
  HWY_INLINE Complex<T>& Amplitude(size_t i, size_t k) const {
    return amplitudes_[k * room_ + others_ + i];
  }

  HWY_INLINE const Complex<T>* Steering(size_t i) const { return columns_ + (others_ + i) * n_; }

  // The sum over vectors k of weights[k] conj(b[i][k]) b[j][k]. With the vectors' powers for
  // weights, that is the paths' covariance.
  HWY_INLINE Complex<T> Moment(size_t i, size_t j, const Real<T>* weights) const {
    Complex<T> sum = Zero<T>();
    for (size_t k = 0; k < signature_.Columns(); ++k) {
      sum = ConjMulAdd(Amplitude(i, k), Amplitude(j, k) * weights[k], sum);
    }
    return sum;
  }

  // Vectors that would be an orthonormal basis of a band's columns if there were no ridge.
  Subspace<T> Basis(size_t band, Complex<T>* basis) const {
    const size_t count = others_ + size;
    const Complex<T>*factor = factors_ + band * Row(room_), *a = columns_ + band * room_ * n_;
    for (size_t j = 0; j < count; ++j) {
      for (size_t m = 0; m < n_; ++m) {
        Complex<T> rest = a[j * n_ + m];
        for (size_t i = 0; i < j; ++i)
          rest = ConjMulSub(factor[Row(j) + i], basis[i * n_ + m], rest);
        basis[j * n_ + m] = rest;
      }
    }
    for (size_t j = 0; j < count; ++j) {
      const Real<T> scale = Sqrt(cholesky::InversePivot(factor, j));
      for (size_t m = 0; m < n_; ++m) basis[j * n_ + m] = basis[j * n_ + m] * scale;
    }
    return {basis, count};
  }

  // Fits any vector as the strongest one was. Returns what is left, and the paths' amplitudes.
  std::pair<Real<T>, const Complex<T>*> Express(const Complex<T>* v, Complex<T>* scratch) const {
    return {Express(others_ + size, v, 0, scratch, scratch + n_), scratch + n_ + others_};
  }

 private:
  static constexpr size_t kDispersionOrders = 2, kMostUnrolled = kSingle<T> ? 8 : 0;
  static constexpr T kLeastPivot = kSingle<T> ? 1e-6 : 1e-12;  // of the diagonal: its rounding

  // Of a vector's power in the strongest one's. An amplitude's prior grows as this falls.
  HWY_INLINE Real<T> Share(size_t k, size_t first) const {
    const Real<T> share = signature_.excess[k] / Max(signature_.excess[first], kTiny<T> * kTiny<T>);
    return Select(share > T(0), share, T(1));
  }

  // A leak that is lost in the vectors' own errors needs no column.
  HWY_INLINE void ChooseOthers(const Real<T>* variance) {
    others_ = signature_.bands > 1 && signature_.size > 1 && size ? kDispersionOrders : 0;
    if (!signature_.num_others) return;
    Real<T> least = variance[0];
    for (size_t k = 1; k < signature_.size; ++k) least = Min(least, variance[k] * Share(k, 0));
    for (; others_ < signature_.num_others; ++others_) {
      const Mask<T> matters = signature_.leaks[others_] > least;
      if (!Any(matters)) return;
      inverse_priors_[others_] = Inverse(Max(signature_.leaks[others_], least));
      Complex<T>* a = columns_ + others_ * n_;
      std::copy_n(signature_.others + others_ * n_, n_, a);
      Keep(matters, a, 1);
    }
  }

  // Clears `count` vectors in the other lanes, and at the elements that are left out.
  HWY_INLINE void Keep(Mask<T> lanes, Complex<T>* a, size_t count) const {
    if (!live && !Any(!lanes)) return;
    for (size_t m = 0; m < n_; ++m) {
      const Mask<T> kept = live ? lanes & (live[m] > T(0)) : lanes;
      for (size_t s = 0; s < count; ++s) a[s * n_ + m] = Where(kept, a[s * n_ + m]);
    }
  }

  HWY_INLINE void Steer(const Paths<T>& paths, size_t band, bool with_slopes) {
    Complex<T>* a = columns_ + band * room_ * n_;
    steerer_.ratio = signature_.Ratio(band);
    for (size_t i = 0; i < size; ++i) {
      Complex<T>*own = a + (others_ + i) * n_, *slopes = slopes_ + i * dims_ * n_;
      if (!with_slopes) {
        steerer_.template Steer<0>(frames[i], own, nullptr);
      } else if (dims_ == 1) {
        steerer_.template Steer<1>(frames[i], own, slopes);
      } else {
        steerer_.template Steer<2>(frames[i], own, slopes);
      }
      Keep(paths.count > T(i), own, 1);
      if (with_slopes && live) Keep(AllIf<T>(true), slopes, dims_);
    }
    if (signature_.bands > 1 && others_) Disperse(band, a);
  }

  // The loops over columns are so short that they run far faster with their length known to the
  // compiler. So the usual lengths each get a copy of this, and the last copy takes any.
  template <size_t kColumns = 1>
  HWY_NOINLINE void FitBand(size_t band, const Real<T>* variance, const Real<T>* weights) {
    if constexpr (kColumns <= kMostUnrolled) {
      if (others_ + size != kColumns) return FitBand<kColumns + 1>(band, variance, weights);
    }
    const size_t count = kColumns <= kMostUnrolled ? kColumns : others_ + size;
    Correlate(count, band, weights);
    // The strongest vector comes last, so that its factor is the one that stays.
    const size_t first = band * signature_.size;
    for (size_t k = first + signature_.size; k-- > first;) {
      // Only a vector about as weak as the dispersion can be made of it.
      for (size_t j = 0; signature_.bands > 1 && j < others_; ++j) {
        const Real<T> most =
            signature_.widths[band] * T(plan_.dispersion * plan_.criteria.leak_margin);
        const Mask<T> may_be = AllIf<T>(k > first) & (Share(k, first) < most);
        inverse_priors_[j] = Select(may_be, T(n_ / plan_.criteria.dispersion_margin), 1 / kTiny<T>);
      }
      Fit(count, k, band, variance[k] * Share(k, first));
      if (!weights) continue;
      AddGradient(k, weights[k]);
      // The ridge hardly bends a step, so for a rough one all vectors take the strongest one's.
      if (is_rough && k > first) continue;
      AddCurvature(count, band, k, is_rough ? first + signature_.size : k + 1, weights);
    }
  }

  // The products of the columns and their slopes with each other.
  HWY_INLINE void Correlate(size_t count, size_t band, bool with_slopes) {
    const Complex<T>* a = columns_ + band * room_ * n_;
    for (size_t i = 0; i < count; ++i) {
      Complex<T>* row = gram_ + Row(i);
      Dots(a, i + 1, a + i * n_, row);
      for (size_t j = 0; j < i; ++j) row[j] = Conj(row[j]);
    }
    for (size_t p = 0; with_slopes && p < size * dims_; ++p) {
      const Complex<T>* d = slopes_ + p * n_;
      Dots(a, count, d, overlaps_ + p * room_);
      for (size_t q = 0; q < p; ++q) slope_gram_[Row(p) + q] = Dot<T>(d, slopes_ + q * n_, n_);
      slope_gram_[Row(p) + p] = {Norm<T>(d, n_), T(0)};
    }
  }

  // A^H v.
  HWY_INLINE void Dots(const Complex<T>* a, size_t count, const Complex<T>* v,
                       Complex<T>* HWY_RESTRICT to) const {
    for (size_t j = 0; j < count; ++j) to[j] = Zero<T>();
    for (size_t m = 0; m < n_; ++m) {
      for (size_t j = 0; j < count; ++j) to[j] = ConjMulAdd(a[j * n_ + m], v[m], to[j]);
    }
  }

  // Within a sub-band, the strongest path's steering still turns with frequency. The terms of its
  // Taylor series are columns, so that they hide no weaker source.
  void Disperse(size_t band, Complex<T>* a) const {
    const Complex<T>* strongest = signature_.vectors + band * signature_.size * n_;
    Real<T> best = T(-1);
    Vector<T> u = frames[0].u;
    for (size_t i = 0; i < size; ++i) {
      const Complex<T>* own = a + (others_ + i) * n_;
      const Real<T> along = Norm(Dot<T>(own, strongest, n_));
      const Mask<T> better = along > best;
      best = Max(best, along), u = Select(better, frames[i].u, u);
      for (size_t m = 0; m < n_; ++m) a[m] = i ? Select(better, own[m], a[m]) : own[m];
    }
    u = Scaled(u, Sqrt(signature_.widths[band]) * (T(plan_.band) * kTurn<T>));
    for (size_t m = 0; m < n_; ++m) {
      const Real<T> turn = Dot(u, Splat<T>(plan_.positions[m]));
      a[m] = a[m] * turn, a[n_ + m] = a[m] * (turn * T(0.5));
    }
  }

  HWY_INLINE void Fit(size_t count, size_t k, size_t band, Real<T> unit) {
    Complex<T>*factor = factors_ + band * Row(room_), *b = amplitudes_ + k * room_;
    for (size_t i = 0; i < count; ++i) {
      for (size_t at = Row(i); at <= Row(i) + i; ++at) factor[at] = gram_[at];
      factor[Row(i) + i].re += unit * inverse_priors_[i];
      cholesky::FactorRow(factor, i, MulAdd(gram_[Row(i) + i].re, kLeastPivot, kTiny<T>));
    }
    Real<T> left = Express(count, signature_.vectors + k * n_, band, residuals + k * n_, b);
    // A leak that is larger than expected counts against the fit.
    for (size_t j = 0; j < others_; ++j) left = MulAdd(Norm(b[j]), unit * inverse_priors_[j], left);
    residual[k] = left;
  }

  // The residual is formed, since subtracting its squares would cancel the digits of a good fit.
  HWY_INLINE Real<T> Express(size_t count, const Complex<T>* v, size_t band,
                             Complex<T>* HWY_RESTRICT rest, Complex<T>* HWY_RESTRICT b) const {
    const Complex<T>* a = columns_ + band * room_ * n_;
    Dots(a, count, v, b);
    cholesky::Solve(factors_ + band * Row(room_), count, b);
    for (size_t m = 0; m < n_; ++m) {
      Complex<T> own = live ? v[m] * live[m] : v[m];
      for (size_t j = 0; j < count; ++j) own = MulSub(a[j * n_ + m], b[j], own);
      rest[m] = own;
    }
    return Norm<T>(rest, n_);
  }

  // A vector adds Re(conj(b_p) d_p^H r) to the gradient, with d the slopes.
  HWY_INLINE void AddGradient(size_t k, Real<T> weight) {
    for (size_t p = 0; p < size * dims_; ++p) {
      Complex<T> b = Amplitude(p >> (dims_ - 1), k) * weight;
      Complex<T> pull = Dot<T>(slopes_ + p * n_, residuals + k * n_, n_);
      gradient[p] = MulAdd(b.re, pull.re, MulAdd(b.im, pull.im, gradient[p]));
    }
  }

  // With the amplitudes projected out (Kaufman, 1975) and d the slopes outside the span, each of
  // these vectors adds Re(d_p^H d_q conj(b_p) b_q) to the curvature.
  HWY_INLINE void AddCurvature(size_t count, size_t band, size_t first, size_t end,
                               const Real<T>* weights) {
    const size_t unknowns = size * dims_;
    const Complex<T>* factor = factors_ + band * Row(room_);
    Complex<T>* inside = overlaps_ + unknowns * room_;
    for (size_t p = 0; p < unknowns; ++p) {
      Complex<T>* own = inside + p * room_;
      for (size_t j = 0; j < count; ++j) own[j] = overlaps_[p * room_ + j];
      cholesky::ForwardSubstitute(factor, count, own);
      for (size_t q = 0; q <= p; ++q) {
        Complex<T> outside = slope_gram_[Row(p) + q], moment = Zero<T>();
        for (size_t j = 0; j < count; ++j) {
          outside = ConjMulSub(own[j], inside[q * room_ + j] * factor[Row(j) + j].re, outside);
        }
        for (size_t k = first; k < end; ++k) {
          moment = ConjMulAdd(Amplitude(p >> (dims_ - 1), k) * weights[k],
                              Amplitude(q >> (dims_ - 1), k), moment);
        }
        curvature[Row(p) + q] += MulSub(outside.im, moment.im, outside.re * moment.re);
      }
    }
  }

  const Plan& plan_;
  const Signature<T>& signature_;
  const size_t n_, dims_, room_, bands_;
  Steerer<T> steerer_;
  size_t others_ = 0;  // columns before the paths'
  Buffer<Complex<T>> columns_, factors_, gram_;
  Buffer<Real<T>> inverse_priors_;
  Buffer<Complex<T>> slopes_, slope_gram_, overlaps_, amplitudes_;

 public:
  const Real<T>* live = nullptr;  // if set, 0 for each element to leave out, else 1
  Real<T> live_elements = T(n_);
  Real<T> elements;  // less the dimensions that other signals take
  size_t size = 0;
  bool is_rough = false;  // whether the curvature is only for a step, and not for error bars
  Buffer<Frame<T>> frames;
  Buffer<Complex<T>> residuals;
  Buffer<Real<T>> residual;  // the squared norm of each
  Buffer<Real<T>> curvature, gradient;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
