// A box of cells, summed into one covariance for each of its bins, or for each of its frames.

#if defined(AIEMUSIC_SURVEY_SLICES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SURVEY_SLICES_INL_H_
#undef AIEMUSIC_SURVEY_SLICES_INL_H_
#else
#define AIEMUSIC_SURVEY_SLICES_INL_H_
#endif

#include <numeric>
#include <utility>

#include "survey/spectrogram-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::survey {

enum Axis { kFrequency, kTime };

struct Span {
  int first = 0, end = 0;

  int size() const { return end - first; }
  int Overlap(Span other) const { return std::min(end, other.end) - std::max(first, other.first); }
};

using Box = std::array<Span, 2>;  // by `Axis`

// A covariance as a row of floats: the pairs of elements, and then each one's power. Both parts are
// padded with zeros to whole vectors. Only the pairs are compared, since noise adds nothing to
// them.
struct Layout {
  explicit Layout(int num_elements)
      : size(num_elements), pairs(Padded(size * (size - 1))), width(pairs + Padded(size)) {}

  static int Padded(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

  // As (size, size), times `scale`.
  void Unpack(const float* row, double scale, std::complex<double>* r) const {
    for (int i = 0, at = 0; i < size; ++i) {
      r[i * size + i] = scale * row[pairs + i];
      for (int j = 0; j < i; ++j, at += 2) {
        r[i * size + j] = {scale * row[at], scale * row[at + 1]};
        r[j * size + i] = conj(r[i * size + j]);
      }
    }
  }

  int size, pairs, width;
};

HWY_INLINE float Product(const float* a, const float* b, int count) {
  R sum = 0.0f;
  for (int i = 0; i < count; i += kLanes) sum = MulAdd(Read(a + i), Read(b + i), sum);
  return LaneSum(sum);
}

// Powers are summed over the elements, and over the slice's cells.
struct Slice {
  float power;
  float squares;  // the sum of the squares of its cells' powers
  float peak;     // for a bin, the greatest mean power of two frames running
  float moment;   // for a frame, its cells' powers times their distances from the middle bin
  float noise;

  float Excess() const { return std::max(power - noise, 0.0f); }
};

// Twice the sum of the products of a covariance's eigenvalues, which is its trace squared less its
// norm squared. Here it is parted into what the noise gives beside one signal, and the rest.
struct Spread {
  Spread(const Layout& layout, const float* row, double power, double noise) {
    const float* powers = row + layout.pairs;
    pairs_norm = Product(row, row, layout.pairs);
    const double norm = 2 * pairs_norm + Product(powers, powers, layout.width - layout.pairs);
    of_noise = (1 - 1.0 / layout.size) * noise * (2 * std::max(power, noise) - noise);
    of_signals = power * power - norm - of_noise;
  }

  double pairs_norm, of_noise, of_signals;
};

class Slices {
 public:
  Slices(const LookShape& shape, const Spectrogram& cells)
      : layout(shape.num_elements),
        cells_(cells),
        gathered_(layout.size * kStride),
        powers_(kBatch),
        products_(layout.width) {}

  void Fill(const Box& box, Axis along) {
    Start(box, along);
    is_complete_.clear();
    for (int first = base_; first < span.end; first += kLanes) FillVector(first);
  }

  // Takes the whole look by bins, with only their `power` and `peak`. Most bins hold only noise,
  // and never need more.
  void Sketch(const Box& look) {
    Start(look, kFrequency);
    is_complete_.assign(span.end / kLanes, false);
    for (int bin = 0; bin < span.end; ++bin) {
      slices_[bin].power = cells_.total(bin) * scale_ * scale_;
      slices_[bin].peak = cells_.peak(bin) * scale_ * scale_;
    }
  }

  // Gives these bins their covariances, if they lack them or their cells have `changed`.
  void Complete(Span bins, bool changed = false) {
    if (is_complete_.empty()) return;
    for (int bin = bins.first / kLanes * kLanes; bin < bins.end; bin += kLanes) {
      if (!std::exchange(is_complete_[bin / kLanes], true) || changed) FillVector(bin);
    }
  }

  // `floor` is the noise in one cell of each bin.
  void SetNoise(const std::vector<float>& floor, Span bins) {
    const float in_frame = std::accumulate(&floor[bins.first], &floor[bins.end - 1] + 1, 0.0f);
    for (int i = span.first; i < span.end; ++i) {
      slices_[i - base_].noise = axis == kFrequency ? floor[i] * depth : in_frame;
    }
  }

  // These count bins or frames as the look does.
  const Slice& operator[](int i) const { return slices_[i - base_]; }
  const float* Row(int i) const { return &rows_[size_t(i - base_) * layout.width]; }

  void Sum(Span some, float* row) const {
    for (int k = 0; k < layout.width; k += kLanes) {
      R sum = 0.0f;
      for (int i = some.first; i < some.end; ++i) sum += Read(Row(i) + k);
      Write(sum, row + k);
    }
  }

  // How many independent values the signal has in a slice: a brief one fills few of a bin's cells.
  float Freedom(int i) const {
    const Slice& s = (*this)[i];
    const float spread = s.squares - (2 * s.power - s.noise) * s.noise / depth;
    return spread > 0 ? std::clamp(s.Excess() * s.Excess() / spread, 1.0f, 1.0f * depth) : depth;
  }

  // Neighbouring cells share their noise through the window, so two are worth one.
  float NoiseFreedom() const { return layout.size * depth / 2.0f; }

  // A slice's excess, and two standard errors of its noise.
  float MostExcess(int i) const {
    return (*this)[i].Excess() + 2 * (*this)[i].noise / std::sqrt(NoiseFreedom());
  }

