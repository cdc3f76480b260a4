// Numbers with one snapshot in each SIMD lane, so that kernels read like scalar code.

#if defined(AIEMUSIC_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_LANES_INL_H_
#undef AIEMUSIC_LANES_INL_H_
#else
#define AIEMUSIC_LANES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>

#include "common/buffer.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr size_t kWidth = sizeof(Vec<T>) / sizeof(T);
template <typename T>
inline constexpr bool kSingle = std::is_same_v<T, float>;
inline constexpr size_t kRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
// Far below any rounding error of a matrix of trace 1, yet safe to square.
template <typename T>
inline constexpr T kTiny = kSingle<T> ? 1e-15 : 1e-60;

// GCC gives an implicit constructor no target, so it cannot inline NEON's. These two default
// constructors stand between: they must be spelt out, and not forced inline.
template <typename T>
struct Mask {
  hn::Mask<Tag<T>> m;

  Mask() = default;
  HWY_INLINE Mask(hn::Mask<Tag<T>> value) : m(value) {}
};

template <typename T>
struct Real {
  Vec<T> v;

  Real() = default;
  HWY_INLINE Real(Vec<T> value) : v(value) {}
  HWY_INLINE Real(T value) : v(hn::Set(Tag<T>(), value)) {}
  HWY_INLINE T operator[](size_t lane) const { return reinterpret_cast<const T*>(this)[lane]; }
  HWY_INLINE void Set(size_t lane, T value) { reinterpret_cast<T*>(this)[lane] = value; }
};

// As a second argument this takes a plain number too.
template <typename T>
using AsReal = std::type_identity_t<Real<T>>;

#define AIEMUSIC_BINARY(Result, name, op)             \
  template <typename T>                               \
  HWY_INLINE Result<T> name(Real<T> a, AsReal<T> b) { \
    return {hn::op(a.v, b.v)};                        \
  }
AIEMUSIC_BINARY(Real, operator+, Add)
AIEMUSIC_BINARY(Real, operator-, Sub)
AIEMUSIC_BINARY(Real, operator*, Mul)
AIEMUSIC_BINARY(Real, operator/, Div)
AIEMUSIC_BINARY(Real, Min, Min)
AIEMUSIC_BINARY(Real, Max, Max)
AIEMUSIC_BINARY(Real, WithSignOf, CopySign)
AIEMUSIC_BINARY(Mask, operator<, Lt)
AIEMUSIC_BINARY(Mask, operator<=, Le)
AIEMUSIC_BINARY(Mask, operator>, Gt)
AIEMUSIC_BINARY(Mask, operator>=, Ge)
AIEMUSIC_BINARY(Mask, operator==, Eq)
#undef AIEMUSIC_BINARY

// clang-format off
template <typename T> HWY_INLINE Real<T> operator-(Real<T> a) { return hn::Neg(a.v); }
template <typename T> HWY_INLINE void operator+=(Real<T>& a, AsReal<T> b) { a = a + b; }
template <typename T> HWY_INLINE Real<T> Abs(Real<T> a) { return hn::Abs(a.v); }
template <typename T> HWY_INLINE Real<T> Sqrt(Real<T> a) { return hn::Sqrt(a.v); }
template <typename T> HWY_INLINE Real<T> Round(Real<T> a) { return hn::Round(a.v); }
template <typename T> HWY_INLINE Real<T> Inverse(Real<T> a) { return Real<T>(1) / a; }
template <typename T> HWY_INLINE Real<T> Exp(Real<T> a) { return hn::Exp(Tag<T>(), a.v); }
template <typename T> HWY_INLINE Real<T> Log(Real<T> a) { return hn::Log(Tag<T>(), a.v); }

template <typename T> HWY_INLINE Mask<T> operator&(Mask<T> a, Mask<T> b) { return {hn::And(a.m, b.m)}; }
template <typename T> HWY_INLINE Mask<T> operator|(Mask<T> a, Mask<T> b) { return {hn::Or(a.m, b.m)}; }
template <typename T> HWY_INLINE Mask<T> operator!(Mask<T> a) { return {hn::Not(a.m)}; }
template <typename T> HWY_INLINE bool Any(Mask<T> a) { return !hn::AllFalse(Tag<T>(), a.m); }
template <typename T> HWY_INLINE Mask<T> FirstLanes(size_t n) { return {hn::FirstN(Tag<T>(), n)}; }
template <typename T> HWY_INLINE Mask<T> AllIf(bool on) { return FirstLanes<T>(on ? kWidth<T> : 0); }
// clang-format on

