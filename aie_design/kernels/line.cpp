#include "kernels/line.h"

#include "kernels/dips.h"
#include "kernels/phasor.h"

namespace music {

// A point and its mirror share their products.
template <unsigned N>
void Period<N>::run(RecordIn<N>& __restrict record_in, RankingIn ranking,
                    RowsOut<Dips::rows>& __restrict dips, RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  constexpr unsigned kHalf = kPoints / 2, kPart = N < kLanes ? N : kLanes;
  const float* lags = copy_rows<at.rows>(record_in.data(), record_out.data()) + at.lags * kLanes;
  float* depths = dips.data() + Dips::depths * kLanes;
  const Lanes none = zero();
  PIPELINED_FOR (i, kHalf) {
    Sum even(none), odd(none);
    UNROLLED_FOR (part, N / kPart) {
      const auto cosines = aie::load_v<kPart>(table + 2 * N * i + part * kPart);
      const auto sines = aie::load_v<kPart>(table + 2 * N * i + N + part * kPart);
      UNROLLED_FOR (m, kPart) {
        even = aie::mac(even, cosines[m], row(lags, part * kPart + m));
        odd = aie::mac(odd, sines[m], row(lags, N + part * kPart + m));
      }
    }
    set_row(depths, kHalf + i, aie::add(value(even), value(odd)));
    set_row(depths, kHalf - 1 - i, aie::sub(value(even), value(odd)));
  }
  mark_dips(dips.data(), ranking);
}

// Re sum c[m] z^m, for c as the record holds its lags.
template <unsigned N>
inline Lanes evaluate(const float* lags, const Complex& z) {
  Complex sum{row(lags, N - 1), row(lags, 2 * N - 1)};
  PIPELINED_FOR (i, N - 1) {
    const unsigned m = N - 2 - i;
    sum = {value(aie::msc(aie::mac(Sum(row(lags, m)), sum.re, z.re), sum.im, z.im)),
           value(aie::mac(aie::mac(Sum(row(lags, N + m)), sum.re, z.im), sum.im, z.re))};
  }
  return sum.re;
}

template <unsigned N>
void Refine<N>::run(RecordIn<N>& __restrict record_in, RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());

  // The first derivative's lags, then the second's times 2 pi: their ratio is then in turns.
  alignas(aie::vector_decl_align) float first[2 * N * kLanes], second[2 * N * kLanes];
  Lanes m = zero();
  for (unsigned i = 0; i < N; ++i) {
    const Lanes re = row(record, at.lags + i), im = row(record, at.lags + N + i);
    const Lanes bend = times(times(m, m), splat(-6.28318531f));
    set_row(first, i, aie::neg(times(im, m)));
    set_row(first, N + i, times(re, m));
    set_row(second, i, times(re, bend));
    set_row(second, N + i, times(im, bend));
    m = aie::add(m, splat(1.0f));
  }

  for (unsigned k = 0; k < N - 1; ++k) {
    const Lanes start = row(record, at.position + k), first_point = splat(0.5f / kPoints - 0.5f);
    // Each step may go less far than the one before, so that a bad one cannot cycle.
    Lanes x = plus_product(first_point, start, splat(1.0f / kPoints)),
          reach = splat(0.5f / kPoints);
    for (unsigned i = 0; i < kNewtonSteps; ++i) {
      const Complex z = phasor(x);
      // Where the curve bends down, the floor makes this a full step downhill.
      const Lanes curvature = aie::max(evaluate<N>(second, z), splat(1e-12f));
      const Lanes step = times(evaluate<N>(first, z), aie::inv(curvature));
      x = aie::sub(x, aie::min(aie::max(step, aie::neg(reach)), reach));
      reach = times(reach, splat(0.7f));
    }
    const Lanes position = times(aie::sub(x, first_point), whole<kPoints>());
    set_row(record, at.position + k, where(aie::lt(splat(kNoMinimum), start), position, start));
  }
}

// Here directions fill the lanes, so that each snapshot's spectrum comes out in one piece.
template <unsigned N>
void Spectrum<N>::run(RecordIn<N>& __restrict record_in, const float (&turns)[kPoints / 2],
                      RecordOut<N>& __restrict record_out, RowsOut<kPoints>& __restrict spectrum) {
  constexpr Record at{N};
  constexpr unsigned kHalf = kPoints / 2 / kLanes;  // in vectors
  const float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  if (const auto serial = static_cast<int>(record[at.serial * kLanes]); serial != serial_) {
    serial_ = serial;
    for (unsigned i = 0; i < kHalf; ++i) {
      for (unsigned m = 0; m < N; ++m) {
        const Complex z = phasor(wrap_turns(times(row(turns, i), splat(static_cast<float>(m)))));
        set_row(table, 2 * N * i + m, z.re);
        set_row(table, 2 * N * i + N + m, aie::neg(z.im));
      }
    }
  }
  const Lanes low = zero(), high = splat(1.0f);
  const auto clamped = [&](const Lanes& x) { return aie::min(aie::max(x, low), high); };
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    float* bins = spectrum.data() + lane * kPoints;
    PIPELINED_FOR (i, kHalf) {
      Sum even(low), odd(low);
      UNROLLED_FOR (m, N) {
        even = aie::mac(even, row(record, at.lags + m)[lane], row(table, 2 * N * i + m));
        odd = aie::mac(odd, row(record, at.lags + N + m)[lane], row(table, 2 * N * i + N + m));
      }
      set_row(bins, kHalf + i, clamped(aie::add(value(even), value(odd))));
      set_row(bins, kHalf - 1 - i, aie::reverse(clamped(aie::sub(value(even), value(odd)))));
    }
  }
}

}  // namespace music
