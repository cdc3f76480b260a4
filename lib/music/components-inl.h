// The spectra of the unmixed components, and which of them belong together.
//
// A signal whose echoes are delayed, or which is wide, has several components. They share a
// spectrum, and their cross-spectrum turns evenly from bin to bin, whatever the delay. That of
// independent signals jumps about. Those that share too much of a spectrum to be parted are kept
// together too.

#if defined(AIEMUSIC_COMPONENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_COMPONENTS_INL_H_
#undef AIEMUSIC_COMPONENTS_INL_H_
#else
#define AIEMUSIC_COMPONENTS_INL_H_
#endif

#include "music/unmix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Components {
 public:
  static constexpr size_t kSubbands = Unmixer<T>::kSubbands;

  Components(const Plan& plan, size_t room)
      : criteria_(plan.criteria),
        unmixed_(room * kBlockSamples / kSubbands),
        traces_(room * kBlockSamples / kSubbands),
        last_(room),
        pairs_(Row(room)),
        subband_powers_(2 * room * kSubbands),
        moments(room) {}

  // Puts the components in place of the spectra's rows. `noise` is each one's share of noise.
  void Take(const Spectra<T>& spectra, const Complex<T>* unmixing, const Real<T>* noise, size_t r) {
    r_ = r, length_ = T(spectra.length);
    const size_t step = spectra.bins / kSubbands;
    for (size_t i = 0; i < r; ++i)
      moments[i] = Moments<T>::None(), last_[i] = {Zero<T>(), T(0), T(0)};
    for (size_t at = 0; at < Row(r); ++at) pairs_[at] = {Zero<T>(), T(0), T(0), T(0)};
    for (size_t s = 0; s < kSubbands; ++s) {
      for (size_t i = 0; unmixing && i < r; ++i) {
        spectra.Combine(unmixing + i * r, r, s * step, (s + 1) * step, unmixed_ + i * step);
      }
      for (size_t at = 0; unmixing && at < step; ++at) {
        Complex<T>* column = spectra.Bin(s * step + at);
        for (size_t i = 0; i < r; ++i) column[i * spectra.bins] = unmixed_[i * step + at];
      }
      for (size_t i = 0; i < r; ++i) Trace(spectra, s, i, noise[i]);
      for (size_t i = 1; unmixing && i < r; ++i) {
        for (size_t j = 0; j < i; ++j) Compare(i, j, step);
      }
    }
  }

  // Whether component i and an earlier j are one signal's, or cannot be parted. `likeness` is the
  // squared cosine of their signatures.
  Mask<T> AreLinked(size_t i, size_t j, Real<T> likeness) const {
    const Pair& pair = pairs_[Row(i) + j];
    const Real<T> both = moments[i].sum * moments[j].sum, overlap = pair.overlap * pair.overlap;
    Real<T> coarse = T(0);
    for (size_t s = 0; s < kSubbands; ++s) coarse += Sqrt(Signal(s, i) * Signal(s, j));
    // Independent signals give `turn` about the variance `chance`, and one signal nearly `even`.
    const Real<T> turn = Norm(pair.turn), even = pair.even * pair.even;
    const Mask<T> dependent = turn > pair.chance * T(criteria_.dependence);
    const Mask<T> independent =
        (even > pair.chance * T(criteria_.independence)) & (turn < even * T(criteria_.uneven_turn));
    const Mask<T> parted = independent & (coarse * coarse < both * T(criteria_.same_spectrum));
    const Mask<T> alike = likeness > T(criteria_.same_signature);
    const Real<T> least = Select(alike, T(criteria_.least_overlap), T(criteria_.shared_spectrum));
    // Signatures that nearly coincide are one signal's, or one is mostly the other's leak.
    return dependent | (likeness > T(criteria_.alias_coherence)) |
           ((overlap > both * least) & !parted);
  }

  // The variance with which j's signature is mistaken for part of i's (Pham and Cardoso, 2001).
  Real<T> Leak(size_t i, size_t j) const {
    Real<T> j_over_i = T(0), i_over_j = T(0);
    for (size_t s = 0; s < kSubbands; ++s) {
      const Real<T> ratio = Power(s, j) / Power(s, i);
      j_over_i += ratio * (T(1) / kSubbands), i_over_j += Inverse(ratio) * (T(1) / kSubbands);
    }
    return j_over_i / (Max(MulAdd(j_over_i, i_over_j, T(-1)), T(0.3)) * length_);
  }

 private:
  struct Bin {
    Complex<T> value;
    Real<T> power, amplitude;  // the second is of what stands above the noise
  };

  // Of a component at one bin: its product with the conjugate of the bin before, the squared size
  // of that, and its size above the noise; and the bin's own amplitude.
  struct Point {
    Complex<T> turn;
    Real<T> chance, even, amplitude;
  };
  struct Pair {
    Complex<T> turn;
    Real<T> chance, even, overlap;
  };

  HWY_INLINE Real<T>& Power(size_t s, size_t i) const {
    return subband_powers_[2 * (i * kSubbands + s)];
  }
  HWY_INLINE Real<T>& Signal(size_t s, size_t i) const { return (&Power(s, i))[1]; }

  HWY_INLINE void Trace(const Spectra<T>& spectra, size_t s, size_t i, Real<T> noise) {
    const size_t step = spectra.bins / kSubbands;
    const Real<T> floor = noise * T(1.0 / spectra.bins);
    Moments<T> sums = moments[i];
    Bin last = last_[i];
    const Real<T> before = sums.sum;
    Real<T> all = T(criteria_.subband_load / kSubbands);
    for (size_t at = 0, f = s * step; at < step; ++at, ++f) {
      Complex<T> value = spectra.Bin(f)[i * spectra.bins];
      const Real<T> power = Norm(value), above = Max(power - floor, T(1e-12));
      const Real<T> amplitude = above * InverseSqrt(above);
      spectra.Add(sums, f, above), all += power;
      traces_[i * step + at] = {ConjMulAdd(last.value, value, Zero<T>()), power * last.power,
                                amplitude * last.amplitude, amplitude};
      last = {value, power, amplitude};
    }
    moments[i] = sums, last_[i] = last;
    Power(s, i) = all, Signal(s, i) = Max(sums.sum - before, T(0));
  }

  HWY_INLINE void Compare(size_t i, size_t j, size_t step) {
    Pair pair = pairs_[Row(i) + j];
    const Point *a = traces_ + i * step, *b = traces_ + j * step;
    for (size_t at = 0; at < step; ++at) {
      pair.turn = ConjMulAdd(a[at].turn, b[at].turn, pair.turn);
      pair.chance = MulAdd(a[at].chance, b[at].chance, pair.chance);
      pair.even = MulAdd(a[at].even, b[at].even, pair.even);
      pair.overlap = MulAdd(a[at].amplitude, b[at].amplitude, pair.overlap);
    }
    pairs_[Row(i) + j] = pair;
  }

  const Criteria& criteria_;
  size_t r_ = 0;
  T length_ = 0;
  Buffer<Complex<T>> unmixed_;  // of one sub-band
  Buffer<Point> traces_;        // of the same
  Buffer<Bin> last_;
  Buffer<Pair> pairs_;
  Buffer<Real<T>> subband_powers_;

 public:
  Buffer<Moments<T>> moments;  // of what stands above each component's noise
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
