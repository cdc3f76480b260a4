#include "radar/paths.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace aiemusic::radar {
namespace {

using namespace algebra;

// Channel errors, as a share of the signal's power, are as likely at any level in dB from those of
// 0.06 degrees to those of 2.5. Beyond, their prior falls as a power law, down to that of diffuse
// clutter, which may have any level. Errors that repeat across the array may be far larger.
constexpr double kLeastErrors = 1e-6, kUsualErrors = 2e-3, kErrorsTail = 3, kClutterCost = 9;
constexpr double kUsualRepeats = 0.1;
constexpr double kStep = 0.4;  // radians: transmitters that are not alike differ from their mean
// Minus the log of the prior odds: of a further path as strong as the first, of one at a given
// level down to the faintest, of a further fold in one cell, of a turn of Doppler in a round, of
// errors that repeat, and of transmitters that are not alike.
constexpr double kPathCost = 1, kLevelCost = 6, kFaintest = 1e-3, kFoldCost = 7, kTurnCost = 2;
constexpr double kRepeatsCost = 2, kStepsCost = 3;
// One wave leaves this share of two that are in phase and a fifth of a beamwidth apart.
constexpr double kClosestPair = 1e-4;
constexpr double kRivalCost = 4;  // a hypothesis within this of the best has odds of 2% or more
constexpr double kClearCost = 6;  // a faster fold is reported if it wins by this much
// The search follows this many hypotheses. It starts from peaks with this share of the highest.
constexpr size_t kFollowed = 4, kMostPaths = 8, kMostSteps = 30;
constexpr float kRivalPeak = 0.7f;
constexpr double kVague = 0.5;  // radians: an azimuth with this standard error says nothing
// A fit ends when its next step promises this little of the cost. Once it promises under 1, it also
// ends if so many such steps would make it no rival.
constexpr double kSettled = 0.05, kHope = 5;

double Energy(Vector x) { return Dot(x, x).real(); }

class Search {
 public:
  Search(const Manifold& manifold, const Cell& cell)
      : manifold_(manifold), cell_(cell), energy_(Energy(cell.x)), num_tx_(manifold.num_tx) {}

  Verdict Run() {
    Extend({}, kRivalPeak);
    // A pair's own fold may hold no good single path, so every fold's best is followed.
    if (MayGain()) tried_.clear(), Extend({}, 0);
    for (size_t count = 1; count < kMostPaths && tried_[0].paths.size() == count; ++count) {
      const std::vector<Hypothesis> parents = Best(count, kFollowed);
      // Several paths can absorb a step and leave little, at the wrong angles or in another fold.
      if (count > 1 || MayGain()) AddSteps(count);
      if (!MayGain()) break;
      for (const Hypothesis& parent : parents) {
        if (Freedom(parent) > PathFreedom()) Extend(parent, kRivalPeak);
      }
      if (Freedom(parents[0]) > PathFreedom()) Split(parents[0]);
    }
    return Judge();
  }

 private:
  // The best that have this many paths. Several starts often end in one fit, which counts once.
  std::vector<Hypothesis> Best(size_t num_paths, size_t most) const {
    std::vector<Hypothesis> best;
    for (const Hypothesis& h : tried_) {
      const bool is_new = best.empty() || h.cost > best.back().cost + kSettled;
      if (h.paths.size() == num_paths && is_new && best.size() < most) best.push_back(h);
    }
    return best;
  }

  // The complex dimensions that a path takes, and that a hypothesis leaves to its residual.
  double PathFreedom() const { return 1 + manifold_.num_angles() / 2.0; }
  double Freedom(const Hypothesis& h) const {
    const double steps = h.steps.empty() ? 0 : (num_tx_ - 1) / 2.0;
    return manifold_.num_live - h.paths.size() * PathFreedom() - steps;
  }

