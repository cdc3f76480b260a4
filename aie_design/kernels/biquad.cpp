#include "kernels/biquad.h"

#include "kernels/samples.h"

namespace music {

// `terms` has each stage's pole and weight. A vector holds half the antennas.
inline void filter_stage(const cfloat* __restrict x, unsigned samples, const Samples& terms,
                         unsigned stage, cfloat* __restrict state, cfloat* __restrict y) {
  Samples s[2] = {aie::load_v<4>(state), aie::load_v<4>(state + 4)};
  PIPELINED_FOR_AT_MOST (t, samples, kBandSamples) {
    UNROLLED_FOR (half, 2) {
      const aie::accum<caccfloat, 4> in(aie::load_v<4>(x + t * kAntennas + 4 * half));
      aie::store_v(y + t * kAntennas + 4 * half,
                   aie::mac(in, terms[2 * stage + 1], s[half]).to_vector<cfloat>());
      s[half] = aie::mac(in, terms[2 * stage], s[half]).to_vector<cfloat>();
    }
  }
  aie::store_v(state, s[0]);
  aie::store_v(state + 4, s[1]);
}

void Biquad::run(In<cfloat, kBlockSize>& __restrict input,
                 const float (&settings)[BiquadSettings{}.size],
                 Out<cfloat, kBlockSize>& __restrict output) {
  constexpr BiquadSettings set;
  cfloat* states = room + kBlockSize;
  if (const auto serial = static_cast<unsigned>(settings[set.serial]); serial != serial_) {
    serial_ = serial, done_ = 0;
    if (static_cast<unsigned>(settings[set.restart])) clear_samples<2 * kAntennas>(states);
  }
  const unsigned left = static_cast<unsigned>(settings[set.samples]) - done_;
  const unsigned samples = left < kBandSamples ? left : kBandSamples;
  done_ += samples;
  if (samples < kBandSamples) clear_samples<kBlockSize>(output.data());
  if (samples == 0) return;
  const Samples terms = row(settings + set.stages, 0).cast_to<cfloat>();
  filter_stage(input.data(), samples, terms, 0, states, room);
  filter_stage(room, samples, terms, 1, states + kAntennas, output.data());
}

}  // namespace music
