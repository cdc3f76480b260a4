#include "kernels/count.h"

#include "kernels/lanes.h"

namespace music {

template <unsigned N>
void Order<N>::run(MatrixIn<N>& __restrict matrix_in, RecordIn<N>& __restrict record_in,
                   MatrixOut<N>& __restrict vectors, RecordOut<N>& __restrict record_out) {
  constexpr Record at{N};
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());
  const float* w = matrix_in.data();
  alignas(aie::vector_decl_align) float lists[2][N * kLanes], weights[N * kLanes];
  for (unsigned k = 0; k < N; ++k) set_row(lists[0], k, column_power<N>(column<N>(w, k)));

  const Lanes none = zero(), one = splat(1.0f), taken = splat(-1.0f);
  for (unsigned place = 0; place < N; ++place) {
    const float* powers = lists[place % 2];
    float* left = lists[1 - place % 2];
    Lanes largest = none;
    PIPELINED_FOR (k, N) {
      largest = aie::max(largest, row(powers, k));
    }
    set_row(record, at.eigenvalue + place, largest);

    // Lanes differ in which column comes next, so each sums all of them with one weight not zero.
    const Lanes shrink = inverse_root(aie::max(largest, splat(kTinyPower)));
    Lanes sought = one;
    PIPELINED_FOR (k, N) {
      const Mask chosen = aie::ge(row(powers, k), largest) & aie::lt(none, sought);
      set_row(weights, k, where(chosen, shrink, none));
      set_row(left, k, where(chosen, taken, row(powers, k)));
      sought = where(chosen, none, sought);
    }
    PIPELINED_FOR (i, 2 * N) {
      Sum sum(none);
      UNROLLED_FOR (k, N) {
        sum = aie::mac(sum, row(column<N>(w, k), i), row(weights, k));
      }
      set_row(column<N>(vectors.data(), place), i, value(sum));
    }
  }
}

// rows[index] in each lane, with the index held to the N rows.
template <unsigned N>
inline Lanes pick(const float* rows, const Lanes& index) {
  const Lanes one = splat(1.0f);
  Lanes picked = row(rows, 0), i = one;
  PIPELINED_FOR (k, N - 1) {
    picked = where(aie::ge(index, i), row(rows, k + 1), picked);
    i = aie::add(i, one);
  }
  return picked;
}

// The same from a table that all lanes share.
template <unsigned N>
inline Lanes look_up(const float* table, const Lanes& index) {
  const Lanes one = splat(1.0f);
  Lanes picked = splat(table[0]), i = one;
  PIPELINED_FOR (k, N - 1) {
    picked = where(aie::ge(index, i), splat(table[k + 1]), picked);
    i = aie::add(i, one);
  }
  return picked;
}

template <unsigned N>
inline Lanes total(const float* rows) {
  Lanes sum = zero();
  PIPELINED_FOR (k, N) {
    sum = aie::add(sum, row(rows, k));
  }
  return sum;
}

// The row that comes at `place` in ascending order.
template <unsigned N>
inline Lanes ranked(const float* rows, const Lanes& place) {
  Lanes found = zero();
  for (unsigned k = 0; k < N; ++k) {
    const Mask low = aie::ge(place, count_below<N>(rows, row(rows, k)));
    found = where(low, aie::max(found, row(rows, k)), found);
  }
  return found;
}

// The eigenvalues that a count can rest on: the first `rank`, held above the rounding.
template <unsigned N>
struct Usable {
  alignas(aie::vector_decl_align) float values[N * kLanes];  // zero from the rank on
  alignas(aie::vector_decl_align) float tails[N * kLanes];   // sums of the values from each on
  Lanes rank;

