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
      if constexpr (kPlio)
        inputs[i] = plio<Input>(inner.input_name(i));
      else
        inputs[i] = gmio<Input>(inner.input_name(i), inner.input_size(i));
      adf::connect(inputs[i].out[0], inner.in[i]);
    }
    for (unsigned i = 0; i < Inner::kNumOutputs; ++i) {
      if constexpr (kPlio)
        outputs[i] = plio<Output>(inner.output_name(i));
      else
        outputs[i] = gmio<Output>(inner.output_name(i), inner.output_size(i));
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
  // In simulation it reads or writes data/NAME.txt.
  template <class Port>
  static Port plio(const std::string& name) {
    static_assert(kPlioBits == 64);
    return Port::create(name, adf::plio_64_bits, "data/" + name + ".txt", kPlioMhz);
  }

  // It asks the NoC for enough to move its buffer in a microsecond a snapshot.
  template <class Port>
  static Port gmio(const std::string& name, unsigned bytes) {
    return Port::create(name, kGmioBurstBytes, bytes / kLanes);
  }
};

}  // namespace music
