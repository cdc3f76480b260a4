#pragma once

#include "kernels/buffers.h"

namespace music {

// Sorts the columns by descending power, which is the eigenvalue, and makes them unit vectors.
template <unsigned N>
class Order {
 public:
  void run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
           MatrixOut<N>& __restrict vectors, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Order::run); }
};

// Counts the sources by the CPU core's rule. `signal` has that many eigenvectors, times
// Settings::vector_scale, and then zeros; `vectors` has all of them, for the host.
template <unsigned N>
class Count {
 public:
  void run(MatrixIn<N>& __restrict vectors_in, RecordIn<N>& __restrict record_in,
           SettingsIn<N> settings, MatrixOut<N>& __restrict signal,
           RecordOut<N>& __restrict record_out, MatrixOut<N>& __restrict vectors);
  static void registerKernelClass() { REGISTER_FUNCTION(Count::run); }
};

}  // namespace music
