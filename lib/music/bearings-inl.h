// From each group's paths to the bearings that are reported: angles, powers, error bars and flags.

#if defined(AIEMUSIC_BEARINGS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_BEARINGS_INL_H_
#undef AIEMUSIC_BEARINGS_INL_H_
#else
#define AIEMUSIC_BEARINGS_INL_H_
#endif

#include "music/echoes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
struct Bearing {
  Mask<T> kept, echo;
  Mask<T> is_constant;          // as an offset is, which no delay can change
  Mask<T> has_vector;           // its group has a vector for each path
  Real<T> power, signal_power;  // its own, and that of its signal's strongest path
  Real<T> strongest;            // that path's place in the list
  Real<T> azimuth_deg, elevation_deg, power_db, sigma_deg, status, signal;
  Real<T> centre;  // its signal's frequency in cycles a sample, or NaN
  Real<T> width;   // the variance of its group's frequency
  size_t group;    // the place of that group's first path
};

template <typename T>
class Bearings {
 public:
  Bearings(const Plan& plan, const Sampling& sampling, size_t paths, size_t room)
      : plan_(plan),
        criteria_(plan.criteria),
        sampling_(sampling),
        n_(plan.size),
        steerer_(plan),
        scratch_(2 * n_ + paths + kMostWaveforms),
        keys_(room),
        echoes(plan, sampling, paths),
        list(room),
        order(room) {}

  void Clear() { size = 0; }

  // Lists these lanes' paths, once `echoes` has run. `weights` are the vectors' inverse variances,
  // and `rivals` are directions whose steering lies near the paths' span.
  void Add(Mask<T> lanes, const Paths<T>& paths, const Paths<T>& rivals, const Signature<T>& s,
           const Span<T>& span, const Real<T>* weights, Mask<T> heard) {
    Bearing<T>* own = list + size;
    for (size_t i = 0; i < paths.size; ++i) {
      Bearing<T>& b = own[i];
      b.kept = lanes & (paths.count > T(i));
      b.power = b.signal_power = echoes.power[i];
      b.echo = AllIf<T>(false), b.strongest = T(size + i);
      b.has_vector = (paths.count <= s.rank) & (!s.few) & AllIf<T>(s.bands == 1);
      for (size_t j = 0; j < paths.size; ++j) {
        const Mask<T> stronger = (paths.count > T(j)) & (echoes.signal[j] == echoes.signal[i]) &
                                 (echoes.power[j] > b.signal_power);
        b.signal_power = Select(stronger, echoes.power[j], b.signal_power),
        b.echo = b.echo | stronger;
        b.strongest = Select(stronger, T(size + j), b.strongest);
      }
      b.centre = Select(heard, echoes.centre[i], T(NAN)), b.width = s.width, b.group = size;
      b.is_constant = echoes.constant[i] > T(criteria_.constant_share);
      Mask<T> ambiguous = Locate(paths.list[i], s, i, b);
      b.status = paths.list[i].poor * T(plan_.status.poor_fit) +
                 Where(b.echo, T(plan_.status.echo)) +
                 Where(MayBeOffset(paths, span, i), T(plan_.status.at_dc));
      keys_[size + i] = Where(ambiguous);
    }
    for (size_t c = 0; c < rivals.size; ++c) {
      FlagRival(rivals.list[c].place, rivals.count > T(c), paths, s, span, weights);
    }
    for (size_t i = 0; i < paths.size; ++i)
      own[i].status += keys_[size + i] * T(plan_.status.ambiguous);
    size += paths.size;
  }

  // Keeps the `most` strongest, numbers their signals, and orders them by azimuth. `scale_db` is
  // the power of the trace.
  void Finish(Real<T> most, Real<T> scale_db) {
    DropLeaks();
    found = T(0);
    for (size_t i = 0; i < size; ++i) found += Where(list[i].kept);
    if (Any(found > most)) {
      // An echo gives way to any signal, unless the number of paths was given.
      const T echo_weight = plan_.rule == CountRule::kAuto ? T(1e-15) : T(1);
      for (size_t i = 0; i < size; ++i) {
        keys_[i] =
            Select(list[i].kept, list[i].power * Select(list[i].echo, echo_weight, T(1)), T(-1));
      }
      Rank<T>(keys_, order, size);
      for (size_t i = 0; i < size; ++i) list[i].kept = list[i].kept & (order[i] < most);
      found = Min(found, most);
    }
    for (size_t i = 0; i < size; ++i) {
      Bearing<T>& b = list[i];
      b.power_db = MulAdd(Log(b.power), T(10 / std::numbers::ln10), scale_db);
      b.signal = T(0);
      for (size_t j = 0; j < size; ++j) {
        const Mask<T> ahead = (list[j].power > b.signal_power) |
                              ((list[j].power == b.signal_power) & (b.strongest > T(j)));
        b.signal += Where(list[j].kept & (!list[j].echo) & ahead);
      }
      keys_[i] = Select(b.kept, -b.azimuth_deg, T(-999));
    }
    Rank<T>(keys_, order, size);
  }

