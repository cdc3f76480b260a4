// The AIE API's register types, as far as the first-generation AI Engine has them.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>

#include "emu/core.h"
#include "emu/types.h"

struct accfloat;
struct caccfloat;

namespace emu {

using Quad = float __attribute__((vector_size(16)));
using IntQuad = int32 __attribute__((vector_size(16)));

// The number of the operation that made a value. It is as wide as a quad because registers are
// copied quad by quad, and a wide read of a narrow write stalls the host.
class Origin {
 public:
  Origin(unsigned number = 0) : wide_{static_cast<int32>(number)} {}
  operator unsigned() const { return wide_[0]; }

 private:
  IntQuad wide_;
};

// A register's bits, and where they came from.
template <unsigned Bytes>
struct Register {
  static constexpr unsigned kQuads = Bytes / 16;
  static constexpr int kSlots = (Bytes + 31) / 32;
  Quad quad[kQuads];
  Origin origin;

  static Register filled(std::uint32_t bits) {
    Register r;
    for (Quad& q : r.quad) q = std::bit_cast<Quad>(IntQuad{} + std::bit_cast<int32>(bits));
    return r;
  }
  float* floats() { return reinterpret_cast<float*>(quad); }
  // Notes that these bits are the result of one vector instruction for every 256 of them.
  void made_from(unsigned a = 0, unsigned b = 0, unsigned c = 0) {
    origin = issue(Unit::vector, kSlots, kFloatLatency, kSlots, a, b, c);
  }
};

template <class T, unsigned N>
concept Legal = (std::same_as<T, float> || std::same_as<T, int32> || std::same_as<T, cfloat> ||
                 std::same_as<T, int16> || std::same_as<T, cint16> || std::same_as<T, cint32>) &&
                std::has_single_bit(N) && N * sizeof(T) >= 16 && N * sizeof(T) <= 128;

template <class Tag>
struct Accumulated;
template <>
struct Accumulated<accfloat> {
  using type = float;
};
template <>
struct Accumulated<caccfloat> {
  using type = cfloat;
};

// What v[i] gives: the first operand of a multiplication, not a reference.
template <class T>
struct Element {
  T value;
  unsigned origin;
};

}  // namespace emu

namespace aie {

template <class T, unsigned N>
  requires emu::Legal<T, N>
class vector {
 public:
  using Bits = emu::Register<N * sizeof(T)>;

  vector() : bits(Bits::filled(emu::kPoison)) {}
  explicit vector(const Bits& from) : bits(from) {}

  emu::Element<T> operator[](unsigned lane) const {
    if (lane >= N) emu::fault("a lane index is out of range");
    emu::Element<T> element{{}, bits.origin};
    std::memcpy(&element.value, reinterpret_cast<const char*>(bits.quad) + lane * sizeof(T),
                sizeof(T));
    return element;
  }

  T get(unsigned lane) const {
    emu::to_scalar(bits.origin);
    return (*this)[lane].value;
  }

  // The value is taken to come from memory, by a scalar load.
  void set(std::same_as<T> auto value, unsigned lane) {
    if (lane >= N) emu::fault("a lane index is out of range");
    std::memcpy(reinterpret_cast<char*>(bits.quad) + lane * sizeof(T), &value, sizeof(T));
    const unsigned loaded = emu::issue(emu::Unit::load, 1, emu::kLoadLatency, 0);
    bits.origin =
        emu::issue(emu::Unit::vector, 1, emu::kScalarLatency, Bits::kSlots, bits.origin, loaded);
  }

  template <unsigned M>
  vector<T, M> extract(unsigned block) const {
    if ((block + 1) * M > N) emu::fault("a block index is out of range");
    vector<T, M> part;
    std::memcpy(part.bits.quad, bits.quad + block * part.bits.kQuads, M * sizeof(T));
    part.bits.origin = bits.origin;
    return part;
  }

  template <class U>
  vector<U, N * sizeof(T) / sizeof(U)> cast_to() const {
    return vector<U, N * sizeof(T) / sizeof(U)>(bits);
  }

  Bits bits;  // for the emulation alone
};

template <class Tag, unsigned N>
class accum {
 public:
  using T = typename emu::Accumulated<Tag>::type;
  using Bits = typename vector<T, N>::Bits;

  accum() : bits(Bits::filled(emu::kPoison)) {}
  explicit accum(const vector<T, N>& from) : bits(from.bits) {}

  template <std::same_as<T> U>
  vector<T, N> to_vector() const {
    return vector<T, N>(bits);
  }
  operator vector<T, N>() const { return to_vector<T>(); }

  Bits bits;            // for the emulation alone
  emu::Origin product;  // not 0 if it comes straight from a product
};

template <unsigned N>
class mask {
 public:
  mask operator&(const mask& other) const { return combined<false>(other); }
  mask operator|(const mask& other) const { return combined<true>(other); }
  mask operator~() const {
    mask m;
    for (unsigned q = 0; q < N / 4; ++q) m.lanes[q] = ~lanes[q];
    m.origin = emu::issue(emu::Unit::scalar, 1, 1, 0, origin);
    return m;
  }

  emu::IntQuad lanes[N / 4];  // for the emulation alone
  emu::Origin origin;

 private:
  template <bool Either>
  mask combined(const mask& other) const {
    mask m;
    for (unsigned q = 0; q < N / 4; ++q)
      m.lanes[q] = Either ? lanes[q] | other.lanes[q] : lanes[q] & other.lanes[q];
    m.origin = emu::issue(emu::Unit::scalar, 1, 1, 0, origin, other.origin);
    return m;
  }
};

}  // namespace aie
