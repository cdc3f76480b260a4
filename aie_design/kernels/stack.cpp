#include "kernels/stack.h"

#include "kernels/absorb.h"

namespace music {

// common / scale for two powers of two, from their exponents; 0 where the block is empty.
inline Lanes rescaling(const Lanes& common, const Lanes& scale) {
  const auto drop = aie::sub(scale.cast_to<int32>(), common.cast_to<int32>());
  const auto bits =
      aie::max(aie::sub(splat(1.0f).cast_to<int32>(), drop), aie::zeros<int32, kLanes>());
  return where(is_set(scale) & is_set(common), bits.cast_to<float>(), zero());
}

template <unsigned N>
void Stack<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                   SettingsIn<N> settings, MatrixOut<N>& __restrict matrix_out,
                   RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  constexpr Settings set{N};
  constexpr unsigned kRows = matrix_rows(N);
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  set_row(record, at.serial, splat(settings[set.serial]));
  set_row(record, at.duplicate_limit, splat(settings[set.duplicate_limit]));
  const auto serial = static_cast<unsigned>(settings[set.serial]);
  if (serial != serial_) serial_ = serial, block_ = 0;

  float* l = matrix_out.data();
  if (block_ == 0) {
    copy_rows<kRows>(matrix_in.data(), l);
  } else {
    // The lesser scale that is not 0, so that -1 for a block that was not finite stays.
    const Lanes before = row(held + absorb_size(N), 0), now = row(record, at.scale);
    const Lanes common = where(is_set(aie::abs(before)) & is_set(aie::abs(now)),
                               aie::min(before, now), aie::add(before, now));
    set_row(record, at.scale, common);
    const Lanes for_held = rescaling(common, before), for_new = rescaling(common, now);
    scale_rows<kRows>(matrix_in.data(), for_new, l);
    for (unsigned i = 0; i < N; ++i)
      scale_rows<2 * N>(column<N>(held, i + 1), for_held, column<N>(held, i));
    absorb<N>(l, held);
  }
  if (++block_ >= static_cast<unsigned>(settings[set.blocks])) {
    block_ = 0;
    return;
  }
  PIPELINED_FOR (i, N * N) {
    set_entry(column<N>(held, 1 + i % N), i / N, entry(l, i));
  }
  set_row(held + absorb_size(N), 0, row(record, at.scale));
}

}  // namespace music
