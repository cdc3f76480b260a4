// Fits directions to a snapshot's spectra, with each bin steered at its own frequency.
//
// It minimises the sum over bins f of |x(f) - A(f) s(f)|^2, where column k of A(f) is
// gains * exp(j 2 pi (1 + band f) positions . u_k) and s(f) is free (deterministic maximum
// likelihood). Paths join one at a time, and all are refitted by Gauss-Newton steps.

#if defined(AIEMUSIC_LOOKS_PATHS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LOOKS_PATHS_INL_H_
#undef AIEMUSIC_LOOKS_PATHS_INL_H_
#else
#define AIEMUSIC_LOOKS_PATHS_INL_H_
#endif

#include "looks/waves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class PathFit {
 public:
  static constexpr size_t kMaxPaths = 8, kMaxUnknowns = 2 * kMaxPaths;
  static constexpr size_t kGroup = 8;  // the scan takes the strongest of this many bins

  PathFit(const looks::Antennas& antennas, size_t rows, size_t num_samples, size_t max_paths)
      : bins(rows * antennas.channels.size() + kStagger),
        residual(rows * antennas.channels.size()),
        signals(rows * max_paths),
        gains(antennas.channels.size()),
        antennas_(antennas),
        limits_(antennas.limits),
        size_(antennas.channels.size()),
        rows_(rows),
        num_samples_(num_samples),
        max_paths_(max_paths),
        half_(antennas.grid.size() / 2),
        blocks_(max_paths ? hwy::RoundUpTo(hwy::DivCeil(half_, kLanes), kTile) : 0),
        // The scan's steering is at most 1/24 of a turn off, at the ends of the array.
        scan_bands_(std::min(rows * kLanes / kGroup,
                             std::bit_ceil(size_t(6 * antennas.aperture * antennas.band) + 1))),
        left_(rows),
        steering_(3 * max_paths * size_),
        slopes_(2 * kMaxUnknowns * size_),
        tables_(scan_bands_ * blocks_ * size_ <= kStoredTerms ? scan_bands_ : 1),
        table_((tables_ + 2) * blocks_ * size_),
        scores_(4 * blocks_),
        picked_(rows / kGroup * size_),
        levers_(kMaxUnknowns * size_),
        changes_(size_) {
    const double first = 1 + antennas.band * (0.5 / scan_bands_ - 0.5);
    for (size_t i = 0, terms = blocks_ * size_; i < terms; ++i) {
      Reals turns = 0.0f;
      for (size_t g = i / size_ * kLanes, l = 0; l < kLanes && g + l < half_; ++l) {
        turns.Set(l, Along(i % size_, antennas.grid[g + l]));
      }
      table_[i] = Phasor(turns * float(first));
      Lanes advance = table_[tables_ * terms + i] =
          Phasor(turns * float(antennas.band / scan_bands_));
      for (size_t j = i + terms; j < tables_ * terms; j += terms)
        table_[j] = table_[j - terms] * advance;
    }
  }

  // Starts on new `bins`, with no paths, and returns their energy.
  double Start() {
    count = 0;
    std::fill(gains.begin(), gains.end(), 1);
    Reals sum = 0.0f;
    for (size_t row = 0; row < rows_; ++row) {
      Reals energy = 0.0f;
      for (size_t i = row * size_; i < (row + 1) * size_; ++i)
        energy += Norm(residual[i] = bins[i]);
      sum += left_[row] = energy;
    }
    return energy_ = Total(sum);
  }

  // Adds paths while they stand above the noise. It also stops at one beside another, with
  // under `leak` of energy, since the faded ends of a snapshot can look like that.
  void Extend(double leak, bool careful) {
    for (size_t gain_steps = 0; count < max_paths_;) {
      const double spare = size_ - count, before = energy_, chance = 1 / spare;
      const double by_noise = chance * (1 + limits_.scan_sigmas / std::sqrt(num_samples_ / kGroup));
      const double scan_limit = std::min<double>(limits_.scan_share, by_noise);
      const auto [best, share] = Scan();
      if (count && (share - chance) * before < leak && share > scan_limit && IsBesidePath(best))
        break;
      const bool unclear = share < limits_.clear_share && (careful || share > scan_limit);
      if (count && unclear && gain_steps < kMaxGainSteps && RefitGains(share - chance)) {
        ++gain_steps;
        Descend();
        continue;
      }
      if (!(share > scan_limit)) break;
      const auto kept = u;
      u[count++] = best;
      Descend();
      evidence[count - 1] = (before - energy_) * (spare - 1) / std::max(energy_, 1e-30);
      if (evidence[count - 1] > 1 + limits_.path_sigmas / std::sqrt(num_samples_)) continue;
      u = kept, --count;
      Descend();
      break;
    }
  }

  // Refits the paths that there are.
  void Descend() {
    Evaluate();
    for (size_t i = 0; i < kMaxSteps && promised_ > limits_.settled * energy_; ++i) {
      const double before = energy_;
      const auto from = u;
      double step[kMaxUnknowns];
      std::copy_n(step_, kMaxUnknowns, step);
      for (const double share : {1.0, 0.25}) {
        for (size_t k = 0; k < count; ++k) u[k] = Moved(from[k], step + k * antennas_.dims, share);
        Evaluate();
        if (energy_ < before) break;
      }
      if (!(energy_ < before)) break;
    }
  }

  // Of each bin of a row, in cycles a sample.
  HWY_INLINE Reals Frequency(size_t row) const {
    return MulAdd(Counting(0), 1.0f / kLanes, float(row) / (rows_ * kLanes) - 0.5f);
  }

  HWY_INLINE double Along(size_t m, const looks::Vector& v) const {
    const looks::Vector& p = antennas_.positions[m];
    return p[0] * v[0] + p[1] * v[1] + p[2] * v[2];
  }

  // Path k after the step that the last evaluation asks for, and its variance.
  std::pair<looks::Vector, double> Refined(size_t k) const {
    const size_t n = count * antennas_.dims;
    double unit[kMaxUnknowns] = {};
    unit[k * antennas_.dims] = 1;
    Solve(hessian_, n, unit);
    const double noise = energy_ / (num_samples_ * (size_ - count));
    return {Moved(u[k], step_ + k * antennas_.dims, 1), unit[k * antennas_.dims] * noise / 2};
  }

  Buffer<Lanes> bins, residual;  // [row][channel]
  Buffer<Lanes> signals;         // [row][max_paths]
  std::vector<std::complex<double>> gains;
  size_t count = 0;
  std::array<looks::Vector, kMaxPaths> u{};
  std::array<double, kMaxPaths> evidence{};

 private:
  static constexpr size_t kCrowded = 4;  // so few spare dimensions hide much of a new path
  static constexpr size_t kTile = kLanes > 8 ? 1 : 2;       // vectors of directions scanned at once
  static constexpr size_t kStoredTerms = 1024;              // vectors, which stay in cache
  static constexpr size_t kStagger = 2048 / sizeof(Lanes);  // keeps loads from aliasing stores
  static constexpr size_t kMaxSteps = 10, kMaxGainSteps = 4;
  static constexpr size_t kFresh = 32;  // rows between exact steering vectors
  static constexpr size_t kCurvatures = std::max<size_t>(1, 8 / kLanes);  // a lane, over the band

  looks::Vector Tangent(const looks::Vector& v, size_t d) const {
    if (!antennas_.axes.empty()) return antennas_.axes[d];
    const double level = std::max(std::sqrt(v[0] * v[0] + v[1] * v[1]), 1e-6);
    if (d == 0) return {-v[1] / level, v[0] / level, 0};
    return {-v[2] * v[0] / level, -v[2] * v[1] / level, level};
  }

  looks::Vector Moved(const looks::Vector& from, const double* step, double share) const {
    looks::Vector to = from;
    for (size_t d = 0; d < antennas_.dims; ++d) {
      const looks::Vector tangent = Tangent(from, d);
      for (size_t i = 0; i < 3; ++i) to[i] += share * step[d] * tangent[i];
    }
    if (!antennas_.axes.empty()) return to;
    const double length = std::sqrt(to[0] * to[0] + to[1] * to[1] + to[2] * to[2]);
    return {to[0] / length, to[1] / length, to[2] / length};
  }

  bool IsBesidePath(const looks::Vector& v) const {
    return std::any_of(u.begin(), u.begin() + count, [&](const looks::Vector& w) {
      return std::hypot(v[0] - w[0], v[1] - w[1], v[2] - w[2]) * antennas_.aperture < 1;
    });
  }

  void Evaluate() {
    switch (antennas_.dims == 1 ? count : 0) {  // the common cases, with their loops unrolled
      case 1:
        return Evaluate<1>();
      case 2:
        return Evaluate<2>();
      case 3:
        return Evaluate<3>();
      default:
        return Evaluate<0>();
    }
  }

  // The signals, the residual, and the Gauss-Newton step, at `u`.
  template <size_t kCount>
  void Evaluate() {
    const size_t paths = kCount ? kCount : count, dims = kCount ? 1 : antennas_.dims;
    const size_t n = paths * dims, size = size_, span = rows_ / kCurvatures;
    Lanes *a = steering_, *advance = a + paths * size, *middle = advance + paths * size;
    float* levers = levers_;
    for (size_t i = 0; i < n; ++i) {
      const looks::Vector tangent = Tangent(u[i / dims], i % dims);
      for (size_t m = 0; m < size; ++m) levers[i * size + m] = Along(m, tangent);
    }
    float norm = 0;
    for (const auto& gain : gains) norm += std::norm(gain) * (1 + limits_.ridge);
    Reals total = 0.0f, gradient[kMaxUnknowns];
    Lanes lower[Row(kMaxPaths)], cross[Row(kMaxPaths)];
    std::fill_n(gradient, n, Reals(0.0f));
    std::fill_n(cross, Row(paths), Zero<float>());
    std::fill_n(hessian_, n * n, 0.0);
    for (size_t row = 0; row < rows_; ++row) {
      const Reals stretch = MulAdd(Frequency(row), float(antennas_.band), 1.0f);
      if (row % kFresh == 0) Steer(stretch, a, advance);
      const Lanes* x = bins + row * size;
      Lanes* r = residual + row * size;
      Lanes s[kMaxPaths], pull[kMaxUnknowns];
      if (row % span == span / 2) std::copy_n(a, paths * size, middle);
      FactorGram(a, paths, norm, lower);
      Project(a, paths, lower, x, s);
      for (size_t i = 0; i < n; ++i) pull[i] = Zero<float>();
      Reals left = 0.0f;
#pragma GCC unroll 2
      for (size_t m = 0; m < size; ++m) {
        Lanes rest = x[m];
#pragma GCC unroll 3
        for (size_t k = 0; k < paths; ++k) rest = MulSub(a[k * size + m], s[k], rest);
        r[m] = rest;
        left += Norm(rest);
#pragma GCC unroll 3
        for (size_t k = 0; k < paths; ++k) {
          Lanes column = a[k * size + m], seen = ConjMulAdd(column, rest, Zero<float>());
          for (size_t i = k * dims; i < (k + 1) * dims; ++i) {
            const Reals lever = levers[i * size + m];
            pull[i] = {MulAdd(seen.re, lever, pull[i].re), MulAdd(seen.im, lever, pull[i].im)};
          }
          a[k * size + m] = column * advance[k * size + m];
        }
      }
      total += left_[row] = left;
#pragma GCC unroll 3
      for (size_t k = 0; k < paths; ++k) {
        signals[row * max_paths_ + k] = s[k];
        s[k] = s[k] * (stretch * float(2 * std::numbers::pi));
        for (size_t i = k * dims; i < (k + 1) * dims; ++i) gradient[i] += (Conj(s[k]) * pull[i]).im;
#pragma GCC unroll 3
        for (size_t l = 0; l <= k; ++l)
          cross[Row(k) + l] = ConjMulAdd(s[k], s[l], cross[Row(k) + l]);
      }
      if (row % span == span - 1) AddCurvature(middle, norm, cross);
    }
    energy_ = Total(total);
    Step(gradient, n);
  }

  static HWY_INLINE Lanes SmallPhasor(float turns) {
    const float t = turns * float(2 * std::numbers::pi), tt = t * t;
    if (tt > 2e-3f) return Phasor(Reals(turns));
    return {1 - tt * (0.5f - tt * (1.0f / 24)), t * (1 - tt * (1.0f / 6))};
  }

  void Steer(Reals stretch, Lanes* a, Lanes* advance) const {
    for (size_t k = 0; k < count; ++k) {
      for (size_t m = 0; m < size_; ++m) {
        const double turns = Along(m, u[k]);
        a[k * size_ + m] = Phasor(stretch * float(turns)) * Splat<float>(gains[m]);
        advance[k * size_ + m] = SmallPhasor(turns * antennas_.band / (rows_ * kLanes));
      }
    }
  }

  // A^H A = L D L^H. The diagonal holds D and its reciprocal.
  HWY_INLINE void FactorGram(const Lanes* a, size_t paths, float norm, Lanes* lower) const {
#pragma GCC unroll 3
    for (size_t k = 0; k < paths; ++k) {
      Reals pivot = norm;
#pragma GCC unroll 3
      for (size_t l = 0; l < k; ++l) {
        Lanes sum = Dot(a + k * size_, a + l * size_, size_);
        for (size_t j = 0; j < l; ++j) {
          sum = ConjMulSub(lower[Row(l) + j], lower[Row(k) + j] * lower[Row(j) + j].re, sum);
        }
        lower[Row(k) + l] = sum * lower[Row(l) + l].im;
        pivot = MulSub(Norm(sum), lower[Row(l) + l].im, pivot);
      }
      lower[Row(k) + k] = {pivot, Inverse(pivot)};
    }
  }

  // s = (A^H A)^-1 A^H x.
  HWY_INLINE void Project(const Lanes* a, size_t paths, const Lanes* lower, const Lanes* x,
                          Lanes* s) const {
#pragma GCC unroll 3
    for (size_t k = 0; k < paths; ++k) {
      s[k] = Dot(a + k * size_, x, size_);
#pragma GCC unroll 3
      for (size_t l = 0; l < k; ++l) s[k] = MulSub(lower[Row(k) + l], s[l], s[k]);
    }
#pragma GCC unroll 3
    for (size_t i = 0; i < paths; ++i) {
      const size_t k = paths - 1 - i;
      s[k] = s[k] * lower[Row(k) + k].im;
#pragma GCC unroll 3
      for (size_t l = k + 1; l < paths; ++l) s[k] = ConjMulSub(lower[Row(l) + k], s[l], s[k]);
    }
  }

  // The steering's slopes change slowly with frequency, so one row stands for its neighbours,
  // whose sums of conj(s_k) s_l this takes from `cross`.
  void AddCurvature(const Lanes* a, float norm, Lanes* cross) {
    const size_t dims = antennas_.dims, n = count * dims;
    Lanes lower[Row(kMaxPaths)], s[kMaxPaths];
    FactorGram(a, count, norm, lower);
    for (size_t i = 0; i < n; ++i) {
      Lanes* slope = slopes_ + i * size_;
      for (size_t m = 0; m < size_; ++m)
        slope[m] = a[i / dims * size_ + m] * levers_[i * size_ + m];
      Project(a, count, lower, slope, s);
      for (size_t k = 0; k < count; ++k) {
        for (size_t m = 0; m < size_; ++m) slope[m] = MulSub(a[k * size_ + m], s[k], slope[m]);
      }
      for (size_t j = 0; j <= i; ++j) {
        Lanes overlap = Dot(slope, slopes_ + j * size_, size_);
        hessian_[i * n + j] += Total((overlap * cross[Row(i / dims) + j / dims]).re);
      }
    }
    std::fill_n(cross, Row(count), Zero<float>());
  }

  void Step(const Reals* gradient, size_t n) {
    double slope[kMaxUnknowns], longest = 0;
    for (size_t i = 0; i < n; ++i) {
      step_[i] = slope[i] = Total(gradient[i]);
      hessian_[i * n + i] *= 1 + limits_.ridge;
    }
    Factor(hessian_, n);
    Solve(hessian_, n, step_);
    promised_ = 0;
    for (size_t i = 0; i < n; ++i) {
      promised_ += slope[i] * step_[i];
      longest = std::max(longest, std::abs(step_[i]));
    }
    // No further than a third of a beam, within which the model is near enough to linear.
    for (size_t i = 0; i < n; ++i) step_[i] /= std::max(1.0, 3 * longest * antennas_.aperture);
  }

  // Fills `picked_`, and leaves its energy in the first of each group's `left_`.
  void Pick() {
    for (size_t first = 0; first < rows_; first += kGroup) {
      Reals most = left_[first];
      for (size_t i = 1; i < kGroup; ++i) most = Max(most, left_[first + i]);
      for (size_t m = 0; m < size_; ++m) {
        Lanes bin = residual[first * size_ + m];
#pragma GCC unroll 8
        for (size_t row = first + 1; row < first + kGroup; ++row) {
          const Lanes& other = residual[row * size_ + m];
          bin = {Select(left_[row] == most, other.re, bin.re),
                 Select(left_[row] == most, other.im, bin.im)};
        }
        picked_[first / kGroup * size_ + m] = bin * Conj(Splat<float>(gains[m]));
      }
      left_[first] = most;
    }
  }

  // scores += weight |a^H z|^2 over the grid, for the vector z in one lane of `values`.
  // The opposite direction's steering is the conjugate, so its beam needs no more products.
  HWY_INLINE void AddBeams(const Lanes* a, const Lanes* values, size_t lane, float weight,
                           Reals* scores) const {
    const size_t size = size_;
    for (size_t b = 0; b < blocks_; b += kTile) {
      Reals rr[kTile], ii[kTile], ri[kTile], ir[kTile];
#pragma GCC unroll 2
      for (size_t i = 0; i < kTile; ++i) rr[i] = ii[i] = ri[i] = ir[i] = 0.0f;
      for (size_t m = 0; m < size; ++m) {
        Lanes z = Lane(values[m], lane);
#pragma GCC unroll 2
        for (size_t i = 0; i < kTile; ++i) {
          Lanes w = a[(b + i) * size + m];
          rr[i] = MulAdd(w.re, z.re, rr[i]), ii[i] = MulAdd(w.im, z.im, ii[i]);
          ri[i] = MulAdd(w.re, z.im, ri[i]), ir[i] = MulAdd(w.im, z.re, ir[i]);
        }
      }
#pragma GCC unroll 2
      for (size_t i = 0; i < kTile; ++i) {
        Reals &toward = scores[b + i], &away = scores[blocks_ + b + i];
        toward = MulAdd(Norm(Lanes{rr[i] + ii[i], ri[i] - ir[i]}), weight, toward);
        away = MulAdd(Norm(Lanes{rr[i] - ii[i], ri[i] + ir[i]}), weight, away);
      }
    }
  }

  // Adds how much of each direction the paths hide, at this frequency, times `weight`.
  void AddHidden(const Lanes* a, float frequency, float weight, Reals* hidden) {
    Lanes *q = steering_, *scratch = q + max_paths_ * size_;
    Steer(1 + float(antennas_.band) * frequency, q, scratch);
    for (size_t k = 0; k < count; ++k) {
      Lanes* next = q + k * size_;
      for (const Lanes* earlier = q; earlier < next; earlier += size_) {
        Lanes overlap = Dot(earlier, next, size_);
        for (size_t m = 0; m < size_; ++m) next[m] = MulSub(earlier[m], overlap, next[m]);
      }
      const Reals scale = InverseSqrt(Dot(next, next, size_).re + limits_.ridge);
      for (size_t m = 0; m < size_; ++m)
        scratch[m] = (next[m] = next[m] * scale) * Conj(Splat<float>(gains[m]));
      AddBeams(a, scratch, 0, weight, hidden);
    }
  }

  // The direction whose beam holds most of the residual, and that share of it.
  std::pair<looks::Vector, double> Scan() {
    const size_t terms = blocks_ * size_, groups = rows_ / kGroup,
                 each = groups * kLanes / scan_bands_;
    const bool crowded = count && size_ - count <= kCrowded;
    const Lanes *a = table_, *advance = table_ + tables_ * terms;
    Reals* hidden = scores_ + 2 * blocks_;
    std::fill_n(&scores_[0], 4 * blocks_, Reals(0.0f));
    Pick();
    float total = 0, norm = 0;
    for (size_t band = 0, lane = 0, group = 0; band < scan_bands_; ++band) {
      float energy = 0;
      for (size_t i = 0; i < each; ++i) {
        AddBeams(a, picked_ + group * size_, lane, 1, scores_);
        energy += left_[group * kGroup][lane];
        if (++group == groups) group = 0, ++lane;
      }
      if (crowded) AddHidden(a, (band + 0.5f) / scan_bands_ - 0.5f, energy, hidden);
      total += energy;
      Lanes* next = table_ + (tables_ > 1 ? band + 1 : 2) * terms;
      for (size_t i = 0; i < terms && tables_ == 1 && band + 1 < scan_bands_; ++i)
        next[i] = a[i] * advance[i];
      a = next;
    }
    for (const auto& gain : gains) norm += std::norm(gain);
    for (size_t b = 0; b < 2 * blocks_; ++b) {
      scores_[b] =
          scores_[b] / Max(Reals(total * norm) - hidden[b], limits_.least_visible * total * norm);
    }
    float* scores = reinterpret_cast<float*>(&scores_[0]);
    std::memmove(scores + half_, scores + blocks_ * kLanes, half_ * sizeof(float));
    const std::vector<float>& preference = antennas_.preference;
    size_t best = 0;
    float most = 0;
    for (size_t g = 0; g < preference.size(); ++g) {
      const float score = scores[g] * preference[g];
      best = score > most ? g : best, most = std::max(most, score);
    }
    return {Summit(scores, best), scores[best]};
  }

  // In one dimension, the top of the parabola through a peak and its neighbours.
  looks::Vector Summit(const float* scores, size_t g) const {
    const auto& grid = antennas_.grid;
    if (antennas_.dims != 1 || g % half_ == 0 || (g + 1) % half_ == 0) return grid[g];
    const double left = scores[g] - scores[g - 1], right = scores[g] - scores[g + 1];
    if (!(left > 0 && right > 0)) return grid[g];
    const looks::Vector tangent = Tangent(grid[g], 0);
    double step = 0;
    for (size_t i = 0; i < 3; ++i) step += (grid[g + 1][i] - grid[g][i]) * tangent[i];
    return Moved(grid[g], &step, (left - right) / (left + right) / 2);
  }

  // Takes the channels' errors into the gains if they explain more of the residual than
  // `by_path`, the share that a new path would. They would otherwise be fitted as paths.
  bool RefitGains(double by_path) {
    double explained = 0;
    for (size_t m = 0; m < size_; ++m) {
      Lanes sum = Zero<float>();
      Reals modelled = 0.0f;
      for (size_t i = m; i < rows_ * size_; i += size_) {
        Lanes model = bins[i] - residual[i];
        sum = ConjMulAdd(model, residual[i], sum);
        modelled += Norm(model);
      }
      const double energy = Total(modelled) + 1e-30;
      changes_[m] = Total(sum) / energy;
      explained += std::norm(changes_[m]) * energy;
    }
    const double needed = std::max<double>(limits_.gain_advantage * by_path, limits_.gain_share);
    if (!(explained > (needed + 4.0 / num_samples_) * energy_)) return false;
    for (size_t m = 0; m < size_; ++m) gains[m] *= 1.0 + changes_[m];
    return true;
  }

  const looks::Antennas& antennas_;
  const looks::Limits& limits_;
  const size_t size_, rows_, num_samples_, max_paths_, half_, blocks_, scan_bands_;
  Buffer<Reals> left_;  // the residual's energy in each bin
  Buffer<Lanes> steering_, slopes_;
  const size_t tables_;  // the scan's bands whose steering is stored: all, or only the first
  Buffer<Lanes> table_;  // those, the change from one band to the next, and scratch
  Buffer<Reals> scores_;
  Buffer<Lanes> picked_;  // the bins that the scan takes, [group][channel]
  Buffer<float> levers_;
  std::vector<std::complex<double>> changes_;
  double energy_ = 0, promised_ = 0;  // of the residual, and what the step should take from it
  double hessian_[kMaxUnknowns * kMaxUnknowns] = {}, step_[kMaxUnknowns] = {};
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
