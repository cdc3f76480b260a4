#include "kernels/qr.h"

#include "kernels/samples.h"

namespace music {

// Each sum has two accumulators, since one takes a product only every second cycle.
template <unsigned T>
inline float energy(const cfloat* x) {
  Sum even(zero()), odd = even;
  PIPELINED_FOR (t, T / 8) {
    const Lanes a = parts(x + 8 * t), b = parts(x + 8 * t + 4);
    even = aie::mac(even, a, a);
    odd = aie::mac(odd, b, b);
  }
  return aie::reduce_add(aie::add(value(even), value(odd)));
}

template <unsigned T>
inline cfloat correlation(const cfloat* pivot, const cfloat* x) {
  aie::accum<caccfloat, 4> even(aie::zeros<cfloat, 4>()), odd = even;
  PIPELINED_FOR (t, T / 8) {
    even = aie::mac(even, aie::op_conj(aie::load_v<4>(pivot + 8 * t)), aie::load_v<4>(x + 8 * t));
    odd = aie::mac(odd, aie::op_conj(aie::load_v<4>(pivot + 8 * t + 4)),
                   aie::load_v<4>(x + 8 * t + 4));
  }
  return aie::reduce_add(aie::add(even.to_vector<cfloat>(), odd.to_vector<cfloat>()));
}

template <unsigned T>
inline void subtract(const cfloat* __restrict pivot, const Samples& weight,
                     const cfloat* __restrict x, cfloat* __restrict left) {
  PIPELINED_FOR (t, T / 4) {
    const aie::accum<caccfloat, 4> before(aie::load_v<4>(x + 4 * t));
    aie::store_v(left + 4 * t,
                 aie::msc(before, aie::load_v<4>(pivot + 4 * t), weight).to_vector<cfloat>());
  }
}

// Takes rows first to last - 1 out of those after them, and leaves rows from `last` on in `rest`.
// `x` starts at row `first`. A row moves to a spare place whenever it changes, so that no loop
// stores where it loads. A pivot is not normalised, which saves a pass, and its energy has a floor,
// so a dead antenna leaves zeros.
template <unsigned N, unsigned T>
inline void eliminate(cfloat* x, unsigned first, unsigned last, cfloat* factor, cfloat* rest) {
  alignas(aie::vector_decl_align) cfloat extra[T];
  cfloat *rows[N], *spare = extra;
  for (unsigned i = first; i < N; ++i) rows[i] = x + (i - first) * T;
  for (unsigned i = first; i < last; ++i) {
    const cfloat* pivot = rows[i];
    cfloat* l = factor + i * N;
    l[i] = cfloat{energy<T>(pivot), 0.0f};
    const Lanes shrink = inverse_root(aie::max(splat(l[i].real), splat(kTinyPower)));
    const Lanes shrink_twice = times(shrink, shrink);
    for (unsigned j = i + 1; j < N; ++j) {
      cfloat* other = rows[j];
      l[j] = correlation<T>(pivot, other);
      const Lanes weight = times(aie::broadcast<cfloat, 4>(l[j]).cast_to<float>(), shrink_twice);
      rows[j] = i + 1 < last ? spare : rest + (j - last) * T;
      subtract<T>(pivot, weight.cast_to<cfloat>(), other, rows[j]);
      spare = other;
    }
    for (unsigned j = 0; j < N; j += 4) set_parts(l + j, times(parts(l + j), shrink));
  }
}

template <unsigned N, unsigned T>
void QrHead<N, T>::run(In<cfloat, N * T>& __restrict scaled,
                       In<cfloat, kLevelSize>& __restrict level,
                       Out<cfloat, kRestSize>& __restrict rest,
                       Out<cfloat, factor_size(N)>& __restrict factor) {
  clear_samples<N * N>(factor.data());
  set_parts(factor.data() + N * N, parts(level.data()));
  eliminate<N, T>(scaled.data(), 0, qr_head_rows(N), factor.data(), rest.data());
}

template <unsigned N, unsigned T>
void QrTail<N, T>::run(In<cfloat, QrHead<N, T>::kRestSize>& __restrict rest,
                       In<cfloat, factor_size(N)>& __restrict begun,
                       Out<cfloat, factor_size(N)>& __restrict factor) {
  copy_samples<factor_size(N)>(begun.data(), factor.data());
  eliminate<N, T>(rest.data(), qr_head_rows(N), N, factor.data(), nullptr);
}

}  // namespace music