  const Layout layout;
  Axis axis = kFrequency;
  Span span;
  int depth = 0;  // cells in a slice

 private:
  static constexpr int kBatch = 16;  // vectors of each element's cells, which fit the inner cache
  static constexpr int kStride = kBatch + 1;

  void Start(const Box& box, Axis along) {
    box_ = box, axis = along, span = box[axis], depth = box[1 - axis].size();
    scale_ = cells_.Scale();
    base_ = axis == kFrequency ? span.first / kLanes * kLanes : span.first;
    const size_t count = Layout::Padded(span.end - base_);
    if (slices_.size() < count) slices_.resize(count), rows_.resize(count * layout.width);
  }

  // Takes a batch of each element's cells: these places of the other axis, for the slices from
  // `first` on, which are in the lanes. Cells are stored with bins in the lanes.
  HWY_INLINE void Gather(int first, Span batch) {
    for (int m = 0; m < layout.size; ++m) {
      C* to = gathered_ + m * kStride;
      const auto put = [&](int i, C z) HWY_ATTR {
        to[i] = z = z * scale_;
        powers_[i] = m ? MulAdd(z.re, z.re, MulAdd(z.im, z.im, powers_[i])) : Norm(z);
      };
      if (axis == kFrequency) {
        for (int i = 0; i < batch.size(); ++i) put(i, cells_.Get(batch.first + i, m, first));
        continue;
      }
      Vec<float> bins[kLanes];
      cells_.GetAcross(first, span.end, m, batch.first / kLanes * kLanes, bins);
      for (int i = 0; i < batch.size(); ++i)
        put(i, cells_.Unpack(bins[(batch.first + i) % kLanes]));
    }
  }

  // Adds the batch's products to `products_`. Two at a time keep the multipliers busy.
  HWY_INLINE void Multiply(int count, Lookahead ahead) {
    R* products = products_;
    for (int i = 0, size = layout.size, pairs = layout.pairs; i < size; ++i) {
      const C* ours = gathered_ + i * kStride;
      for (int j = 0; j <= i; j += 2) {
        const C* theirs[] = {gathered_ + j * kStride, gathered_ + std::min(j + 1, i) * kStride};
        ahead.Fetch<8>();
        C direct[2] = {Zero<float>(), Zero<float>()}, crossed[2] = {Zero<float>(), Zero<float>()};
        for (int t = 0; t < count; ++t) {
#pragma GCC unroll 2
          for (int k = 0; k < 2; ++k) {
            C x = ours[t], y = theirs[k][t];
            direct[k] = {MulAdd(y.re, x.re, direct[k].re), MulAdd(y.re, x.im, direct[k].im)};
            crossed[k] = {MulAdd(y.im, x.im, crossed[k].re), MulSub(y.im, x.re, crossed[k].im)};
          }
        }
#pragma GCC unroll 2
        for (int k = 0; k < 2; ++k) {
          C sum = direct[k] + crossed[k];
          R* pair = products + i * (i - 1) + 2 * (j + k);
          if (j + k < i) pair[0] += sum.re, pair[1] += sum.im;
          if (j + k == i) products[pairs + i] += sum.re;
        }
      }
    }
  }

  // The slices from `first` on, a lane each.
  HWY_NOINLINE void FillVector(int first) {
    const Span across = box_[1 - axis];
    const int grid = axis == kTime ? kLanes : kBatch;
    const float middle = (across.first + across.end - 1) / 2.0f;
    R total = 0.0f, squares = 0.0f, peak = 0.0f, moment = 0.0f, before = 0.0f;
    std::fill_n(&products_[0], layout.width, R(0.0f));
    for (Span batch{0, across.first}; batch.end < across.end;) {
      batch = {batch.end, std::min(across.end, (batch.end / grid + 1) * grid)};
      Gather(first, batch);
      for (int i = 0; i < batch.size(); ++i) {
        const R power = powers_[i];
        total += power, squares = MulAdd(power, power, squares);
        moment = MulAdd(power, batch.first + i - middle, moment);
        peak = Max(peak, (power + before) * 0.5f), before = power;
      }
      // The next batch is the box's next along this slice, or else the first of the next slices.
      const bool is_last = batch.end == across.end;
      const int slice = first + is_last * kLanes, place = is_last ? across.first : batch.end;
      Multiply(batch.size(), axis == kTime ? cells_.Ahead(slice, place / kLanes * kLanes, kLanes)
                                           : cells_.Ahead(place, slice, kBatch));
    }
    float* rows = &rows_[size_t(first - base_) * layout.width];
    for (int k = 0; k < layout.width; k += kLanes) {
      Vec<float> block[kLanes];
      for (int i = 0; i < kLanes; ++i) block[i] = products_[k + i].v;
      Transpose<float>(block);
      for (int lane = 0; lane < kLanes; ++lane) Write(block[lane], rows + lane * layout.width + k);
    }
    (axis == kTime ? peak : moment) = 0.0f;
    for (int lane = 0; lane < kLanes; ++lane) {
      Slice& s = slices_[first - base_ + lane];
      s = {total[lane], squares[lane], peak[lane], moment[lane], s.noise};
    }
  }

  const Spectrogram& cells_;
  Box box_;
  float scale_ = 1;
  int base_ = 0;        // the bin or frame of the first row
  Buffer<C> gathered_;  // (elements, vectors)
  Buffer<R> powers_;    // of those, summed over the elements
  Buffer<R> products_;  // a row, with a slice in each lane
  std::vector<Slice> slices_;
  std::vector<float> rows_;
  std::vector<char> is_complete_;  // for each vector of a sketch's bins
};

}  // namespace aiemusic::HWY_NAMESPACE::survey
HWY_AFTER_NAMESPACE();

#endif
