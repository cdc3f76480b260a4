// Directions and their steering vectors: a[m] = g[m](u) exp(j 2 pi u . p[m]), with |a|^2 = size,
// where g is the plan's measured response, or 1.
//
// A search moves a "place": the direction itself, or for a flat array its part within the plane.

#if defined(AIEMUSIC_STEER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_STEER_INL_H_
#undef AIEMUSIC_STEER_INL_H_
#else
#define AIEMUSIC_STEER_INL_H_
#endif

#include <cmath>

#include "common/lanes-inl.h"
#include "music/plan.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
inline constexpr T kTurn = 2 * std::numbers::pi_v<T>;

// A direction, and the axes along which its slopes and errors are given.
template <typename T>
struct Frame {
  Vector<T> u, tangents[2];
};

template <typename T>
HWY_INLINE Vector<T> Direction(const Plan& plan, const Vector<T>& place) {
  if (!plan.flat) return Unit(place);
  return Moved(place, Splat<T>(plan.normal), Sqrt(Max(Real<T>(1) - Dot(place, place), T(0))));
}

template <typename T>
HWY_INLINE void SetFrame(const Plan& plan, const Vector<T>& place, Frame<T>& frame) {
  const Vector<T> u = frame.u = Direction(plan, place);
  if (plan.flat) {
    for (size_t i = 0; i < plan.dims; ++i) frame.tangents[i] = Splat<T>(plan.axes[i]);
    return;
  }
  const Mask<T> overhead = MulAdd(u.x, u.x, u.y * u.y) < T(1e-12);
  const Vector<T> east = Unit<T>({-u.y, Select(overhead, T(1), u.x), T(0)});
  frame.tangents[0] = east;
  frame.tangents[1] = {-u.z * east.y, u.z * east.x, MulSub(u.y, east.x, u.x * east.y)};
}

// The azimuth in radians, counted from the sector's centre.
template <typename T>
Real<T> FromCentre(const Sector& sector, const Vector<T>& u) {
  const Real<T> turns = (Atan2(u.y, u.x) - T(sector.centre_rad)) * (1 / kTurn<T>);
  return (turns - Round(turns)) * kTurn<T>;
}

// `u`, or its image behind a flat array if only that lies in the sector.
template <typename T>
Vector<T> TowardSector(const Plan& plan, const Vector<T>& u) {
  if (!plan.flat) return u;
  const Vector<T> normal = Splat<T>(plan.normal), image = Moved(u, normal, Dot(u, normal) * T(-2));
  const Real<T> own = Abs(FromCentre(plan.sector, u)), other = Abs(FromCentre(plan.sector, image));
  return Select((own > T(plan.sector.half_rad)) & (other < own), image, u);
}

template <typename T>
HWY_INLINE Mask<T> IsOutside(const Plan& plan, const Vector<T>& place) {
  if (!plan.sector.limited) return AllIf<T>(false);
  const Vector<T> u = TowardSector(plan, Direction(plan, place));
  return Abs(FromCentre(plan.sector, u)) > T(plan.sector.half_rad);
}

// The nearest direction in which the array's pattern was measured.
template <typename T>
Vector<T> WithinBounds(const Plan& plan, const Vector<T>& u) {
  const Real<T> off = FromCentre(plan.bounds, u), half = T(plan.bounds.half_rad);
  const Complex<T> edge = Phasor((WithSignOf(half, off) + T(plan.bounds.centre_rad)) / kTurn<T>);
  return Select(Abs(off) > half, Vector<T>{edge.re, edge.im, T(0)}, u);
}

// The place in the searched range that is nearest, or that a uniform line takes for the same at
// `ratio` times the carrier.
template <typename T>
HWY_INLINE Vector<T> Confine(const Plan& plan, const Vector<T>& place, AsReal<T> ratio = T(1)) {
  if (!plan.flat) return plan.bounds.limited ? WithinBounds(plan, Unit(place)) : Unit(place);
  if (plan.ends_meet && plan.dims == 1) {
    const Vector<T> axis = Splat<T>(plan.axes[0]);
    const Real<T> period = Inverse(ratio * T(plan.spacing));
    const Real<T> leeway = Max(MulSub(period, T(0.5), T(1)), T(0));
    const T middle = T((plan.sector_cosines[0] + plan.sector_cosines[1]) / 2);
    const Real<T> off = Dot(place, axis) - Min(Max(-leeway, middle), leeway);
    return Moved(place, axis, -Round(off / period) * period);
  }
  const Real<T> beyond = Max(Dot(place, place) * T(1 / (plan.reach * plan.reach)), T(1));
  return Moved(place, place, Inverse(Sqrt(beyond)) - T(1));
}