 private:
  static constexpr T kDegrees = 180 / std::numbers::pi_v<T>;

  // Separation leaves a little of each signal in the others, where it looks like their echo and
  // adds no vector. It may also split off what a delay has changed in an echo. That looks like a
  // weaker signal, but lies on a path of the stronger one, and within its band.
  void DropLeaks() {
    const T near_deg = T(criteria_.rival_gap * plan_.beamwidth) * kDegrees;
    for (Bearing<T>* b = list; b < list + size; ++b) {
      for (const Bearing<T>* path = list; path < list + size; ++path) {
        const Real<T> gap_deg = Abs(b->azimuth_deg - path->azimuth_deg);
        const Mask<T> under = b->kept & path->kept & (b->power < path->power) &
                              (Min(gap_deg, Real<T>(360) - gap_deg) < near_deg) &
                              (Abs(b->elevation_deg - path->elevation_deg) < near_deg);
        if (!Any(under)) continue;
        const Mask<T> is_leak = under & b->echo & (!b->has_vector) & (!path->echo) &
                                (b->power < path->power * T(criteria_.echo_share));
        // A flat spectrum reaches as far from its centre as the root of three times its variance.
        const Mask<T> in_band = Abs(b->centre - path->centre) < Sqrt((b->width + path->width) * 3);
        const Mask<T> is_split = under & in_band & AllIf<T>(b->group != path->group) &
                                 (b->signal_power < path->signal_power) & !path->is_constant;
        b->kept = b->kept & !(is_leak | is_split);
        for (Bearing<T>* echo = list; echo < list + size; ++echo) {
          const Mask<T> own = is_split & (echo->strongest == T(b - list));
          echo->strongest = Select(own, path->strongest, echo->strongest);
          echo->signal_power = Select(own, path->signal_power, echo->signal_power);
          echo->centre = Select(own, path->centre, echo->centre);
        }
      }
    }
  }

