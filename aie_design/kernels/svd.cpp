#include "kernels/svd.h"

#include "kernels/lanes.h"

namespace music {

// The smaller of the two rotations that make p and q orthogonal. With g = p^H q and h half the
// difference of their powers, its tangent is g / (|h| + sqrt(h^2 + |g|^2)): a sum of positive
// terms, so nothing cancels as the columns converge.
template <unsigned N>
inline void rotate(const float* __restrict p, const float* __restrict q, float* __restrict new_p,
                   float* __restrict new_q) {
  InnerProduct product;
  Sum difference(zero());
  PIPELINED_FOR (i, N) {
    const Complex a = entry(p, i), b = entry(q, i);
    product.add(a, b);
    difference = aie::msc(aie::msc(add_power(difference, a), b.re, b.re), b.im, b.im);
  }
  const Complex g = product.total();
  const Lanes h = times(value(difference), splat(0.5f)), g_power = power(g);

  // The floor turns a pair of empty columns by nothing. An error in this first root only makes the
  // angle a little off, which the next sweep mends; the second keeps the rotation unitary.
  const Lanes square = aie::max(plus_product(g_power, h, h), splat(1e-36f));
  const Lanes adjacent = plus_product(aie::abs(h), square, aie::invsqrt(square));
  const Lanes shrink = inverse_root(plus_product(g_power, adjacent, adjacent));
  const Lanes signed_shrink = where(aie::lt(h, zero()), aie::neg(shrink), shrink);
  const Lanes c = times(adjacent, shrink);
  const Complex s{times(g.re, signed_shrink), times(g.im, signed_shrink)};

  PIPELINED_FOR (i, N) {
    const Complex a = entry(p, i), b = entry(q, i);
    // Each part is stored at once: the rotation and these four leave one register.
    set_row(new_p, 2 * i, value(aie::mac(aie::mac(aie::mul(c, a.re), s.re, b.re), s.im, b.im)));
    set_row(new_p, 2 * i + 1, value(aie::msc(aie::mac(aie::mul(c, a.im), s.re, b.im), s.im, b.re)));
    set_row(new_q, 2 * i, value(aie::mac(aie::msc(aie::mul(c, b.re), s.re, a.re), s.im, a.im)));
    set_row(new_q, 2 * i + 1, value(aie::msc(aie::msc(aie::mul(c, b.im), s.re, a.im), s.im, a.re)));
  }
}

template <unsigned N>
void Jacobi<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                    MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out) {
  copy_rows<Record{N}.rows>(record_in.data(), record_out.data());
  // A column crosses to the other buffer whenever it turns, so that no loop stores where it loads.
  float* const sides[2] = {matrix_in.data(), matrix_out.data()};
  bool side[N] = {};
  for (unsigned i = 0, p = p_, q = q_; i < count_; ++i, next(p, q)) {
    rotate<N>(column<N>(sides[side[p]], p), column<N>(sides[side[q]], q),
              column<N>(sides[!side[p]], p), column<N>(sides[!side[q]], q));
    side[p] = !side[p], side[q] = !side[q];
  }
  for (unsigned k = 0; k < N; ++k)
    if (!side[k]) copy_rows<2 * N>(column<N>(sides[0], k), column<N>(sides[1], k));
}

template <unsigned N>
void Residual<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                      MatrixOut<N>& __restrict matrix_out, RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  const float* w = copy_rows<matrix_rows(N)>(matrix_in.data(), matrix_out.data());

  // An overlap counts against the stronger column, and columns of mere rounding do not count.
  alignas(aie::vector_decl_align) float inverse_power[N * kLanes];
  Lanes worst = zero();
  for (unsigned q = 0; q < N; ++q) {
    set_row(inverse_power, q, aie::inv(aie::max(column_power<N>(column<N>(w, q)), splat(1e-8f))));
    for (unsigned p = 0; p < q; ++p) {
      InnerProduct product;
      PIPELINED_FOR (i, N) {
        product.add(entry(w, p * N + i), entry(w, q * N + i));
      }
      const Lanes weight = aie::min(row(inverse_power, p), row(inverse_power, q));
      worst = aie::max(worst, times(power(product.total()), times(weight, weight)));
    }
  }
  set_row(record, at.residual, worst);
}

}  // namespace music
