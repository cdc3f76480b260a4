// Undoes a receiver's faults in the opposite order to that in which they arose: the converter's
// clipping, its offset if that is asked for, and the mixers' images. A snapshot is in each lane.

#if defined(AIEMUSIC_RECEIVER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_RECEIVER_INL_H_
#undef AIEMUSIC_RECEIVER_INL_H_
#else
#define AIEMUSIC_RECEIVER_INL_H_
#endif

#include <memory>

#include "common/gram-inl.h"
#include "receiver/clipping-inl.h"
#include "receiver/mixers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// The corrected samples of live channel i are y - imbalance[i] conj(y), with y = x - offset[i].
template <typename T>
struct Samples {
  const std::complex<float>* rows[kWidth<T>];               // each lane's x
  size_t pitch[kWidth<T>];                                  // from one channel to the next
  const Complex<T>*offset = nullptr, *imbalance = nullptr;  // null where all are 0
};

template <typename T>
class Receiver {
 public:
  static constexpr size_t kLanes = kWidth<T>;

  Receiver(const ReceiverPlan& plan, size_t num_samples)
      : plan_(plan),
        limits_(plan.limits),
        n_(plan.channels.size()),
        num_samples_(num_samples),
        gram_(plan.num_elements),
        mixers_(plan, num_samples),
        offset_(n_),
        inverse_(Row(n_)),
        covariance(Row(n_)),
        mean(n_),
        received_power(plan.num_elements) {}