  // Sets the angles and the error bar. Returns whether a uniform line repeats the bearing.
  HWY_INLINE Mask<T> Locate(const Path<T>& path, const Signature<T>& s, size_t i,
                            Bearing<T>& b) const {
    const Real<T> ratio = MulAdd(echoes.centre[i], T(plan_.band), T(1));
    Vector<T> place = path.place;
    Form<T> spread = path.spread;
    if (plan_.flat && plan_.band) {
      // A flat array sees only the product of a direction cosine and the frequency.
      place = Scaled(place, MulSub(echoes.offset[i], T(plan_.band), ratio) / ratio);
      spread.a =
          MulAdd(Dot(place, place), s.centre_variance * T(plan_.band * plan_.band), spread.a);
    }
    Frame<T> frame;
    SetFrame(plan_, place, frame);
    const Vector<T>& u = frame.u;
    const Real<T> level = Max(MulAdd(u.x, u.x, u.y * u.y), T(1e-12));
    Real<T> turn[2] = {T(0), T(0)};  // of the azimuth, along each tangent
    for (size_t d = 0; d < plan_.dims; ++d) {
      Vector<T> move = frame.tangents[d];
      if (plan_.flat) {
        const Vector<T> normal = Splat<T>(plan_.normal);
        move = Moved(move, normal, -Dot(move, u) / Max(Dot(u, normal), T(1e-3)));
      }
      turn[d] = MulSub(u.y, move.x, u.x * move.y) / level;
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
    if (!(plan_.spacing > 0)) return AllIf<T>(false);
    // A uniform line repeats itself every 1 / spacing, and a signal's lowest frequency decides.
    const Real<T> lowest = MulSub(Sqrt(s.width * T(3)), T(plan_.band), ratio);
    const Real<T> cosine = Dot(u, frame.tangents[0]), period = Inverse(lowest * T(plan_.spacing));
    const Real<T> shift = MulSub(Sqrt(spread.a), T(criteria_.chance_sigmas), period);
    return (cosine - shift > T(plan_.sector_cosines[0])) |
           (cosine + shift < T(plan_.sector_cosines[1]));
  }

  // Drops a bearing outside the sector, unless noise could have put it there. Returns its azimuth.
  Real<T> KeepToSector(const Vector<T>& u, Bearing<T>& b) const {
    const Real<T> off_deg = FromCentre(plan_.sector, TowardSector(plan_, u)) * kDegrees;
    const Real<T> half_deg = T(plan_.sector.half_rad) * kDegrees;
    const Real<T> slack_deg = Min(b.sigma_deg * T(criteria_.chance_sigmas), T(criteria_.edge_deg));
    b.kept = b.kept & (Abs(off_deg) <= half_deg + slack_deg);
    const Real<T> deg =
        Min(Max(off_deg, -half_deg), half_deg) + T(plan_.sector.centre_rad) * kDegrees;
    return MulSub(Round(deg * T(1.0 / 360)), T(360), deg);
  }

  // A constant is a signal at 0 Hz only if it arrives as one clean plane wave, and not in phase on
  // all channels as an offset may be.
  Mask<T> MayBeOffset(const Paths<T>& paths, const Span<T>& span, size_t i) const {
    const Mask<T> constant = echoes.constant[i] > T(criteria_.constant_share);
    if (!Any(constant) || sampling_.few) return AllIf<T>(false);
    Real<T> constants = T(0), power = T(0), strongest = T(0);
    for (size_t j = 0; j < paths.size; ++j) {
      strongest = Max(strongest, Where(paths.count > T(j), echoes.power[j]));
      constants += Where((paths.count > T(j)) & (echoes.constant[j] > T(criteria_.constant_share)));
    }
    Complex<T> sum = Zero<T>();
    for (size_t m = 0; m < n_; ++m) {
      const auto gain = plan_.inverse_gains.empty() ? 1 : 1.0 / plan_.inverse_gains[m];
      const Complex<T> received = span.Steering(i)[m] * Splat<T>(gain);
      sum = sum + received, power += Norm(received);
    }
    // Three elements give almost any response a direction.
    const Mask<T> fits_anything = (span.elements < T(3.5)) | AllIf<T>(plan_.has_pattern);
    // In a few samples any narrow signal looks constant, so only a weaker path in phase is suspect.
    if (sampling_.num_samples < criteria_.least_samples) {
      return constant & (Norm(sum) > power * T(n_ * criteria_.constant_share)) &
             (echoes.power[i] < strongest);
    }
    return constant & ((Norm(sum) > power * T(n_ / 2.0)) | (paths.list[i].poor > T(0)) |
                       (constants > T(1)) | fits_anything);
  }

  // A direction whose steering is a = A c + rest could stand in for the paths with a large c, if
  // their errors could make the rest.
  void FlagRival(const Vector<T>& place, Mask<T> rival, const Paths<T>& paths,
                 const Signature<T>& s, const Span<T>& span, const Real<T>* weights) {
    rival = rival & (Dot(place, place) < T(1.001)) & (!IsOutside(plan_, place)) &
            !paths.IsNear(place, T(criteria_.rival_gap * plan_.beamwidth));
    if (!Any(rival)) return;
    Frame<T> frame;
    SetFrame(plan_, place, frame);
    steerer_.ratio = s.Ratio(0);
    steerer_.template Steer<0>(frame, scratch_, nullptr);
    const auto [rest, parts] = span.Express(scratch_, scratch_ + n_);
    Real<T> jitter = T(0), *jitters = order;
    for (size_t i = 0; i < paths.size; ++i) {
      jitter += jitters[i] = Norm(parts[i]) / Max(span.Moment(i, i, weights).re, kTiny<T>);
    }
    const Real<T> freedom = Real<T>(n_ - T(0.5) * plan_.dims) - paths.count;
    rival = rival & (rest < jitter * ChanceLimit(freedom, criteria_.chance_sigmas));
    for (size_t i = 0; i < paths.size; ++i) {
      keys_[size + i] =
          Select(rival & (jitters[i] > jitter * T(criteria_.rival_share)), T(1), keys_[size + i]);
    }
  }

  const Plan& plan_;
  const Criteria& criteria_;
  const Sampling& sampling_;
  const size_t n_;
  Steerer<T> steerer_;
  Buffer<Complex<T>> scratch_;
  Buffer<Real<T>> keys_;

 public:
  Echoes<T> echoes;
  Buffer<Bearing<T>> list;
  Buffer<Real<T>> order;  // of each, by azimuth, with those not kept last
  size_t size = 0;
  Real<T> found;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