  // The cost of a residual in this many dimensions, and the power in each that is likeliest.
  std::pair<double, double> Explain(double residual, double freedom, double usual_errors) const {
    const double power = energy_ / manifold_.num_live, usual = usual_errors * power;
    const auto at = [&](double doubt) {
      const double prior = std::min(kErrorsTail * log1p((doubt - 1) / usual), kClutterCost);
      return std::pair(residual / doubt + freedom * log(doubt / energy_) + prior, doubt);
    };
    // The cost is least with the least errors, where its derivative is 0, or with clutter.
    const double a = freedom + kErrorsTail, b = (residual - freedom * (usual - 1)) / 2;
    const double root = (b + std::sqrt(std::max(b * b + a * residual * (usual - 1), 0.0))) / a;
    const double least = 1 + kLeastErrors * power;
    return std::min(
        {at(least), at(std::max(least, root)), at(std::max(least, residual / freedom))});
  }

  // Sets `cost` and `doubt` from what it leaves, and from the energy of each path.
  void Score(Hypothesis& h, std::vector<double> energies) const {
    std::tie(h.cost, h.doubt) = Explain(Energy(h.left), Freedom(h), kUsualErrors);
    const double snr = energy_ / h.doubt, counted = log(snr);  // for each dimension that is fitted
    const double chance = log(manifold_.num_live / cell_.false_alarm_rate);
    std::ranges::sort(energies, std::greater());
    for (size_t k = 1; k < energies.size(); ++k) {
      const double level = log(std::max(energies[k] / energies[0], kFaintest));
      const double prior = std::min(kPathCost, kLevelCost + PathFreedom() * level);
      // Noise alone must not give a further path more often than it gives a detection.
      h.cost += std::max(prior, chance / h.doubt - PathFreedom() * counted);
    }
    if (h.steps.empty()) return;
    h.cost += kStepsCost + (num_tx_ - 1) * (log1p(2 * snr * kStep * kStep / num_tx_) - counted) / 2;
  }

  // Lowers the cost if what it leaves is mostly an error of each transmitter and each receiver.
  // Such errors repeat across the array, and so look like further paths. Their tilt cannot be told
  // from a direction, so they widen the angles' errors and do not move the angles.
  void AllowForRepeats(Hypothesis& h) const {
    const size_t size = manifold_.size(), num_receivers = size / num_tx_;
    const double whole = Energy(h.left), alike = Explain(whole, Freedom(h), kUsualErrors).first;
    double least = alike, level = h.doubt;
    std::vector<Complex> rest = h.left, part(size);
    // The transmitters' gains are fitted, and then the receivers' too, which take in the angles.
    for (const bool is_rx : {false, true}) {
      for (size_t i = 0; i < (is_rx ? num_receivers : num_tx_); ++i) {
        for (size_t m = 0; m < size; ++m) {
          part[m] = i == (is_rx ? m % num_receivers : m / num_receivers) ? cell_.x[m] - rest[m] : 0;
        }
        Add(rest, -Dot(part, rest) / (Energy(part) + Unmixing::kLoading), part);
      }
      const double taken = is_rx ? manifold_.num_live / num_tx_ : PathFreedom();
      const double own =
          manifold_.num_live - (num_tx_ - 1) - taken - (h.paths.size() - 1) * PathFreedom();
      if (own <= 0 || own >= Freedom(h)) continue;
      const auto [cost, doubt] = Explain(Energy(rest), own, kUsualErrors);
      const auto [more, repeats] = Explain(whole - Energy(rest), Freedom(h) - own, kUsualRepeats);
      if (repeats <= doubt || cost + more + kRepeatsCost >= least) continue;
      least = cost + more + kRepeatsCost, level = repeats;
    }
    h.cost += least - alike;
    for (double& sigma : h.sigmas) sigma *= std::sqrt(level / h.doubt);
  }

  // Whether the best leaves more than noise and the closest pair would.
  bool MayGain() const {
    return Energy(tried_[0].left) > Freedom(tried_[0]) + kLevelCost + kClosestPair * energy_;
  }

  // Tries the best that have this many paths again, with a phase for each transmitter.
  void AddSteps(size_t count) {
    for (Hypothesis& h : Best(count, kFollowed * (num_tx_ - 1))) {
      if (!h.steps.empty()) continue;
      h.steps.resize(num_tx_);
      if (Freedom(h) > 0) Try(h);
    }
  }

