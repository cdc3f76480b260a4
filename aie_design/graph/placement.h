// Where the kernels go. Each lane has two tiles above its input; all later kernels form one chain
// in which neighbours share memory.
#pragma once

#include <adf.h>

#include <algorithm>
#include <string>

#include "interface.h"

namespace music {

class Placer {
 public:
  // Shapes with a buffer that fills a memory module need idle tiles' memory beside them. PLIO
  // reaches columns 6 to 44. `repetitions` is how often the chain runs in an iteration of the
  // graph.
  explicit Placer(Shape s, int first_column = 10, int repetitions = 1)
      : shape_(s),
        spread_(s.elements * s.samples > 1024 || s.elements > 8),
        first_column_(first_column),
        repetitions_(repetitions) {}

  // Row 0 or 1 of a lane; `ratio` is the kernel's share of its tile.
  void in_lane(adf::kernel& k, const std::string& file, unsigned lane, int row,
               double ratio) const {
    const unsigned spare_row_bytes = shape_.samples * sizeof(cfloat);
    describe(k, file, ratio, spare_row_bytes + kFrameBytes);
    adf::location<adf::kernel>(k) = adf::tile(first_column_ + (spread_ ? 2 : 1) * lane, row);
  }

  // The chain starts one column in, which leaves used tiles all round the gather for its inputs.
  void in_chain(adf::kernel& k, const std::string& file) {
    const unsigned array_bytes = std::max(4 * shape_.elements, 32u) * kRowBytes;
    describe(k, file, 0.9, array_bytes + kFrameBytes);
    adf::location<adf::kernel>(k) = spread_ ? spread_tile(++chained_) : folded_tile(++chained_);
    if (repetitions_ > 1) adf::repetition_count(k) = repetitions_;
  }

 private:
  static constexpr int kFrameBytes = 1024, kLastColumn = 48;
  using Tile = decltype(adf::tile(0, 0));

  // To and fro above the lanes, and then straight on, where a steering table finds room.
  Tile folded_tile(int place) const {
    constexpr int kWidth = kLanes;
    if (place < kWidth) return adf::tile(first_column_ + place, 2);
    if (place < 2 * kWidth) return adf::tile(first_column_ + 2 * kWidth - 1 - place, 3);
    return adf::tile(first_column_ + place - 2 * kWidth, 4);
  }

  // Along row 3 and back along row 6, with idle tiles on both sides.
  Tile spread_tile(int place) const {
    const int column = first_column_ + place - 1;
    if (place == 1) return adf::tile(column + 1, 2);
    return column <= kLastColumn ? adf::tile(column, 3)
                                 : adf::tile(2 * kLastColumn + 1 - column, 6);
  }

  static void describe(adf::kernel& k, const std::string& file, double ratio, int stack_bytes) {
    adf::source(k) = "kernels/" + file + ".cpp";
    adf::headers(k) = {"kernels/" + file + ".h"};
    adf::runtime<adf::ratio>(k) = ratio;
    adf::stack_size(k) = stack_bytes;
  }

  Shape shape_;
  bool spread_;
  int first_column_, repetitions_, chained_ = 0;
};

}  // namespace music
