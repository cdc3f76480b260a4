// Where to cut a row of slices: at the ends of what is occupied, in deep dips of the power, and
// where the signature changes. The same tests serve frequency and time.

#if defined(AIEMUSIC_SURVEY_CUTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_CUTS_INL_H_
#undef AIEMUSIC_SURVEY_CUTS_INL_H_
#else
#define AIEMUSIC_SURVEY_CUTS_INL_H_
#endif

#include "survey/slices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// Noise makes a run of occupied slices about once in exp(kDetection) slices.
inline constexpr float kDetection = 20;
// One signal's own power does not dip below this share of its peaks on both sides, but by chance.
inline constexpr float kDip = 0.1f;
// By `Axis`: how unlike two neighbouring parts of one signal may be, without chance. Its echoes
// turn its signature as the frequency moves, but hardly from one frame to the next.
inline constexpr float kDrift[] = {0.3f, 0.04f};

// The direction of a covariance's pairs, and the most unlikeness that chance gives it.
struct Signature {
  Signature() = default;

  Signature(const Slices& slices, Span some) { Measure(slices, some); }

  void Measure(const Slices& slices, Span some) {
    const Layout& layout = slices.layout;
    row.resize(layout.width), pairs = layout.pairs;
    slices.Sum(some, row.data());
    double power = 0, noise = 0, excess = 0, squares = 0, moment = 0;
    for (int i = some.first; i < some.end; ++i) {
      const double own = slices[i].Excess();
      power += slices[i].power, noise += slices[i].noise, moment += slices[i].moment;
      excess += own, squares += own * own / slices.Freedom(i);
    }
    const Spread spread(layout, row.data(), power, noise);
    length = excess > 0 ? std::sqrt(spread.pairs_norm) : 0;
    centre = moment / excess;
    // A sample covariance of n values errs by its spread / n, beyond what only rescales it.
    // The noise's part has many terms, and so keeps near its mean. The signals' may have one.
    constexpr double kNoiseChance = 6, kSignalsChance = 14;
    const double error =
        kNoiseChance * spread.of_noise * 2 / (slices.depth * some.size()) +
        kSignalsChance * std::max(spread.of_signals, 0.0) * squares / (excess * excess);
    scatter = error / (4 * spread.pairs_norm);
  }

  // By how much the two are more unlike than one signal's parts could be. Unlikeness is one less
  // the cosine between them.
  float Change(const Signature& other, float drift) const {
    if (!(length * other.length > 0)) return -1;
    const float cosine = Product(row.data(), other.row.data(), pairs) / (length * other.length);
    return 1 - cosine - drift - scatter - other.scatter;
  }

  void Add(const Signature& other) {
    std::ranges::transform(row, other.row, row.begin(), std::plus());
    length = std::sqrt(Product(row.data(), row.data(), pairs));
    scatter = std::min(scatter, other.scatter);
  }

  std::vector<float> row;
  int pairs = 0;
  float length = 0, scatter = 0;
  float centre = 0;  // for frames, the signal's mean bin, from the middle one
};

// So many slices of this run hold enough independent values to show a level or a signature.
inline int Window(const Slices& slices, Span run) {
  constexpr float kEnough = 6;
  double excess = 0, freedom = 0;
  for (int i = run.first; i < run.end; ++i) {
    excess += slices[i].Excess(), freedom += slices[i].Excess() * slices.Freedom(i);
  }
  return freedom > 0 ? std::ceil(kEnough * excess / freedom) : 1;
}

class Cutter {
 public:
  // For frames, `variance` is that of the band's power over its bins.
  std::vector<Span> Cut(Slices& slices, float variance) {
    Score(slices);
    std::vector<Span> spans;
    for (const Span run : Occupied(slices.span)) {
      slices.Complete(run);
      const int window = Window(slices, run);
      for (const Span hill : BetweenDips(slices, run, window)) {
        for (Span span : BetweenChanges(slices, hill, window, variance)) {
          while (span.size() && score(span.first) < 0) ++span.first;
          while (span.size() && score(span.end - 1) < 0) --span.end;
          float evidence = 0;
          for (int i = span.first; i < span.end; ++i) evidence += score(i);
          if (evidence > kDetection) spans.push_back(span);
        }
      }
    }
    return spans;
  }

 private:
  // The power that the detector listens for, over the noise: throughout a slice, and in two frames
  // of it. The first also leaves room for an error of a fifth in the noise floor.
  static constexpr float kFaint = 1.5f, kBrief = 4;

  // The log-likelihood ratio of a power that is `ratio` times the noise coming from `level` times.
  static float LogRatio(float ratio, float level, float freedom) {
    return freedom * (ratio * (1 - 1 / level) - std::log(level));
  }

