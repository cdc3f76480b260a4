// What Vitis compiles. By default it is the whole graph behind PLIO; -DMUSIC_GMIO puts it behind
// GMIO, and -DMUSIC_STAGE=svd (or another name from bench.h) makes one stage's test bench.
// -DMUSIC_FRONT_END=band_8x128 (or another name from front_ends.h) makes a front end.
#include "graph/bench.h"
#include "graph/front_ends.h"
#include "graph/simulate_gmio.h"

using Design = music::MusicGraph<music::kShape.search, MUSIC_ELEMENTS, MUSIC_SAMPLES>;

#if defined(MUSIC_FRONT_END)
music::Top<music::Interface::plio, music::front_ends::MUSIC_FRONT_END> music_top;
#elif defined(MUSIC_STAGE)
music::Benches<music::kShape.search, MUSIC_ELEMENTS, MUSIC_SAMPLES>::MUSIC_STAGE music_top;
#elif defined(MUSIC_GMIO)
music::Top<music::Interface::gmio, Design> music_top;
#else
music::Top<music::Interface::plio, Design> music_top;
#endif

#if defined(MUSIC_GMIO) && !defined(MUSIC_STAGE)
int main() { return music::simulate_gmio(music_top); }
#else
int main() { return music::simulate(music_top); }
#endif
