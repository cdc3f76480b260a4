// A simulator's main program for the GMIO graph, whose ports have no files of their own.
#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>

#include "graph/simulate.h"

namespace music {

// Memory that a GMIO can reach, filled from or saved to data/PORT.txt as a PLIO's would be.
class GmioBlock {
 public:
  GmioBlock(const std::string& port, std::size_t bytes)
      : path_("data/" + port + ".txt"),
        count_(bytes / sizeof(float)),
        values_(static_cast<float*>(adf::GMIO::malloc(bytes)),
                [](float* p) { adf::GMIO::free(p); }) {}

  float* data() const { return values_.get(); }
  std::size_t bytes() const { return count_ * sizeof(float); }

  bool load() {
    std::ifstream file(path_);
    for (std::size_t i = 0; i < count_; ++i) file >> data()[i];
    return succeeded(file, "is missing or too short");
  }

  bool save() const {
    std::ofstream file(path_);
    file.precision(9);
    for (std::size_t i = 0; i < count_; ++i) file << data()[i] << (i % 2 ? '\n' : ' ');
    return succeeded(file.flush(), "cannot be written");
  }

 private:
  bool succeeded(const std::ios& file, const char* otherwise) const {
    if (!file) std::fprintf(stderr, "%s %s\n", path_.c_str(), otherwise);
    return !file.fail();
  }

  std::string path_;
  std::size_t count_;
  std::shared_ptr<float> values_;
};

template <class Graph>
int simulate_gmio(Graph& graph) {
  return simulate(graph, [&](std::size_t iterations) {
    const auto& inner = graph.inner;
    std::vector<GmioBlock> inputs, outputs;
    for (unsigned i = 0; i < std::size(graph.inputs); ++i)
      if (!inputs.emplace_back(inner.input_name(i), iterations * inner.input_size(i)).load())
        return false;
    // Every transfer is queued before any is awaited: the graph stalls if one output is not read.
    for (unsigned i = 0; i < std::size(graph.outputs); ++i) {
      outputs.emplace_back(inner.output_name(i), iterations * inner.output_size(i));
      graph.outputs[i].aie2gm_nb(outputs[i].data(), outputs[i].bytes());
    }
    for (unsigned i = 0; i < inputs.size(); ++i)
      graph.inputs[i].gm2aie_nb(inputs[i].data(), inputs[i].bytes());
    for (auto& port : graph.outputs) port.wait();
    return std::all_of(outputs.begin(), outputs.end(), [](auto& block) { return block.save(); });
  });
}

}  // namespace music
