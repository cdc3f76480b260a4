// Cuts one look into boxes, joins those that are parts of one signal, and describes them.

#if defined(AIEMUSIC_SURVEY_LOOK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_LOOK_INL_H_
#undef AIEMUSIC_SURVEY_LOOK_INL_H_
#else
#define AIEMUSIC_SURVEY_LOOK_INL_H_
#endif

#include <deque>
#include <valarray>

#include "survey/combs-inl.h"
#include "survey/envelope-inl.h"
#include "survey/floor-inl.h"
#include "survey/images-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

class Look {
 public:
  Look(const LookShape& shape, Spectrogram& cells) : shape_(shape), cells_(cells) {
    for (int depth = 0; depth < kDepths; ++depth) slices_.emplace_back(shape, cells);
  }

  // The next look continues none.
  void Forget() { open_.clear(); }

  // The cells hold so many frames, from this one of the stream on.
  void Segment(int64_t first_frame, int num_frames, Segments& found) {
    first_frame_ = first_frame, num_frames_ = num_frames;
    leaves_.clear();
    const Box all{Span{0, shape_.num_bins}, Span{0, num_frames}};
    Slices& bins = slices_[0];
    bins.Sketch(all);
    floor_ = NoiseFloor(bins);
    bins.SetNoise(floor_, all[kFrequency]);
    RemoveImages(cells_, bins, floor_);
    bins.SetNoise(floor_, all[kFrequency]);
    if (floor_[0] > 0) Divide(all, 0, {});
    JoinCombs(leaves_, bins, cells_);
    JoinAcrossFrequency(leaves_, bins, shape_.resolution);
    DropSidelobes(leaves_, cells_, shape_.num_elements);
    JoinByEnvelope(leaves_, bins, cells_);
    Describe(found);
  }

 private:
  static constexpr int kDepths = 5;  // of cuts; the first and the last are in frequency
  // A box is shared if its second signal has this much of its first's power, in its bins and in its
  // frames. Echoes raise only the frames' share, and motion only the bins'.
  static constexpr float kSecondSignal = 0.02f;
  static constexpr int kLeastTileBins = 40;
  static constexpr double kLeastTileSnr = 1000;  // at which the noise costs well under a degree

  // `slices_[depth]` holds the box's slices, and `leaf` its profile along the other axis.
  void Divide(const Box& box, int depth, const Leaf& leaf) {
    Slices& slices = slices_[depth];
    const Axis axis = slices.axis;
    std::vector<Span> spans =
        cutter_.Cut(slices, axis == kTime ? leaf.along[kFrequency].Moments().second : 0);
    if (axis == kFrequency) JoinTones(box, depth, spans);
    for (const Span span : spans) {
      Leaf part = leaf;
      part.along[axis] = Profile(slices, span);
      if (axis == kFrequency) TileBand(slices, part);
      const bool is_whole = axis == kTime ? span.size() == slices.span.size() : spans.size() == 1;
      if (depth + 1 == kDepths || (depth && is_whole)) {
        leaves_.push_back(std::move(part));
        continue;
      }
      Box inner = box;
      inner[axis] = span;
      slices_[depth + 1].Fill(inner, Axis(1 - axis));
      slices_[depth + 1].SetNoise(floor_, inner[kFrequency]);
      Divide(inner, depth + 1, part);
    }
  }

  // Joins neighbouring bands that have one signature and trade power, as the tones of FSK do.
  void JoinTones(Box box, int depth, std::vector<Span>& spans) {
    constexpr float kChance = 4;          // standard errors of a correlation
    constexpr double kLeastSwing = 0.01;  // of the power, squared; less may be a skirt's spill
    constexpr int kWidestGap = 8;         // times the two bands' width
    const int count = box[kTime].size();
    if (count <= kChance * kChance || depth + 1 == kDepths) return;
    // A band's power in each frame, less its mean, as a share of that mean.
    const auto swings = [&](Span bins) HWY_ATTR {
      Slices& frames = slices_[depth + 1];
      box[kFrequency] = bins;
      frames.Fill(box, kTime);
      std::valarray<double> power(count);
      for (int i = 0; i < count; ++i) power[i] = frames[box[kTime].first + i].power;
      return std::valarray(power * (count / power.sum()) - 1.0);
    };
    for (size_t i = 1; i < spans.size(); ++i) {
      const Span low = spans[i - 1], high = spans[i];
      if (high.first - low.end > kWidestGap * (low.size() + high.size())) continue;
      const Signature ours(slices_[depth], low), theirs(slices_[depth], high);
      if (ours.Change(theirs, kGapDrift) > 0) continue;
      const std::valarray<double> a = swings(low), b = swings(high);
      const double larger = std::max((a * a).sum(), (b * b).sum());
      if (larger < kLeastSwing * count || (a * b).sum() > -kChance / std::sqrt(count) * larger) {
        continue;
      }
      spans[--i].end = high.end;
      slices_[depth].Complete(spans[i]);
      spans.erase(spans.begin() + i + 1);
    }
  }

