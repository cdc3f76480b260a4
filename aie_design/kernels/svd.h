// One-sided Jacobi on the columns of L. Once they are orthogonal they are the covariance's
// eigenvectors, each times the root of its eigenvalue, so no second matrix is accumulated.
#pragma once

#include "kernels/buffers.h"

namespace music {

// Applies `count` rotations, going on from number `first` of the row-cyclic order. It uses its
// input buffer as a workspace.
template <unsigned N>
class Jacobi {
 public:
  Jacobi(unsigned first, unsigned count) : count_(count) {
    for (unsigned i = 0; i < first; ++i) next(p_, q_);
  }
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Jacobi::run); }

 private:
  static void next(unsigned& p, unsigned& q) {
    if (++q < N) return;
    p = p + 2 < N ? p + 1 : 0;
    q = p + 1;
  }

  unsigned count_, p_ = 0, q_ = 1;
};

// Measures how far from orthogonal the sweeps have left the columns.
template <unsigned N>
class Residual {
 public:
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Residual::run); }
};

}  // namespace music
