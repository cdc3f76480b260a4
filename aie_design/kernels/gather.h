#pragma once

#include "kernels/buffers.h"

namespace music {

// Turns eight snapshots' factors into one matrix with a snapshot in each lane; starts the record.
template <unsigned N>
class Gather {
 public:
  using Factor = In<cfloat, factor_size(N)>;

  void run(Factor& __restrict f0, Factor& __restrict f1, Factor& __restrict f2,
           Factor& __restrict f3, Factor& __restrict f4, Factor& __restrict f5,
           Factor& __restrict f6, Factor& __restrict f7, MatrixOut<N>& __restrict matrix,
           RecordOut<N>& __restrict record);
  static void registerKernelClass() { REGISTER_FUNCTION(Gather::run); }
};

}  // namespace music
