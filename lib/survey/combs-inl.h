// A signal that repeats within a frame, such as a fast sweep, a pulse train or a tone's modulation,
// is a comb of lines. They are evenly spaced, locked in phase, and come from one direction.

#if defined(AIEMUSIC_SURVEY_COMBS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_COMBS_INL_H_
#undef AIEMUSIC_SURVEY_COMBS_INL_H_
#else
#define AIEMUSIC_SURVEY_COMBS_INL_H_
#endif

#include "survey/leaves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

// A leaf's highest peak.
struct Tooth {
  Tooth(Leaf& own, const Slices& bins) : leaf(&own) {
    constexpr double kInMainLobe = 0.9;  // of a line's power; Hann's window leaves 0.98 or more
    const Profile& band = own.along[kFrequency];
    top = band.Peak();
    double main_lobe = 0;
    for (int i = std::max(top - 1, band.span.first); i < std::min(top + 2, band.span.end); ++i) {
      main_lobe += band.excess[i - band.span.first];
    }
    is_line = main_lobe > kInMainLobe * band.energy;
    // For that window, three bins' amplitudes give a line's frequency exactly (Grandke, 1983).
    const auto amplitude = [&](int k) {
      return std::sqrt(bins[std::clamp(top + k, 0, bins.span.end - 1)].Excess());
    };
    const double all = amplitude(-1) + 2 * amplitude(0) + amplitude(1);
    bin = top + (all > 0 ? 2 * (amplitude(1) - amplitude(-1)) / all : 0);
  }

  const Profile& band() const { return leaf->along[kFrequency]; }

  double energy() const { return leaf->energy(); }

  Leaf* leaf;  // null once it has joined a comb
  int top;
  double bin;
  bool is_line;
};

// Whether the middle one's phase stays half way between the others', as a voice's would not.
inline bool AreLocked(std::array<const Tooth*, 3> teeth, const Spectrogram& cells, int size) {
  constexpr double kLocked = 0.7;  // of the products' sum, if they were all in phase
  const Span frames = teeth[1]->leaf->along[kTime].span;
  std::complex<double> sum = 0;
  double most = 0;
  for (int frame = frames.first; frame < frames.end; ++frame) {
    std::complex<double> product = 0;
    for (int m = 0; m < size; ++m) {
      const auto cell = [&](int k) HWY_ATTR {
        const int bin = teeth[k]->top, lane = bin % kLanes;
        const C z = cells.Get(frame, m, bin - lane);
        return std::complex<double>(z.re[lane], z.im[lane]);
      };
      product += cell(0) * cell(2) * conj(cell(1) * cell(1));
    }
    sum += product, most += abs(product);
  }
  return abs(sum) > kLocked * most;
}

using Comb = std::vector<Tooth*>;

// Echoes turn the signature from one line to the next, and cancel in the sum.
inline Signature SumOf(std::span<Tooth* const> teeth) {
  Signature sum = teeth[0]->band().signature;
  for (const Tooth* tooth : teeth.subspan(1)) sum.Add(tooth->band().signature);
  return sum;
}

