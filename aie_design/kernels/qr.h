// Modified Gram-Schmidt on the rows of one snapshot, X = L Q, over two tiles. Only L is kept:
// L L^H is the covariance, with half its range in decibels, which is what a jammer calls for.
// Both kernels use their input buffer as a workspace.
#pragma once

#include "kernels/buffers.h"

namespace music {

template <unsigned N, unsigned T>
class QrHead {
 public:
  static constexpr unsigned kRestSize = (N - qr_head_rows(N)) * T;

  void run(In<cfloat, N * T>& __restrict scaled, In<cfloat, kLevelSize>& __restrict level,
           Out<cfloat, kRestSize>& __restrict rest, Out<cfloat, factor_size(N)>& __restrict factor);
  static void registerKernelClass() { REGISTER_FUNCTION(QrHead::run); }
};

template <unsigned N, unsigned T>
class QrTail {
 public:
  void run(In<cfloat, QrHead<N, T>::kRestSize>& __restrict rest,
           In<cfloat, factor_size(N)>& __restrict begun,
           Out<cfloat, factor_size(N)>& __restrict factor);
  static void registerKernelClass() { REGISTER_FUNCTION(QrTail::run); }
};

}  // namespace music
