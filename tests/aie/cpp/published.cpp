// Kernels that make the same operations, in the same loops, as some whose cycles AMD has published.
// Prints for each: its name, the published cycles and the model's.
#include <aie_api/aie.hpp>
#include <cstdio>
#include <string>
#include <vector>

#include "kernels/lanes.h"

namespace {

using namespace music;

struct alignas(32) Row {
  float lanes[kLanes];
};
std::vector<Row> memory(4096);
float* const in = memory[0].lanes;
float* const out = memory[2048].lanes;

template <class Kernel>
void report(const std::string& name, double published_cycles, Kernel kernel) {
  emu::Meter meter(nullptr);
  emu::core.meter = &meter;
  kernel();
  emu::core = {};
  std::printf("%s: %.0f %d\n", name.c_str(), published_cycles, meter.finish().cycles);
}

// Eight outputs of a biquad, as a matrix times four states and eight inputs, summed in `Ways`
// accumulators. The Vitis tutorial on IIR filters has one in part 2a, and two in part 2b.
template <unsigned Ways>
void biquad_step(Lanes& state, unsigned step) {
  const Lanes x = row(in, 12 + step);
  Sum sums[Ways];
  for (Sum& sum : sums) sum = Sum(zero());
  for (unsigned term = 0; term < 12; term += Ways) {
    Lanes columns[Ways];
    for (unsigned i = 0; i < Ways; ++i) columns[i] = row(in, term + i);
    for (unsigned i = 0, k = term; i < Ways; ++i, ++k)
      sums[i] = aie::mac(sums[i], k < 4 ? state[4 + k] : x[k - 4], columns[i]);
  }
  const Lanes y = Ways == 1 ? value(sums[0]) : aie::add(value(sums[0]), value(sums[Ways - 1]));
  const float older = y.get(6), newer = y.get(7);
  state = x;
  state.set(older, 4);
  state.set(newer, 5);
  set_row(out, step, y);
}

// Modified Gram-Schmidt as the Vitis solver library arranges it: a column loses each earlier one
// in place, and is then normalised into a second buffer. Folded, it is as quick as a compiler could
// make it, and as our own kernels are written: the conjugate and the subtraction are part of the
// products, and the update does not wait for memory.
template <class T, bool Folded>
void gram_schmidt(unsigned rows, unsigned columns) {
  constexpr unsigned kWidth = kRowBytes / sizeof(T);
  const unsigned length = rows / kWidth;
  T *a = reinterpret_cast<T*>(in), *q = reinterpret_cast<T*>(out);
  const auto at = [](const T* column, unsigned i) {
    return aie::load_v<kWidth>(column + i * kWidth);
  };
  const auto conjugate = [](const aie::vector<T, kWidth>& v) {
    if constexpr (std::same_as<T, cfloat> && Folded)
      return aie::op_conj(v);
    else if constexpr (std::same_as<T, cfloat>)
      return aie::conj(v);
    else
      return v;
  };
  const auto dot = [&](const T* u, const T* v) {
    auto sum = aie::mul(conjugate(at(u, 0)), at(v, 0));
    PIPELINED_FOR(i, length - 1) { sum = aie::mac(sum, conjugate(at(u, i + 1)), at(v, i + 1)); }
    return aie::broadcast<T, kWidth>(aie::reduce_add(sum.template to_vector<T>()));
  };
  for (unsigned i = 0; i < columns * columns / kWidth; ++i) set_row(out, 1024 + i, Lanes());
  for (unsigned j = 0; j < columns; ++j) {
    T* v = a + j * rows;
    for (const T* earlier = q; earlier < q + j * rows; earlier += rows) {
      const auto weight = dot(earlier, v);
      PIPELINED_FOR(i, length) {
        if constexpr (Folded) {
          const decltype(aie::mul(weight, weight)) before(at(v, i));
          aie::store_v(q + j * rows + i * kWidth,
                       aie::msc(before, weight, at(earlier, i)).template to_vector<T>());
        } else {
          const auto part = aie::mul(weight, at(earlier, i)).template to_vector<T>();
          aie::store_v(v + i * kWidth, aie::sub(at(v, i), part));
        }
      }
    }
    const Lanes energy = dot(v, v).template cast_to<float>();
    const auto shrink =
        aie::broadcast<float, kLanes>(aie::invsqrt(energy.extract<4>(0)).get(0)).cast_to<T>();
    PIPELINED_FOR(i, length) {
      aie::store_v(q + j * rows + i * kWidth, aie::mul(at(v, i), shrink).template to_vector<T>());
    }
  }
}

// The interval is that of the library's qrd_benchmark.csv, at 1.25 GHz.
template <class T>
void qr(unsigned rows, unsigned columns, unsigned frames, double interval_us) {
  const std::string type = std::same_as<T, cfloat> ? "cfloat " : "float ";
  const std::string shape =
      std::to_string(rows) + "x" + std::to_string(columns) + "x" + std::to_string(frames);
  for (const bool folded : {false, true})
    report("QR " + type + shape + (folded ? " folded" : ""), 1250 * interval_us, [=] {
      for (unsigned frame = 0; frame < frames; ++frame)
        (folded ? gram_schmidt<T, true> : gram_schmidt<T, false>)(rows, columns);
    });
}

}  // namespace

int main() {
  Lanes state;
  report("IIR 2a", 4579.0 / 32, [&] { biquad_step<1>(state, 0); });
  // Its loop has no hint, but the compiler may pipeline an innermost loop unasked.
  report("IIR 2b", 14379, [&] {
    for (unsigned step = 0; step < 256; ++step) biquad_step<2>(state, step);
  });
  report("IIR 2b pipelined", 14379, [&] {
    PIPELINED_FOR(step, 256) { biquad_step<2>(state, step); }
  });
  // Every shape that the library runs on one first-generation tile.
  qr<float>(8, 8, 1, 1.602), qr<float>(16, 8, 1, 2.048), qr<float>(40, 8, 3, 9.704);
  qr<float>(16, 16, 1, 8.866), qr<float>(16, 16, 2, 14.87), qr<float>(32, 16, 5, 53.47);
  qr<float>(40, 24, 2, 52.6), qr<float>(32, 32, 1, 41.11), qr<float>(64, 64, 1, 250.1);
  qr<cfloat>(4, 4, 1, 0.4984), qr<cfloat>(40, 4, 1, 1.628), qr<cfloat>(8, 8, 3, 6.246);
  qr<cfloat>(32, 12, 1, 10.23), qr<cfloat>(16, 16, 1, 10.89), qr<cfloat>(20, 16, 2, 25.26);
  qr<cfloat>(32, 32, 1, 68.58);
}
