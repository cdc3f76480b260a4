#include "kernels/minima.h"

#include "kernels/dips.h"

namespace music {

inline constexpr unsigned kKeysAtOnce = 4;  // as many as the registers can keep in order

// Writes the kKeysAtOnce least keys above `last`, in order.
inline void next_keys(const float* keys, const Lanes& last, float* found) {
  const Lanes nowhere = splat(kNoKey);
  Lanes least[kKeysAtOnce] = {nowhere, nowhere, nowhere, nowhere};
  PIPELINED_FOR (i, kPoints / 2) {
    Lanes key = row(keys, i);
    key = where(aie::lt(last, key), key, nowhere);
    UNROLLED_FOR (k, kKeysAtOnce - 1) {
      const Lanes loser = aie::max(least[k], key);
      least[k] = aie::min(least[k], key);
      key = loser;
    }
    least[kKeysAtOnce - 1] = aie::min(least[kKeysAtOnce - 1], key);
  }
  for (unsigned k = 0; k < kKeysAtOnce; ++k) set_row(found, k, least[k]);
}

// Each lane has a point of its own, so the scalar unit fetches the depths.
inline Lanes position_of(const Lanes& key, const float* dips) {
  unsigned points[kLanes];
  UNROLLED_FOR (lane, kLanes) {
    points[lane] = key.cast_to<int32>().get(lane) & (kPoints - 1);
  }
  Lanes point = zero(), before = point, here = point, after = point;
  PIPELINED_FOR (lane, kLanes) {
    point.set(static_cast<float>(points[lane]), lane);
    const float* depth = dips + (Dips::depths + points[lane]) * kLanes + lane;
    before.set(*(depth - kLanes), lane);
    here.set(*depth, lane);
    after.set(*(depth + kLanes), lane);
  }
  const Lanes bend = aie::add(aie::sub(before, here), aie::sub(after, here));
  const Lanes lean = times(aie::sub(before, after), splat(0.5f));
  const Lanes position = plus_product(point, lean, aie::inv(aie::max(bend, splat(kTinyPower))));
  return where(aie::lt(key, splat(kNoKey)), position, splat(kNoMinimum));
}

template <unsigned N>
void Minima<N>::run(RowsIn<Dips::rows>& __restrict dips, RecordIn<N>& __restrict record_in,
                    RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  float* found = copy_rows<at.rows>(record_in.data(), record_out.data()) + at.position * kLanes;
  for (unsigned k = 0; k < listed_minima(N); k += kKeysAtOnce)
    next_keys(dips.data() + Dips::keys * kLanes, k ? row(found, k - 1) : zero(),
              found + k * kLanes);
  for (unsigned k = 0; k < listed_minima(N); ++k)
    set_row(found, k, position_of(row(found, k), dips.data()));
}

}  // namespace music
