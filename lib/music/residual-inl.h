// What the residual of a finished fit says of its error bars, its paths and the channels.

#if defined(AIEMUSIC_RESIDUAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_RESIDUAL_INL_H_
#undef AIEMUSIC_RESIDUAL_INL_H_
#else
#define AIEMUSIC_RESIDUAL_INL_H_
#endif

#include "music/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// An echo near its source turns the wavefront more than it bends it. So a residual that may be an
// echo's hides a larger error than channel errors do, and so does a pair that the ridge holds.
// `limited` is the share of the variance that is not noise, and `belief` is that in such an echo.
// The ridge holds only paths that share a vector.
template <typename T>
void WidenForEchoes(const Plan& plan, const Span<T>& span, Paths<T>& paths, Real<T> limited,
                    Real<T> belief, Mask<T> has_echo) {
  const Real<T> hidden = belief * limited * span.residual[0] *
                         T(plan.criteria.hidden_echo_error * plan.beamwidth * plan.beamwidth);
  for (size_t i = 0; i < paths.size; ++i) {
    Real<T> alike = T(0);
    for (size_t j = 0; j < paths.size; ++j) {
      if (j != i) alike = Max(alike, Norm(Dot<T>(span.Steering(i), span.Steering(j), plan.size)));
    }
    const Real<T> widen = MulAdd(Where(has_echo, Sqrt(alike) * limited),
                                 T(plan.criteria.pair_widening / plan.size), T(1));
    auto& [a, b, c] = paths.list[i].spread;
    a = MulAdd(a, widen, hidden);
    if (plan.dims == 2) b = b * widen, c = MulAdd(c, widen, hidden);
  }
}

// Real echoes make standing waves. Several paths that leave every element as loud as the others
// are only mimicking a fault of phase, such as two swapped cables.
template <typename T>
Mask<T> LacksRipple(const Plan& plan, const Signature<T>& s, const Span<T>& span,
                    const Paths<T>& paths, Mask<T> lanes) {
  lanes = lanes & (!s.few) & (paths.count > s.rank + T(1)) & AllIf<T>(s.bands == 1);
  if (!Any(lanes)) return lanes;
  Real<T> sum = T(0), squares = T(0), fringes = T(0);
  for (size_t m = 0; m < plan.size; ++m) {
    Real<T> power = T(0);
    for (size_t k = 0; k < s.size; ++k)
      power = MulAdd(Norm(s.vectors[k * plan.size + m]), s.excess[k], power);
    sum += power;
    squares = MulAdd(power, power, squares);
  }
  for (size_t i = 1; i < span.size; ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Real<T> alike = Norm(Dot<T>(span.Steering(i), span.Steering(j), plan.size));
      const Real<T> apart = Real<T>(1) - alike * T(1.0 / (plan.size * plan.size));
      fringes = MulAdd(Norm(span.Moment(i, j, s.excess)), apart + apart, fringes);
    }
  }
  const Real<T> ripple = MulSub(sum, sum * T(1.0 / plan.size), squares);
  return lanes & (ripple < fringes * T(plan.size * plan.criteria.least_ripple));
}

template <typename T>
void FlagPoorFits(const Plan& plan, const Signature<T>& s, const Span<T>& span, Paths<T>& paths,
                  Mask<T> lanes) {
  const Mask<T> mimics = LacksRipple(plan, s, span, paths, lanes);
  for (size_t i = 0; i < paths.size; ++i) {
    Real<T> power = kTiny<T> * kTiny<T>, residual = T(0), variance = T(0);
    for (size_t k = 0; k < s.Columns(); ++k) {
      const Real<T> part = Norm(span.Amplitude(i, k)) * s.excess[k];
      power += part;
      residual = MulAdd(part, span.residual[k], residual);
      // A vector that was set aside excuses nothing.
      variance = MulAdd(part, Where(s.variance[k] < T(1), s.variance[k]), variance);
    }
    const Real<T> expected = Select(s.few, T(1), variance / power * (span.elements - paths.count));
    const Mask<T> poor = residual > power * PoorDepth(plan.criteria, expected);
    paths.list[i].poor = Where(mimics | (poor & (s.is_owed | !s.few)));
  }
}

// Whether the field that the paths make at an element, left out or not, may be next to none.
template <typename T>
Mask<T> MayFadeAt(const Plan& plan, const Signature<T>& s, const Span<T>& span,
                  const Paths<T>& paths, size_t element) {
  Steerer<T> steerer(plan);
  steerer.ratio = s.Ratio(0);
  Buffer<Complex<T>> steering(plan.size), fields(s.size);
  std::fill_n(&fields[0], s.size, Zero<T>());
  for (size_t i = 0; i < paths.size; ++i) {
    steerer.template Steer<0>(span.frames[i], steering, nullptr);
    for (size_t k = 0; k < s.size; ++k)
      fields[k] = MulAdd(steering[element], span.Amplitude(i, k), fields[k]);
  }
  Real<T> there = T(0), all = T(0), doubt = T(0);
  for (size_t k = 0; k < s.size; ++k) {
    there = MulAdd(Norm(fields[k]), s.excess[k], there), all += s.excess[k];
    doubt = MulAdd(span.residual[k], s.excess[k], doubt);
  }
  // What the paths leave at the other elements, they may leave here too.
  const Real<T> freedom = Max(s.Freedom(T(1), span.elements, paths.count), T(0.5));
  const T sigmas = T(plan.criteria.chance_sigmas * plan.criteria.chance_sigmas);
  const Real<T> most = MulAdd(doubt * Where(span.live[element] > T(0), T(-1)) + doubt,
                              Real<T>(sigmas) / freedom, all * T(plan.criteria.fade / plan.size));
  return (paths.count > T(0)) & (there < most);
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
