// Decides from a pass's result, and a few samples, whether a snapshot deserves a closer look.
// A clean one must cost next to nothing.

#if defined(AIEMUSIC_LOOKS_GLANCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LOOKS_GLANCE_INL_H_
#undef AIEMUSIC_LOOKS_GLANCE_INL_H_
#else
#define AIEMUSIC_LOOKS_GLANCE_INL_H_
#endif

#include "looks/rails-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class Glancer {
 public:
  Glancer(const looks::Antennas& antennas, const looks::Snapshots& in, const looks::Bearings& found)
      : antennas_(antennas),
        limits_(antennas.limits),
        in_(in),
        found_(found),
        size_(antennas.channels.size()),
        few_(std::min(kFew, in.num_samples)),
        ghost_db_(10 * std::log10(limits_.ghost_share)),
        harmonic_db_(10 * std::log10(limits_.harmonic_share)),
        weaker_db_(10 * std::log10(limits_.weaker_share)),
        near_(0.5 / antennas.aperture),
        near_deg_(std::asin(std::min(1.0, near_ / 2)) / kDegree),
        broadside_deg_(antennas.axes.size() == 1
                           ? std::atan2(-antennas.axes[0][0], antennas.axes[0][1]) / kDegree
                           : NAN) {
    // How far white noise spreads its eigenvalues (Marchenko and Pastur).
    const double root = std::min(0.9, std::sqrt(double(size_) / in.num_samples));
    spread_ = limits_.noise_spread * std::pow((1 + root) / (1 - root), 2);
  }

  void Run(uint8_t* reasons) {
    // The samples have left the cache by now, so they are asked for some rows ahead.
    constexpr size_t kAhead = 16;
    std::pair<const looks::Sample*, const looks::Sample*> channels[kAhead];
    for (size_t row = 0; row < in_.count + kAhead; ++row) {
      auto& [loudest, faintest] = channels[row % kAhead];
      if (row >= kAhead) reasons[row - kAhead] = Judge(row - kAhead, loudest, faintest);
      if (row >= in_.count) continue;
      const double* power = found_.channel_power + row * antennas_.num_elements;
      size_t most = antennas_.channels[0], least = most;
      double high = power[most], low = high;
      for (const size_t m : antennas_.channels) {
        most = power[m] > high ? m : most, high = std::max(high, power[m]);
        least = power[m] < low ? m : least, low = std::min(low, power[m]);
      }
      loudest = Channel(row, most);
      faintest = low < limits_.half_power * high ? Channel(row, least) : loudest;
      for (size_t t = 0; t < few_; t += 8) __builtin_prefetch(loudest + t);
      __builtin_prefetch(loudest + few_ - 1), __builtin_prefetch(faintest);
    }
  }

 private:
  static constexpr size_t kFew = 32;        // samples
  static constexpr double kLenience = 0.5;  // of what `Examine` will ask, a glance asks
  static constexpr double kDegree = std::numbers::pi / 180;

  HWY_INLINE const looks::Sample* Channel(size_t row, size_t m) const {
    return in_.x + (row * antennas_.num_elements + m) * in_.num_samples;
  }

  HWY_INLINE uint8_t Judge(size_t row, const looks::Sample* loudest,
                           const looks::Sample* faintest) const {
    const size_t count = found_.num_sources[row], first = row * found_.max_sources;
    const float* power_db = found_.power_db + first;
    float top_db = -INFINITY, least_db = INFINITY, central_db = -INFINITY;
    uint32_t flags = found_.status[row];
    for (size_t k = 0; k < count; ++k) {
      top_db = std::max(top_db, power_db[k]), least_db = std::min(least_db, power_db[k]);
      flags |= found_.source_status[first + k];
      if (IsCentral(first + k)) central_db = std::max(central_db, power_db[k]);
    }
    uint8_t reasons = 0;
    const double* values = found_.eigenvalues + row * antennas_.num_elements;
    const bool crowded = values[1] > spread_ * values[size_ - 1];
    const bool faint =
        least_db < top_db + harmonic_db_ || values[1] < limits_.harmonic_share * values[0];
    const size_t seen = crowded && faint ? in_.num_samples : few_;
    if (LacksQ(loudest) || LacksQ(faintest) || HasPile(loudest, seen)) reasons |= looks::kRails;
    if (!count) return reasons;
    const bool poor = flags & found_.poor_fit;
    // The paths of a lone signal share one eigenvalue, and a ghost would have another.
    const bool echoes = flags & found_.echo;
    if (crowded && faint && (poor || echoes)) reasons |= looks::kRails;
    const bool image = least_db < top_db + ghost_db_ && MayHaveImage(first, count, top_db, crowded);
    const bool hidden = least_db < top_db + weaker_db_;  // from a glance, by a stronger signal
    const bool constant =
        poor ? hidden : crowded && ((hidden && echoes) || antennas_.fits_anything);
    if (image || constant) {
      const uint8_t wanted = (image ? looks::kImage : 0) | (constant ? looks::kConstant : 0);
      reasons |= count == 2 && !poor ? wanted & BesideStrongest(row, loudest, values) : wanted;
    }
    if ((poor || echoes || antennas_.fits_anything) && in_.num_samples >= limits_.timed_samples &&
        IsLarge(Mean(loudest, few_), top_db + 2 * weaker_db_ * (count > 1 && !echoes)) &&
        IsLarge(Mean(loudest, in_.num_samples), top_db + 2 * weaker_db_)) {
      reasons |= looks::kConstant;
    }
    // Two directions of a small planar array can add up to an offset, and fit well. Signals near
    // 0 Hz have a mean of their own.
    const bool summed = 2 * count >= size_ && antennas_.axes.size() != 1 && !IsSlow(loudest);
    if (summed) central_db = least_db;
    if (central_db > -INFINITY && in_.num_samples >= limits_.timed_samples) {
      const size_t n = in_.num_samples;
      if (central_db >= top_db + weaker_db_) {  // the first few samples clear most of these
        if (IsLarge(Mean(loudest, few_), central_db + weaker_db_ / (summed ? 1 : 2)) &&
            IsLarge(GrandMean(row, few_), central_db + weaker_db_) &&
            IsLarge(GrandMean(row, n), central_db + weaker_db_)) {
          reasons |= looks::kConstant;
        }
      } else if (count == 2) {  // the stronger signal's own mean may cancel the offset
        reasons |= BesideStrongest(row, loudest, values) & looks::kConstant;
      } else if (IsLarge(GrandMean(row, n), central_db + 2 * weaker_db_)) {
        reasons |= looks::kConstant;
      }
    }
    const bool uneven = count + 2 > size_ || values[count] > spread_ * values[size_ - 1];
    if ((poor || uneven || (echoes && crowded)) && IsSlow(loudest))
      reasons |= looks::kNarrow | (poor ? looks::kMisfit : 0);
    return reasons;
  }

  HWY_INLINE bool LacksQ(const looks::Sample* x) const {
    for (size_t t = 0; t < few_; ++t) {
      if (x[t].imag() != 0) return false;
    }
    return true;
  }

  HWY_INLINE bool HasPile(const looks::Sample* x, size_t n) const {
    const float* values = reinterpret_cast<const float*>(x);
    const Pile pile = FindPile(
        [&](size_t i) HWY_ATTR { return Abs(Reals(hn::LoadU(Tag<float>(), values + i * kLanes))); },
        2 * n / kLanes, limits_);
    // Whole numbers reach one further below zero than above, so their pile has two steps.
    return pile.at_peak > pile.at_next || (pile.approached && pile.at_peak + pile.at_next > n / 4);
  }

  // Whether a bearing is near the direction that reaches all elements at once.
  HWY_INLINE bool IsCentral(size_t i) const {
    return std::abs(found_.azimuth_deg[i] - broadside_deg_) < near_deg_ ||
           (antennas_.axes.size() == 2 && Seen(Direction(i)) < near_ / 2);
  }

  looks::Vector Direction(size_t i) const {
    const float azimuth = found_.azimuth_deg[i] * kDegree,
                elevation = found_.elevation_deg[i] * kDegree;
    const float level = elevation ? std::cos(elevation) : 1;
    return {level * std::cos(azimuth), level * std::sin(azimuth),
            elevation ? std::sin(elevation) : 0};
  }

  // The length of what the array can see of a vector.
  double Seen(const looks::Vector& v) const {
    if (antennas_.axes.empty()) return std::sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
    double sum = 0;
    for (const auto& axis : antennas_.axes)
      sum += std::pow(v[0] * axis[0] + v[1] * axis[1] + v[2] * axis[2], 2);
    return std::sqrt(sum);
  }

  HWY_NOINLINE bool MayHaveImage(size_t first, size_t count, float top_db, bool crowded) const {
    const float* power_db = found_.power_db;
    for (size_t j = first; j < first + count; ++j) {
      if (!(power_db[j] < top_db + ghost_db_)) continue;
      const bool misfit = found_.source_status[j] & (found_.echo | found_.poor_fit);
      // On few elements, the image of unlike mixers often fits some other direction.
      const bool loose = antennas_.fits_anything || (count == 2 && size_ <= 2 * count);
      if (crowded && (misfit || loose)) return true;
      const looks::Vector v = Direction(j);
      for (size_t i = first; i < first + count; ++i) {
        if (!(power_db[j] < power_db[i] + ghost_db_)) continue;
        const looks::Vector u = Direction(i);
        if (Seen({u[0] + v[0], u[1] + v[1], u[2] + v[2]}) < near_) return true;
      }
    }
    return false;
  }

  HWY_INLINE std::complex<double> Mean(const looks::Sample* x, size_t n) const {
    constexpr size_t kSums = 16;  // I and Q in turn; the compiler makes vectors of them
    const float* values = reinterpret_cast<const float*>(x);
    float sums[kSums] = {};
    size_t i = 0;
    for (; i + kSums <= 2 * n; i += kSums) {
      for (size_t j = 0; j < kSums; ++j) sums[j] += values[i + j];
    }
    looks::Sample sum = 0;
    for (size_t j = 0; j < kSums; j += 2) sum += looks::Sample(sums[j], sums[j + 1]);
    for (size_t t = i / 2; t < n; ++t) sum += x[t];
    return sum * (1.0f / n);
  }

  HWY_NOINLINE std::complex<double> GrandMean(size_t row, size_t n) const {
    std::complex<double> sum = 0;
    for (const size_t m : antennas_.channels) sum += Mean(Channel(row, m), n);
    return sum / double(size_);
  }

  // Which of an image and a constant could be the second of two eigenvalues: what is left of
  // each channel beside the loudest one's waveform w must match conj(w), or have a mean.
  HWY_NOINLINE uint8_t BesideStrongest(size_t row, const looks::Sample* w,
                                       const double* values) const {
    struct Sums {
      std::complex<double> with, with_conj, alone;
    };
    const size_t n = in_.num_samples;
    const auto means = [&](const looks::Sample* x) HWY_ATTR {
      Reals rr = 0.0f, ii = 0.0f, ri = 0.0f, ir = 0.0f;
      Lanes sum = Zero<float>();
      for (size_t t = 0; t < n; t += kLanes) {
        const Lanes a = LoadSamples(w, t, n), b = LoadSamples(x, t, n);
        rr = MulAdd(a.re, b.re, rr), ii = MulAdd(a.im, b.im, ii);
        ri = MulAdd(a.re, b.im, ri), ir = MulAdd(a.im, b.re, ir);
        sum = sum + b;
      }
      const double share = 1.0 / n;
      return Sums{Total(Lanes{rr + ii, ri - ir}) * share, Total(Lanes{rr - ii, ri + ir}) * share,
                  Total(sum) * share};
    };
    const Sums own = means(w);
    const double power = own.with.real();
    // Beyond these the products above leave float's range.
    if (!(power > 1e-25 && power < 1e25)) return looks::kImage | looks::kConstant;
    double image = 0, constant = 0, received = 0, all = 0;
    for (size_t i = 0; i < size_; ++i) {
      const size_t m = antennas_.channels[i];
      const Sums sums = means(Channel(row, m));
      const std::complex<double> response = sums.with / power;
      image += std::norm(sums.with_conj - response * own.with_conj) / power;
      constant += std::norm(sums.alone - response * own.alone);
      received += found_.channel_power[row * antennas_.num_elements + m];
      if (values[i] > 0) all += values[i];
    }
    const double least = kLenience * values[1] / all * received;
    const bool is_real =
        std::norm(own.with_conj) > kLenience * (1 - limits_.proper_share) * power * power;
    const bool is_constant = std::norm(own.alone) > kLenience * limits_.constant_share * power;
    return (is_real || image > limits_.ghost_explains * least ? looks::kImage : 0) |
           (is_constant || constant > limits_.constant_share * least ? looks::kConstant : 0);
  }

  static float Power(float db) { return std::exp(db * float(std::numbers::ln10 / 10)); }

  bool IsLarge(std::complex<double> mean, float power_db) const {
    return std::norm(mean) > limits_.constant_share * Power(power_db);
  }

  // Whether neighbouring samples are alike.
  bool IsSlow(const looks::Sample* x) const {
    const float scale = 1 / (std::abs(x[0].real()) + std::abs(x[0].imag()) + 1e-30f);
    Lanes sum = Zero<float>();
    Reals energy = 0.0f;
    for (size_t t = 0; t < few_; t += kLanes) {
      Lanes now = LoadSamples(x, t, few_) * scale;
      sum =
          ConjMulAdd(now, LoadSamples(x + 1, t, std::min(few_, in_.num_samples - 1)) * scale, sum);
      energy += Norm(now);
    }
    return std::norm(Total(sum)) > std::pow(double{limits_.slow_correlation} * Total(energy), 2);
  }

  const looks::Antennas& antennas_;
  const looks::Limits& limits_;
  const looks::Snapshots& in_;
  const looks::Bearings& found_;
  const size_t size_, few_;
  const float ghost_db_, harmonic_db_, weaker_db_;
  const double near_;  // half a beam, in direction cosine
  const float near_deg_, broadside_deg_;
  double spread_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
