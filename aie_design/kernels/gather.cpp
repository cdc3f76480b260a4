#include "kernels/gather.h"

#include "kernels/lanes.h"

namespace music {

template <unsigned N>
void Gather<N>::run(Factor& __restrict f0, Factor& __restrict f1, Factor& __restrict f2,
                    Factor& __restrict f3, Factor& __restrict f4, Factor& __restrict f5,
                    Factor& __restrict f6, Factor& __restrict f7, MatrixOut<N>& __restrict matrix,
                    RecordOut<N>& __restrict record) {
  constexpr Record at{N};
  const cfloat* const factors[kLanes] = {f0.data(), f1.data(), f2.data(), f3.data(),
                                         f4.data(), f5.data(), f6.data(), f7.data()};
  const auto gather = [&](unsigned offset, float* rows) {
    transpose([&](unsigned lane) { return reinterpret_cast<const float*>(factors[lane] + offset); },
              [&](unsigned i) { return rows + i * kLanes; });
  };
  for (unsigned i = 0; i < N * N; i += 4) gather(i, matrix.data() + 2 * i * kLanes);

  static_assert(at.scale == 0);
  gather(N * N, record.data());
  fill_rows(record.data() + kLanes, at.rows - 1, zero());
}

}  // namespace music
