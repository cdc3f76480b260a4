// Which of a signature's paths carry one waveform, and each such signal's own frequency.
//
// With v = A b for each vector, a path's waveform is the vectors' waveforms weighted by its b. Two
// paths are one signal's if those are coherent: as they are, at some delay, or at a small shift in
// frequency.

#if defined(AIEMUSIC_ECHOES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_ECHOES_INL_H_
#undef AIEMUSIC_ECHOES_INL_H_
#else
#define AIEMUSIC_ECHOES_INL_H_
#endif

#include <memory>

#include "music/span-inl.h"
#include "music/spectra-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Echoes {
 public:
  Echoes(const Plan& plan, const Sampling& sampling, size_t paths)
      : plan_(plan),
        criteria_(plan.criteria),
        sampling_(sampling),
        room_(paths),
        weights_(plan.size),
        purity_(paths),
        power(paths),
        constant(paths),
        signal(paths),
        centre(paths),
        offset(paths) {}

  // `errors` is the variance of the array's errors. `spectra` is read in the lanes that are
  // `heard`.
  void Run(const Signature<T>& s, Span<T>& span, Real<T> count, Real<T> errors, Spectra<T>* spectra,
           Mask<T> heard) {
    DropLeaks(s, span, errors);
    for (size_t i = 0; i < span.size; ++i) {
      power[i] = span.Moment(i, i, s.excess).re + kTiny<T> * T(1e-3);
      Complex<T> mean = Zero<T>();
      for (size_t k = 0; k < s.Columns(); ++k) mean = MulAdd(span.Amplitude(i, k), s.mean[k], mean);
      constant[i] = Norm(mean) / power[i];
      signal[i] = T(i), centre[i] = s.centres[0], offset[i] = T(0);
    }
    Real<T> noisiest = T(0);
    for (size_t k = 0; k < s.size; ++k)
      noisiest = Max(noisiest, Where(s.excess[k] > T(0), s.variance[k]));
    num_heard_ = 0;
    Mask<T> several = AllIf<T>(is_whole || s.bands > 1);
    for (size_t i = 1; i < span.size; ++i) {
      for (size_t j = 0; j < i; ++j) {
        Mask<T> open = (count > T(i)) & (signal[i] == T(i));
        const Real<T> coherence =
            Norm(span.Moment(i, j, s.excess) * InverseSqrt(power[i])) / power[j];
        Mask<T> same = coherence > T(sampling_.echo_coherence);
        // Where noise limits a close pair, each path's waveform holds some of the other's.
        const T near = T(criteria_.close_pair * plan_.beamwidth);
        const Mask<T> apart = SquaredDistance(span.frames[i].u, span.frames[j].u) > near * near;
        const Mask<T> close_kin =
            (!apart) & (errors < noisiest) &
            (Min(power[i], power[j]) > Max(power[i], power[j]) * T(criteria_.likely_coherence));
        const Mask<T> timed = heard & open & (!same) & (!close_kin) & (signal[j] == T(j));
        if (Any(timed) && spectra->length >= criteria_.least_samples) {
          Hear(s, span, *spectra, i + 1);
          same = same | (timed & AreCoherent(s, *spectra, i, j, coherence));
        }
        signal[i] = Select(open & same, signal[j], signal[i]);
      }
      several = several | ((count > T(i)) & (signal[i] == T(i)));
    }
    if (!plan_.samp_rate) return;
    for (size_t i = 0; Any(several & heard) && i < span.size; ++i) {
      if (Any(several & heard & (signal[i] == T(i)) & (count > T(i)))) {
        Hear(s, span, *spectra, i + 1);
        Tune(s, *spectra, i, several & heard);
      }
      for (size_t j = 0; j < i; ++j) {
        centre[i] = Select(signal[i] == T(j), centre[j], centre[i]);
        offset[i] = Select(signal[i] == T(j), offset[j], offset[i]);
      }
    }
  }

 private:
  // Clears the amplitudes that the array's errors could leak from a stronger signal: a jammer's
  // would outweigh a weak source's own power.
  void DropLeaks(const Signature<T>& s, Span<T>& span, Real<T> errors) const {
    for (size_t i = 0; s.Columns() > 1 && i < span.size; ++i) {
      Real<T> largest = T(0);
      for (size_t k = 0; k < s.Columns(); ++k) largest = Max(largest, Norm(span.Amplitude(i, k)));
      // Paths that are nearly dependent have amplitudes beyond a whole vector's, which cancel.
      largest = Min(largest, T(1) / plan_.size);
      for (size_t k = 0; k < s.Columns(); ++k) {
        const Real<T> own = s.bands > 1 ? Max(errors, s.variance[k]) : errors;
        const Real<T> share = Min(own * T(criteria_.chance_sigmas * criteria_.chance_sigmas),
                                  T(1 / criteria_.lone_signal));
        Complex<T>& amplitude = span.Amplitude(i, k);
        amplitude = Where(Norm(amplitude) >= largest * share, amplitude);
      }
    }
  }

  HWY_INLINE Complex<T>* Spectrum(size_t path) const {
    return &(*spectra_)[(path + 1) * kBlockSamples];
  }

  // Makes the spectra of the first `count` paths, each over the root of its power.
  void Hear(const Signature<T>& s, const Span<T>& span, const Spectra<T>& spectra, size_t count) {
    if (!spectra_) spectra_.reset(new Buffer<Complex<T>>((room_ + 1) * kBlockSamples));
    const size_t r = s.num_waveforms, step = spectra.bins / s.bands;
    for (size_t i = num_heard_; i < count; num_heard_ = ++i) {
      const Real<T> unit = InverseSqrt(power[i]);
      Real<T> gain = T(0);
      for (size_t band = 0; band < s.bands; ++band) {
        std::fill_n(&weights_[0], r, Zero<T>());
        for (size_t k = band * s.size; k < (band + 1) * s.size; ++k) {
          const Complex<T> b = span.Amplitude(i, k) * unit;
          for (size_t j = 0; j < r; ++j)
            weights_[j] = MulAdd(b, s.waveforms[k * r + j], weights_[j]);
          gain += Norm(b);
        }
        spectra.Combine(weights_, r, band * step, (band + 1) * step, Spectrum(i) + band * step);
      }
      purity_[i] = Inverse(MulAdd(gain, s.noise, T(1)));
    }
  }

  // `at_once` is their coherence as they are, over the whole snapshot.
  Mask<T> AreCoherent(const Signature<T>& s, Spectra<T>& spectra, size_t i, size_t j,
                      Real<T> at_once) {
    const size_t bins = spectra.bins;
    const Complex<T>*a = Spectrum(i), *b = Spectrum(j);
    Complex<T>* cross = *spectra_;
    Real<T> chance = kTiny<T>, peak = T(0);
    Complex<T> along = Zero<T>();
    for (size_t f = 0; f < bins; ++f) {
      cross[f] = ConjMulAdd(b[f], a[f], Zero<T>());
      chance += Norm(cross[f]), along = along + cross[f];
    }
    const Real<T> own = Max(Norm<T>(b, bins), kTiny<T>);
    Real<T> both = Max(Norm<T>(a, bins) * own, kTiny<T>);
    // Independent waveforms with so many samples in common reach `limit` at some lag only by
    // chance.
    const Real<T> samples = both / chance * T(kIndependent * spectra.length / bins);
    // Errors of the fit mix two waveforms with no delay. Where samples allow, that part is left
    // out.
    along = Where(samples > T(criteria_.least_samples), along);
    both = both - Norm(along), along = along * Inverse(own);
    for (size_t f = 0; f < bins; ++f) cross[f] = cross[f] - along * Norm(b[f]);
    spectra.fft.Run(cross, cross, 1);
    const size_t lags = spectra.length / 3;
    for (size_t lag = bins - lags; lag <= bins + lags; ++lag) {
      peak = Max(peak, Norm(cross[spectra.fft.Place(lag & (bins - 1))]));
    }
    const Real<T> tries = Min(Max(samples * T(2 * lags) / T(spectra.length), T(1)), T(2 * lags));
    // Real waveforms, such as BPSK's, have half the freedom. That is allowed for where the block is
    // the only evidence.
    const Mask<T> is_alike = at_once > T(criteria_.least_coherence);
    const Real<T> freedom = (samples - T(1)) * Select(is_alike, T(1), T(0.5));
    const Real<T> surprise = Log(tries * T(1 / criteria_.false_echo)) / Max(freedom, T(0.1));
    const Real<T> limit =
        Max(Real<T>(1) - Exp(-Min(surprise, T(20))), T(criteria_.least_coherence));
    const Real<T> pure = both * purity_[i] * purity_[j];
    // A far weaker path in the same band is likelier an echo, if a delay could make it so unlike.
    const T delay = T(plan_.samp_rate ? criteria_.echo_delay_s * plan_.samp_rate : 1) * kTurn<T>;
    const Real<T> delayed =
        Exp(-Min(s.width * (delay * delay), T(20))) * T(sampling_.echo_coherence);
    const Mask<T> weaker =
        Min(power[i], power[j]) < Max(power[i], power[j]) * T(criteria_.echo_share);
    const Real<T> likely =
        Select(weaker, Max(delayed, T(criteria_.likely_coherence)), T(sampling_.echo_coherence));
    // Two carriers within a bin are alike in a block, but drift apart in a long snapshot.
    const Mask<T> lasting = is_alike | (samples > T(criteria_.tonal_samples));
    Mask<T> coherent = lasting & (peak > pure * Min(limit, likely));
    for (size_t shift = 1; shift <= DopplerBins(spectra); ++shift) {
      const Real<T> up = Norm(Dot<T>(a + shift, b, bins - shift)),
                    down = Norm(Dot<T>(a, b + shift, bins - shift));
      coherent = coherent | ((Max(up, down) > pure * limit * T(2)) & weaker &
                             (samples > T(4 * criteria_.tonal_samples)));
    }
    return coherent;
  }

  // By how many bins motion may shift an echo. With no rate it may be by any few.
  size_t DopplerBins(const Spectra<T>& spectra) const {
    const double bins = plan_.samp_rate ? criteria_.doppler_hz / plan_.samp_rate * spectra.bins : 2;
    return std::min(bins + 0.5, 2.0);
  }

  // A signal's own frequency, and how far that lies from those at which its bands were steered.
  void Tune(const Signature<T>& s, const Spectra<T>& spectra, size_t i, Mask<T> lanes) {
    const Real<T> floor = (Inverse(purity_[i]) - T(1)) * T(1.0 / spectra.bins);
    const size_t step = spectra.bins / s.bands;
    Moments<T> moments = Moments<T>::None();
    Real<T> steered = T(0);
    for (size_t f = s.bands > 1; f < spectra.bins; ++f) {
      const Real<T> above = Max(Norm(Spectrum(i)[f]) - floor, T(0));
      spectra.Add(moments, f, above);
      steered = MulAdd(above, s.centres[f / step], steered);
    }
    lanes = lanes & (moments.sum > T(0));
    centre[i] = Select(lanes, moments.Centre(), centre[i]);
    offset[i] = Where(lanes, centre[i] - steered / moments.sum);
  }

  static constexpr double kIndependent = 0.77;  // of a block's samples, after the window

  const Plan& plan_;
  const Criteria& criteria_;
  const Sampling& sampling_;
  const size_t room_;
  std::unique_ptr<Buffer<Complex<T>>> spectra_;  // a cross-spectrum, and then each path's spectrum
  size_t num_heard_ = 0;
  Buffer<Complex<T>> weights_;
  Buffer<Real<T>> purity_;  // the share of a path's waveform that is not noise

 public:
  bool is_whole = false;  // whether the signature is the eigenvectors, which have no one frequency
  Buffer<Real<T>> power, constant;  // of each path, and the share of it that is constant
  Buffer<Real<T>> signal;           // the first path that has its waveform
  Buffer<Real<T>> centre, offset;   // in cycles a sample
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
