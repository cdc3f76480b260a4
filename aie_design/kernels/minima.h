#pragma once

#include "kernels/buffers.h"

namespace music {

// Lists the best local minima of a null spectrum, by their keys. Each is
// placed between the points by the parabola through its own and its neighbours' depths.
template <unsigned N>
class Minima {
 public:
  void run(RowsIn<Dips::rows>& __restrict dips, RecordIn<N>& __restrict record_in,
           RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Minima::run); }
};

}  // namespace music
