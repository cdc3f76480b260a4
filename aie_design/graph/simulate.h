// A simulator's main program, the same for AMD's simulators and for the host emulation.
#pragma once

#include <adf.h>

#include <cstdio>
#include <fstream>
#include <vector>

namespace music {

// Runs the graph on the golden data in ./data. Besides a file for each input PLIO, that holds
// run.txt: the number of iterations, and then each run-time parameter's size and values.
// `transfer(iterations)` says whether it could move the data; PLIOs move their own.
template <class Graph, class Transfer>
int simulate(Graph& graph, Transfer transfer) {
  std::ifstream file("data/run.txt");
  int iterations = 0;
  if (!(file >> iterations)) {
    std::fputs("data/run.txt is missing: write the golden data first\n", stderr);
    return 1;
  }
  graph.init();
  for (auto& parameter : graph.parameters) {
    std::size_t size = 0;
    file >> size;
    std::vector<float> values(size);
    for (float& value : values) file >> value;
    graph.update(parameter, values.data(), size);
  }
  graph.run(iterations);
  if (!transfer(iterations)) return 1;
  graph.end();
  return 0;
}

template <class Graph>
int simulate(Graph& graph) {
  return simulate(graph, [](int) { return true; });
}

}  // namespace music
