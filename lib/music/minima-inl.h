// Picks each lane's deepest local minima without a branch.
//
// A minimum becomes a key: its depth, with the point's index in the lowest mantissa bits.
// Keys are then distinct, and the least of them says where it lies.

#if defined(AIEMUSIC_MINIMA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_MINIMA_INL_H_
#undef AIEMUSIC_MINIMA_INL_H_
#else
#define AIEMUSIC_MINIMA_INL_H_
#endif

#include <bit>

#include "music/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

template <typename T>
class Minima {
 public:
  static constexpr T kNone = 4;  // above every key

  explicit Minima(const Plan& plan)
      : plan_(plan),
        room_(std::max(plan.search.points, plan.num_lags)),
        index_bits_(std::bit_ceil(room_) - 1),
        padded_(room_ + 2 * kBlock),
        keys_(room_ + 4) {}

  // For the caller to fill, from 0 to 1 at each search point, before `Find`.
  Real<T>* Depths() { return padded_ + kBlock; }

  // Outside the sector a minimum ranks as if it were shallower by the plan's penalty.
  void Find() {
    const Plan& plan = plan_;
    const size_t points = plan.search.points;
    Real<T>* f = Depths();
    Clear();
    if (plan.dims == 2) {
      for (size_t i = 0; i < points; ++i) {
        Real<T> around = kNone;
        for (size_t j = 0; j < 8; ++j) around = Min(around, f[plan.neighbours[8 * i + j]]);
        const Mask<T> lowest = f[i] <= around;
        if (Any(lowest)) Add(lowest, f[i] + T(plan.penalty.empty() ? 0 : plan.penalty[i]), i);
      }
      return;
    }
    // Neighbours cannot both be minima, so two points share a key.
    Real<T>* keys = keys_;
    const ptrdiff_t margin = !plan.ends_meet;
    if (plan.ends_meet) f[-1] = f[points - 1], f[points] = f[0];
    const hn::RebindToUnsigned<Tag<T>> words;
    const auto one = hn::Set(words, 1);
    const Vec<T> index_mask = Bits(index_bits_);
    auto index = hn::Set(words, margin);
    Real<T> before = f[margin - 1], first = f[margin];
    for (size_t i = margin; i < points - margin; i += 2, index = index + one + one) {
      const Real<T> second = f[i + 1], after = f[i + 2];
      const Mask<T> left = first <= second;
      const Mask<T> lowest = (left & (first < before)) | ((!left) & (second <= after));
      const Vec<T> at =
          hn::IfThenElse(left.m, hn::BitCast(Tag<T>(), index), hn::BitCast(Tag<T>(), index + one));
      *keys++ = Select(lowest, Key(Min(first, second), at, index_mask), kNone);
      before = second, first = after;
    }
    count_ = keys - keys_;
    for (size_t i = 0; !plan.penalty.empty() && i < count_; ++i) {
      const Real<T> depth = keys_[i] + T(plan.penalty[margin + 2 * i]);
      keys_[i] = Key(depth, hn::And(keys_[i].v, index_mask), index_mask);
    }
  }

  // The place of each lane's next deepest minimum, in those that still have one.
  Mask<T> NextPlace(Vector<T>& place) {
    size_t index[kWidth<T>];
    const Mask<T> found = Next(index);
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      const Point& p = plan_.search_points[index[lane]];
      place.x.Set(lane, T(p[0])), place.y.Set(lane, T(p[1])), place.z.Set(lane, T(p[2]));
    }
    if (plan_.dims == 2) return found;
    // Starting between the points saves a Newton step.
    const Vector<T> along =
        plan_.flat ? Splat<T>(plan_.axes[0]) : Vector<T>{-place.y, place.x, T(0)};
    place = Moved(place, along, Offset(index) * T(plan_.search_step));
    return found;
  }

  // Of the minimum that was last taken.
  Real<T> Depth() const { return taken_; }

  void Clear() { count_ = 0, taken_ = T(0); }

  HWY_INLINE void Add(Mask<T> when, Real<T> depth, size_t index) {
    keys_[count_++] = Select(when, Key(depth, Bits(index), Bits(index_bits_)), kNone);
  }

  // The next deepest of each lane, in those that still have one. The others get index 0.
  Mask<T> Next(size_t* index) {
    Real<T> least[4] = {kNone, kNone, kNone, kNone};
    for (size_t i = count_; i % 4; ++i) keys_[i] = kNone;
    for (size_t i = 0; i < count_; i += 4) {
#pragma GCC unroll 4
      for (size_t j = 0; j < 4; ++j) {
        const Real<T> key = keys_[i + j];
        least[j] = Min(least[j], Select(key > taken_, key, kNone));
      }
    }
    taken_ = Min(Min(least[0], least[1]), Min(least[2], least[3]));
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      index[lane] = std::bit_cast<Word>(taken_[lane]) & index_bits_;
    }
    return taken_ < kNone;
  }

 private:
  using Word = hwy::MakeUnsigned<T>;

  // How many steps from each lane's point a parabola puts the minimum.
  Real<T> Offset(const size_t* index) const {
    Real<T> near[3];
    for (size_t lane = 0; lane < kWidth<T>; ++lane) {
      const Real<T>* f = padded_ + kBlock + index[lane] - 1;
      for (size_t i = 0; i < 3; ++i) near[i].Set(lane, f[i][lane]);
    }
    const Real<T> bend = (near[0] - near[1]) + (near[2] - near[1]);
    return Where(taken_ < kNone, (near[0] - near[2]) * T(0.5) / Max(bend, kTiny<T>));
  }

  static HWY_INLINE Vec<T> Bits(size_t word) {
    return hn::BitCast(Tag<T>(), hn::Set(hn::RebindToUnsigned<Tag<T>>(), static_cast<Word>(word)));
  }

  static HWY_INLINE Real<T> Key(Real<T> depth, Vec<T> index, Vec<T> index_mask) {
    return hn::Or(hn::AndNot(index_mask, Max(depth, kTiny<T>).v), index);
  }

  const Plan& plan_;
  const size_t room_, index_bits_;
  Buffer<Real<T>> padded_;  // the spectrum, with a block to spare at each end
  Buffer<Real<T>> keys_;
  size_t count_ = 0;
  Real<T> taken_;
};

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
