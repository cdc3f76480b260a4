// Second looks at a snapshot's samples: focusing of wide signals, and the receiver's own ghosts.
// `dsp/looks/plain` is the same in NumPy, and `dsp/looks/limits.py` explains each limit.

#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace aiemusic::looks {

using Sample = std::complex<float>;
using Vector = std::array<double, 3>;

// clang-format off
#define AIEMUSIC_LOOK_LIMITS(X)                                                                  \
  X(narrow_edge) X(ridge) X(scan_sigmas) X(scan_share) X(least_visible) X(path_sigmas)           \
  X(gain_advantage) X(clear_share) X(gain_share) X(cleared_leak) X(settled) X(timed_samples)     \
  X(ghost_share) X(ghost_explains) X(proper_share) X(tonal_lag) X(weaker_share)                  \
  X(constant_share) X(half_power) X(harmonic_share) X(rail_ties) X(rail_near) X(blanked_share)   \
  X(blanked_delay) X(noise_spread) X(slow_correlation) X(narrow_lag) X(narrow_rows) X(rounding)  \
  X(narrow_valid) X(narrow_step) X(cut_share)
// clang-format on

struct Limits {
#define AIEMUSIC_DECLARE(name) float name;
  AIEMUSIC_LOOK_LIMITS(AIEMUSIC_DECLARE)
#undef AIEMUSIC_DECLARE
};

// The live channels' antennas. All vectors have an entry a live channel, unless they say otherwise.
struct Antennas {
  size_t num_elements;
  std::vector<size_t> channels;
  std::vector<Vector> positions;  // in wavelengths at the carrier, about their centre
  std::vector<std::complex<double>> gains;
  std::vector<double> skews;      // samples by which each is late
  std::vector<Vector> axes;       // the directions along which a flat array sees; none if not flat
  size_t dims;                    // of the search: 2 with elevation
  double aperture;                // in wavelengths
  double band;                    // the sample rate over the carrier
  std::vector<Vector> grid;       // where a new path may start; the second half is minus the first
  std::vector<float> preference;  // a weight for each of those
  bool fits_anything;             // whether an arbitrary response may pass for a direction
  Limits limits;
};

// (batch, num_elements, num_samples). Results follow the order of `rows`.
struct Snapshots {
  const Sample* x;
  size_t num_samples;
  const int64_t* rows;
  size_t count;
};

// One direction of the wideband fit. Those not found stay zero.
struct Path {
  float u[3];
  float power_db;   // at one element
  float evidence;   // the energy that it explained, over what was then left in one dimension
  float variance;   // of u along the first direction searched
  float centre;     // of its spectrum, in cycles a sample
  float width;      // the same, RMS
  float coherence;  // with a stronger path, at the best lag
};

struct Focusing {
  size_t guard;           // samples cropped at each end
  float ramp;             // samples that fade at each end
  float edge;             // the share of the sample rate that fades at each edge of the band
  float leak;             // a path beside another must explain this share of the snapshot
  size_t max_paths;       // 0 only takes the skews out
  bool careful;           // whether to look on for paths beneath that leak
  Sample* y;              // (count, num_elements, num_samples - 2 guard)
  Path* paths;            // (count, max_paths)
  double* channel_power;  // (count, num_elements), as received
  bool* at_edge;          // (count,): whether most of the power lay at the edge of the band
};

void Focus(const Antennas& antennas, const Snapshots& in, const Focusing& out);

// What a pass made of each snapshot: `Result`'s arrays.
struct Bearings {
  size_t max_sources;
  const float *azimuth_deg, *elevation_deg, *power_db;
  const uint32_t* source_status;
  const int32_t* num_sources;
  const double *eigenvalues, *channel_power;
  const uint32_t* status;
  uint32_t echo, poor_fit;  // those flags
};

enum Reason : uint8_t { kRails = 1, kImage = 2, kConstant = 4, kNarrow = 8, kMisfit = 16 };

// For each of `in.count` snapshots, why it deserves `Examine`. Reads few of the samples.
void Glance(const Antennas& antennas, const Snapshots& in, const Bearings& found, uint8_t* reasons);

struct Finding {
  float clipped;     // the share of the I and Q values that lie on a rail
  int32_t step;      // samples between independent ones of the noise
  uint8_t no_q;      // some channel has none
  uint8_t mended;    // `y` holds the snapshot without its clipping and images
  uint8_t constant;  // a part of it is
  uint8_t real;      // a signal is its own conjugate, so that its image looks like an echo
  uint8_t tonal;     // an image was that of a tone, so a real tone could have passed for it
};

// `reasons` and `findings` have an entry for each of `in.rows`, and `y` a snapshot.
void Examine(const Antennas& antennas, const Snapshots& in, const uint8_t* reasons,
             Finding* findings, Sample* y);

// y = x less its mean, for `count` rows of `num_samples`.
void RemoveMeans(const Sample* x, size_t count, size_t num_samples, Sample* y);

}  // namespace aiemusic::looks