template <typename T>
HWY_INLINE Real<T> Select(Mask<T> when, AsReal<T> yes, AsReal<T> no) {
  return hn::IfThenElse(when.m, yes.v, no.v);
}

// `value` where the mask is set, else 0.
template <typename T>
HWY_INLINE Real<T> Where(Mask<T> when, AsReal<T> value = T(1)) {
  return hn::IfThenElseZero(when.m, value.v);
}

// a * b + c, and c - a * b.
template <typename T>
HWY_INLINE Real<T> MulAdd(Real<T> a, AsReal<T> b, AsReal<T> c) {
  return hn::MulAdd(a.v, b.v, c.v);
}
template <typename T>
HWY_INLINE Real<T> MulSub(Real<T> a, AsReal<T> b, AsReal<T> c) {
  return hn::NegMulAdd(a.v, b.v, c.v);
}

template <typename T>
HWY_INLINE Real<T> InverseSqrt(Real<T> a) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (kSingle<T>) {
    const Real<T> y = hn::ApproximateReciprocalSqrt(a.v), error = MulSub(a * y, y, T(1));
    // AVX-512's estimate has 14 bits and needs one term of the series; AVX2's has 12.
    if (HWY_TARGET <= HWY_AVX3) return MulAdd(error, y * T(0.5), y);
    return MulAdd(error * y, MulAdd(error, T(0.375), T(0.5)), y);
  }
#endif
  return Inverse(Sqrt(a));
}

template <typename T>
HWY_INLINE size_t Largest(Real<T> whole_numbers) {
  return static_cast<size_t>(hn::GetLane(hn::MaxOfLanes(Tag<T>(), whole_numbers.v)));
}

template <typename T>
HWY_INLINE Real<T> Atan2(Real<T> y, Real<T> x) {
  constexpr T kPi = std::numbers::pi_v<T>;
  const Real<T> ay = Abs(y), ax = Abs(x);
  Real<T> angle = hn::Atan(Tag<T>(), (Min(ax, ay) / Max(Max(ax, ay), kTiny<T>)).v);
  angle = Select(ay > ax, Real<T>(kPi / 2) - angle, angle);
  return WithSignOf(Select(x < T(0), Real<T>(kPi) - angle, angle), y);
}

// In hot loops, locals of this type are not const: GCC would keep those in memory.
template <typename T>
struct Complex {
  Real<T> re, im;
};

// clang-format off
template <typename T> HWY_INLINE Complex<T> Zero() { return {T(0), T(0)}; }
template <typename T> HWY_INLINE Complex<T> Splat(std::complex<double> z) { return {T(z.real()), T(z.imag())}; }
template <typename T> HWY_INLINE Complex<T> Conj(Complex<T> a) { return {a.re, -a.im}; }
template <typename T> HWY_INLINE Real<T> Norm(Complex<T> a) { return MulAdd(a.re, a.re, a.im * a.im); }
template <typename T> HWY_INLINE Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <typename T> HWY_INLINE Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <typename T> HWY_INLINE Complex<T> operator*(Complex<T> a, AsReal<T> b) { return {a.re * b, a.im * b}; }
// clang-format on

template <typename T>
HWY_INLINE Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {MulSub(a.im, b.im, a.re * b.re), MulAdd(a.im, b.re, a.re * b.im)};
}

template <typename T>
HWY_INLINE Complex<T> Select(Mask<T> when, Complex<T> yes, Complex<T> no) {
  return {Select(when, yes.re, no.re), Select(when, yes.im, no.im)};
}

template <typename T>
HWY_INLINE Complex<T> Where(Mask<T> when, Complex<T> value) {
  return {Where(when, value.re), Where(when, value.im)};
}

