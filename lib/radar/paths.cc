#include "radar/paths.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>
#include <tuple>

namespace aiemusic::radar {
namespace {

using namespace algebra;
using namespace std::complex_literals;

// Errors, as a share of the signal's power, are as likely at any level in dB from those of 0.06
// degrees up to a usual level, beyond which their prior falls. That level is 11 degrees for a MIMO
// element's own errors, and 20 for the gains of an uncalibrated board.
constexpr double kLeastErrors = 1e-6, kUsualErrors = 0.04, kUsualGains = 0.12, kGainsTail = 2;
constexpr double kLargestErrors = 0.15;  // of the strongest path: they seldom mimic one above this
constexpr double kStep = 0.45;  // radians: transmitters that are not alike differ from their mean
// Minus the log of the prior odds: of errors at a given level over none that show, of clutter at
// any level, of gains that repeat, and of transmitters that are not alike.
constexpr double kErrorsCost = 3, kClutterCost = 6, kGainsCost = 1.5, kStepsCost = 3;
// The same, of a further path as strong as the first, of one at any level, of a further fold in one
// cell, of a turn of Doppler in a round, of a bounce over a pair, and of endfire over boresight.
constexpr double kPathCost = 0.5, kFaintCost = 4.25, kFoldCost = 7, kTurnCost = 2;
constexpr double kBounceCost = 2, kAsideCost = 3;
// The gains' variance is tried from this many times the elements' own, in such steps upward.
constexpr double kFirstRatio = 3, kRatioStep = 10;
constexpr double kNoiseMargin = 6;     // noise seldom has this much more than its mean energy
constexpr double kLeastBounce = 0.05;  // one wave leaves at least this share of a bounce
// One wave leaves this share of two that are in phase and a fifth of a beamwidth apart.
constexpr double kClosestPair = 1e-4;
constexpr double kRivalCost = 4;  // a hypothesis within this of the best has odds of 2% or more
constexpr double kClearCost = 6;  // a faster fold is reported if it wins by this much
// The search follows this many hypotheses. It starts from peaks with this share of the highest.
constexpr size_t kFollowed = 4, kMostPaths = 8, kMostSteps = 30;
constexpr float kRivalPeak = 0.7f;
constexpr double kGridPeak = 0.9;  // the grid shows at least this share of a peak
constexpr double kHopeless = 10;   // times another's residual: no errors make up for so much
constexpr double kVague = 0.5;     // radians: an azimuth with this standard error says nothing
// A fit ends when its next step promises this little of the cost. Once it promises under 1, it also
// ends if so many such steps would make it no rival.
constexpr double kSettled = 0.05, kHope = 5;

double Energy(Vector x) { return Dot(x, x).real(); }

// Gram and Schmidt's orthonormal rows. Those from `first_real` on take only real coefficients.
struct Basis {
  Basis(Matrix from, size_t first_real) : rows(std::move(from)), first_real(first_real) {
    for (size_t k = 0; k < rows.rows(); ++k) {
      pivots.push_back(Reject(rows[k]) + DBL_MIN);
      for (Complex& value : rows[k]) value *= 1 / std::sqrt(pivots[k]);
    }
  }

  // Takes out of x what the rows span, and returns the energy that remains.
  double Reject(std::span<Complex> x) const {
    for (size_t k = 0; k < pivots.size(); ++k) {
      const Complex part = Dot(rows[k], x);
      Add(x, k < first_real ? -part : -part.real(), rows[k]);
    }
    return Energy(x);
  }

  Matrix rows;
  size_t first_real;
  std::vector<double> pivots;  // the energy that was new in each row
};

class Search {
 public:
  Search(const Manifold& manifold, const Cell& cell)
      : manifold_(manifold), cell_(cell), energy_(Energy(cell.x)), num_tx_(manifold.num_tx) {}