  // Tries the parent with a further path, at each fold's highest peaks of the energy that it would
  // explain: orthogonal least squares.
  void Extend(const Hypothesis& parent, float share) {
    Matrix basis = parent.steering;
    for (size_t k = 0; k < basis.rows(); ++k) {
      for (size_t l = 0; l < k; ++l) Add(basis[k], -Dot(basis[l], basis[k]), basis[l]);
      const double norm = std::sqrt(Energy(basis[k]) + Unmixing::kLoading);
      for (Complex& value : basis[k]) value /= norm;
    }
    std::vector<std::pair<double, Path>> peaks;
    for (size_t fold = 0; fold < num_tx_; ++fold) {
      const std::vector<Sample> beams = manifold_.Beams(basis.rows() ? parent.left : cell_.x, fold);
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
      if ((level < share * peaks[0].first && !is_own_fold) || ++taken[path.fold] > kFollowed) {
        continue;
      }
      Hypothesis child = parent;
      child.paths.push_back(path);
      Try(child);
    }
  }

  // Tries each path as a close pair. If those are in phase, they leave no peak to start from.
  void Split(const Hypothesis& parent) {
    for (size_t k = 0; k < parent.paths.size(); ++k) {
      Hypothesis child = parent;
      child.paths.push_back(parent.paths[k]);
      child.paths[k].angles[0] -= Beam() / 4, child.paths.back().angles[0] += Beam() / 4;
      for (Path& path : child.paths) manifold_.Clamp(path);
      Try(child);
    }
  }

  // From a beam's peak to its edge, in radians.
  double Beam() const {
    return kPointsPerBeam / 2 * (manifold_.azimuths[1] - manifold_.azimuths[0]);
  }

  // Fits a hypothesis, halving any step that raises its cost, and files it by that cost.
  void Try(Hypothesis h) {
    std::vector<Complex> step = Linearise(h);
    for (size_t i = 0; i < kMostSteps && h.promise > kSettled; ++i) {
      if (h.promise < 1 && h.cost - kHope * h.promise > least_cost_ + kRivalCost) break;
      Hypothesis moved{h.paths, h.steps};
      auto by = step.begin();
      for (Path& path : moved.paths) {
        for (size_t d = 0; d < manifold_.num_angles(); ++d) path.angles[d] += by++->real();
        manifold_.Clamp(path);
      }
      for (double& phase : moved.steps) phase += by++->real();
      const std::vector<Complex> next = Linearise(moved);
      if (moved.cost < h.cost) {
        h = std::move(moved), step = next;
      } else {
        for (Complex& part : step) part /= 2;
        h.promise /= 2;
      }
    }
    least_cost_ = std::min(least_cost_, h.cost);
    AllowForRepeats(h);
    tried_.insert(std::ranges::upper_bound(tried_, h.cost, {}, &Hypothesis::cost), std::move(h));
  }

