// The band filter: a row of tiles with a biquad each.
#pragma once

#include "graph/stages.h"
#include "kernels/biquad.h"

namespace music {

class BandGraph : public Stage<1, 1, kBiquads> {
 public:
  BandGraph() {
    const Placer placer(kIntegerShape);
    for (unsigned i = 0; i < kBiquads; ++i) {
      biquad[i] = adf::kernel::create_object<Biquad>(std::vector<cfloat>(Biquad::kRoomSize));
      placer.at(biquad[i], "biquad", i, 0);
      give(i, biquad[i], 1);
      if (i) join(biquad[i - 1], biquad[i], 1);
    }
    enclose(biquad[0], biquad[kBiquads - 1]);
  }

  static const char* input_name(unsigned) { return "wide"; }
  static const char* output_name(unsigned) { return "filtered"; }

  adf::kernel biquad[kBiquads];
};

}  // namespace music