  // Parts the band into tiles of equal energy.
  void TileBand(const Slices& bins, Leaf& leaf) const {
    const Profile& band = leaf.along[kFrequency];
    const int size = shape_.num_elements;
    const double snr = band.energy * size * band.span.size() * bins.depth / (2 * band.noise);
    const double most = std::min(band.energy / band.level / kLeastTileBins, snr / kLeastTileSnr);
    const int count = std::clamp<double>(most, 1, kMostTiles);
    leaf.tiles.clear(), leaf.covariances.clear();
    std::vector<float> row(bins.layout.width);
    constexpr double kSkirts = 0.02;  // of the energy, where a neighbour's may outweigh it
    const auto border = [&](int k) {
      return band.Quantile(kSkirts + (1 - 2 * kSkirts) * k / count) + 0.5;
    };
    for (int k = 0; k < count; ++k) {
      const Span tile{int(border(k)), std::min(int(border(k + 1)) + 1, band.span.end)};
      double energy = 0, moment = 0;
      for (int i = tile.first; i < tile.end; ++i) {
        energy += bins[i].Excess(), moment += 1.0 * i * bins[i].Excess();
      }
      const double num_cells = tile.size() * bins.depth;
      leaf.tiles.push_back({moment / energy / shape_.num_bins - 0.5, num_cells / 2});
      bins.Sum(tile, row.data());
      leaf.covariances.resize((k + 1) * size * size);
      bins.layout.Unpack(row.data(), 1 / num_cells, &leaf.covariances[k * size * size]);
    }
  }

  // Whether a steady change of frequency accounts for most of its band.
  static bool Sweeps(const Leaf& leaf) {
    constexpr double kShare = 0.8;
    const Profile& time = leaf.along[kTime];
    return time.slope * time.slope * time.Moments().second >
           kShare * leaf.along[kFrequency].Moments().second;
  }

  // Takes, from those that reached the end of the last look, the one that this leaf continues.
  int64_t TakeOpen(const Leaf& leaf) {
    const Span bins = leaf.along[kFrequency].span;
    const auto found = std::ranges::find_if(open_, [&](const Leaf& last) {
      const Span before = last.along[kFrequency].span;
      const Signature &tail = last.along[kTime].edges[1].signature,
                      &head = leaf.along[kTime].edges[0].signature;
      const int least = Sweeps(last) ? 0 : std::min(bins.size(), before.size()) / 2;
      return bins.Overlap(before) > least && head.Change(tail, kDrift[kTime]) < 0;
    });
    if (found == open_.end()) return -1;
    const int64_t serial = found->serial;
    open_.erase(found);
    return serial;
  }

  // The first sample of a frame's middle hop, which is the part of the stream that it stands for.
  double SampleAt(double frame) const { return (first_frame_ + frame + 1) * shape_.num_bins / 2; }

  void Describe(Segments& found) {
    const int size = shape_.num_elements, num_bins = shape_.num_bins;
    const double unit = std::pow(double{cells_.Scale()}, -2);
    // Each look has fewer leaves than cells.
    int64_t serial = first_frame_ / shape_.num_frames * shape_.num_frames * num_bins;
    std::vector<Leaf> open;
    for (Leaf& leaf : leaves_) {
      const Profile &band = leaf.along[kFrequency], &time = leaf.along[kTime];
      aiemusic::Segment s{};
      s.serial = leaf.serial = serial++;
      s.open_start = time.span.first == 0, s.open_end = time.span.end == num_frames_;
      s.follows = s.open_start ? TakeOpen(leaf) : -1;
      // A level that is far down at the look's end is only the window's reach across it.
      s.start = SampleAt(s.open_start && time.edges[0].hidden ? -0.5 : time.Crossing(0));
      s.end = SampleAt(s.open_end && time.edges[1].hidden ? num_frames_ - 0.5 : time.Crossing(1));
      s.freq = band.Moments().first / num_bins - 0.5;
      s.bandwidth = std::max(band.OccupiedBins() / num_bins, 1 / (s.end - s.start));
      s.power = unit * band.energy / (2 * size * (s.end - s.start));
      s.snr = band.energy * size / (2 * floor_[(band.span.first + band.span.end) / 2]);
      s.chirp_rate = Sweeps(leaf) ? 2.0 * time.slope / num_bins / num_bins : 0;
      s.hemmed = band.edges[0].hidden || band.edges[1].hidden ||
                 (time.edges[0].hidden && !s.open_start) || (time.edges[1].hidden && !s.open_end);
      s.mixed = std::min(band.second_share, time.second_share) > kSecondSignal;
      s.num_tiles = leaf.tiles.size();
      found.segments.push_back(s);
      found.tiles.insert(found.tiles.end(), leaf.tiles.begin(), leaf.tiles.end());
      found.covariances.insert(found.covariances.end(), leaf.covariances.begin(),
                               leaf.covariances.end());
      if (s.open_end) open.push_back(std::move(leaf));
    }
    open_ = std::move(open);
    found.look_spans.push_back(SampleAt(-0.5));
    found.look_spans.push_back(SampleAt(num_frames_ - 0.5));
    found.look_spans.push_back(leaves_.size());
    for (int bin = 0; bin < num_bins; ++bin) {
      found.spectra.push_back(slices_[0][bin].power * unit / (1.0 * size * num_frames_ * num_bins));
    }
  }

  const LookShape shape_;
  Spectrogram& cells_;
  std::deque<Slices> slices_;  // for each depth
  Cutter cutter_;
  int64_t first_frame_ = 0;
  int num_frames_ = 0;
  std::vector<float> floor_;
  std::vector<Leaf> leaves_, open_;
};

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
