#pragma once

#include "front_end.h"
#include "kernels/buffers.h"

namespace music {

// One biquad on all antennas at once, as two complex stages: (z - zero) / (z - pole) is
// 1 + weight / (z - pole), with weight = pole - zero. Unlike a direct form, that keeps its poles in
// float32 when the band is narrow.
class Biquad {
 public:
  static constexpr unsigned kBlockSize = kBandSamples * kAntennas;
  static constexpr unsigned kRoomSize =
      kBlockSize + 2 * kAntennas;  // between the stages; their states

  explicit Biquad(cfloat (&own)[kRoomSize]) : room(own) {}
  void run(In<cfloat, kBlockSize>& __restrict input, const float (&settings)[BiquadSettings{}.size],
           Out<cfloat, kBlockSize>& __restrict output);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Biquad::run);
    REGISTER_PARAMETER(room);
  }

 private:
  alignas(32) cfloat (&room)[kRoomSize];
  unsigned serial_ = 0, done_ = 0;
};

}  // namespace music
