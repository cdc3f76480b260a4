// The shapes of the estimator that the emulator carries.
#include "emulation/design.h"
#include "emulation/kernels.h"
#include "graph/music_graph.h"

namespace music {

Catalogue estimator_designs() {
  return {{"line_4x128", EmulatedDesign::of<MusicGraph<Search::line, 4, 128>>},
          {"line_8x128", EmulatedDesign::of<MusicGraph<Search::line, 8, 128>>},
          {"line_16x128", EmulatedDesign::of<MusicGraph<Search::line, 16, 128>>},
          {"table_4x128", EmulatedDesign::of<MusicGraph<Search::table, 4, 128>>},
          {"table_8x128", EmulatedDesign::of<MusicGraph<Search::table, 8, 128>>},
          {"table_16x128", EmulatedDesign::of<MusicGraph<Search::table, 16, 128>>}};
}

}  // namespace music
