// Least squares of the signal vectors E on some paths' steering vectors A: E = A B + residual.
//
// A = Q R by modified Gram-Schmidt, so that the residual keeps its digits. Each lane has its own
// number of paths; the slots after them hold zeros, which change nothing.

#if defined(AIEMUSIC_SPAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SPAN_INL_H_
#undef AIEMUSIC_SPAN_INL_H_
#else
#define AIEMUSIC_SPAN_INL_H_
#endif

#include "music/signal-inl.h"
#include "music/steer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
struct Path {
  Vector<T> place;
  Form<T> spread;  // the covariance of its error, along the frame's tangents
  Real<T> poor;    // 1 if it fits badly
};

template <typename T>
class Paths {
 public:
  Paths(const Plan& plan, size_t room) : plan_(plan), list(room) {}

  void Clear() { size = 0, count = T(0); }

  void Append(Mask<T> lanes, const Path<T>& path) {
    if (!Any(lanes)) return;
    Grow(Largest(count + Where(lanes)));
    for (size_t i = 0; i < size; ++i) {
      const Mask<T> here = lanes & (count == T(i));
      const auto [a, b, c] = list[i].spread;
      list[i] = {Select(here, path.place, list[i].place),
                 {Select(here, path.spread.a, a), Select(here, path.spread.b, b),
                  Select(here, path.spread.c, c)},
                 Select(here, path.poor, list[i].poor)};
    }
    count += Where(lanes);
  }

  void Append(Mask<T> lanes, const Vector<T>& place) {
    Append(lanes, {place, {T(0), T(0), T(0)}, T(0)});
  }

  // The last path takes the place of the one in `slot`.
  void Remove(Mask<T> lanes, Real<T> slot) {
    count = count - Where(lanes);
    Vector<T> last = list[0].place;
    for (size_t i = 1; i < size; ++i) last = Select(count == T(i), list[i].place, last);
    for (size_t i = 0; i < size; ++i)
      list[i].place = Select(lanes & (slot == T(i)), last, list[i].place);
    size = Largest(count);
  }

  // These lanes take the other's places.
  void Take(Mask<T> lanes, const Paths& other) {
    Grow(other.size);
    for (size_t i = 0; i < other.size; ++i) {
      list[i].place = Select(lanes, other.list[i].place, list[i].place);
    }
    size = Largest(count = Select(lanes, other.count, count));
  }

  void Copy(const Paths& other) {
    Clear();
    Take(AllIf<T>(true), other);
  }

 private:
  void Grow(size_t slots) {
    for (; size < slots; ++size) {
      list[size] = {Splat<T>(plan_.search_points[0]), {T(0), T(0), T(0)}, T(0)};
    }
  }

  const Plan& plan_;

 public:
  Buffer<Path<T>> list;
  size_t size = 0;  // slots in use by any lane
  Real<T> count;
};

template <typename T>
class Span {
 public:
  Span(const Plan& plan, const Signal<T>& signal, size_t paths, size_t vectors)
      : plan_(plan),
        signal_(signal),
        n_(plan.size),
        steerer_(plan),
        triangle_(Row(paths)),
        amplitudes_(paths * vectors),
        frames(paths),
        steering(paths * n_),
        basis(paths * n_),
        residuals(vectors * n_),
        misfit(vectors) {
    elements = T(n_);
  }

  // `slopes`, if given, gets the derivatives of each steering vector, along each tangent.
  void Solve(const Paths<T>& paths, Complex<T>* slopes = nullptr) {
    size = paths.size;
    for (size_t i = 0; i < size; ++i) {
      SetFrame(plan_, paths.list[i].place, frames[i]);
      if (!slopes) {
        steerer_.template Steer<0>(frames[i], steering + i * n_, nullptr);
      } else if (plan_.dims == 1) {
        steerer_.template Steer<1>(frames[i], steering + i * n_, slopes + i * n_);
      } else {
        steerer_.template Steer<2>(frames[i], steering + i * n_, slopes + 2 * i * n_);
      }
      Complex<T>*q = basis + i * n_, *column = triangle_ + Row(i);
      Project(steering + i * n_, i, q, column);
      const Real<T> pivot = Max(Norm<T>(q, n_), T(kLeastPivot * n_));
      const Real<T> inverse = column[i].re = Where(paths.count > T(i), InverseSqrt(pivot));
      for (size_t m = 0; m < n_; ++m) q[m] = q[m] * inverse;
    }
    for (size_t k = 0; k < signal_.size; ++k) {
      misfit[k] = Express(signal_.vectors + k * n_, residuals + k * n_, amplitudes_ + k * size);
    }
  }

