#include "host/engine.h"

#include <algorithm>
#include <array>
#include <utility>

namespace music {
namespace {

// XRT sends sizeof(argument) bytes, so the argument must be an array of the port's own size.
template <std::size_t Floats>
void send_sized(xrt::graph& graph, const std::string& name, const float* values) {
  graph.update(name, *reinterpret_cast<const float(*)[Floats]>(values));
}

template <std::size_t... Step>
constexpr auto senders(std::index_sequence<Step...>) {
  return std::array{send_sized<(Step + 1) * kParameterStep>...};
}
constexpr auto kSenders = senders(std::make_index_sequence<kLargestParameter / kParameterStep>());

}  // namespace

xrt::device open_device(unsigned index) {
  try {
    return xrt::device(index);
  } catch (const std::exception& error) {
    throw std::runtime_error("no device " + std::to_string(index) + " was found by XRT (" +
                             error.what() + ")");
  }
}

Engine::Engine(const BoardSetup& setup)
    : setup_(setup),
      device_(open_device(setup.device)),
      xclbin_(device_.load_xclbin(setup.xclbin)),
      graph_(device_, xclbin_, kGraphName) {
  const auto open = [&](bool input, const auto& listed, Ports& ports) {
    for (const auto& [name, bytes] : listed) {
      const PortSpec spec{input, ports.size(), name, bytes};
      if (setup.interface == Interface::gmio)
        ports.push_back(std::make_unique<GmioPort>(device_, spec, setup.chunk_iterations));
      else
        ports.push_back(
            std::make_unique<MoverPort>(device_, xclbin_, spec, setup.chunk_iterations));
    }
  };
  open(true, setup.layout.inputs, inputs_);
  open(false, setup.layout.outputs, outputs_);
  parameters_.resize(setup.layout.parameter_floats.size());
}

void Engine::update(const std::vector<std::vector<float>>& parameters) {
  waiting_for_ = "a run-time parameter";
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i] == parameters_[i]) continue;
    kSenders.at(parameters[i].size() / kParameterStep - 1)(graph_, top_member("parameters", i),
                                                           parameters[i].data());
    parameters_[i] = parameters[i];
  }
}

void Engine::await_filled(std::size_t chunk) {
  while (!filled.reaches(chunk + 1, kPollPeriod))
    if (cancelled_) throw std::runtime_error("the board was closed");
}

// These iterations lie within one chunk.
void Engine::start(const Ports& ports, std::size_t first, std::size_t iterations) {
  const std::size_t size = setup_.chunk_iterations;
  for (const auto& port : ports) {
    waiting_for_ = port->spec.name.c_str();
    port->start(first / size % kSlots, first % size, iterations);
  }
}

void Engine::wait(const Ports& ports, std::size_t chunk) {
  for (const auto& port : ports) {
    waiting_for_ = port->spec.name.c_str();
    port->wait(chunk % kSlots, cancelled_);
  }
}

void Engine::move_queued(std::size_t iterations) {
  constexpr std::size_t kAhead = kSlots - 2;  // one more is awaited, and one is the caller's
  const std::size_t size = setup_.chunk_iterations, chunks = (iterations + size - 1) / size;
  for (std::size_t chunk = 0; chunk < chunks + kAhead; ++chunk) {
    if (chunk < chunks) {
      await_filled(chunk);
      const std::size_t first = chunk * size, length = std::min(size, iterations - first);
      start(outputs_, first, length);
      start(inputs_, first, length);
    }
    if (chunk < kAhead) continue;
    wait(inputs_, chunk - kAhead);
    wait(outputs_, chunk - kAhead);
    returned.set(chunk - kAhead + 1);
  }
}

// Blocking transfers would deadlock once the graph is full. Every port has two buffers, so the
// input can safely stay one iteration ahead of the output.
void Engine::move_blocking(std::size_t iterations) {
  for (std::size_t next = 0; next <= iterations; ++next) {
    if (next < iterations) {
      await_filled(next / setup_.chunk_iterations);
      start(inputs_, next, 1);
    }
    if (next > 0) start(outputs_, next - 1, 1);
    returned.set(next < iterations ? next / setup_.chunk_iterations : Progress::kAll);
  }
}

void Engine::run(const std::vector<std::vector<float>>& parameters, std::size_t iterations) {
  update(parameters);
  waiting_for_ = kGraphName;
  graph_.run(iterations);
  if (setup_.interface == Interface::plio || MUSIC_XRT_HAS_ASYNC_GMIO)
    move_queued(iterations);
  else
    move_blocking(iterations);
  waiting_for_ = kGraphName;
  // Rounded up, because XRT takes 0 ms to mean for ever.
  graph_.wait(std::chrono::ceil<std::chrono::milliseconds>(setup_.timeout));
}

}  // namespace music
