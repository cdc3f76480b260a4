#include "kernels/prepare.h"

#include "kernels/absorb.h"

namespace music {

// The power of what is left of channel j, within the first i + 1 columns, once the best multiple
// of channel i is taken out. It is summed outright: 1 - |correlation|^2 would round to nothing.
template <unsigned N>
inline Lanes misfit(const float* l, unsigned i, unsigned j, const Lanes& inverse_power) {
  InnerProduct product;
  PIPELINED_FOR_AT_MOST (k, i + 1, N) {
    product.add(entry(l, k * N + i), entry(l, k * N + j));
  }
  const Complex weight{times(value(product.re), inverse_power),
                       times(value(product.im), inverse_power)};
  Sum sum(zero());
  PIPELINED_FOR_AT_MOST (k, i + 1, N) {
    const Complex fit = times(weight, entry(l, k * N + i)), x = entry(l, k * N + j);
    sum = add_power(sum, {aie::sub(x.re, fit.re), aie::sub(x.im, fit.im)});
  }
  return value(sum);
}

template <unsigned N>
void Channels<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                      MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  const float* l = copy_rows<matrix_rows(N)>(matrix_in.data(), matrix_out.data());
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  alignas(aie::vector_decl_align) float inverse_power[N * kLanes];

  for (unsigned j = 0; j < N; ++j) {
    Lanes beyond = zero(), least = splat(1e30f);
    for (unsigned i = j; i-- > 0;) {
      beyond = value(add_power(Sum(beyond), entry(l, (i + 1) * N + j)));
      least = aie::min(least, aie::add(beyond, misfit<N>(l, i, j, row(inverse_power, i))));
    }
    const Lanes total = value(add_power(Sum(beyond), entry(l, j)));
    set_row(record, at.power + j, total);
    set_row(record, at.duplicate + j,
            flag(aie::lt(least, times(total, row(record, at.duplicate_limit)))));
    set_row(inverse_power, j, inverse(aie::max(total, splat(kTinyPower))));
  }
}

inline Complex splat_entry(const float* pairs, unsigned i) {
  return {splat(pairs[2 * i]), splat(pairs[2 * i + 1])};
}

template <unsigned N>
inline void calibrate(const float* __restrict l, const float* weights, bool coupled,
                      float* __restrict f) {
  for (unsigned i = 0; i < N; ++i) {
    if (!coupled) {
      const Complex weight = splat_entry(weights, i * N + i);
      PIPELINED_FOR (k, N) {
        set_entry(f, k * N + i, times(weight, entry(l, k * N + i)));
      }
      continue;
    }
    for (unsigned k = 0; k < N; ++k) {
      Sum re(zero()), im = re;
      PIPELINED_FOR_AT_MOST (j, N - k, N) {
        const Complex w = splat_entry(weights, i * N + k + j), x = entry(l, k * N + k + j);
        re = aie::msc(aie::mac(re, w.re, x.re), w.im, x.im);
        im = aie::mac(aie::mac(im, w.re, x.im), w.im, x.re);
      }
      set_entry(f, k * N + i, {value(re), value(im)});
    }
  }
}

// The rows of F from `first` on, or their conjugates in the mirror's order, as absorb() takes them.
template <unsigned N>
inline void take_subarray(const float* __restrict f, const float* settings, unsigned first,
                          bool mirrored, float* __restrict rows) {
  constexpr Settings set{N};
  const Lanes sign = splat(mirrored ? -1.0f : 1.0f);
  for (unsigned i = 0; i < N; ++i) {
    if (i >= static_cast<unsigned>(settings[set.extent])) {
      fill_rows(column<N>(rows, i), 2 * N, zero());
      continue;
    }
    const unsigned from =
        (first + (mirrored ? static_cast<unsigned>(settings[set.mirror + i]) : i)) % N;
    PIPELINED_FOR (k, N) {
      const Complex x = entry(f, k * N + from);
      set_entry(rows, i * N + k, {x.re, times(x.im, sign)});
    }
  }
}

template <unsigned N>
void Prepare<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                     SettingsIn<N> settings, MatrixOut<N>& __restrict matrix_out,
                     RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  constexpr Settings set{N};
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  float* l = matrix_out.data();
  calibrate<N>(matrix_in.data(), settings + set.weights,
               static_cast<unsigned>(settings[set.coupled]), l);

  const auto subarrays = static_cast<unsigned>(settings[set.subarrays]);
  const auto mirrored = static_cast<unsigned>(settings[set.mirrored]);
  if (subarrays > 1 || mirrored) {
    const float* f = copy_rows<matrix_rows(N)>(l, matrix_in.data());
    fill_rows(l, matrix_rows(N), zero());
    for (unsigned term = 0; term < subarrays << mirrored; ++term) {
      take_subarray<N>(f, settings, term >> mirrored, term & mirrored, workspace);
      absorb<N>(l, workspace);
    }
  }

  for (unsigned i = 0; i < N; ++i) {
    Sum level(zero());
    PIPELINED_FOR (k, N) {
      level = add_power(level, entry(l, k * N + i));
    }
    set_row(record, at.level + i, value(level));
  }
}

}  // namespace music