  // Weak and duplicated channels each lower the rank. Without noise, channels that move together
  // are no fault.
  Usable(const float* record, const float* settings) {
    constexpr Record at{N};
    constexpr Settings set{N};
    const float* eigenvalues = record + at.eigenvalue * kLanes;
    const float* levels = record + at.level * kLanes;
    const Lanes one = splat(1.0f), least = splat(1e-20f);  // no divisor is zero
    const Lanes floor =
        aie::max(times(total<N>(eigenvalues), splat(settings[set.eigenvalue_floor])), least);
    const Lanes median = ranked<N>(levels, splat(settings[set.median_place]));
    const Lanes weak_level = aie::max(times(median, splat(settings[set.weak_channel])), least);
    const Lanes strong = aie::sub(whole<N>(), count_below<N>(levels, weak_level));
    const Lanes samples = splat(settings[set.independent_samples]);
    const Lanes distinct =
        aie::min(aie::sub(strong, total<N>(record + at.duplicate * kLanes)), samples);
    const Mask noisy =
        aie::lt(one, distinct) & aie::lt(floor, pick<N>(eigenvalues, aie::sub(distinct, one)));
    rank = aie::max(where(noisy, distinct, aie::min(strong, samples)), one);

    Lanes tail = zero(), index = whole<N>();
    for (unsigned k = N; k-- > 0;) {
      index = aie::sub(index, one);
      const Lanes x = where(aie::lt(index, rank), aie::max(row(eigenvalues, k), floor), zero());
      tail = aie::add(tail, x);
      set_row(values, k, x);
      set_row(tails, k, tail);
    }
  }

  // Those above a fraction of the largest, as AMD's design counts; all of them means none.
  Lanes above(float fraction) const {
    const Lanes level = times(row(values, 0), splat(fraction));
    const Lanes count = aie::sub(whole<N>(), count_below<N>(values, level));
    return where(aie::lt(count, rank), count, zero());
  }

  // The largest count up to `most` whose last eigenvalue stands out from the mean of the rest.
  Lanes standing_out(const float* limits, const Lanes& most) const {
    Lanes count = zero(), tried = zero();
    for (unsigned k = 1; k < N; ++k) {
      tried = aie::add(tried, splat(1.0f));
      const Lanes below = aie::sub(rank, tried);
      const Lanes level = times(look_up<N>(limits, below), row(tails, k));
      count = where(aie::ge(most, tried) & aie::lt(level, times(row(values, k - 1), below)), tried,
                    count);
    }
    return count;
  }
};

template <unsigned N>
void Count<N>::run(MatrixIn<N>& __restrict vectors_in, RecordIn<N>& __restrict record_in,
                   SettingsIn<N> settings, MatrixOut<N>& __restrict signal,
                   RecordOut<N>& __restrict record_out, MatrixOut<N>& __restrict vectors) {
  constexpr Record at{N};
  constexpr Settings set{N};
  separate_lanes<matrix_rows(N)>(vectors_in.data(), vectors.data());
  float* record = copy_rows<at.rows>(record_in.data(), record_out.data());

  const Usable<N> usable(record, settings);
  const auto rule = static_cast<unsigned>(settings[set.rule]);
  Lanes count = splat(settings[set.count]);
  if (rule == Settings::threshold) count = usable.above(settings[set.fraction]);
  if (rule == Settings::automatic) {
    const Lanes firm = usable.standing_out(settings + set.firm, aie::sub(usable.rank, splat(1.0f)));
    // With fewer noise dimensions than half, noise makes deep nulls of its own.
    count =
        aie::max(firm, usable.standing_out(settings + set.faint, times(usable.rank, splat(0.5f))));
  }
  count = where(is_set(row(record, at.scale)), count, zero());
  set_row(record, at.count, count);

  for (unsigned k = 0; k < N; ++k) {
    const Lanes weight = where(is_set(count), splat(settings[set.vector_scale]), zero());
    scale_rows<2 * N>(column<N>(vectors_in.data(), k), weight, column<N>(signal.data(), k));
    count = aie::sub(count, splat(1.0f));
  }
}

}  // namespace music
