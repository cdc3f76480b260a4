// The state of the emulated core that is running a kernel: its arithmetic and its cycle meter.
#pragma once

#include <cstdint>

#include "emu/meter.h"

namespace emu {

// What AMD does not publish about the float unit. The defaults are IEEE 754.
struct Arithmetic {
  bool flush_denormals = false;
  bool fused = false;           // a multiply-accumulate rounds once
  bool toward_zero = false;     // results are cut off, not rounded to the nearest
  float nonlinear_error = 0;    // largest relative error of inv and invsqrt
  bool trap_nonfinite = false;  // throw when an operation gives NaN or infinity
};

struct Core {
  Meter* meter = nullptr;                  // null: do not count
  const Arithmetic* arithmetic = nullptr;  // null: the host's own, at full speed
};
inline constinit thread_local Core core;

// Returns the result's number, by which later operations name it.
[[gnu::always_inline]] inline unsigned issue(Unit unit, int slots, int latency, int registers,
                                             unsigned a = 0, unsigned b = 0, unsigned c = 0) {
  if (!core.meter) [[likely]]
    return 0;
  return core.meter->issue({unit, slots, latency, registers, {a, b, c}});
}

// Moves a lane of a vector to the scalar unit, which holds back all that follows.
inline void to_scalar(unsigned vector) {
  if (core.meter) [[unlikely]]
    core.meter->issue({Unit::scalar, 1, kScalarLatency, 0, {vector}, false, true});
}

// The float unit under core.arithmetic.
void multiply_add(float* sum, const float* a, const float* b, unsigned lanes);
void condition(float* values, unsigned lanes);
float nonlinear(float x, bool root);

[[noreturn]] void fault(const char* what);

// Lives for one iteration of a loop that is marked for pipelining.
class Iteration {
 public:
  Iteration(const char* loop, int fewest, int most) {
    if (core.meter) [[unlikely]]
      core.meter->begin_iteration(loop, fewest, most);
  }
  ~Iteration() {
    if (core.meter) [[unlikely]]
      core.meter->end_iteration();
  }
};

// Fills all memory that has not been written. It is a NaN, so it spreads.
inline constexpr std::uint32_t kPoison = 0x7fa5a5a5;

}  // namespace emu

// AMD's loop hints. A pipelined loop must state its range, which the meter holds it to.
#define EMU_TEXT_(x) #x
#define EMU_TEXT(x) EMU_TEXT_(x)
#define chess_prepare_for_pipelining
#define chess_loop_range(fewest, most) \
  if (const ::emu::Iteration emu_iteration(__FILE__ ":" EMU_TEXT(__LINE__), fewest, most); true)
#define chess_unroll_loop(factor)