// c + a b, c - a b, c + conj(a) b and c - conj(a) b.
template <typename T>
HWY_INLINE Complex<T> MulAdd(Complex<T> a, Complex<T> b, Complex<T> c) {
  return {MulSub(a.im, b.im, MulAdd(a.re, b.re, c.re)),
          MulAdd(a.im, b.re, MulAdd(a.re, b.im, c.im))};
}
template <typename T>
HWY_INLINE Complex<T> MulSub(Complex<T> a, Complex<T> b, Complex<T> c) {
  return {MulAdd(a.im, b.im, MulSub(a.re, b.re, c.re)),
          MulSub(a.im, b.re, MulSub(a.re, b.im, c.im))};
}
template <typename T>
HWY_INLINE Complex<T> ConjMulAdd(Complex<T> a, Complex<T> b, Complex<T> c) {
  return {MulAdd(a.im, b.im, MulAdd(a.re, b.re, c.re)),
          MulSub(a.im, b.re, MulAdd(a.re, b.im, c.im))};
}
template <typename T>
HWY_INLINE Complex<T> ConjMulSub(Complex<T> a, Complex<T> b, Complex<T> c) {
  return {MulSub(a.im, b.im, MulSub(a.re, b.re, c.re)),
          MulAdd(a.im, b.re, MulSub(a.re, b.im, c.im))};
}

// a^H b. Four sums, so that no multiply-add waits for the one before it.
template <typename T>
HWY_INLINE Complex<T> Dot(const Complex<T>* a, const Complex<T>* b, size_t n) {
  Real<T> rr = T(0), ii = T(0), ri = T(0), ir = T(0);
  for (size_t i = 0; i < n; ++i) {
    rr = MulAdd(a[i].re, b[i].re, rr);
    ii = MulAdd(a[i].im, b[i].im, ii);
    ri = MulAdd(a[i].re, b[i].im, ri);
    ir = MulAdd(a[i].im, b[i].re, ir);
  }
  return {rr + ii, ri - ir};
}

// |a|^2 of a vector.
template <typename T>
HWY_INLINE Real<T> Norm(const Complex<T>* a, size_t n) {
  Real<T> re = T(0), im = T(0);
  for (size_t i = 0; i < n; ++i)
    re = MulAdd(a[i].re, a[i].re, re), im = MulAdd(a[i].im, a[i].im, im);
  return re + im;
}

// Takes the part along the unit vector `q` out of `v`, and returns it: q^H v.
template <typename T>
HWY_INLINE Complex<T> Deflate(const Complex<T>* HWY_RESTRICT q, Complex<T>* HWY_RESTRICT v,
                              size_t n) {
  Complex<T> along = Dot<T>(q, v, n);
  for (size_t i = 0; i < n; ++i) v[i] = MulSub(q[i], along, v[i]);
  return along;
}

// exp(j 2 pi turns): Taylor series of the half angle, then doubled.
template <typename T>
HWY_INLINE Complex<T> Phasor(Real<T> turns) {
  constexpr int kTerms = kSingle<T> ? 6 : 10;
  constexpr auto kTaylor = [] {
    std::array<double, 2 * kTerms + 1> c{1.0};
    for (int i = 1; i <= 2 * kTerms; ++i) c[i] = c[i - 1] * std::numbers::pi / (i % 2 ? i : -i);
    return c;
  }();
  const Real<T> t = turns - Round(turns), t2 = t * t;
  Real<T> s = T(kTaylor[2 * kTerms - 1]), c = T(kTaylor[2 * kTerms]);
#pragma GCC unroll 10
  for (int i = kTerms - 1; i >= 0; --i) {
    if (i) s = MulAdd(s, t2, T(kTaylor[2 * i - 1]));
    c = MulAdd(c, t2, T(kTaylor[2 * i]));
  }
  s = s * t;
  return {MulSub(s, s, c * c), (s + s) * c};
}

// The sum of all lanes, and the greatest.
template <typename T>
HWY_INLINE T LaneSum(Real<T> a) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), a.v));
}
template <typename T>
HWY_INLINE T LaneMax(Real<T> a) {
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), a.v));
}

template <typename T>
struct Vector {
  Real<T> x, y, z;
};

template <typename T>
HWY_INLINE Vector<T> Splat(const std::array<double, 3>& p) {
  return {T(p[0]), T(p[1]), T(p[2])};
}

template <typename T>
HWY_INLINE Real<T> Dot(const Vector<T>& a, const Vector<T>& b) {
  return MulAdd(a.x, b.x, MulAdd(a.y, b.y, a.z * b.z));
}

