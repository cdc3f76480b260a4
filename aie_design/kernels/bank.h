// One antenna's polyphase filter bank, over four tiles: Y[k] = sum over n of
// exp(-2 pi j k n / 64) sum over t of h[64 t + n] x[64 (frame - 7 + t) + n].
//
// A frame is eight vectors, with neighbouring samples in the lanes. The FFT is Pease's: each of its
// six passes pairs vector i with i + 4. The first three then zip their lanes, after which the lanes
// hold bins and never meet again.
#pragma once

#include "front_end.h"
#include "kernels/buffers.h"

namespace music {

inline constexpr unsigned kCallSamples = kFramesPerCall * kSubbands;
inline constexpr unsigned kCallRows = 2 * kCallSamples / kLanes;  // [frame][vector][re, im]
inline constexpr unsigned kGroupRows = kCallRows / kGroups;       // [frame][re, im]
// Bits that a filtered sample loses, so that a float holds it exactly.
inline constexpr int kFoldShift = 9;
// A pass's twiddles are [butterfly][re, im][lane].
inline constexpr unsigned kTwiddlesSize = kSubbands;

// The filter, in 16 bits.
class Fold {
 public:
  static constexpr unsigned kTapsSize = 2 * kTapsPerSubband * kSubbands;  // each twice: for I and Q
  static constexpr unsigned kPastSize = (kTapsPerSubband - 1) * kSubbands;

  // `room` has the last call's end, and then this one's start.
  Fold(int16 (&weights)[kTapsSize], cint16 (&room)[2 * kPastSize]) : taps(weights), seam(room) {}
  void run(In<cint16, kCallSamples>& __restrict samples,
           Out<int32, 2 * kCallSamples>& __restrict folded);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Fold::run);
    REGISTER_PARAMETER(taps);
    REGISTER_PARAMETER(seam);
  }

 private:
  alignas(32) int16 (&taps)[kTapsSize];
  alignas(32) cint16 (&seam)[2 * kPastSize];
};

// Makes floats, and does the first pass.
class FftFirst {
 public:
  explicit FftFirst(float (&table)[kTwiddlesSize]) : twiddles(table) {}
  void run(In<int32, 2 * kCallSamples>& __restrict folded, RowsOut<kCallRows>& __restrict frames);
  static void registerKernelClass() {
    REGISTER_FUNCTION(FftFirst::run);
    REGISTER_PARAMETER(twiddles);
  }

 private:
  alignas(32) float (&twiddles)[kTwiddlesSize];
};

// The second and third passes.
class FftMiddle {
 public:
  FftMiddle(float (&table)[2 * kTwiddlesSize], float (&room)[kCallRows * kLanes])
      : twiddles(table), between(room) {}
  void run(RowsIn<kCallRows>& __restrict frames_in, RowsOut<kCallRows>& __restrict frames_out);
  static void registerKernelClass() {
    REGISTER_FUNCTION(FftMiddle::run);
    REGISTER_PARAMETER(twiddles);
    REGISTER_PARAMETER(between);
  }

 private:
  alignas(32) float (&twiddles)[2 * kTwiddlesSize];
  alignas(32) float (&between)[kCallRows * kLanes];
};

// The last three passes, with an output for each group of sub-bands. It uses its input buffer as a
// workspace.
class FftLast {
 public:
  using Group = RowsOut<kGroupRows>;

  FftLast(float (&table)[2 * kTwiddlesSize], float (&room)[kCallRows * kLanes])
      : twiddles(table), between(room) {}
  void run(RowsIn<kCallRows>& __restrict frames, Group& __restrict g0, Group& __restrict g1,
           Group& __restrict g2, Group& __restrict g3, Group& __restrict g4, Group& __restrict g5,
           Group& __restrict g6, Group& __restrict g7);
  static void registerKernelClass() {
    REGISTER_FUNCTION(FftLast::run);
    REGISTER_PARAMETER(twiddles);
    REGISTER_PARAMETER(between);
  }

 private:
  alignas(32) float (&twiddles)[2 * kTwiddlesSize];
  alignas(32) float (&between)[kCallRows * kLanes];
};

}  // namespace music
