// One subgraph a stage. Each has arrays `in`, `out` and `parameters`, and takes its tiles in
// place(), so that any of them fits the test bench.
#pragma once

#include <array>
#include <cmath>
#include <type_traits>
#include <vector>

#include "graph/placement.h"
#include "kernels/adapter.h"
#include "kernels/count.h"
#include "kernels/gather.h"
#include "kernels/line.h"
#include "kernels/minima.h"
#include "kernels/prepare.h"
#include "kernels/projector.h"
#include "kernels/qr.h"
#include "kernels/scan.h"
#include "kernels/stack.h"
#include "kernels/svd.h"

namespace music {

inline constexpr double kPi = 3.14159265358979323846;

template <unsigned Inputs, unsigned Outputs, unsigned Parameters = 0>
class Stage : public adf::graph {
 public:
  static constexpr unsigned kNumInputs = Inputs, kNumOutputs = Outputs, kNumParameters = Parameters;
  std::array<adf::input_port, Inputs> in;
  std::array<adf::output_port, Outputs> out;
  std::array<adf::input_port, Parameters> parameters;

 protected:
  // Wires the stage's inputs to its first kernel, and its last kernel to its outputs.
  template <class First, class Last>
  void enclose(First& first, Last& last) {
    for (unsigned i = 0; i < Inputs; ++i) adf::connect(in[i], first.in[i]);
    for (unsigned i = 0; i < Outputs; ++i) adf::connect(last.out[i], out[i]);
  }

  // A parameter keeps its value until the host writes another.
  void give(unsigned parameter, adf::kernel& k, unsigned port) {
    adf::connect<adf::parameter>(parameters[parameter], adf::async(k.in[port]));
  }

  // Hands parameters, from number `first` on, to a stage inside this one.
  template <class Inner>
  void hand_on(unsigned first, Inner& inner) {
    for (unsigned i = 0; i != Inner::kNumParameters; ++i)
      adf::connect<adf::parameter>(parameters[first + i], inner.parameters[i]);
  }
};

// Wires the first `ports` outputs of a kernel or stage to the inputs of the next.
template <class From, class To>
void join(From& from, To& to, unsigned ports) {
  for (unsigned i = 0; i < ports; ++i) adf::connect(from.out[i], to.in[i]);
}

// Memory of a kernel's own.
inline std::vector<float> room(unsigned floats) { return std::vector<float>(floats); }

// block -> scaled block, level
template <unsigned N, unsigned T>
class AdapterStage : public Stage<1, 2> {
 public:
  AdapterStage() { enclose(adapter, adapter); }
  void place(Placer& placer, unsigned lane = 0) {
    placer.in_lane(adapter, "adapter", lane, 0, 0.25);
  }
  adf::kernel adapter = adf::kernel::create_object<Adapter<N, T>>();
};

// scaled block, level -> factor
template <unsigned N, unsigned T>
class QrStage : public Stage<2, 1> {
 public:
  QrStage() {
    join(head, tail, 2);
    enclose(head, tail);
  }
  void place(Placer& placer, unsigned lane = 0) {
    placer.in_lane(head, "qr", lane, 0, 0.65);
    placer.in_lane(tail, "qr", lane, 1, 0.9);
  }
  adf::kernel head = adf::kernel::create_object<QrHead<N, T>>();
  adf::kernel tail = adf::kernel::create_object<QrTail<N, T>>();
};

// a factor from each lane -> matrix, record
template <unsigned N>
class GatherStage : public Stage<kLanes, 2> {
 public:
  GatherStage() { enclose(gather, gather); }
  void place(Placer& placer) { placer.in_chain(gather, "gather"); }
  adf::kernel gather = adf::kernel::create_object<Gather<N>>();
};

// matrix of a block, record -> matrix of the snapshot so far, record
template <unsigned N>
class StackStage : public Stage<2, 2, 1> {
 public:
  StackStage() {
    enclose(stack, stack);
    give(0, stack, 2);
  }
  void place(Placer& placer) { placer.in_chain(stack, "stack"); }
  adf::kernel stack = adf::kernel::create_object<Stack<N>>(room(Stack<N>::kHeldSize));
};

// matrix, record -> calibrated and smoothed matrix, record
template <unsigned N>
class PrepareStage : public Stage<2, 2, 1> {
 public:
  PrepareStage() {
    join(channels, prepare, 2);
    enclose(channels, prepare);
    give(0, prepare, 2);
  }
  void place(Placer& placer) {
    placer.in_chain(channels, "prepare");
    placer.in_chain(prepare, "prepare");
  }
  adf::kernel channels = adf::kernel::create_object<Channels<N>>();
  adf::kernel prepare = adf::kernel::create_object<Prepare<N>>(room(absorb_size(N)));
};

// matrix, record -> matrix with orthogonal columns, record
template <unsigned N>
class SvdStage : public Stage<2, 2> {
 public:
  SvdStage() {
    constexpr unsigned kRotations = jacobi_sweeps(N) * N * (N - 1) / 2, kTiles = jacobi_tiles(N);
    for (unsigned i = 0; i < kTiles; ++i) {
      const unsigned first = kRotations * i / kTiles, end = kRotations * (i + 1) / kTiles;
      jacobi[i] = adf::kernel::create_object<Jacobi<N>>(first, end - first);
      if (i) join(jacobi[i - 1], jacobi[i], 2);
    }
    residual = adf::kernel::create_object<Residual<N>>();
    join(jacobi[kTiles - 1], residual, 2);
    enclose(jacobi[0], residual);
  }
  void place(Placer& placer) {
    for (adf::kernel& k : jacobi) placer.in_chain(k, "svd");
    placer.in_chain(residual, "svd");
  }
  adf::kernel jacobi[jacobi_tiles(N)], residual;
};

// matrix, record -> signal vectors, record, the host's vectors
template <unsigned N>
class CountStage : public Stage<2, 3, 1> {
 public:
  CountStage() {
    join(order, count, 2);
    enclose(order, count);
    give(0, count, 2);
  }
  void place(Placer& placer) {
    placer.in_chain(order, "count");
    placer.in_chain(count, "count");
  }
  adf::kernel order = adf::kernel::create_object<Order<N>>();
  adf::kernel count = adf::kernel::create_object<Count<N>>();
};

// signal vectors, record -> record, spectrum. The parameters are the ranking and the directions.
template <unsigned N, class SpectrumKernel = Spectrum<N>>
class LineSearchStage : public Stage<2, 2, 2> {
 public:
  LineSearchStage() {
    join(lags, period, 1);
    join(period, minima, 2);
    join(minima, refine, 1);
    join(refine, spectrum, 1);
    enclose(lags, spectrum);
    give(0, period, 1);
    give(1, spectrum, 1);
  }
  void place(Placer& placer, const char* spectrum_file = "line") {
    placer.in_chain(lags, "projector");
    placer.in_chain(period, "line");
    placer.in_chain(minima, "minima");
    placer.in_chain(refine, "line");
    placer.in_chain(spectrum, spectrum_file);
  }
  adf::kernel lags = adf::kernel::create_object<Lags<N>>();
  adf::kernel period = adf::kernel::create_object<Period<N>>(period_table());
  adf::kernel minima = adf::kernel::create_object<Minima<N>>();
  adf::kernel refine = adf::kernel::create_object<Refine<N>>();
  adf::kernel spectrum =
      adf::kernel::create_object<SpectrumKernel>(room(SpectrumKernel::kTableSize));

