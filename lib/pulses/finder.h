// Detects the pulses in the streams of an array, and measures each one's pulse descriptor word
// (PDW), all but its bearing.
//
// The streams become short spectra. In each bin, the covariance of what lies between the pulses
// whitens them, which nulls a steady emitter only where it has power. A run of spectra in which
// something stands out is taken apart one pulse at a time, each modelled as
//
//   x(t) = signature * waveform(t),   start <= t < start + width,
//
// and subtracted. Frequencies are in cycles a sample, and times in samples.

#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace aiemusic {

using Sample = std::complex<float>;

inline constexpr int kPulseBins = 64;  // of each spectrum; they overlap by half
inline constexpr int kQuietRun = 16;   // samples, which are judged together to be quiet or not

struct PulseLimits {
  size_t num_elements = 0;
  int64_t least_window = 0;  // of samples, from which a background is learnt
  int64_t max_width = 0;     // what lasts longer is a steady emitter
  bool cautious = false;     // whether what may be a steady emitter's modulation is no pulse
};

struct FoundPulse {
  int64_t start, width;
  double freq, bandwidth, chirp_rate;
  double steering_freq;  // where its signature was measured
  double snr;            // its energy over the noise's power, after the best beam
  int32_t interferers;   // steady emitters in its covariance, beside itself
  bool coded;            // neither a tone nor a linear chirp
  bool echo;             // a weaker, later copy of a pulse that it overlaps
  bool endless;          // it outlasts the longest pulse, and this is one piece of it
  bool cut;              // it touches an end of the stream, or a bad sample
};

struct FoundPulses {
  std::vector<FoundPulse> pulses;  // in order of their starts
  // For each pulse, (num_elements, num_elements): signature signature^H / PulseSamples, plus the
  // covariance of the signature's error. A snapshot of PulseSamples samples with this covariance
  // tells as much of the bearing as the pulse does.
  std::vector<std::complex<double>> covariances;
  // For each pulse, (num_elements): the beam that hears it best, with the interferers nulled.
  std::vector<std::complex<double>> beams;

  // For each pulse, (num_elements): its amplitude and phase on each element.
  std::vector<std::complex<float>> signatures;
};

inline size_t PulseSamples(size_t num_elements) { return 16 + 2 * num_elements; }

// What is found depends on the samples and their indices alone, never on how they are fed.
class PulseFinder {
 public:
  static std::unique_ptr<PulseFinder> Make(const PulseLimits& limits);
  explicit PulseFinder(size_t size) : num_elements(size) {}
  virtual ~PulseFinder() = default;

  // The next sample has this index. With `same_tuning` the background is kept, for a stretch too
  // short to learn from.
  virtual void Restart(int64_t index, bool same_tuning) = 0;
  // These samples, which are still to be fed, were bad ones and are 0. Holes come in order.
  virtual void AddHole(int64_t start, int64_t stop) = 0;
  // `x` has a row for each element, of finite samples.
  virtual void Feed(const Sample* const* x, int64_t count) = 0;
  // Ends the stretch. Restart before feeding more.
  virtual void Flush() = 0;
  // Of a pulse's power in one bin of one spectrum, over the noise there. Set it before feeding.
  virtual void SetThreshold(double threshold) = 0;

  // Takes the pulses out of these samples, the first of which has this index. They must come in
  // order, and lie before `Settled`.
  virtual void Remove(std::complex<float>* const* x, int64_t index, int64_t count) = 0;
  virtual int64_t Settled() const = 0;

  // Since the last call: a bit for each bin in which a steady emitter was nulled, and the sample
  // from which any was. Only there are pulses removed, unless the finder is cautious.
  virtual std::pair<uint64_t, int64_t> TakeNulled() = 0;

  // No pulse still to come starts before this sample.
  virtual int64_t Undecided() const = 0;
  // A pulse depends on no sample further than this from its start.
  virtual int64_t Reach() const = 0;

  const size_t num_elements;
  FoundPulses found;  // so far; the caller takes them
};

}  // namespace aiemusic