  // v = A amplitudes + residual. Returns the residual's squared norm.
  HWY_INLINE Real<T> Express(const Complex<T>* v, Complex<T>* residual,
                             Complex<T>* amplitudes) const {
    Project(v, size, residual, amplitudes);
    for (size_t i = size; i-- > 0;) {
      const Complex<T>* column = triangle_ + Row(i);
      Complex<T> own = amplitudes[i] = amplitudes[i] * column[i].re;
      for (size_t j = 0; j < i; ++j) amplitudes[j] = MulSub(column[j], own, amplitudes[j]);
    }
    return Norm<T>(residual, n_);
  }

  // What the first `paths` basis vectors leave of v, and its part along each.
  HWY_INLINE void Project(const Complex<T>* v, size_t paths, Complex<T>* rest,
                          Complex<T>* parts) const {
    if (live) {
      for (size_t m = 0; m < n_; ++m) rest[m] = v[m] * live[m];
    } else {
      for (size_t m = 0; m < n_; ++m) rest[m] = {v[m].re, v[m].im};
    }
    for (size_t j = 0; j < paths; ++j) parts[j] = Deflate<T>(basis + j * n_, rest, n_);
  }

  // B: of path i in vector k.
  HWY_INLINE Complex<T> Amplitude(size_t i, size_t k) const { return amplitudes_[k * size + i]; }

  // The sum over vectors k of weights[k] conj(B[i][k]) B[j][k]. With the eigenvalues' excess over
  // the noise for weights, that is the paths' covariance.
  HWY_INLINE Complex<T> Moment(size_t i, size_t j, const Real<T>* weights) const {
    Complex<T> sum = Zero<T>();
    for (size_t k = 0; k < signal_.size; ++k) {
      sum = ConjMulAdd(Amplitude(i, k), Amplitude(j, k) * weights[k], sum);
    }
    return sum;
  }

  // Clears the amplitudes that array errors of this variance could leak from a stronger signal:
  // a jammer's would outweigh a weak source's own power.
  void DropLeaks(Real<T> variance) {
    const Criteria& criteria = plan_.criteria;
    const Real<T> share = Min(variance * T(criteria.leak_variances), T(criteria.leak_share));
    for (size_t i = 0; signal_.size > 1 && i < size; ++i) {
      Real<T> largest = T(0);
      for (size_t k = 0; k < signal_.size; ++k) largest = Max(largest, Norm(Amplitude(i, k)));
      for (size_t k = 0; k < signal_.size; ++k) {
        amplitudes_[k * size + i] =
            Amplitude(i, k) * Where(Norm(Amplitude(i, k)) >= largest * share);
      }
    }
  }

  // The sum of the paths' powers over the signal's. Two paths in one place, huge and opposite, can
  // mimic a slope of the channels' gains.
  Real<T> Cancellation() const {
    Real<T> apart = T(0), together = T(0);
    for (size_t k = 0; k < signal_.size; ++k) {
      apart = MulAdd(Norm<T>(amplitudes_ + k * size, size), signal_.excess[k], apart);
      together += Where(signal_.rank > T(k), signal_.excess[k]);
    }
    return apart * T(n_) / Max(together, kTiny<T>);
  }

  Mask<T> Cancels(double times) const { return !(Cancellation() < T(times)); }

 private:
  static constexpr double kLeastPivot = 1e-9;  // of |a|^2: paths that coincide stay finite

  const Plan& plan_;
  const Signal<T>& signal_;
  const size_t n_;
  Steerer<T> steerer_;
  Buffer<Complex<T>> triangle_;  // R by columns, with the reciprocals on its diagonal
  Buffer<Complex<T>> amplitudes_;

 public:
  const Real<T>* live = nullptr;  // if set, 0 for each element to leave out, else 1
  Real<T> elements;               // how many are left
  size_t size = 0;
  Buffer<Frame<T>> frames;
  Buffer<Complex<T>> steering, basis, residuals;
  Buffer<Real<T>> misfit;  // the squared norm of each residual
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
