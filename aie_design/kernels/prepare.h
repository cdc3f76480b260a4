// From the factor of the channels as received to that of the matrix which is decomposed.
#pragma once

#include "kernels/buffers.h"

namespace music {

// Each channel's power, and whether it is a multiple of an earlier channel.
template <unsigned N>
class Channels {
 public:
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Channels::run); }
};

// Calibrates, F = W L, and then sums the covariances of F's subarrays and of their mirror images.
// It does so on factors, which keeps the range that a jammer needs, and uses its input buffer as a
// workspace.
template <unsigned N>
class Prepare {
 public:
  explicit Prepare(float (&room)[absorb_size(N)]) : workspace(room) {}
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           SettingsIn<N> settings, MatrixOut<N>& __restrict matrix_out,
           RecordOut<N>& __restrict record_out);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Prepare::run);
    REGISTER_PARAMETER(workspace);
  }

 private:
  alignas(32) float (&workspace)[absorb_size(N)];
};

}  // namespace music
