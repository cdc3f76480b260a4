#include "kernels/projector.h"

#include "kernels/lanes.h"

namespace music {

// Adds S[i][j]. The last vector is never a source's.
template <unsigned N>
inline void add_signal(InnerProduct& sum, const float* signal, unsigned i, unsigned j) {
  PIPELINED_FOR (k, N - 1) {
    sum.add(entry(signal, k * N + j), entry(signal, k * N + i));
  }
}

template <unsigned N>
void Lags<N>::run(MatrixIn<N>& __restrict signal, RecordIn<N>& __restrict record_in,
                  RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  for (unsigned m = 0; m < N; ++m) {
    InnerProduct lag;
    for (unsigned i = 0; i + m < N; ++i) add_signal<N>(lag, signal.data(), i, i + m);
    // Lag m stands for lag -m too, and lag 0 has the spectrum's 1.
    const Lanes both = splat(m ? -2.0f : -1.0f), one = splat(m ? 0.0f : 1.0f);
    set_row(record, at.lags + m, plus_product(one, value(lag.re), both));
    set_row(record, at.lags + N + m, times(value(lag.im), both));
  }
}

template <unsigned N>
void Projector<N>::run(MatrixIn<N>& __restrict signal, RecordIn<N>& __restrict record_in,
                       RowsOut<scan_rows(N)>& __restrict scan,
                       RecordOut<N>& __restrict record_out) {
  copy_rows<Record{N}.rows>(record_in.data(), record_out.data());
  for (unsigned i = 0; i < N; ++i) {
    for (unsigned j = 0; j <= i; ++j) {
      InnerProduct sum;
      add_signal<N>(sum, signal.data(), i, j);
      set_row(scan.data(), i * N + j, value(sum.re));
      if (j < i) set_row(scan.data(), j * N + i, value(sum.im));
    }
  }
  fill_rows(scan.data() + N * N * kLanes, kPoints, zero());
}

}  // namespace music
