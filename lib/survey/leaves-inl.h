// The boxes that cannot be cut again, and which of them are only parts of another's signal.

#if defined(AIEMUSIC_SURVEY_LEAVES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_LEAVES_INL_H_
#undef AIEMUSIC_SURVEY_LEAVES_INL_H_
#else
#define AIEMUSIC_SURVEY_LEAVES_INL_H_
#endif

#include <span>

#include "survey/profile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// Across a gap in frequency, only the strongest path of a signature stays alike.
inline constexpr float kGapDrift = 0.6f;

inline constexpr int kMostTiles = 5;  // of a leaf; each gives a bearing

struct Leaf {
  Profile along[2];  // by `Axis`
  std::vector<Tile> tiles;
  std::vector<std::complex<double>> covariances;
  int64_t serial = 0;

  double energy() const { return along[kFrequency].energy; }

  bool IsDuring(const Leaf& other) const {
    const Span frames = along[kTime].span;
    return 2 * frames.Overlap(other.along[kTime].span) >= frames.size();
  }
};

// Whether the weaker is a part of the stronger that another signal's band has cut off.
// Or whether it is a line of the stronger's spectrum, less than `resolution` bins from the rest.
inline bool Continues(const Leaf& strong, const Leaf& weak, const Slices& bins, float resolution) {
  // Of a band: the guard between two channels is wider. An unused subcarrier may be twice as wide,
  // but its neighbours' sidelobes fill it to this share of their level.
  constexpr float kNotch = 0.02f, kFilled = 0.02f;
  constexpr float kLine = 0.25f;  // of the resolution
  constexpr float kWindowBins = 1.5f;
  const Profile &ours = strong.along[kFrequency], &theirs = weak.along[kFrequency];
  const int gap = -ours.span.Overlap(theirs.span);
  if (!weak.IsDuring(strong)) return false;
  if (gap > resolution && 2 * gap > ours.span.size() + theirs.span.size()) return false;
  const int side = theirs.span.first + theirs.span.end > ours.span.first + ours.span.end;
  const Edge &near = ours.edges[side], &far = theirs.edges[!side];
  if (near.signature.Change(far.signature, kGapDrift) >= 0) return false;
  float lowest = std::min(near.level, far.level);
  const int gap_first = side ? ours.span.end : theirs.span.end;
  for (int i = 0; i < gap; ++i) lowest = std::min(lowest, bins.MostExcess(gap_first + i));
  const double between = std::abs(ours.Crossing(side) - theirs.Crossing(!side));
  const float notch = lowest > kFilled * std::min(ours.level, theirs.level) ? 2 * kNotch : kNotch;
  const bool is_notch = between < notch * std::abs(ours.Crossing(!side) - theirs.Crossing(side));
  // A strong line's skirts reach far, so the rest counts only where it is near this line's level.
  const float share = kDip * std::min(theirs.level / ours.level, 1.0f);
  const bool is_line =
      gap < resolution && theirs.OccupiedBins() < kLine * resolution &&
      std::abs(ours.Crossing(side, share) - theirs.Crossing(!side)) < resolution + kWindowBins;
  const bool adjoins =
      is_line || between < resolution || lowest > kDip * std::min(ours.level, theirs.level);
  return is_notch || (adjoins && near.signature.Change(far.signature, kDrift[kFrequency]) < 0);
}

// Leaves them with the strongest first. `bins` spans the whole look.
inline void JoinAcrossFrequency(std::vector<Leaf>& leaves, const Slices& bins, float resolution) {
  std::ranges::stable_sort(leaves, std::greater(), &Leaf::energy);
  for (size_t i = 0; i < leaves.size(); ++i) {
    // A band that has grown may reach a part that was passed over.
    for (size_t k = i + 1; k < leaves.size(); ++k) {
      if (!Continues(leaves[i], leaves[k], bins, resolution)) continue;
      leaves[i].along[kFrequency].Join(leaves[k].along[kFrequency], bins);
      leaves.erase(leaves.begin() + k);
      k = i;
    }
  }
}

// Each cell's amplitude, as (frames, bins), over its bin's mean, less 1. Rows are padded with
// zeros.
struct Texture {
  Texture(const Spectrogram& cells, int num_elements, Span bins, Span frames)
      : first(bins.first / kLanes * kLanes),
        width(Layout::Padded(bins.end - first) + 2 * kLanes),
        values(width * frames.size()) {
    const float scale = cells.Scale();
    for (int bin = first; bin < bins.end; bin += kLanes) {
      R mean = 0.0f;
      for (int t = 0; t < frames.size(); ++t) {
        R power = kTiny<float>;
        for (int m = 0; m < num_elements; ++m) {
          power += Norm(cells.Get(frames.first + t, m, bin) * scale);
        }
        Write(Sqrt(power), At(t, bin)), mean += Read(At(t, bin)) * (1.0f / frames.size());
      }
      for (int t = 0; t < frames.size(); ++t) Write(Read(At(t, bin)) / mean - 1.0f, At(t, bin));
    }
  }