  Verdict Run() {
    Extend({}, kRivalPeak);
    // A pair's own fold may hold no good single path, so every fold's best is followed.
    if (MayGain()) tried_.clear(), Extend({}, 0);
    for (size_t count = 1; count < kMostPaths && tried_[0].paths.size() == count; ++count) {
      const std::vector<Hypothesis> parents = Best(count, (kFollowed + num_tx_ - 1) / num_tx_);
      // Several paths can absorb a step and leave little, at the wrong angles or in another fold.
      if (count > 1 || MayGain()) AddSteps(count);
      if (!MayGain()) break;
      for (const Hypothesis& parent : parents) {
        if (Freedom(parent) > PathFreedom()) Extend(parent, kRivalPeak);
      }
      if (Freedom(parents[0]) <= PathFreedom()) continue;
      Split(parents[0]);
      if (count == 1 && num_tx_ > 1 && Energy(parents[0].left) > kLeastBounce * energy_) {
        if (const auto pairs = Best(2, 1); !pairs.empty()) Cross(pairs[0]);
      }
    }
    return Judge();
  }

 private:
  // Each fold's best with this many paths. Starts often end in the same fit, which counts once.
  std::vector<Hypothesis> Best(size_t num_paths, size_t most) const {
    std::vector<Hypothesis> best;
    std::vector<std::vector<double>> costs(num_tx_);
    for (const Hypothesis& h : tried_) {
      std::vector<double>& taken = costs[h.paths[0].fold];
      const bool is_new = taken.empty() || h.cost > taken.back() + kSettled;
      if (h.paths.size() != num_paths || !is_new || taken.size() == most) continue;
      if (!IsHopeless(num_paths, Energy(h.left))) best.push_back(h), taken.push_back(h.cost);
    }
    return best;
  }

  // The least energy that so many paths or fewer leave, without steps.
  double LeastLeft(size_t num_paths) const {
    double least = INFINITY;
    for (const Hypothesis& h : tried_) {
      if (h.paths.size() <= num_paths && h.steps.empty()) least = std::min(least, Energy(h.left));
    }
    return least;
  }
  bool IsHopeless(size_t count, double left) const { return left > kHopeless * LeastLeft(count); }

  // The complex dimensions that a path takes, and that a hypothesis leaves to its residual.
  double PathFreedom() const { return 1 + manifold_.num_angles() / 2.0; }
  double Freedom(const Hypothesis& h) const {
    const double steps = h.steps.empty() ? 0 : (num_tx_ - 1) / 2.0;
    return manifold_.num_live - h.paths.size() * PathFreedom() - steps;
  }

  double Power() const { return energy_ / manifold_.num_live; }

  // The cost of a white residual in this many dimensions, and the power in each that is likeliest.
  std::pair<double, double> Explain(double residual, double freedom) const {
    // With one transmitter nothing repeats, and the receivers' gains are the elements' own errors.
    const double usual = (num_tx_ > 1 ? kUsualErrors : kUsualGains) * Power();
    const double least = 1 + kLeastErrors * Power();
    const auto at = [&](double doubt) {
      const double prior = kErrorsCost + std::min((doubt - 1) / usual, kClutterCost);
      const double cost = residual / doubt + freedom * log(doubt / energy_);
      return std::pair(doubt > least ? cost + prior : cost, doubt);
    };
    // The cost is least with the least errors, where its derivative is 0, or with clutter.
    const double root =
        2 * residual / (freedom + std::sqrt(freedom * freedom + 4 * residual / usual));
    return std::min(
        {at(least), at(std::max(least, root)), at(std::max(least, residual / freedom))});
  }

  // Whether it leaves no more than noise and this share of the cell.
  bool IsNoise(const Hypothesis& h, double share) const {
    return Energy(h.left) <= Freedom(h) + kNoiseMargin + share * energy_;
  }
  bool MayGain() const { return !IsNoise(tried_[0], kClosestPair); }

