// Small complex matrices in double precision, for work that is done once for many samples.
#pragma once

#include <complex>
#include <cstddef>
#include <span>
#include <vector>

namespace aiemusic::algebra {

using Complex = std::complex<double>;
using Vector = std::span<const Complex>;

class Matrix {
 public:
  Matrix(size_t rows, size_t columns) : rows_(rows), columns_(columns), all_(rows * columns) {}
  Matrix(size_t rows, size_t columns, const Complex* first)
      : rows_(rows), columns_(columns), all_(first, first + rows * columns) {}

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  std::span<Complex> all() { return all_; }
  Vector all() const { return all_; }
  std::span<Complex> operator[](size_t row) { return all().subspan(row * columns_, columns_); }
  Vector operator[](size_t row) const { return all().subspan(row * columns_, columns_); }

 private:
  size_t rows_, columns_;
  std::vector<Complex> all_;
};

// a^H b
inline Complex Dot(Vector a, Vector b) {
  Complex sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += conj(a[i]) * b[i];
  return sum;
}

// sum += scale a
inline void Add(std::span<Complex> sum, Complex scale, Vector a) {
  for (size_t i = 0; i < a.size(); ++i) sum[i] += scale * a[i];
}

// sum += scale a a^H
inline void AddOuter(Matrix& sum, double scale, Vector a) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < a.size(); ++j) sum[i][j] += scale * a[i] * conj(a[j]);
  }
}

// Factors a Hermitian matrix as L D L^H, in its lower triangle. Stops, and returns false, at an
// entry of D that is not over `least`.
inline bool Factor(Matrix& a, double least = 0) {
  for (size_t i = 0; i < a.rows(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      Complex rest = a[i][j];
      for (size_t k = 0; k < j; ++k) rest -= a[i][k] * conj(a[j][k]) * a[k][k].real();
      a[i][j] = j < i ? rest / a[j][j].real() : rest.real();
    }
    if (!(a[i][i].real() > least)) return false;
  }
  return true;
}

// x = a^-1 x, once `a` is factored.
inline void Solve(const Matrix& a, std::span<Complex> x) {
  for (size_t i = 0; i < x.size(); ++i) {
    for (size_t k = 0; k < i; ++k) x[i] -= a[i][k] * x[k];
  }
  for (size_t i = x.size(); i-- > 0;) {
    x[i] /= a[i][i].real();
    for (size_t k = i + 1; k < x.size(); ++k) x[i] -= conj(a[k][i]) * x[k];
  }
}

// Least-squares beams, each of which passes one steering vector and nulls the others.
struct Unmixing {
  // Keeps rows of zeros, and two bearings that are aliases, from making a singular matrix.
  static constexpr double kLoading = 1e-6;

  explicit Unmixing(const Matrix& steering) : beams(steering.rows(), steering.columns()) {
    const size_t count = steering.rows();
    Matrix gram(count, count), inverse(count, count);
    for (size_t k = 0; k < count; ++k) {
      for (size_t l = 0; l <= k; ++l) gram[k][l] = Dot(steering[k], steering[l]);
      gram[k][k] += kLoading;
    }
    Factor(gram);
    for (size_t k = 0; k < count; ++k) {
      inverse[k][k] = 1;
      Solve(gram, inverse[k]);
      for (size_t l = 0; l < count; ++l) Add(beams[k], inverse[k][l], steering[l]);
      noise_gain.push_back(inverse[k][k].real());
    }
  }

  Matrix beams;  // Dot(beams[k], steering[l]) is 1 where k is l, and else 0
  std::vector<double> noise_gain;
};

}  // namespace aiemusic::algebra
