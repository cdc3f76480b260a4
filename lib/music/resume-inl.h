// Takes snapshots that were decomposed and searched elsewhere into the lanes, and finishes them.
//
// Single precision is enough here: the eigenvectors have already parted a jammer from the rest.

#if defined(AIEMUSIC_RESUME_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_RESUME_INL_H_
#undef AIEMUSIC_RESUME_INL_H_
#else
#define AIEMUSIC_RESUME_INL_H_
#endif

#include <numeric>

#include "music/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

class Resumer {
 public:
  Resumer(const Plan& plan, const Sampling& sampling, const Searched& in, const Output& out)
      : plan_(plan),
        in_(in),
        out_(out),
        n_(plan.size),
        live_(plan.channels.size()),
        values_(n_),
        power_(live_),
        duplicate_(live_),
        finisher_(plan, sampling, out) {}

  void Run(size_t first, size_t lanes) {
    size_t rows[kWidth<float>];
    std::iota(rows, rows + kWidth<float>, first);
    Real<float> good = 0.0f, count = 0.0f, scale_db = 0.0f;
    for (size_t i = 0; i < n_; ++i) values_[i] = 1.0f / n_;
    for (size_t i = 0; i < live_; ++i) power_[i] = 1.0f / live_, duplicate_[i] = 0.0f;
    for (size_t lane = 0; lane < lanes; ++lane) {
      const double trace = TakeRow(first + lane, lane);
      if (!trace) continue;
      good.Set(lane, 1);
      count.Set(lane,
                std::clamp<int>(in_.count[first + lane], 0, std::min(plan_.max_sources, n_ - 1)));
      scale_db.Set(lane, 10 / std::numbers::ln10 * std::log(trace));
    }
    SetLevels();
    finisher_.counter.Run(values_, power_, duplicate_);
    finisher_.counter.count = count;
    const size_t needed = Largest(finisher_.Admit(good > 0.0f));
    Real<float>* parts = &finisher_.eigenvectors[0].re;
    for (size_t lane = 0; lane < lanes; ++lane) {
      const float* from = reinterpret_cast<const float*>(in_.vectors + (first + lane) * n_ * n_);
      for (size_t i = 0; i < 2 * needed * n_; ++i) parts[i].Set(lane, from[i]);
    }
    finisher_.TakeVectors();
    finisher_.nulls.Take(in_.nulls + first * in_.num_nulls, in_.num_nulls, lanes, count);
    finisher_.Run(rows, finisher_.signal, scale_db);
    const Real<float> flat = Where(finisher_.only_noise);
    for (size_t lane = 0, bins = plan_.spectrum.points; out_.spectrum && lane < lanes; ++lane) {
      if (flat[lane]) std::fill_n(out_.spectrum + (first + lane) * bins, bins, 1.0f);
    }
  }

 private:
  // Returns the trace, or 0 for a row without bearings, which is then written.
  double TakeRow(size_t row, size_t lane) {
    const size_t m = plan_.num_elements;
    const double *values = in_.eigenvalues + row * n_, *received = in_.channel_power + row * m;
    const auto power = [&](size_t i) {
      const double gain = plan_.inverse_gains.empty() ? 1 : std::norm(plan_.inverse_gains[i]);
      return received[plan_.channels[i]] * gain;
    };
    std::copy_n(received, m, out_.channel_power + row * m);
    double trace = 0, sum = 0;
    for (size_t i = 0; i < live_; ++i) trace += power(i);
    for (size_t i = 0; i < n_; ++i) sum += values[i];
    const bool finite = std::isfinite(trace + sum);
    if (!(finite && trace > 0 && sum > 0)) {
      WriteBadRow(plan_, out_, row, finite ? plan_.status.no_signal : plan_.status.non_finite);
      return 0;
    }
    const double scale = 1 / trace;
    for (size_t i = 0; i < m; ++i) out_.eigenvalues[row * m + i] = i < n_ ? values[i] : 0;
    for (size_t i = 0; i < n_; ++i) values_[i].Set(lane, values[i] * scale);
    for (size_t i = 0; i < live_; ++i) {
      power_[i].Set(lane, power(i) * scale);
      duplicate_[i].Set(lane, in_.duplicate[row * m + plan_.channels[i]]);
    }
    return trace;
  }

  // The diagonal of the matrix that was decomposed, but for any decoupling.
  void SetLevels() {
    const size_t subarrays = live_ - n_ + 1;
    for (size_t i = 0; i < n_; ++i) {
      const size_t image = plan_.mirror.empty() ? i : plan_.mirror[i];
      Real<float> sum = 0.0f;
      for (size_t s = 0; s < subarrays; ++s) sum += power_[i + s] + power_[image + s];
      finisher_.counter.levels[i] = sum * (0.5f / subarrays);
    }
  }

  const Plan& plan_;
  const Searched& in_;
  const Output& out_;
  const size_t n_, live_;
  Buffer<Real<float>> values_, power_, duplicate_;
  Finisher<float> finisher_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