  // Tries the best that have this many paths again, with a phase for each transmitter.
  void AddSteps(size_t count) {
    for (const Hypothesis& plain : Best(count, 2 * (num_tx_ > 1))) {
      const Hypothesis h{plain.paths, std::vector<double>(num_tx_), plain.has_bounce};
      if (plain.steps.empty() && Freedom(h) > 0) Try(h);
    }
  }

  // Tries the parent with a further path, at each fold's highest peaks of the energy that it would
  // explain: orthogonal least squares.
  void Extend(const Hypothesis& parent, float share) {
    const Matrix basis = Basis(parent.steering, kMostPaths).rows;
    const Vector x = basis.rows() ? parent.left : cell_.x;
    std::vector<std::pair<double, Path>> peaks;
    for (size_t fold = 0; fold < num_tx_; ++fold) {
      const std::vector<Sample> beams = manifold_.Beams(x, fold);
      // The share of each beam that the parent's paths do not span, kept clear of rounding errors.
      std::vector<float> levels(beams.size(), 1.01f);
      for (size_t k = 0; k < basis.rows(); ++k) {
        const std::vector<Sample> spanned = manifold_.Beams(basis[k], fold);
        for (size_t i = 0; i < levels.size(); ++i) levels[i] -= std::norm(spanned[i]);
      }
      for (size_t i = 0; i < levels.size(); ++i) levels[i] = std::norm(beams[i]) / levels[i];
      const float least = kRivalPeak * std::ranges::max(levels);
      std::ranges::copy(manifold_.Peaks(levels, fold, least), std::back_inserter(peaks));
    }
    std::ranges::stable_sort(peaks, std::greater(), [](const auto& peak) { return peak.first; });
    std::vector<size_t> taken(num_tx_);
    for (const auto& [level, path] : peaks) {
      const bool is_own_fold = path.fold == (parent.paths.empty() ? 0 : parent.paths[0].fold);
      const double left = Energy(x) - level / kGridPeak;
      const bool is_low = level < share * peaks[0].first || IsHopeless(basis.rows() + 1, left);
      if ((is_low && !is_own_fold) || ++taken[path.fold] > kFollowed) continue;
      Hypothesis child{parent.paths, parent.steps, parent.has_bounce};
      child.paths.push_back(path);
      Try(child);
    }
  }

  // Tries each path as a close pair. If those are in phase, they leave no peak to start from.
  void Split(const Hypothesis& parent) {
    for (size_t k = 0; k < parent.paths.size(); ++k) {
      Hypothesis child{parent.paths, parent.steps, parent.has_bounce};
      child.paths.push_back(parent.paths[k]);
      Spread(child.paths[k], child.paths.back(), Beam() / 4);
      Try(child);
    }
  }

  // Tries a pair as a bounce. Each sense of a bounce looks like a plane wave on a grating lobe of
  // the transmitters, so the two seem further apart or closer than they are, or in another fold.
  void Cross(const Hypothesis& pair) {
    for (const size_t fold : std::set<size_t>{0, pair.paths[0].fold}) {
      std::vector<Hypothesis> starts;
      for (const int beams : {-2, -1, 0, 1, 2}) {
        Hypothesis& h = starts.emplace_back(Hypothesis{pair.paths, {}, true});
        h.paths[0].fold = h.paths[1].fold = fold;
        Spread(h.paths[0], h.paths[1], beams * Beam());
        Linearise(h);
      }
      Try(std::ranges::min(starts, {}, [&](auto& h) { return h.cost - Step(h).second; }));
    }
  }

  void Spread(Path& one, Path& other, double by) const {
    one.angles[0] -= by, other.angles[0] += by;
    manifold_.Clamp(one), manifold_.Clamp(other);
  }

  // From a beam's peak to its edge, in radians.
  double Beam() const {
    return kPointsPerBeam / 2 * (manifold_.azimuths[1] - manifold_.azimuths[0]);
  }

