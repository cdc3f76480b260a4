// The null spectrum on a table of directions: 1 - sum over vectors e of |e^H a|^2 / |a|^2.
//
// For a uniform line or a small array it is several times cheaper to sum the projector's entries
// by lag, the offset between their elements, and evaluate that trigonometric polynomial.

#if defined(AIEMUSIC_SCAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_SCAN_INL_H_
#undef AIEMUSIC_SCAN_INL_H_
#else
#define AIEMUSIC_SCAN_INL_H_
#endif

#include "common/lanes-inl.h"
#include "music/plan.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
struct Subspace {
  Complex<T>* vectors;  // one after another
  size_t count;
};

// Writes a run of bins, clipped to [0, 1], to each row that is not null. It may hang over the ends.
template <typename T, size_t kRows>
HWY_INLINE void StoreBins(const Vec<T> (&runs)[kRows], ptrdiff_t first, size_t bins,
                          float* const* rows) {
  const hn::Rebind<float, Tag<T>> floats;
  const auto store = [&](size_t i, float* to) HWY_ATTR {
    const Vec<T> clipped = Min(Max(Real<T>(runs[i]), T(0)), T(1)).v;
    if constexpr (kSingle<T>) {
      hn::StoreU(clipped, floats, to);
    } else {
      hn::StoreU(hn::DemoteTo(floats, clipped), floats, to);
    }
  };
  if (HWY_LIKELY(first >= 0 && first + kWidth<T> <= bins)) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kRows; ++i) {
      if (rows[i]) store(i, rows[i] + first);
    }
    return;
  }
  float whole[kRows][kWidth<T>];
#pragma GCC unroll 16
  for (size_t i = 0; i < kRows; ++i) store(i, whole[i]);
  for (size_t at = 0; at < kWidth<T>; ++at) {
    for (size_t i = 0; first + at < bins && i < kRows; ++i) {  // a negative bin wraps past `bins`
      if (rows[i]) rows[i][first + at] = whole[i][at];
    }
  }
}

// A block of bins with a snapshot in each lane, to each lane's row.
template <typename T>
HWY_INLINE void StoreBlock(const Real<T>* values, size_t first, size_t bins, float* const* rows) {
  for (size_t at = 0; at < kBlock; at += kWidth<T>) {
    Vec<T> square[kWidth<T>];
#pragma GCC unroll 16
    for (size_t i = 0; i < kWidth<T>; ++i) square[i] = values[at + i].v;
    Transpose<T>(square);
    StoreBins<T>(square, first + at, bins, rows);
  }
}

template <typename T>
class Scanner {
 public:
  Scanner(const Plan& plan, Lookahead& lookahead)
      : plan_(plan), lookahead_(lookahead), n_(plan.size), span(plan.num_lags), lags(span + 1) {}

  void Use(Subspace<T> subspace) {
    subspace_ = subspace;
    if (!span) return;
    for (size_t l = 0; l <= span; ++l) lags[l] = Zero<T>();
    Real<T> own = T(0);
    const Complex<T>* const end = subspace.vectors + subspace.count * n_;
    for (const Complex<T>* e = subspace.vectors; e < end; e += n_) own += Dot(e, e, n_).re;
    for (const auto [to, from, lag] : plan_.pairs) {
      Complex<T> sum = Zero<T>();
      for (const Complex<T>* e = subspace.vectors; e < end; e += n_)
        sum = ConjMulAdd(e[to], e[from], sum);
      lags[lag] = lags[lag] + sum;
    }
    lags[0] = {own + lags[0].re + lags[0].re - T(n_), T(0)};
    for (size_t l = 0; l <= span; ++l) lags[l] = lags[l] * (T(-1) / n_);
  }

  // The whole table, a point a vector. `out` needs a block to spare at each end.
  HWY_INLINE void Evaluate(const Table& table, Real<T>* out) const {
    if (!subspace_.count) return void(std::fill_n(out, table.points, Real<T>(1)));
    const ptrdiff_t step = table.mirror == Mirror::kReversed ? -1 : 1;
    for (size_t first = 0; first < table.held; first += kAtOnce) {
      lookahead_.Fetch<2 * kAtOnce>();
      const T* terms = Terms(table, first);
      if (!span) {
        FromVectors(terms, out + first);
        continue;
      }
      Real<T> even[kAtOnce], odd[kAtOnce];
#pragma GCC unroll 8
      for (size_t p = 0; p < kAtOnce; ++p) even[p] = lags[0].re;
      SumLags<kLanes, kBlock>(Numbers(1), terms, even, odd);
      if (table.mirror != Mirror::kNone) {
        Real<T>* mirrored = out + Mirrored(table, first, 1);
#pragma GCC unroll 8
        for (int p = 0; p < int{kAtOnce}; ++p) mirrored[p * step] = even[p] - odd[p];
      }
#pragma GCC unroll 8
      for (size_t p = 0; p < kAtOnce; ++p) out[first + p] = even[p] + odd[p];
    }
  }

