// The null spectrum of a uniform line is a series in the phase step between neighbouring elements:
// Re sum c[m] exp(2 pi j m turns), with the record's lags as c. The search covers one whole period,
// so it has no edges and does not depend on the spacing.
#pragma once

#include "kernels/buffers.h"

namespace music {

// The series at kPoints points, of which number i is at (i + 0.5) / kPoints - 0.5 turns.
template <unsigned N>
class Period {
 public:
  static constexpr unsigned kTableSize = kPoints * N;

  // [point of the upper half][cos(m w), -sin(m w)][m]
  explicit Period(float (&weights)[kTableSize]) : table(weights) {}
  void run(RecordIn<N>& __restrict record_in, RankingIn ranking,
           RowsOut<Dips::rows>& __restrict dips, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Period::run);
    REGISTER_PARAMETER(table);
  }

 private:
  alignas(32) float (&table)[kTableSize];
};

// Newton's steps on every minimum of the period.
template <unsigned N>
class Refine {
 public:
  void run(RecordIn<N>& __restrict record_in, RecordOut<N>& __restrict record_out);
  static void registerKernelClass() { REGISTER_FUNCTION(Refine::run); }
};

// The series toward the host's directions, held within 0 to 1. It makes its table from `turns`
// whenever a record brings a new serial number.
template <unsigned N>
class Spectrum {
 public:
  // [eight directions of the upper half][cos(m w), -sin(m w)][m][direction]
  static constexpr unsigned kTableSize = kPoints * N;

  explicit Spectrum(float (&room)[kTableSize]) : table(room) {}
  void run(RecordIn<N>& __restrict record_in, const float (&turns)[kPoints / 2],
           RecordOut<N>& __restrict record_out, RowsOut<kPoints>& __restrict spectrum);
  static void registerKernelClass() {
    REGISTER_FUNCTION(Spectrum::run);
    REGISTER_PARAMETER(table);
  }

 private:
  alignas(32) float (&table)[kTableSize];
  int serial_ = -1;
};

}  // namespace music