  bool AreNear(const Path& one, const Path& other) const {
    return cos(one.angles[0] - other.angles[0]) > cos(Beam());
  }

  // Files it by its cost, unless two of its paths are one target: closer than their errors, or from
  // one direction in two folds, which is what a weak transmitter makes of one.
  void Try(Hypothesis h) {
    if (!Fit(h)) return;
    Weigh(h);
    for (size_t k = 0; k < h.paths.size(); ++k) {
      for (size_t l = 0; l < k; ++l) {
        const auto &one = h.paths[k], &other = h.paths[l];
        const double least = one.fold == other.fold ? hypot(h.sigmas[k], h.sigmas[l]) : Beam();
        if (hypot(one.angles[0] - other.angles[0], one.angles[1] - other.angles[1]) < least) return;
      }
    }
    tried_.insert(std::ranges::upper_bound(tried_, h.cost, {}, &Hypothesis::cost), std::move(h));
  }

  // Fits it, halving any step that raises its cost. Returns whether its paths are worth weighing.
  bool Fit(Hypothesis& h) {
    Linearise(h);
    auto [step, promise] = Step(h);
    for (size_t i = 0; i < kMostSteps && promise > kSettled; ++i) {
      if (promise < 1 && h.cost - kHope * promise > least_cost_ + kRivalCost) break;
      Hypothesis moved{h.paths, h.steps, h.has_bounce};
      auto by = step.begin();
      for (Path& path : moved.paths) {
        for (size_t d = 0; d < manifold_.num_angles(); ++d) path.angles[d] += *by++;
        manifold_.Clamp(path);
      }
      for (double& phase : moved.steps) phase += *by++;
      if (Linearise(moved); moved.cost < h.cost) {
        h = std::move(moved), std::tie(step, promise) = Step(h);
      } else {
        for (double& part : step) part /= 2;
        promise /= 2;
      }
    }
    // Noise alone must not give a further path more often than it gives a detection.
    const double by_chance = -log(cell_.false_alarm_rate);
    if (Energy(h.left) > LeastLeft(h.paths.size() - 1) - by_chance) return false;
    if (h.has_bounce && AreNear(h.paths[0], h.paths[1])) return false;
    least_cost_ = std::min(least_cost_, h.cost);
    return true;
  }

  // Fills a hypothesis in from its paths and steps, with a cost that takes what it leaves as white.
  void Linearise(Hypothesis& h) const {
    const size_t size = manifold_.size(), count = h.paths.size(), dims = manifold_.num_angles();
    const size_t num_receivers = manifold_.num_receivers();
    h.steering = Matrix(count, size), h.jacobian = Matrix(count * dims + h.steps.size(), size);
    Matrix a(3, size);
    for (size_t k = 0; k < count; ++k) {
      manifold_.Steer(h.paths[k], cell_.range_slope, a);
      for (size_t tx = 0; tx < num_tx_; ++tx) {
        double phase = h.steps.empty() ? 0 : h.steps[tx];
        if (h.IsBounce(k)) {
          phase += manifold_.Leaving(h.paths[1 - k], tx)[0] - manifold_.Leaving(h.paths[k], tx)[0];
        }
        const Complex factor = std::polar(1.0, phase);
        for (size_t m = tx * num_receivers; m < (tx + 1) * num_receivers; ++m) {
          h.steering[k][m] = factor * a[0][m];
          for (size_t d = 0; d < dims; ++d) h.jacobian[k * dims + d][m] = factor * a[1 + d][m];
        }
      }
    }
    const Unmixing unmixing(h.steering);
    h.left.assign(cell_.x.begin(), cell_.x.end());
    h.powers.resize(count), h.snrs.resize(count);
    Matrix echoes(count, size);
    for (size_t k = 0; k < count; ++k) {
      const Complex amplitude = Dot(unmixing.beams[k], cell_.x);
      Add(echoes[k], amplitude, h.steering[k]), Add(h.left, -1, echoes[k]);
      for (Complex& value : h.jacobian.all().subspan(k * dims * size, dims * size)) {
        value *= amplitude;
      }
      h.powers[k] = norm(amplitude), h.snrs[k] = norm(amplitude) / unmixing.noise_gain[k];
    }
    for (size_t m = 0; m < size; ++m) {
      const size_t tx = m / num_receivers;
      if (!h.steps.empty()) h.jacobian[count * dims + tx][m] = (cell_.x[m] - h.left[m]) * 1i;
      // A bounce's angles steer the transmitters for the other sense, and not for their own.
      for (size_t k = 0; h.IsBounce(k); ++k) {
        const auto slopes = manifold_.Leaving(h.paths[k], tx);
        for (size_t d = 0; d < dims; ++d) {
          h.jacobian[k * dims + d][m] += (echoes[1 - k][m] - echoes[k][m]) * slopes[1 + d] * 1i;
        }
      }
    }
    std::tie(h.cost, h.doubt) = Explain(Energy(h.left), Freedom(h));
    h.cost += Prior(h);
  }