  // The whole table, to each lane's row; null rows are skipped.
  void Write(const Table& table, float* const* rows) const {
    if (span) return WriteFromLags(table, rows);
    for (size_t first = 0; first < table.held; first += kBlock) {
      Real<T> values[kBlock];
      for (size_t i = 0; i < kBlock; i += kAtOnce) {
        lookahead_.Fetch<2 * kAtOnce>();
        FromVectors(Terms(table, first + i), values + i);
      }
      StoreBlock(values, first, table.points, rows);
    }
  }

 private:
  static constexpr size_t kLanes = kWidth<T>, kAtOnce = kRegisters / 4;

  HWY_INLINE const T* Terms(const Table& table, size_t point) const {
    return table.data<T>() + (point - point % kBlock) * 2 * (span ? span : n_) + point % kBlock;
  }

  HWY_INLINE const T* Numbers(size_t lag) const { return reinterpret_cast<const T*>(lags + lag); }

  // The lowest of the points that mirror `count` from `first` on.
  static HWY_INLINE ptrdiff_t Mirrored(const Table& table, size_t first, size_t count) {
    return table.mirror == Mirror::kReversed ? table.points - first - count : first + table.shift;
  }

  // Adds the cosine terms to `even` and sums the sine terms in `odd`: mirrored points differ only
  // in the sign of those. Either the lags or the table may be the side that fills the lanes.
  template <size_t kVectorStride, size_t kScalarStride, size_t kCount>
  HWY_INLINE void SumLags(const T* vectors, const T* scalars, Real<T> (&even)[kCount],
                          Real<T> (&odd)[kCount]) const {
#pragma GCC unroll 8
    for (size_t p = 0; p < kCount; ++p) odd[p] = T(0);
    for (size_t l = 0; l < span; ++l, vectors += 2 * kVectorStride, scalars += 2 * kScalarStride) {
      Complex<T> v{hn::LoadU(Tag<T>(), vectors), hn::LoadU(Tag<T>(), vectors + kVectorStride)};
#pragma GCC unroll 8
      for (size_t p = 0; p < kCount; ++p) {
        even[p] = MulAdd(v.re, scalars[p], even[p]);
        odd[p] = MulAdd(v.im, scalars[kScalarStride + p], odd[p]);
      }
    }
  }

  // With bins in the lanes, rows need no transposing.
  HWY_INLINE void WriteFromLags(const Table& table, float* const* rows) const {
    constexpr size_t kRows = std::min(kLanes, kAtOnce);
    const size_t bins = table.points;
    const Mirror mirror = table.mirror;
    for (size_t lane = 0; lane < kLanes; lane += kRows, rows += kRows) {
      for (size_t first = 0; first < table.held; first += kLanes) {
        lookahead_.Fetch<2 * kRows>();
        Real<T> even[kRows], odd[kRows];
#pragma GCC unroll 8
        for (size_t p = 0; p < kRows; ++p) even[p] = Numbers(0)[lane + p];
        SumLags<kBlock, kLanes>(Terms(table, first), Numbers(1) + lane, even, odd);
        Vec<T> own[kRows], image[kRows];
#pragma GCC unroll 8
        for (size_t p = 0; p < kRows; ++p) {
          own[p] = (even[p] + odd[p]).v, image[p] = (even[p] - odd[p]).v;
          if (mirror == Mirror::kReversed) image[p] = hn::Reverse(Tag<T>(), image[p]);
        }
        if (mirror != Mirror::kNone)
          StoreBins<T>(image, Mirrored(table, first, kLanes), bins, rows);
        StoreBins<T>(own, first, bins, rows);
      }
    }
  }

  HWY_INLINE void FromVectors(const T* terms, Real<T>* out) const {
    Real<T> inside[kAtOnce];
#pragma GCC unroll 8
    for (size_t p = 0; p < kAtOnce; ++p) inside[p] = T(0);
    for (size_t k = 0; k < subspace_.count; ++k) {
      const Complex<T>* e = subspace_.vectors + k * n_;
      Complex<T> along[kAtOnce];
#pragma GCC unroll 8
      for (size_t p = 0; p < kAtOnce; ++p) along[p] = Zero<T>();
      for (size_t m = 0; m < n_; ++m) {
#pragma GCC unroll 8
        for (size_t p = 0; p < kAtOnce; ++p) {
          const T* a = terms + 2 * kBlock * m + p;
          along[p] = ConjMulAdd(e[m], Complex<T>{a[0], a[kBlock]}, along[p]);
        }
      }
#pragma GCC unroll 8
      for (size_t p = 0; p < kAtOnce; ++p) inside[p] += Norm(along[p]);
    }
#pragma GCC unroll 8
    for (size_t p = 0; p < kAtOnce; ++p) out[p] = MulSub(inside[p], T(1) / n_, T(1));
  }

  const Plan& plan_;
  Lookahead& lookahead_;
  const size_t n_;
  Subspace<T> subspace_{};

 public:
  const size_t span;
  Buffer<Complex<T>> lags;  // the spectrum is lags[0] + 2 Re sum of lags[l] exp(j phase of lag l)
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