 private:
  static std::vector<float> period_table() {
    std::vector<float> table(Period<N>::kTableSize);
    for (unsigned i = 0; i < kPoints / 2; ++i) {
      for (unsigned m = 0; m < N; ++m) {
        const double angle = 2 * kPi * m * (i + 0.5) / kPoints;
        table[2 * N * i + m] = static_cast<float>(std::cos(angle));
        table[2 * N * i + N + m] = static_cast<float>(-std::sin(angle));
      }
    }
    return table;
  }
};

template <unsigned N>
class TableSearchStage : public Stage<2, 2, 1 + scan_tiles(N)> {
 public:
  TableSearchStage() {
    projector = adf::kernel::create_object<Projector<N>>();
    for (unsigned i = 0; i < scan_tiles(N); ++i) {
      scan[i] = adf::kernel::create_object<Scan<N>>(i * scan_points(N));
      join(i ? scan[i - 1] : projector, scan[i], 2);
      this->give(1 + i, scan[i], 2);
    }
    scatter = adf::kernel::create_object<Scatter<N>>();
    minima = adf::kernel::create_object<Minima<N>>();
    join(scan[scan_tiles(N) - 1], scatter, 2);
    join(scatter, minima, 2);
    this->give(0, scatter, 2);
    for (unsigned i = 0; i < 2; ++i) adf::connect(this->in[i], projector.in[i]);
    adf::connect(minima.out[0], this->out[0]);
    adf::connect(scatter.out[2], this->out[1]);
  }
  void place(Placer& placer) {
    placer.in_chain(projector, "projector");
    for (adf::kernel& k : scan) placer.in_chain(k, "scan");
    placer.in_chain(scatter, "scan");
    placer.in_chain(minima, "minima");
  }
  adf::kernel projector, scan[scan_tiles(N)], scatter, minima;
};

template <Search Kind, unsigned N>
using SearchStage =
    std::conditional_t<Kind == Search::line, LineSearchStage<N>, TableSearchStage<N>>;

}  // namespace music