  double Prior(const Hypothesis& h) const {
    double cost = kStepsCost * !h.steps.empty();
    for (const double phase : h.steps) cost += phase * phase / (2 * kStep * kStep);
    // By reciprocity, a bounce is about as strong in each sense.
    if (h.has_bounce) cost += kBounceCost + std::pow(log(h.powers[0] / h.powers[1]), 2) / 2;
    for (size_t k = 0; k < h.paths.size(); ++k) {
      // Paths seldom cancel each other, and antennas face the middle of their sector.
      cost += h.powers[k] * Energy(h.steering[k]) / energy_ / 2 + kAsideCost * Aside(h.paths[k]);
      const size_t fold = h.paths[k].fold;
      if (k > 0 && fold == h.paths[0].fold) continue;
      cost += kFoldCost * (k > 0) + kTurnCost * std::abs(cell_.Unfolded(fold, num_tx_));
      if (fold) cost += cell_.still_cost;
    }
    return cost;
  }

  // The weight of a parameter's prior, beside the samples. An angle's only keeps it regular.
  double Weight(const Hypothesis& h, size_t parameter) const {
    return std::sqrt(h.doubt / 2) / (parameter < h.jacobian.rows() - h.steps.size() ? 1 : kStep);
  }

  // What the unknowns can add to the samples: the amplitudes; so many gains, the transmitters'
  // first, whose variance is `ratio` times what is left after them; and the real parameters. The
  // samples are followed by a column for each prior, the parameters' first.
  Basis Unknowns(const Hypothesis& h, size_t num_gains, double ratio) const {
    const size_t size = manifold_.size(), num_real = h.jacobian.rows();
    const size_t count = h.paths.size(), first = count + num_gains;
    const double scale = std::sqrt(ratio / Power());
    Matrix rows(first + num_real, size + num_real + num_gains);
    for (size_t k = 0; k < count; ++k) std::ranges::copy(h.steering[k], rows[k].begin());
    for (size_t m = 0; m < size; ++m) {
      for (const size_t i : GainsOf(m)) {
        if (i < num_gains) rows[count + i][m] = (cell_.x[m] - h.left[m]) * scale;
      }
    }
    for (size_t i = 0; i < num_gains; ++i) rows[count + i][size + num_real + i] = 1;
    for (size_t i = 0; i < num_real; ++i) {
      Add(rows[first + i], 1 / Weight(h, i), h.jacobian[i]), rows[first + i][size + i] = 1;
    }
    return {std::move(rows), first};
  }