  float* At(int t, int bin) { return &values[t * width + bin - first]; }

  int first, width;
  std::vector<float> values;
};

// Whether a lobe's cells flicker just as some of the main lobe's do. Keying makes them, since it
// repeats a spectrum at every multiple of its rate.
inline bool Repeats(const Leaf& strong, const Leaf& weak, const Spectrogram& cells, int size) {
  constexpr int kBins = 16, kCells = 512;      // that are compared
  constexpr float kAlike = 0.5f, kChance = 6;  // a correlation, and its standard errors
  const Profile &main = strong.along[kFrequency], &lobe = weak.along[kFrequency];
  // Only its middle, since a neighbour's skirt may flicker in its edges.
  const int low = std::ceil(lobe.Crossing(0)), high = lobe.Crossing(1) + 1;
  const int count = std::min({kBins, high - low, main.span.size()}),
            first = (low + high - count) / 2;
  if (count < 3) return false;
  Span frames = weak.along[kTime].span;
  frames.end = std::min(frames.end, frames.first + kCells / count);
  // Two cells are worth one. Each frame loses its mean, or bursts that start together would pass.
  const float least =
      std::max(kAlike, kChance * std::sqrt(2.0f / ((count - 1) * (frames.size() - 1))));
  if (!(least < 1)) return false;
  Texture ours(cells, size, {first, first + count}, frames), theirs(cells, size, main.span, frames);
  float norm = 0;
  for (int t = 0; t < frames.size(); ++t) {
    const std::span row(ours.At(t, first), count);
    const float mean = std::accumulate(row.begin(), row.end(), 0.0f) / count;
    for (float& value : row) value -= mean, norm += value * value;
  }
  for (int bin = main.span.first; bin + count <= main.span.end; bin += kLanes) {
    for (const int half : {0, 1}) {  // the rate need not be a whole number of bins
      R product = 0.0f, squares = 0.0f;
      for (int t = 0; t < frames.size(); ++t) {
        R sum = 0.0f;
        for (int k = 0; k < count; ++k) {
          const R value = Read(theirs.At(t, bin + k)) + Read(theirs.At(t, bin + k + half));
          product = MulAdd(value, *ours.At(t, first + k), product);
          squares = MulAdd(value, value, squares), sum += value;
        }
        squares = MulSub(sum, sum * (1.0f / count), squares);
      }
      // The main lobe's span may take in this one, whose cells are then among those compared.
      const auto apart = Abs(R(hn::Iota(Tag<float>(), bin - first))) > float(count);
      const auto inside = apart & FirstLanes<float>(main.span.end - bin - count - half + 1);
      if (Any(inside & (product > Sqrt(squares * norm) * least))) return true;
    }
  }
  return false;
}

// Sidelobes fall with the square of their distance. Those that repeat the main lobe show how high
// they stand, and the rest are too faint or too hidden to show it. `leaves` has the strongest
// first.
inline void DropSidelobes(std::vector<Leaf>& leaves, const Spectrogram& cells, int num_elements) {
  constexpr double kFurthestTried = 3;  // times the main lobe's width
  constexpr double kRipple = 4;         // that echoes give their levels
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Leaf& strong = leaves[i];
    const Profile& main = strong.along[kFrequency];
    const double centre = main.Moments().first;
    // Its level times its distance squared, or infinity if it cannot be a sidelobe.
    const auto height = [&](const Leaf& weak) HWY_ATTR {
      const Profile& lobe = weak.along[kFrequency];
      const bool could_be = lobe.level < kDip * main.level && weak.IsDuring(strong);
      return could_be ? lobe.level * std::pow(lobe.Moments().first - centre, 2) : INFINITY;
    };
    const auto is_alike = [&](const Leaf& weak) HWY_ATTR {
      return main.signature.Change(weak.along[kFrequency].signature, kGapDrift) < 0;
    };
    double highest = 0;
    for (const Leaf& weak : std::span(leaves).subspan(i + 1)) {
      if (-main.span.Overlap(weak.along[kFrequency].span) > kFurthestTried * main.span.size())
        continue;
      const double own = height(weak);
      if (own > highest && own < INFINITY && is_alike(weak) &&
          Repeats(strong, weak, cells, num_elements))
        highest = own;
    }
    if (!highest) continue;
    const auto is_lobe = [&](const Leaf& weak) HWY_ATTR {
      return height(weak) < kRipple * highest &&
             (is_alike(weak) || Repeats(strong, weak, cells, num_elements));
    };
    leaves.erase(std::remove_if(leaves.begin() + i + 1, leaves.end(), is_lobe), leaves.end());
  }
}

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