// All that lie on the grid of this line and its two neighbours, if those are locked. Both `teeth`
// and the result ascend.
inline Comb OnGridOf(Tooth* middle, std::span<Tooth> teeth, const Spectrogram& cells, int size) {
  constexpr double kEven = 0.1, kOnGrid = 0.25;  // bins: for the first three, and for fainter ones
  constexpr double kMostMissing = 16;            // teeth in a row, in a null of the spectrum
  constexpr double kSpur = 1e-3;  // of the line's power: a jitter may put such between the teeth
  const auto next = [&](Tooth* from, int side, const auto& is_wanted) HWY_ATTR -> Tooth* {
    for (size_t i = from - teeth.data() + side; i < teeth.size(); i += side) {
      Tooth& tooth = teeth[i];
      if (tooth.leaf && tooth.leaf->IsDuring(*middle->leaf) && is_wanted(tooth)) return &tooth;
    }
    return nullptr;
  };
  const auto is_line = [&](const Tooth& tooth) {
    return tooth.is_line && tooth.energy() > kSpur * middle->energy();
  };
  const Tooth *low = next(middle, -1, is_line), *high = next(middle, 1, is_line);
  if (!low || !high || std::abs(low->bin + high->bin - 2 * middle->bin) > kEven) return {};
  double spacing = (high->bin - low->bin) / 2;
  if (spacing < 1 || !AreLocked({low, middle, high}, cells, size)) return {};

  Comb comb{middle};
  for (const int side : {-1, 1}) {
    Tooth* last = middle;
    const auto is_on_grid = [&](const Tooth& tooth) HWY_ATTR {
      const double apart = std::abs(tooth.bin - last->bin) / spacing;
      // Faint teeth run together, or into the noise.
      const bool may_be_tooth = tooth.is_line || tooth.band().level < kDip * middle->band().level;
      return may_be_tooth && apart < kMostMissing &&
             std::abs(std::remainder(apart, 1)) * spacing < kOnGrid;
    };
    while (Tooth* tooth = next(last, side, is_on_grid)) {
      comb.push_back(last = tooth);
      const double reach = std::abs(last->bin - middle->bin);
      if (reach > spacing && last->is_line) spacing = reach / std::round(reach / spacing);
    }
  }
  std::ranges::sort(comb);
  return comb;
}

// Leaves those that arrive alike, the strongest first. Returns whether they are one signal's.
inline bool KeepOneSignal(Comb& comb) {
  constexpr size_t kManyTeeth = 7;   // fewer may be the silent channels of one site
  constexpr double kSideband = 0.5;  // of its carrier's power, at most
  const Signature all = SumOf(comb);
  std::erase_if(comb, [&](const Tooth* tooth)
                          HWY_ATTR { return tooth->band().signature.Change(all, kGapDrift) >= 0; });
  if (comb.size() < 3) return false;
  const std::span low(comb.begin(), comb.size() / 2), high(comb.end() - low.size(), low.size());
  if (comb.size() >= kManyTeeth && SumOf(low).Change(SumOf(high), kDrift[kFrequency]) >= 0)
    return false;
  const Tooth *first = comb.front(), *last = comb.back();
  std::ranges::stable_sort(comb, std::greater(), &Tooth::energy);
  return comb.size() >= kManyTeeth ||
         (comb[0] != first && comb[0] != last && comb[1]->energy() < kSideband * comb[0]->energy());
}

// Makes one leaf of each comb, with the tiles of its strongest teeth. `bins` spans the whole look.
inline void JoinCombs(std::vector<Leaf>& leaves, const Slices& bins, const Spectrogram& cells) {
  std::vector<Tooth> teeth;
  for (Leaf& leaf : leaves) teeth.emplace_back(leaf, bins);
  std::ranges::stable_sort(teeth, {}, &Tooth::bin);
  std::vector<Tooth*> lines;
  for (Tooth& tooth : teeth) {
    if (tooth.is_line) lines.push_back(&tooth);
  }
  std::ranges::stable_sort(lines, std::greater(), &Tooth::energy);
  for (Tooth* line : lines) {
    Comb comb = line->leaf ? OnGridOf(line, teeth, cells, bins.layout.size) : Comb();
    if (comb.empty() || !KeepOneSignal(comb)) continue;
    Leaf& whole = *std::exchange(comb[0]->leaf, nullptr);
    for (Tooth* tooth : std::span(comb).subspan(1)) {
      Leaf& part = *std::exchange(tooth->leaf, nullptr);
      if (whole.tiles.size() < kMostTiles &&
          part.along[kFrequency].level > kDip * whole.along[kFrequency].level) {
        std::ranges::copy(part.tiles, back_inserter(whole.tiles));
        std::ranges::copy(part.covariances, back_inserter(whole.covariances));
      }
      whole.along[kFrequency].Join(part.along[kFrequency], bins);
      part.tiles.clear();
    }
  }
  std::erase_if(leaves, [](const Leaf& leaf) { return leaf.tiles.empty(); });
}

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