template <typename T>
class Steerer {
 public:
  explicit Steerer(const Plan& plan)
      : plan_(plan),
        n_(plan.size),
        positions_(n_),
        response_(plan.response.empty() ? 0 : 2 * n_),
        turns(n_),
        rates(2 * n_) {
    for (size_t m = 0; m < n_; ++m) std::ranges::copy(plan.positions[m], positions_[m].begin());
  }

  // Fills `a`, and `slopes` with its derivative along each of the first kDims tangents.
  template <size_t kDims>
  HWY_INLINE void Steer(const Frame<T>& frame, Complex<T>* HWY_RESTRICT a,
                        Complex<T>* HWY_RESTRICT slopes) {
    const Vector<T> u = Scaled(frame.u, ratio);
    const Real<T> radians = ratio * kTurn<T>;
    if (kDims < 2 && plan_.in_step) {
      const Vector<T> first = Splat<T>(plan_.positions[0]),
                      stride = Moved(Splat<T>(plan_.positions[1]), first, T(-1));
      Complex<T> unit = Phasor(Dot(u, first)), turn = Phasor(Dot(u, stride));
      Real<T> rate = Dot(frame.tangents[0], first) * radians;
      const Real<T> rise = Dot(frame.tangents[0], stride) * radians;
      for (size_t m = 0; m < n_; ++m, unit = unit * turn, rate += rise) {
        a[m] = unit;
        if (kDims) turns[m] = T(0), rates[m] = rate, slopes[m] = {-unit.im * rate, unit.re * rate};
      }
    } else {
      Vector<T> turning[2];
      for (size_t i = 0; i != kDims; ++i) turning[i] = Scaled(frame.tangents[i], radians);
      for (size_t m = 0; m < n_; ++m) {
        Vector<T> position{positions_[m][0], positions_[m][1], positions_[m][2]};
        Complex<T> unit = a[m] = Phasor(turns[m] = Dot(u, position));
        for (size_t i = 0; i != kDims; ++i) {
          const Real<T> rate = rates[i * n_ + m] = Dot(turning[i], position);
          slopes[i * n_ + m] = {-unit.im * rate, unit.re * rate};
        }
      }
    }
    if (!plan_.response.empty()) ApplyResponse(frame, a, kDims ? slopes : nullptr);
  }

 private:
  // Linear between the nodes. Only searches in one dimension have a response.
  void ApplyResponse(const Frame<T>& frame, Complex<T>* a, Complex<T>* slopes) {
    const size_t nodes = plan_.response.size() / (2 * n_);
    const double reach = plan_.flat ? 1 : plan_.bounds.half_rad;
    const double per_unit = (nodes - 1) / (2 * reach);
    const Real<T> coordinate =
        plan_.flat ? Dot(frame.u, frame.tangents[0]) : FromCentre(plan_.bounds, frame.u);
    Real<T>*values = &response_[0].re, *rises = &response_[n_].re;
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      const double wanted = (coordinate[lane] + reach) * per_unit;
      const double at = wanted > 0 ? std::min(wanted, nodes - 1.0) : 0;
      const size_t node = std::min(static_cast<size_t>(at), nodes - 2);
      const double* low = plan_.response.data() + node * 2 * n_;
      const double steepness = at == wanted || !plan_.flat ? per_unit : 0;
      for (size_t i = 0; i < 2 * n_; ++i) {
        const double rise = low[2 * n_ + i] - low[i];
        values[i].Set(lane, T(low[i] + rise * (at - node)));
        rises[i].Set(lane, T(rise * steepness));
      }
    }
    for (size_t m = 0; m < n_; ++m) {
      if (slopes) slopes[m] = MulAdd(a[m], response_[n_ + m], slopes[m] * response_[m]);
      a[m] = a[m] * response_[m];
    }
  }

  const Plan& plan_;
  const size_t n_;
  Buffer<std::array<T, 3>> positions_;
  Buffer<Complex<T>> response_;

 public:
  Real<T> ratio = T(1);  // of the frequency that is steered for to the carrier
  // Each element's phase in the last call, unless the array is flat, and its slopes in radians.
  Buffer<Real<T>> turns, rates;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
