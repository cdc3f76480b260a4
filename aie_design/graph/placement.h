// Where the kernels go. Each lane has two tiles above its input; all later kernels form one chain
// in which neighbours share memory.
#pragma once

#include <adf.h>

#include <algorithm>
#include <string>
#include <vector>

#include "interface.h"

namespace music {

// A tile of a chain, by its column from the design's first, and how many kernels share it.
struct Stop {
  int column, row, kernels = 1;
};

class Placer {
 public:
  // Shapes with a buffer that fills a memory module need idle tiles' memory beside them. The chain
  // runs `repetitions` times in an iteration of the graph, and may be given a `route`.
  explicit Placer(Shape s, int first_column = 10, int repetitions = 1,
                  const std::vector<Stop>& route = {})
      : shape_(s),
        spread_(s.elements * s.samples > 1024 || s.elements > 8),
        first_column_(first_column),
        repetitions_(repetitions) {
    for (const Stop& stop : route) route_.insert(route_.end(), stop.kernels, stop);
  }

  // `ratio` is the kernel's share of its tile.
  void at(adf::kernel& k, const std::string& file, int column, int row, double ratio = 0.9,
          int array_bytes = 0) const {
    adf::source(k) = "kernels/" + file + ".cpp";
    adf::headers(k) = {"kernels/" + file + ".h"};
    adf::runtime<adf::ratio>(k) = ratio;
    adf::stack_size(k) = array_bytes + kFrameBytes;
    adf::location<adf::kernel>(k) = adf::tile(first_column_ + column, row);
  }

  // Row 0 or 1 of a lane, with stack for a spare row of samples.
  void in_lane(adf::kernel& k, const std::string& file, unsigned lane, int row,
               double ratio) const {
    at(k, file, (spread_ ? 2 : 1) * lane, row, ratio, shape_.samples * sizeof(cfloat));
  }

  void in_chain(adf::kernel& k, const std::string& file) {
    const Stop stop = !route_.empty() ? route_.at(chained_)
                      : spread_       ? spread(chained_)
                                      : folded(chained_ + 1);
    ++chained_;
    at(k, file, stop.column, stop.row, 0.9 / stop.kernels,
       std::max(4 * shape_.elements, 32u) * kRowBytes);
    if (repetitions_ > 1) adf::repetition_count(k) = repetitions_;
  }

 private:
  static constexpr int kFrameBytes = 1024, kLastColumn = 48;

  // To and fro above the lanes, and then straight on, where a steering table finds room. Both
  // chains start one column in, which leaves used tiles all round the gather for its inputs.
  static Stop folded(int place) {
    constexpr int kWidth = kLanes;
    if (place < kWidth) return {place, 2};
    return place < 2 * kWidth ? Stop{2 * kWidth - 1 - place, 3} : Stop{place - 2 * kWidth, 4};
  }

  // Along row 3 and back along row 6, with idle tiles on both sides.
  Stop spread(int place) const {
    const int last = kLastColumn - first_column_;
    if (place == 0) return {1, 2};
    return place <= last ? Stop{place, 3} : Stop{2 * last + 1 - place, 6};
  }

  Shape shape_;
  bool spread_;
  int first_column_, repetitions_, chained_ = 0;
  std::vector<Stop> route_;
};

}  // namespace music