  // The Gauss-Newton step, and by how much it should lower the cost.
  std::pair<std::vector<double>, double> Step(const Hypothesis& h) const {
    const size_t size = manifold_.size(), num_angles = h.jacobian.rows() - h.steps.size();
    std::vector<Complex> before = h.left;
    before.resize(size + num_angles);
    for (const double phase : h.steps) before.push_back(-phase * Weight(h, num_angles));
    std::vector<Complex> after = before;
    const double promise = (Energy(before) - Unknowns(h, 0, 0).Reject(after)) / h.doubt;
    std::vector<double> step(h.jacobian.rows());
    for (size_t i = 0; i < step.size(); ++i) {
      step[i] = (before[size + i] - after[size + i]).real() / Weight(h, i);
    }
    return {step, promise};
  }

  // The cost of the samples once the unknowns are integrated out, and the azimuths' variances.
  std::pair<double, std::vector<double>> Integrate(const Hypothesis& h, std::vector<Complex> left,
                                                   size_t num_gains, double ratio) const {
    const size_t count = h.paths.size(), dims = manifold_.num_angles();
    const Basis basis = Unknowns(h, num_gains, ratio);
    left.resize(basis.rows.columns());
    const double residual = basis.Reject(left), freedom = Freedom(h);
    auto [cost, doubt] = Explain(residual, freedom);
    if (num_gains) cost += kGainsCost + kGainsTail * log1p(ratio * doubt / Power() / kUsualGains);
    // The real parameters were weighted by `h.doubt`, which this takes out of their pivots again.
    cost += (manifold_.num_live - freedom - count) * log(h.doubt / energy_);
    // The level is uncertain, so its mean is taken. Errors are mostly of phase, which moves angles.
    const double level = 1 + 2 * std::max(residual - freedom, 0.0) / std::max(freedom - 1, 0.5);
    std::vector<double> variances(count);
    for (size_t i = 0; i < basis.pivots.size(); ++i) {
      const double pivot = basis.pivots[i];
      if (i < basis.first_real) {
        cost += log(i < count ? (h.powers[i] * pivot + h.doubt) / energy_ : pivot);
        continue;
      }
      // Where the fit has no curvature, an azimuth still has only a part of a beam to move in.
      const size_t parameter = i - basis.first_real;
      const bool is_azimuth = parameter < count * dims && parameter % dims == 0;
      cost += log(std::max(std::sqrt(pivot), is_azimuth * 4 / Beam()));
      for (size_t k = 0; k < count; ++k) {
        variances[k] += norm(basis.rows[i][manifold_.size() + k * dims]) * level / h.doubt;
      }
    }
    return {cost, variances};
  }

  // Gains multiply. This is what it leaves, less each transmitter's error times each receiver's.
  std::vector<Complex> WithoutProducts(const Hypothesis& h) const {
    std::vector<Complex> left = h.left, errors(num_tx_ + manifold_.num_receivers());
    std::vector<double> weights(errors.size(), DBL_MIN);
    for (size_t m = 0; m < left.size(); ++m) {
      const Complex echo = cell_.x[m] - left[m];
      for (const size_t i : GainsOf(m)) errors[i] += conj(echo) * left[m], weights[i] += norm(echo);
    }
    for (size_t m = 0; m < left.size(); ++m) {
      const auto [tx, rx] = GainsOf(m);
      left[m] -= (cell_.x[m] - left[m]) * (errors[tx] / weights[tx]) * (errors[rx] / weights[rx]);
    }
    return left;
  }

  std::array<size_t, 2> GainsOf(size_t element) const {
    return {element / manifold_.num_receivers(), num_tx_ + element % manifold_.num_receivers()};
  }

