#pragma once

#include "kernels/buffers.h"

namespace music {

// Joins the blocks of a long snapshot: gives the triangular factor of all of them so far,
// L L^H = sum of L_b L_b^H, at the scale of the strongest. A new serial number starts a snapshot.
template <unsigned N>
class Stack {
 public:
  // The workspace of absorb(), in which the factor so far waits one row late, and then its scale.
  static constexpr unsigned kHeldSize = absorb_size(N) + kLanes;

  explicit Stack(float (&room)[kHeldSize]) : held(room) {}
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           SettingsIn<N> settings, MatrixOut<N>& __restrict matrix_out,
           RecordOut<N>& __restrict record_out);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Stack::run);
    REGISTER_PARAMETER(held);
  }

 private:
  alignas(32) float (&held)[kHeldSize];
  unsigned serial_ = 0, block_ = 0;
};

}  // namespace music
