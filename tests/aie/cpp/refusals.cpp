// What the first-generation AI Engine lacks must not compile. Each refusal stands beside its
// nearest legal form, so that none passes through a slip of the pen.
#include <adf.h>

#include <aie_api/aie.hpp>

namespace {

template <class T, unsigned N>
constexpr bool kExists = requires { typename aie::vector<T, N>; };
static_assert(kExists<float, 32> && kExists<cfloat, 2> && kExists<int32, 8>);
static_assert(!kExists<double, 4> && !kExists<unsigned, 8> && !kExists<float, 2>);
static_assert(!kExists<float, 12> && !kExists<float, 64> && !kExists<cfloat, 32>);

using Real = aie::vector<float, 8>;
using Short = aie::vector<float, 4>;
using Complex = aie::vector<cfloat, 4>;
using Sum = aie::accum<accfloat, 8>;

#define ACCEPTS(name, expression) \
  template <class A, class B = A> \
  constexpr bool name = requires(A a, B b) { expression; }
ACCEPTS(kAdd, aie::add(a, b));
ACCEPTS(kMul, aie::mul(a, b));
ACCEPTS(kMac, aie::mac(a, b, b));
ACCEPTS(kNeg, aie::neg(a));
ACCEPTS(kLess, aie::lt(a, b));
ACCEPTS(kConj, aie::op_conj(a));
ACCEPTS(kReduce, aie::reduce_add(a));
ACCEPTS(kStore, aie::store_v(a, b));
ACCEPTS(kSplat, (aie::broadcast<A, 8>(b)));
ACCEPTS(kAddress, &a[0]);

static_assert(kAdd<Real> && !kAdd<Real, Short> && !kAdd<Sum>);
static_assert(kMul<Real> && kMul<Complex> && !kMul<Real, Short> && !kMul<Sum, Real>);
// A lane of the second operand would have to be a constant.
using Lane = decltype(Real()[0]);
static_assert(kMul<Lane, Real> && !kMul<Real, Lane>);
static_assert(kMac<Sum, Real> && !kMac<Real, Real>);
static_assert(kNeg<Real> && !kNeg<Sum>);
static_assert(kLess<Real> && !kLess<Complex>);
static_assert(kConj<Complex> && !kConj<Real>);
static_assert(kReduce<Real> && !kReduce<Sum>);
static_assert(kStore<float*, Real> && !kStore<float*, Sum> && !kStore<cfloat*, Real>);
static_assert(kSplat<float, float> && !kSplat<float, double>);
static_assert(kAddress<float*> && !kAddress<Real>);
static_assert(std::is_convertible_v<Sum, Real> && !std::is_convertible_v<Real, Sum>);

// Integers multiply into accumulators of their own.
using Shorts = aie::vector<int16, 16>;
static_assert(kMul<Shorts> && !kMul<Shorts, Real> && !kMac<Sum, Shorts> &&
              !kMul<aie::vector<int32, 8>>);

template <class T>
constexpr bool kParameter = requires { emu::Argument<T>::port(); };
static_assert(kParameter<const float (&)[4]> && !kParameter<const cfloat (&)[4]>);
static_assert(!kParameter<const float*>);

}  // namespace