  // Fills a hypothesis in from its paths and steps, and returns the Gauss-Newton step for those.
  std::vector<Complex> Linearise(Hypothesis& h) const {
    const size_t size = manifold_.size(), count = h.paths.size(), dims = manifold_.num_angles();
    // Each parameter's value and standard deviation in its prior. An angle's only keeps it regular.
    std::vector<std::pair<double, double>> priors(count * dims, {0, 1});
    Matrix jacobian(count * dims + h.steps.size(), size), a(3, size);
    const size_t num_receivers = size / num_tx_;
    std::vector<Complex> factors(num_tx_, 1);
    for (size_t tx = 0; tx < h.steps.size(); ++tx) factors[tx] = std::polar(1.0, h.steps[tx]);
    h.steering = Matrix(count, size);
    for (size_t k = 0; k < count; ++k) {
      manifold_.Steer(h.paths[k], cell_.range_slope, a);
      for (size_t m = 0; m < size; ++m) {
        const Complex factor = factors[m / num_receivers];
        h.steering[k][m] = factor * a[0][m];
        for (size_t d = 0; d < dims; ++d) jacobian[k * dims + d][m] = factor * a[1 + d][m];
      }
    }
    const Unmixing unmixing(h.steering);
    h.left.assign(cell_.x.begin(), cell_.x.end());
    std::vector<double> energies(count);
    double prior = 0;
    for (size_t k = 0; k < count; ++k) {
      const Complex amplitude = Dot(unmixing.beams[k], cell_.x);
      Add(h.left, -amplitude, h.steering[k]);
      for (Complex& value : jacobian.all().subspan(k * dims * size, dims * size)) {
        value *= amplitude;
      }
      energies[k] = std::norm(amplitude) * Energy(h.steering[k]);
      // Paths seldom cancel each other, and antennas face the middle of their sector.
      prior += energies[k] / energy_ / 2 + Aside(h.paths[k]);
      if (k == 0 || h.paths[k].fold != h.paths[0].fold) {
        prior +=
            kFoldCost * (k > 0) + kTurnCost * std::abs(cell_.Unfolded(h.paths[k].fold, num_tx_));
      }
    }
    for (size_t tx = 0; tx < h.steps.size(); ++tx) {
      for (size_t m = tx * num_receivers; m < (tx + 1) * num_receivers; ++m) {
        jacobian[priors.size()][m] = (cell_.x[m] - h.left[m]) * Complex(0, 1);
      }
      priors.emplace_back(h.steps[tx], kStep);
    }
    Score(h, energies);

    // The normal equations are real.
    Matrix normal(jacobian.rows(), jacobian.rows());
    std::vector<Complex> step(jacobian.rows());
    for (size_t i = 0; i < jacobian.rows(); ++i) {
      for (size_t k = 0; k < count; ++k) {
        Add(jacobian[i], -Dot(unmixing.beams[k], jacobian[i]), h.steering[k]);
      }
      for (size_t j = 0; j <= i; ++j) {
        normal[i][j] = 2 * Dot(jacobian[j], jacobian[i]).real() / h.doubt;
      }
      const auto [value, width] = priors[i];
      prior += value * value / (2 * width * width);
      normal[i][i] += 1 / (width * width);
      step[i] = 2 * Dot(jacobian[i], h.left).real() / h.doubt - value / (width * width);
    }
    h.cost += prior;
    const Cholesky factor(normal);
    const std::vector<Complex> descent = step;
    factor.Solve(step);
    h.promise = Dot(descent, step).real() / 2;
    h.sigmas.resize(count);
    for (size_t k = 0; k < count; ++k) {
      std::vector<Complex> unit(step.size());
      unit[k * dims] = 1;
      factor.Solve(unit);
      h.sigmas[k] = std::sqrt(unit[k * dims].real());
    }
    return step;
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
    const double size = manifold_.num_live, anything = size - (size - PathFreedom()) * log(size);
    const double choice = (tried_[0].paths.size() - 1) * log(size);  // of each further path's beam
    const bool is_clear = tried_[0].cost < std::min(slow.cost, anything - choice) - kClearCost;
    const Hypothesis& best = is_clear ? tried_[0] : slow;
    // The fit is poor if samples with no direction at all would often leave as little.
    const double unexplained = (best.doubt - 1) * Freedom(best) / energy_;
    const double chance = best.paths.size() * log(size) + Freedom(best) * log(unexplained);
    Verdict verdict{best, {}, chance > -kRivalCost};
    for (size_t k = 0; k < best.paths.size(); ++k) {
      // Whether a hypothesis has a path at this one's azimuth, in its fold or else in another.
      const auto has = [&, own = best.paths[k]](const Hypothesis& h, bool in_its_fold) {
        return std::ranges::any_of(h.paths, [&](const Path& path) {
          return (path.fold == own.fold) == in_its_fold &&
                 cos(path.angles[0] - own.angles[0]) > cos(Beam());
        });
      };
      const bool has_rival = std::ranges::any_of(tried_, [&](const Hypothesis& h) {
        return h.cost < best.cost + kRivalCost && !has(h, true);
      });
      // One direction in two folds is what a weak transmitter makes of one target.
      verdict.is_ambiguous.push_back(has_rival || has(best, false) || best.sigmas[k] > kVague);
    }
    return verdict;
  }

  const Manifold& manifold_;
  const Cell& cell_;
  const double energy_;
  const size_t num_tx_;
  double least_cost_ = INFINITY;   // before any allowance for errors that repeat
  std::vector<Hypothesis> tried_;  // from the least cost up
};

}  // namespace

Verdict FindPaths(const Manifold& manifold, const Cell& cell) {
  return Search(manifold, cell).Run();
}

}  // namespace aiemusic::radar