  float score(int i) const { return scores_[i - first_]; }

  void Score(const Slices& slices) {
    first_ = slices.span.first;
    scores_.resize(slices.span.size());
    const float tries = std::log(slices.depth);
    for (int i = first_; i < slices.span.end; ++i) {
      const Slice& s = slices[i];
      const float lasting = LogRatio(s.power / s.noise, kFaint, slices.NoiseFreedom());
      const float brief =
          LogRatio(s.peak * slices.depth / s.noise, kBrief, slices.layout.size) - tries;
      // More than this decides nothing, and would cost the sums their precision.
      scores_[i - first_] =
          std::min(brief > 0 ? std::max(brief, lasting) : lasting, 3 * kDetection);
    }
  }

  // Page's test: a run starts where the scores' sum has risen by the threshold, and ends where it
  // has fallen by as much.
  std::vector<Span> Occupied(Span all) const {
    std::vector<Span> runs;
    Span run{all.first, all.first};
    float sum = 0, best = 0;
    for (int i = all.first; i < all.end; ++i) {
      sum += score(i);
      if (sum > best) best = sum, run.end = i + 1;
      if (sum > 0 && sum > best - kDetection && i + 1 < all.end) continue;
      if (best > kDetection) runs.push_back(run);
      run = {i + 1, i + 1}, sum = best = 0;
    }
    return runs;
  }

  // The share of its mean under which a power of so many values falls once in a million.
  static float ChanceDip(float freedom) {
    constexpr float kLogChance = -13.8f;
    const float stirling = std::log(2 * std::numbers::pi_v<float> * freedom) / 2;
    return std::exp((kLogChance + stirling) / freedom - 1);
  }

  static std::vector<Span> BetweenDips(const Slices& slices, Span run, int window) {
    constexpr float kNone = std::numeric_limits<float>::infinity();
    std::vector<Span> hills{run};
    float peak = 0, lowest = kNone;
    int peak_at = run.first, lowest_at = run.first;
    for (int i = run.first; i < run.end; ++i) {
      const Span near{std::max(run.first, i - window / 2), std::min(run.end, i + window / 2 + 1)};
      float mean = 0;
      for (int k = near.first; k < near.end; ++k) mean += slices[k].Excess() / near.size();
      const float level = std::min(mean, slices[i].Excess()), lower = std::min(level, peak);
      const bool dips =
          lowest < kDip * lower &&
          lowest < ChanceDip(std::min(slices.Freedom(i), slices.Freedom(peak_at))) * lower;
      if (dips) {
        const int cut = lowest_at + (slices[lowest_at - 1].power > slices[lowest_at + 1].power);
        hills.back().end = cut;
        hills.push_back({cut, run.end});
      }
      if (dips || level > peak) peak = level, peak_at = i, lowest = kNone;
      const float at_most = slices.MostExcess(i);
      if (at_most < lowest) lowest = at_most, lowest_at = i;
    }
    return hills;
  }

  // Compares the windows on both sides of a stretch in which one signal may give way to another.
  std::vector<Span> BetweenChanges(const Slices& slices, Span hill, int window, float variance) {
    const int step = (window + 1) / 2, steps = window > 1 ? 2 : 1;
    const int count = std::max(0, hill.size() / step - steps + 1);
    if (signatures_.size() < size_t(count)) signatures_.resize(count);
    for (int k = 0; k < count; ++k) {
      signatures_[k].Measure(slices, {hill.first + k * step, hill.first + (k + steps) * step});
    }
    // The window spreads a change over more bins than frames.
    const int apart = steps + (slices.axis == kFrequency ? 3 : 1);
    const auto change = [&](int k, int later) HWY_ATTR {
      if (k < 0 || k + later >= count) return -1.0f;
      const Signature &early = signatures_[k], &late = signatures_[k + later];
      // A signal that wanders over its band, as FM does, takes each frequency's signature.
      const float moved = late.centre - early.centre;
      return early.Change(late, kDrift[slices.axis] + moved * moved / (variance + 1));
    };
    std::vector<Span> spans{hill};
    float before = -1, here = change(0, apart);
    for (int k = 0; k + apart < count; ++k) {
      const float after = change(k + 1, apart);
      if (here > 0 && here > before && here >= after) {
        // Each step of the stretch between goes to the side that it is more like.
        int later = steps;
        while (later < apart &&
               change(k, later) < change(k + later - steps + 1, apart - later + steps - 1))
          ++later;
        const int cut = hill.first + (k + later) * step;
        if (cut > spans.back().first) spans.back().end = cut, spans.push_back({cut, hill.end});
      }
      before = std::exchange(here, after);
    }
    return spans;
  }

  int first_ = 0;
  std::vector<float> scores_;
  std::vector<Signature> signatures_;
};

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
