// The estimator's way in for integers: a covariance, and then its triangular factor.
#pragma once

#include "front_end.h"
#include "kernels/buffers.h"

namespace music {

// R = sum of x x^H over a block, exact in 48 bits and then rounded once. It is laid out as the
// gather takes a factor, but row after row.
template <unsigned T>
class Correlate {
 public:
  void run(In<cint16, kAntennas * T>& __restrict block,
           Out<cfloat, factor_size(kAntennas)>& __restrict covariance);
  static void registerKernelClass() { REGISTER_FUNCTION(Correlate::run); }
};

// L with L L^H = R + kLoading trace(R), from the lower triangle of R, row after row. A channel of
// zeros stays so, and a matrix of zeros gets the scale 0.
template <unsigned N>
class Cholesky {
 public:
  void run(MatrixIn<N>& __restrict covariance, RecordIn<N>& __restrict record_in,
           MatrixOut<N>& __restrict factor, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Cholesky::run); }
};

}  // namespace music
