// The top graph: a design or a test bench, behind PLIO or behind GMIO.
#pragma once

#include <adf.h>

#include <array>
#include <string>
#include <type_traits>

#include "interface.h"

namespace music {

// `Inner` is a placed Stage that names and sizes its ports, as MusicGraph does.
template <Interface Kind, class Inner>
class Top : public adf::graph {
 public:
  static constexpr bool kPlio = Kind == Interface::plio;
  using Input = std::conditional_t<kPlio, adf::input_plio, adf::input_gmio>;
  using Output = std::conditional_t<kPlio, adf::output_plio, adf::output_gmio>;

  Top() {
    for (unsigned i = 0; i < Inner::kNumInputs; ++i) {
      inputs[i] = make<Input>(inner.input_name(i), inner.input_size(i));
      adf::connect(inputs[i].out[0], inner.in[i]);
    }
    for (unsigned i = 0; i < Inner::kNumOutputs; ++i) {
      outputs[i] = make<Output>(inner.output_name(i), inner.output_size(i));
      adf::connect(inner.out[i], outputs[i].in[0]);
    }
    for (unsigned i = 0; i < parameters.size(); ++i)
      adf::connect<adf::parameter>(parameters[i], inner.parameters[i]);
  }

  Inner inner;
  Input inputs[Inner::kNumInputs];
  Output outputs[Inner::kNumOutputs];
  std::array<adf::input_port, Inner::kNumParameters> parameters;

 private:
  // In simulation a PLIO reads or writes data/NAME.txt. A GMIO asks the NoC for enough to move its
  // buffer in a microsecond a snapshot.
  template <class Port>
  static Port make(const std::string& name, [[maybe_unused]] unsigned bytes) {
    static_assert(kPlioBits == 64);
    if constexpr (kPlio)
      return Port::create(name, adf::plio_64_bits, "data/" + name + ".txt", kPlioMhz);
    else
      return Port::create(name, kGmioBurstBytes, bytes / kLanes);
  }
};

}  // namespace music
