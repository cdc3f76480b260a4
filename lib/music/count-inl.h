// How many sources there are, how strong the noise is, and which channels are at fault.
//
// Of `rank` usable eigenvalues, the k-th is a source if it exceeds limit[rank - k] times the mean
// of those below it. Python's `dsp.count` derives the limits, and the oracle explains the rules.

#if defined(AIEMUSIC_COUNT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_COUNT_INL_H_
#undef AIEMUSIC_COUNT_INL_H_
#else
#define AIEMUSIC_COUNT_INL_H_
#endif

#include <cmath>

#include "common/lanes-inl.h"
#include "music/plan.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Counter {
 public:
  Counter(const Plan& plan, const Sampling& sampling)
      : plan_(plan),
        sampling_(sampling),
        n_(plan.size),
        live_(plan.channels.size()),
        sorted_(live_),
        levels(n_),
        values(n_),
        channel_flags(live_) {}

  // `levels` must be filled in. `power` and `duplicate` have an entry for each live channel.
  void Run(const Real<T>* eigenvalues, const Real<T>* power, const Real<T>* duplicate) {
    const Real<T> weak = UpperMedian(levels, n_) * T(plan_.weak_channel);
    usable_ = T(0);
    for (size_t i = 0; i < n_; ++i) usable_ += Where(levels[i] > weak);
    Real<T> floor = T(0), copies = T(0);
    for (size_t i = 0; i < n_; ++i) floor += eigenvalues[i];
    floor_ = floor = floor * T(sampling_.eigenvalue_floor);
    for (size_t i = 0; i < n_; ++i) values[i] = Max(eigenvalues[i], floor);
    // Two channels that move together have a source, whatever their gains.
    const Real<T> apart = levels[0] * levels[1] * T(1 - sampling_.pair_coherence);
    const Mask<T> pair = AllIf<T>(n_ == 2) & (values[0] * values[1] < apart);
    usable_ = Select(pair, T(2), usable_);
    for (size_t i = 0; i < live_; ++i) copies += duplicate[i];
    const T independent = T(sampling_.independent_samples);
    const Real<T> distinct = Min(usable_ - copies, independent);
    Mask<T> noisy = distinct >= T(2);
    for (size_t i = 0; i < n_; ++i) noisy = noisy & ((distinct <= T(i)) | (values[i] > floor));
    usable_ = usable_ - Where(noisy, copies);

    const Real<T> rank = rank_ = Min(usable_, independent);
    firm = Max(LastAbove(sampling_.firm, rank, 1), Where(pair & (rank > T(1))));
    weak_count = AllIf<T>(false);
    switch (plan_.rule) {
      case CountRule::kGiven:
        count = T(plan_.max_sources);
        if (!Any(firm < count)) break;
        weak_count = (Max(firm, LastAbove(sampling_.faint, rank, 1)) < count) & (count < rank);
        break;
      case CountRule::kAuto:
        count = Max(firm, LastAbove(sampling_.faint, rank, 2));
        break;
      case CountRule::kThreshold:
        ByThreshold(rank);
        break;
      default:
        ByInformation(rank);
    }
    FlagChannels(power, duplicate, noisy);
  }

  // Sources that must be accounted for: the rest of `count` are on trial.
  Real<T> Sure() const { return plan_.rule == CountRule::kAuto ? firm : count; }

  // How many eigenvalues white noise could not make.
  Real<T> Faint() const { return LastAbove(sampling_.faint, rank_, 1); }

  // How many are firm if the noise fills only this many eighths of the band.
  Real<T> FirmInNarrowNoise(Real<T> eighths) const {
    Real<T> narrow = firm;
    for (size_t i = 0, share = 4; i < sampling_.narrow_firm.size(); ++i, share /= 2) {
      const Mask<T> here = eighths <= T(share);
      const Real<T> rank = Min(rank_, T(sampling_.independent_samples * share / 8));
      if (Any(here)) narrow = Select(here, LastAbove(sampling_.narrow_firm[i], rank, 1), narrow);
    }
    return Min(narrow, firm);
  }

  // Whether the eigenvalues spread further than any receiver's noise could.
  Mask<T> ExceedsNoise() const {
    return (rank_ == T(n_)) & (values[0] > values[n_ - 1] * T(sampling_.spread_limit));
  }

  // Whether the least eigenvalues may be more signals, though `found` paths fit the others. Either
  // there is no floor: they fall with no step, and the rest spread further than uneven noise would,
  // which spreads the channels' powers as much. Or a uniform line has a signal for each element but
  // one, and so many paths fit any field of independent signals (Caratheodory's theorem).
  Mask<T> HidesOverload(Real<T> found) const {
    const Real<T> least = values[n_ - 1];
    const Mask<T> is_full = AllIf<T>(plan_.spacing > 0 && n_ > 3) & (firm == T(n_ - 1)) &
                            (values[n_ - 2] < least * T(plan_.criteria.overload_range));
    const Mask<T> graded = (firm == T(0)) & (found > T(0)) & ExceedsNoise();
    if (!Any(graded)) return is_full;
    Real<T> next = T(0), loudest = levels[0], quietest = levels[0];
    for (size_t i = 1; i < n_; ++i) {
      next = Select(found == T(i), values[i], next);
      loudest = Max(loudest, levels[i]), quietest = Min(quietest, levels[i]);
    }
    return is_full | (graded & (next - (loudest - quietest) > least * T(sampling_.faint[n_ - 1])));
  }

  // The noise power if there are this many sources.
  Real<T> Noise(Real<T> sources) const {
    const Real<T> first = Min(sources, usable_ - T(1));
    Real<T> sum = T(0);
    for (size_t i = 0; i < n_; ++i) sum += Where((first <= T(i)) & (usable_ > T(i)), values[i]);
    return Max(sum / Max(usable_ - first, T(1)), floor_);
  }

 private:
  HWY_INLINE Real<T> UpperMedian(const Real<T>* from, size_t n) {
    Sort<T>(from, sorted_, n);
    return sorted_[(n - 1) / 2];
  }

  // The last k, up to rank / share, whose eigenvalue passes its limit.
  Real<T> LastAbove(const std::vector<double>& ratios, Real<T> rank, size_t share) const {
    Real<T> last = T(0), left = rank;
    // Lanes nearly always have one rank, so take the distinct ones in turn.
    for (size_t r; (r = Largest(left)) > 1; left = Where(left < T(r), left)) {
      Real<T> below = T(0);
      for (size_t k = r - 1; k > 0; --k) {
        below += values[k];
        const Mask<T> passes = values[k - 1] * T(r - k) > below * T(ratios[r - k]);
        if (k * share <= r) last = Max(last, Where(passes & (rank == T(r)), T(k)));
      }
    }
    return last;
  }

  void ByThreshold(Real<T> rank) {
    count = T(0);
    for (size_t i = 0; i < n_; ++i) {
      count += Where((rank > T(i)) & (values[i] > values[0] * T(plan_.threshold)));
    }
    count = Where(count < rank, count);
  }

  void ByInformation(Real<T> rank) {
    const T samples = T(sampling_.independent_samples);
    const T weight = plan_.rule == CountRule::kMdl ? std::log(samples) / 2 : T(1);
    Real<T> sum = T(0), logs = T(0), best = std::numeric_limits<T>::max(), unit = values[0];
    // Logarithms of ratios near 1 keep their digits when multiplied by many samples.
    for (size_t k = 1; k < n_; ++k) unit = Select(rank > T(k), values[k], unit);
    count = T(0);
    for (size_t k = n_; k-- > 0;) {
      const Mask<T> inside = rank > T(k);
      const Real<T> left = Max(rank - T(k), T(1)), ratio = Max(values[k] / unit, T(1));
      sum += Where(inside, ratio);
      logs += Where(inside, Log(ratio));
      const Real<T> misfit = left * Log(Max(sum / left, T(1))) - logs;
      const Real<T> score = MulAdd(misfit, samples, (rank + rank - T(k)) * (weight * k));
      const Mask<T> better = inside & (score <= best);
      best = Select(better, score, best);
      count = Select(better, T(k), count);
    }
  }

  void FlagChannels(const Real<T>* power, const Real<T>* duplicate, Mask<T> noisy) {
    const Real<T> median = UpperMedian(power, live_);
    const auto [silent_share, quiet_share, beside_source] = sampling_.dead_levels;
    const Real<T> quiet =
        Select(AllIf<T>(n_ == live_) & (count > T(0)), T(beside_source), T(quiet_share)) * median;
    const Real<T> level =
        Max(median * T(silent_share), Min(quiet, Noise(count) * T(plan_.criteria.noise_only)));
    Real<T> copies = T(0);
    dead = T(0);
    for (size_t i = 0; i < live_; ++i) {
      const Real<T> silent = Where(power[i] <= level), copy = Where(noisy, duplicate[i]);
      channel_flags[i] =
          silent * T(plan_.status.dead_channel) + copy * T(plan_.status.duplicate_channel);
      dead += silent;
      copies += copy;
    }
    faulty = dead + copies > T(0);
  }

  const Plan& plan_;
  const Sampling& sampling_;
  const size_t n_, live_;
  Buffer<Real<T>> sorted_;
  Real<T> usable_, rank_, floor_;

 public:
  Buffer<Real<T>> levels;  // the diagonal of the matrix that was decomposed
  Buffer<Real<T>> values;  // the eigenvalues, floored
  Buffer<Real<T>> channel_flags;
  Real<T> count;  // by the plan's rule
  Real<T> firm;   // eigenvalues that no receiver's noise could make, whatever the rule
  Real<T> dead;
  Mask<T> weak_count, faulty;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