  // x is (batch, num_elements, num_samples), and the first `count` lanes take these `rows` of it.
  // `unbalanced`, if given, gets `covariance` as it was with its images.
  void Run(const std::complex<float>* x, const size_t* rows, size_t count,
           Complex<T>* unbalanced = nullptr) {
    const size_t size = plan_.num_elements * num_samples_;
    Real<T> clipped = T(0);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const std::complex<float>* own = x + rows[lane < count ? lane : 0] * size;
      samples.rows[lane] = own, samples.pitch[lane] = num_samples_;
      if (lane >= count) continue;
      // A masked channel may hold the peak, and hide those of the others.
      const bool ties = gram_.SumSnapshot(lane, own, num_samples_, num_samples_, own + size);
      if (ties || n_ < plan_.num_elements) clipped.Set(lane, DeclipperOf(lane).Take(own));
    }
    gram_.Collect();
    for (size_t m = 0; m < plan_.num_elements; ++m) {
      received_power[m] = gram_.Squares(m).re * per_sample_ + gram_.Squares(m).im * per_sample_;
    }
    status = Where(clipped > T(0), T(plan_.clipped)) + Where(LacksQ(), T(plan_.no_q));
    distortion = image_gain = image_surplus = T(0);
    TakeMoments();
    const Mask<T> usable = FirstLanes<T>(count) & AllIf<T>(CanCorrect()) & InRange();
    if (Any(usable & (clipped > T(0)))) Declip(usable & (clipped > T(0)), clipped);
    samples.offset = samples.imbalance = nullptr;
    if (plan_.remove_dc) RemoveOffsets();
    Normalise();
    if (unbalanced) std::copy_n(&covariance[0], Row(n_), unbalanced), AddDistortion(unbalanced);
    if (Any(usable)) RemoveImages(usable & (status < T(plan_.no_q)));
    AddDistortion(covariance);
  }

  // As received, between any two channels.
  HWY_INLINE Complex<T> Received(size_t i, size_t j) const {
    return (i >= j ? gram_.Covariance(i, j) : Conj(gram_.Covariance(j, i))) * per_sample_;
  }

 private:
  // The weights come from the inverse of a covariance, which needs samples to spare.
  bool CanCorrect() const { return plan_.corrects && num_samples_ >= 2 * n_; }

  Mask<T> InRange() const {
    return (trace > T(kSingle<T> ? 1e-24 : 1e-280)) & (trace < T(kSingle<T> ? 1e28 : 1e280));
  }

  void AddDistortion(Complex<T>* r) const {
    for (size_t i = 0; i < n_; ++i) r[Row(i) + i].re += distortion * unit_;
  }

  Declipper& DeclipperOf(size_t lane) {
    if (!declippers_[lane]) declippers_[lane].reset(new Declipper(plan_, num_samples_));
    return *declippers_[lane];
  }

  // A constant that is real on one channel may be a reference, which is real by design.
  Mask<T> LacksQ() const {
    Mask<T> lacks = AllIf<T>(false);
    for (const size_t m : plan_.channels) {
      const Complex<T> squares = gram_.Squares(m);
      const Real<T> steady = Norm(gram_.Sum(m)) * (per_sample_ * T(1.001));
      lacks = lacks | ((squares.im == T(0)) & (squares.re > steady));
    }
    return lacks;
  }

  void TakeMoments() {
    trace = T(0);
    for (size_t i = 0; i < n_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        covariance[Row(i) + j] = Received(plan_.channels[i], plan_.channels[j]);
      }
      mean[i] = gram_.Sum(plan_.channels[i]) * per_sample_;
      trace += covariance[Row(i) + i].re;
    }
  }

  // Leaves `covariance` with a trace of 1 where it is in range, and else as it is.
  void Normalise() {
    trace = Select(InRange(), trace, T(1));
    unit_ = Inverse(trace);
    for (size_t at = 0; at < Row(n_); ++at) covariance[at] = covariance[at] * unit_;
  }

  // The covariance is taken afresh each round. Its load must start above the harmonics, or they
  // would pass for signals, and falls as they do.
  void Declip(Mask<T> lanes, Real<T> share) {
    Real<T> load = Min(share, T(limits_.heavy_share)) * (T(1) / n_);
    // Where most values are clipped, a weak signal comes back only slowly.
    const Mask<T> heavy = share > T(limits_.heavy_share);
    const Real<T> settled = Select(heavy, T(0), T(limits_.declip_settled));
    const Real<T> fall =
        Select(heavy, T(std::cbrt(limits_.declip_load_fall)), T(limits_.declip_load_fall));
    Real<T> restored = T(0), moved = T(0);
    for (int round = 0; round < limits_.declip_rounds && Any(lanes); ++round) {
      Normalise();
      load = Max(load, T(1e-6));
      for (size_t i = 0; i < n_; ++i) covariance[Row(i) + i].re += load;
      cholesky::Factor(&covariance[0], n_, Real<T>(0), load * T(0.5));
      cholesky::Invert<T>(covariance, n_, inverse_);
      const Real<T> sweeps = Where(lanes, Round(MulAdd(share, T(limits_.declip_sweeps), T(1))));
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (sweeps[lane]) moved.Set(lane, Restore(lane, sweeps[lane]) * per_sample_);
      }
      gram_.Collect();
      TakeMoments();
      restored += Where(lanes, moved);
      lanes = lanes & (moved > restored * settled);
      load = load * fall;
    }
    distortion = (moved + restored * T(limits_.declip_residue)) * (T(1) / n_);
  }

  // Returns the energy by which the lane's values moved.
  T Restore(size_t lane, size_t sweeps) {
    weights_.resize(n_ * n_);
    for (size_t i = 0; i < n_; ++i) {
      const T scale = T(limits_.declip_relaxation) / inverse_[Row(i) + i].re[lane];
      for (size_t j = 0; j < n_; ++j) {
        const Complex<T>& entry = inverse_[i >= j ? Row(i) + j : Row(j) + i];
        weights_[i * n_ + j] = {float(entry.re[lane] * scale),
                                float(entry.im[lane] * (i >= j ? scale : -scale))};
      }
    }
    Declipper& declipper = *declippers_[lane];
    T moved = 0;
    while (sweeps--) moved += declipper.Sweep(weights_.data());
    const std::complex<float>* x = samples.rows[lane] = declipper.samples;
    gram_.SumSnapshot(lane, x, num_samples_, samples.pitch[lane] = declipper.pitch, x);
    return moved;
  }

  void RemoveOffsets() {
    for (size_t i = 0; i < n_; ++i) {
      offset_[i] = mean[i], mean[i] = Zero<T>();
      for (size_t j = 0; j <= i; ++j) {
        covariance[Row(i) + j] = ConjMulSub(offset_[j], offset_[i], covariance[Row(i) + j]);
      }
      covariance[Row(i) + i] = {Max(covariance[Row(i) + i].re, T(0)), T(0)};
    }
    samples.offset = offset_;
  }

  void RemoveImages(Mask<T> lanes) {
    if (!Any(lanes = lanes & mixers_.MayHaveImages(covariance))) return;
    for (size_t i = 0; i < n_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        const auto [low, high] = std::minmax(plan_.channels[i], plan_.channels[j]);
        Complex<T> product = gram_.PseudoCovariance(high, low) * per_sample_;
        if (plan_.remove_dc) product = MulSub(offset_[i], offset_[j], product);
        mixers_.pseudo[Row(i) + j] = Where(lanes, product * unit_);
      }
    }
    if (!Any(lanes = mixers_.Fit(covariance, lanes))) return;
    // Two tones at opposite frequencies are each other's conjugates too.
    const Real<T> doubtful = Where(lanes & mixers_.MimicPlaneWave(covariance));
    Real<T> tonal = T(0);
    for (size_t lane = 0; lane < kLanes; ++lane) tonal.Set(lane, doubtful[lane] && IsTone(lane));
    lanes = lanes & (tonal == T(0));
    if (!Any(lanes)) return;
    Complex<T>* k = mixers_.imbalance;
    for (size_t i = 0; i < n_; ++i) {
      k[i] = Where(lanes, k[i]);
      mean[i] = ConjMulSub(mean[i], k[i], mean[i]);
    }
    mixers_.Balance(covariance, covariance);
    samples.imbalance = k, image_gain = Where(lanes, mixers_.gain * T(num_samples_));
    image_surplus = Where(lanes, mixers_.surplus * T(num_samples_));
  }

  // Whether the first channel is still like itself a quarter of the snapshot later.
  bool IsTone(size_t lane) const {
    const std::complex<float>* x = samples.rows[lane] + plan_.channels[0] * samples.pitch[lane];
    std::complex<double> product = 0;
    double energy = 0;
    for (size_t t = 0, lag = num_samples_ / 4; t + lag < num_samples_; ++t) {
      const std::complex<double> early = x[t], late = x[t + lag];
      product += late * conj(early), energy += (norm(early) + norm(late)) / 2;
    }
    return abs(product) > limits_.tonal_coherence * energy;
  }

  const ReceiverPlan& plan_;
  const ReceiverLimits& limits_;
  const size_t n_, num_samples_;
  const T per_sample_ = T(1) / num_samples_;
  Gram<T> gram_;
  Mixers<T> mixers_;
  std::unique_ptr<Declipper> declippers_[kLanes];
  Buffer<Complex<T>> offset_, inverse_;
  std::vector<std::complex<float>> weights_;
  Real<T> unit_;

 public:
  Samples<T> samples;
  Buffer<Complex<T>> covariance;  // of the live channels, over `trace`
  Buffer<Complex<T>> mean;
  Buffer<Real<T>> received_power;  // of every channel
  Real<T> trace, distortion, status;
  Real<T> image_gain, image_surplus;  // as in `Corrected`
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
