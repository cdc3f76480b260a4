// The scalar types that graphs and kernels share. Like all that adf.h includes, this is C++17.
#pragma once

#include <cstdint>

using int16 = std::int16_t;
using int32 = std::int32_t;
struct cint16 {
  int16 real, imag;
};
struct cint32 {
  int32 real, imag;
};
struct cfloat {
  float real, imag;
};

namespace aie {

inline constexpr unsigned vector_decl_align = 32;

}  // namespace aie