  // Sets `cost` and `sigmas`, as a mean over how much the gains may differ. Steps take the angle
  // from the receivers alone, so they are weighed only with receivers that are alike.
  void Weigh(Hypothesis& h) const {
    std::vector accounts{Integrate(h, h.left, 0, 0)};
    const size_t num_gains = num_tx_ + manifold_.num_receivers() * h.steps.empty();
    const bool has_gains =
        num_tx_ > 1 && !IsNoise(h, 0) && !IsHopeless(h.paths.size(), Energy(h.left));
    const std::vector<Complex> left = has_gains && h.steps.empty() ? WithoutProducts(h) : h.left;
    for (double ratio = kFirstRatio, last = INFINITY; has_gains; ratio *= kRatioStep) {
      const double cost = accounts.emplace_back(Integrate(h, left, num_gains, ratio)).first;
      if (!(cost < last)) break;
      last = cost;
    }
    const double least = std::ranges::min(accounts).first;
    double total = 0;
    h.sigmas.assign(h.paths.size(), 0);
    for (const auto& [cost, variances] : accounts) {
      total += exp(least - cost);
      for (size_t k = 0; k < variances.size(); ++k) h.sigmas[k] += exp(least - cost) * variances[k];
    }
    for (double& sigma : h.sigmas) sigma = std::sqrt(sigma / total);
    h.cost = least - log(total) + Prior(h) - kPathCost;
    for (const double power : h.powers) {
      h.cost += std::min(kPathCost + log(std::ranges::max(h.powers) / power), kFaintCost);
    }
  }

  double Aside(const Path& path) const {
    const double middle = (manifold_.azimuths[0] + manifold_.azimuths.back()) / 2;
    return 1 - cos(path.angles[1]) * (manifold_.is_round() ? 1 : cos(path.angles[0] - middle));
  }

  Verdict Judge() const {
    // In doubt the slowest fold is reported. Multipath can give a cell any samples at all, so a
    // fold must clearly beat that account too.
    const auto is_slow = [](const Hypothesis& h) {
      return std::ranges::none_of(h.paths, &Path::fold);
    };
    const Hypothesis& slow = *std::ranges::find_if(tried_, is_slow);
    const double size = manifold_.num_live, anything = Explain(energy_, size).first;
    const bool is_clear = tried_[0].cost < std::min(slow.cost, anything) - kClearCost;
    const Hypothesis& best = is_clear ? tried_[0] : slow;
    // Random samples leave a share with a beta distribution, at each choice of the paths' beams.
    const double count = best.paths.size(), freedom = Freedom(best), most = size - PathFreedom();
    const double choices = count * log(size) - lgamma(count + 1) + lgamma(most + 1) -
                           lgamma(freedom + 1) - lgamma(most - freedom + 1);
    Verdict verdict{best, {}, exp(choices + freedom * log((best.doubt - 1) * freedom / energy_))};
    for (size_t k = 0; k < count; ++k) {
      const bool is_strong = best.powers[k] > kLargestErrors * std::ranges::max(best.powers);
      // A rival's strongest path does not bear out a weak one beside it.
      const auto bears_out = [&](const Hypothesis& h) {
        for (size_t l = 0; l < h.paths.size(); ++l) {
          if (h.paths[l].fold != best.paths[k].fold || !AreNear(h.paths[l], best.paths[k]))
            continue;
          if (is_strong || h.powers[l] < std::ranges::max(h.powers)) return true;
        }
        // A strong path that it leaves in its clutter is real all the same.
        const double left = norm(Dot(best.steering[k], h.left) / Energy(best.steering[k]));
        return is_strong && left > best.powers[k] / 2;
      };
      const bool has_rival = std::ranges::any_of(tried_, [&](const Hypothesis& h) {
        return h.cost < best.cost + kRivalCost && !bears_out(h);
      });
      verdict.is_ambiguous.push_back(has_rival || best.sigmas[k] > kVague);
    }
    return verdict;
  }

  const Manifold& manifold_;
  const Cell& cell_;
  const double energy_;
  const size_t num_tx_;
  double least_cost_ = INFINITY;   // as `Linearise` gives it
  std::vector<Hypothesis> tried_;  // from the least cost up
};

}  // namespace

Verdict FindPaths(const Manifold& manifold, const Cell& cell) {
  return Search(manifold, cell).Run();
}

}  // namespace aiemusic::radar
