// Turns a kernel class into a netlist entry: its ports from the signature, its tables from the
// constructor.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "emu/netlist.h"
#include "emu/types.h"

namespace adf {

template <unsigned N>
struct extents;

template <class T, class Extents, bool Input>
class io_buffer {
 public:
  explicit io_buffer(emu::Access& access) : data_(static_cast<T*>(access.memory)) {}
  T* data() const { return data_; }

 private:
  T* data_;
};
template <class T, class Extents>
using input_buffer = io_buffer<T, Extents, true>;
template <class T, class Extents>
using output_buffer = io_buffer<T, Extents, false>;

// A buffer that the kernel acquires and releases itself, at most once in a call, and may hold from
// one call to the next. The emulation makes a call only when the buffer could be acquired.
template <class T, class Extents, bool Input>
class io_async_buffer {
 public:
  explicit io_async_buffer(emu::Access& access) : access_(access) {}
  void acquire() {
    require(!access_.held && !access_.released, "a buffer is acquired twice");
    access_.held = true;
  }
  void release() {
    require(access_.held, "a buffer is released without being held");
    access_.held = false, access_.released = true;
  }
  T* data() const {
    require(access_.held, "a buffer is used without being held");
    return static_cast<T*>(access_.memory);
  }

 private:
  static void require(bool condition, const char* otherwise) {
    if (!condition) throw std::runtime_error(otherwise);
  }
  emu::Access& access_;
};
template <class T, class Extents>
using input_async_buffer = io_async_buffer<T, Extents, true>;
template <class T, class Extents>
using output_async_buffer = io_async_buffer<T, Extents, false>;

}  // namespace adf

namespace emu {

// The kernel arguments that are emulated; any other type does not compile.
template <class A, class = void>
struct Argument;

template <class T>
Port argument_port(Port::Kind kind, bool input, std::size_t count, bool asynchronous = false) {
  Port port{kind, input};
  port.type = readable(typeid(T).name());
  port.bytes = count * sizeof(T);
  port.asynchronous = asynchronous;
  return port;
}

template <class T, unsigned N, bool Input>
struct Argument<adf::io_buffer<T, adf::extents<N>, Input>&> {
  static Port port() { return argument_port<T>(Port::Kind::buffer, Input, N); }
  explicit Argument(Access& access) : value(access) {}
  adf::io_buffer<T, adf::extents<N>, Input> value;
};

template <class T, unsigned N, bool Input>
struct Argument<adf::io_async_buffer<T, adf::extents<N>, Input>&> {
  static Port port() { return argument_port<T>(Port::Kind::buffer, Input, N, true); }
  explicit Argument(Access& access) : value(access) {}
  adf::io_async_buffer<T, adf::extents<N>, Input> value;
};

template <class T, std::size_t N>
struct Argument<const T (&)[N],
                std::enable_if_t<std::is_same_v<T, float> || std::is_same_v<T, int32>>> {
  static Port port() { return argument_port<T>(Port::Kind::parameter, true, N); }
  explicit Argument(Access& access) : value(*static_cast<const T (*)[N]>(access.memory)) {}
  const T (&value)[N];
};

// What registerKernelClass() has said about the class.
struct Registration {
  std::vector<Port> ports;
  std::function<void(void*, Access*)> call;
  std::vector<std::size_t> table_bytes;
};
inline thread_local Registration registration;

template <class Class, class... A, std::size_t... I>
void call_with(Class* object, void (Class::*run)(A...), Access* access, std::index_sequence<I...>) {
  [&](Argument<A>... held) { (object->*run)(held.value...); }(Argument<A>(access[I])...);
}

template <class Class, class... A>
void register_function(void (Class::*run)(A...)) {
  registration.ports = {Argument<A>::port()...};
  registration.call = [run](void* object, Access* access) {
    call_with(static_cast<Class*>(object), run, access, std::index_sequence_for<A...>{});
  };
}

// A std::vector given to create_object, which reaches the constructor as an aligned array.
template <class T>
struct Table {
  const std::vector<T>& values;
  std::vector<std::shared_ptr<void>>& keep;

  template <std::size_t N>
  using Array = T[N];
  template <std::size_t N>
  operator Array<N>&() const {
    if (values.size() != N) throw std::invalid_argument("a table's length is not its kernel's");
    struct alignas(aie::vector_decl_align) Storage {
      T array[N];
    };
    auto storage = std::make_shared<Storage>();
    std::copy(values.begin(), values.end(), storage->array);
    keep.push_back(storage);
    return storage->array;
  }
};

// Vitis prints constructor arguments into generated code, so only numbers and tables pass.
template <class T>
Table<T> pass(const std::vector<T>& values, std::vector<std::shared_ptr<void>>& keep) {
  return {values, keep};
}
template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
T pass(T value, std::vector<std::shared_ptr<void>>&) {
  return value;
}

// Adds the kernel that `registration` describes to the current netlist.
Kernel* add_kernel(const char* mangled_class, std::shared_ptr<void> object,
                   std::vector<std::shared_ptr<void>> tables);

}  // namespace emu

#define REGISTER_FUNCTION(function) ::emu::register_function(&function)
#define REGISTER_PARAMETER(table) ::emu::registration.table_bytes.push_back(sizeof(table))
