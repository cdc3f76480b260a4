// From paths to the bearings that are reported: angles, powers, error bars and flags.
//
// With E = A B, the paths' covariance is P = B diag(eigenvalue - noise) B^H. Its diagonal holds
// the powers, and a path whose |P_ij|^2 / (P_ii P_jj) with a stronger one is near 1 is an echo.

#if defined(AIEMUSIC_MEASURE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_MEASURE_INL_H_
#undef AIEMUSIC_MEASURE_INL_H_
#else
#define AIEMUSIC_MEASURE_INL_H_
#endif

#include "music/nulls-inl.h"
#include "music/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
struct Bearing {
  Mask<T> kept, ambiguous;
  Real<T> power, azimuth_deg, elevation_deg, power_db, sigma_deg, status;
};

template <typename T>
class Bearings {
 public:
  Bearings(const Plan& plan, const Sampling& sampling)
      : plan_(plan),
        criteria_(plan.criteria),
        sampling_(sampling),
        n_(plan.size),
        room_(std::max(plan.max_sources, plan.max_paths)),
        scratch_(n_ + room_),
        keys_(room_),
        list(room_),
        order(room_) {}

  // Keeps the `most` strongest in the sector. `weights` are the vectors' inverse variances, and
  // `scale_db` the power of the trace.
  void Measure(const Paths<T>& paths, const Signal<T>& signal, const Span<T>& span,
               const Real<T>* weights, const Nulls<T>& nulls, Real<T> most, Real<T> scale_db) {
    size = paths.size;
    for (size_t i = 0; i < size; ++i) {
      Bearing<T>& b = list[i];
      b.kept = paths.count > T(i);
      b.power = span.Moment(i, i, signal.excess).re + kTiny<T> * T(1e-3);
      b.power_db = MulAdd(Log(b.power), T(10 / std::numbers::ln10), scale_db);
      b.status = paths.list[i].poor * T(plan_.status.poor_fit);
      Locate(span.frames[i], paths.list[i].spread, b);
    }
    FlagEchoes(signal, span);
    for (size_t c = 0; plan_.spare_minima && c < nulls.size; ++c) {
      FlagIfRival(nulls.list[c], paths, span, weights);
    }
    if (Any(paths.count > most)) {
      for (size_t i = 0; i < size; ++i) keys_[i] = Where(list[i].kept, list[i].power);
      Rank<T>(keys_, order, size);
      for (size_t i = 0; i < size; ++i) list[i].kept = list[i].kept & (order[i] < most);
    }
    found = T(0);
    for (size_t i = 0; i < size; ++i) {
      Bearing<T>& b = list[i];
      b.status += Where(b.ambiguous, T(plan_.status.ambiguous));
      found += Where(b.kept);
      keys_[i] = Select(b.kept, -b.azimuth_deg, T(-999));
    }
    Rank<T>(keys_, order, size);
  }

 private:
  static constexpr T kDegrees = 180 / std::numbers::pi_v<T>;

  HWY_INLINE void Locate(const Frame<T>& frame, const Form<T>& spread, Bearing<T>& b) const {
    const Vector<T>& u = frame.u;
    const Real<T> level = Max(MulAdd(u.x, u.x, u.y * u.y), T(1e-12));
    Real<T> turn[2] = {T(0), T(0)};  // of the azimuth, along each tangent
    for (size_t i = 0; i < plan_.dims; ++i) {
      Vector<T> move = frame.tangents[i];
      if (plan_.flat) {
        const Vector<T> normal = Splat<T>(plan_.normal);
        move = Moved(move, normal, -Dot(move, u) / Max(Dot(u, normal), T(1e-3)));
      }
      turn[i] = MulSub(u.y, move.x, u.x * move.y) / level;
    }
    const Real<T> variance = turn[0] * (spread.a * turn[0] + (spread.b + spread.b) * turn[1]) +
                             spread.c * turn[1] * turn[1];
    const Real<T> sigma_deg = Max(Sqrt(Abs(variance)) * kDegrees, T(plan_.bearing_error_deg));
    b.sigma_deg = Select(sigma_deg < T(180), sigma_deg, T(180));
    b.elevation_deg = plan_.dims == 2 ? Atan2(u.z, Sqrt(level)) * kDegrees : T(0);
    b.azimuth_deg = plan_.sector.limited ? KeepToSector(u, b) : Atan2(u.y, u.x) * kDegrees;
    if (plan_.dims == 2 || !plan_.flat) {
      b.azimuth_deg = Select(b.azimuth_deg > T(179.99999), T(-180), b.azimuth_deg);
    }
    b.ambiguous = AllIf<T>(false);
    if (plan_.spacing > 0) {  // a uniform line repeats itself every 1 / spacing
      const Real<T> cosine = Dot(u, frame.tangents[0]);
      const Real<T> shift = MulSub(Sqrt(spread.a), T(criteria_.rival_sigmas), T(1 / plan_.spacing));
      b.ambiguous = (cosine - shift > T(plan_.sector_cosines[0])) |
                    (cosine + shift < T(plan_.sector_cosines[1]));
    }
  }