template <typename T>
HWY_INLINE Vector<T> Moved(const Vector<T>& from, const Vector<T>& along, AsReal<T> by) {
  return {MulAdd(along.x, by, from.x), MulAdd(along.y, by, from.y), MulAdd(along.z, by, from.z)};
}

template <typename T>
HWY_INLINE Vector<T> Scaled(const Vector<T>& u, AsReal<T> by) {
  return {u.x * by, u.y * by, u.z * by};
}

template <typename T>
HWY_INLINE Real<T> SquaredDistance(const Vector<T>& a, const Vector<T>& b) {
  const Vector<T> gap = Moved(a, b, T(-1));
  return Dot(gap, gap);
}

template <typename T>
HWY_INLINE Vector<T> Unit(const Vector<T>& u) {
  return Scaled(u, InverseSqrt(Max(Dot(u, u), kTiny<T>)));
}

template <typename T>
HWY_INLINE Vector<T> Select(Mask<T> when, const Vector<T>& yes, const Vector<T>& no) {
  return {Select(when, yes.x, no.x), Select(when, yes.y, no.y), Select(when, yes.z, no.z)};
}

// A symmetric 2 x 2. With one dimension only `a` is used.
template <typename T>
struct Form {
  Real<T> a, b, c;
};

// Descending, in each lane.
template <typename T>
HWY_INLINE void Sort(const Real<T>* from, Real<T>* to, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    Real<T> carried = from[i];
    for (size_t j = 0; j < i; ++j) {
      const Real<T> held = to[j];
      to[j] = Max(held, carried);
      carried = Min(held, carried);
    }
    to[i] = carried;
  }
}

// Each value's place in descending order; equal ones keep theirs.
template <typename T>
HWY_INLINE void Rank(const Real<T>* values, Real<T>* rank, size_t n) {
  for (size_t i = 0; i < n; ++i) {
    Real<T> place = T(0);
    for (size_t j = 0; j < i; ++j) {
      const Mask<T> behind = values[i] <= values[j];
      place += Where(behind);
      rank[j] += Where(!behind);
    }
    rank[i] = place;
  }
}

HWY_INLINE Real<float> Read(const float* from) { return hn::LoadU(Tag<float>(), from); }
HWY_INLINE void Write(Real<float> value, float* to) { hn::StoreU(value.v, Tag<float>(), to); }

// As many floats as T has lanes.
template <typename T>
HWY_INLINE Vec<T> LoadFloats(const float* from) {
  const auto floats = hn::LoadU(hn::Rebind<float, Tag<T>>(), from);
  if constexpr (kSingle<T>) {
    return floats;
  } else {
    return hn::PromoteTo(Tag<T>(), floats);
  }
}

// Lane j of vector i becomes lane i of vector j.
template <typename T>
HWY_INLINE void Transpose([[maybe_unused]] Vec<T> (&rows)[kWidth<T>]) {
#if HWY_TARGET != HWY_SCALAR
  constexpr size_t kHalf = kWidth<T> / 2;
#pragma GCC unroll 4
  for (size_t span = 1; span < kWidth<T>; span *= 2) {
    Vec<T> next[kWidth<T>];
#pragma GCC unroll 8
    for (size_t i = 0; i < kHalf; ++i) {
      next[i] = hn::ConcatEven(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
      next[i + kHalf] = hn::ConcatOdd(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kWidth<T>; ++i) rows[i] = next[i];
  }
#endif
}

// Brings the next group's samples into the outer cache a little at a time, from loops that would
// otherwise leave the memory idle.
struct Lookahead {
  const char *next = nullptr, *end = nullptr;

  template <size_t kLines>
  HWY_INLINE void Fetch() {
    if (next >= end) return;
#pragma GCC unroll 16
    for (size_t i = 0; i < kLines; ++i) __builtin_prefetch(next + 64 * i, 0, 2);
    next += 64 * kLines;
  }
};

// Hermitian matrices keep their lower triangle, row after row.
constexpr size_t Row(size_t i) { return i * (i + 1) / 2; }

template <typename T>
HWY_INLINE Complex<T> Entry(const Complex<T>* lower, size_t i, size_t j) {
  return i >= j ? lower[Row(i) + j] : Conj(lower[Row(j) + i]);
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