  // Drops a bearing outside the sector, unless noise could have put it there. Returns its azimuth.
  Real<T> KeepToSector(const Vector<T>& u, Bearing<T>& b) const {
    const Real<T> off_deg = FromCentre(plan_.sector, TowardSector(plan_, u)) * kDegrees;
    const Real<T> half_deg = T(plan_.sector.half_rad) * kDegrees;
    const Real<T> slack_deg = Min(b.sigma_deg * T(criteria_.edge_sigmas), T(criteria_.edge_deg));
    b.kept = b.kept & (Abs(off_deg) <= half_deg + slack_deg);
    const Real<T> deg =
        Min(Max(off_deg, -half_deg), half_deg) + T(plan_.sector.centre_rad) * kDegrees;
    return MulSub(Round(deg * T(1.0 / 360)), T(360), deg);
  }

  void FlagEchoes(const Signal<T>& signal, const Span<T>& span) {
    for (size_t i = 0; i < size; ++i) keys_[i] = T(0);
    for (size_t i = 1; i < size; ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Real<T> alike = list[i].power * list[j].power * T(sampling_.echo_coherence);
        const Mask<T> coherent = Norm(span.Moment(i, j, signal.excess)) > alike;
        const Mask<T> weaker = list[i].power < list[j].power;
        keys_[i] += Where(coherent & weaker);
        keys_[j] += Where(coherent & !weaker);
      }
    }
    for (size_t i = 0; i < size; ++i)
      list[i].status += Where(keys_[i] > T(0), T(plan_.status.echo));
  }

  // A direction whose steering is a = A c + rest could stand in for the paths with a large c, if
  // their errors could make the rest.
  void FlagIfRival(const Null<T>& null, const Paths<T>& paths, const Span<T>& span,
                   const Real<T>* weights) {
    const T near = T(criteria_.rival_steps * plan_.search_step);
    Mask<T> rival = null.exists & (Dot(null.place, null.place) < T(criteria_.rival_reach)) &
                    !IsOutside(plan_, null.place);
    for (size_t i = 0; i < size; ++i) {
      const Real<T> gap = SquaredDistance(null.place, paths.list[i].place);
      rival = rival & ((gap > near * near) | (paths.count <= T(i)));
    }
    if (!Any(rival)) return;
    Complex<T>* parts = scratch_ + n_;
    const Real<T> rest = span.Express(null.probe.steering, scratch_, parts);
    Real<T> jitter = T(0);
    for (size_t i = 0; i < size; ++i) {
      jitter += keys_[i] = Norm(parts[i]) / Max(span.Moment(i, i, weights).re, kTiny<T>);
    }
    const Real<T> freedom = Real<T>(n_ - T(0.5) * plan_.dims) - paths.count;
    rival = rival & (rest < jitter * ChanceLimit(freedom, criteria_.rival_sigmas));
    for (size_t i = 0; i < size; ++i) {
      list[i].ambiguous =
          list[i].ambiguous | (rival & (keys_[i] > jitter * T(criteria_.rival_share)));
    }
  }

  const Plan& plan_;
  const Criteria& criteria_;
  const Sampling& sampling_;
  const size_t n_, room_;
  Buffer<Complex<T>> scratch_;
  Buffer<Real<T>> keys_;

 public:
  Buffer<Bearing<T>> list;
  Buffer<Real<T>> order;  // of each, by azimuth, with those not kept last
  size_t size = 0;
  Real<T> found;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
