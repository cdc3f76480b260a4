// The loaded design: takes a batch through the graph, and blocks while it does.
#pragma once

#include <condition_variable>
#include <mutex>

#include "host/board.h"
#include "host/port.h"

namespace music {

xrt::device open_device(unsigned index);

// A number of chunks, which one thread raises and another waits for.
class Progress {
 public:
  static constexpr std::size_t kAll = -1;

  void set(std::size_t chunks) {
    const std::lock_guard lock(mutex_);
    chunks_ = chunks;
    raised_.notify_all();
  }
  bool reaches(std::size_t chunks, std::chrono::duration<double> patience) {
    std::unique_lock lock(mutex_);
    return raised_.wait_for(lock, patience, [&] { return chunks_ >= chunks; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable raised_;
  std::size_t chunks_ = 0;
};

class Engine {
 public:
  explicit Engine(const BoardSetup& setup);

  // Chunk c is in slot c % kSlots. It is sent once `filled` has passed it, and `returned` passes it
  // when its outputs are in. Leaves the graph idle and empty, so that parameters can change.
  void run(const std::vector<std::vector<float>>& parameters, std::size_t iterations);

  // These are for another thread, while run() blocks.
  Progress filled, returned;
  char* input(unsigned port, unsigned slot) const { return inputs_[port]->memory(slot); }
  const char* output(unsigned port, unsigned slot) const { return outputs_[port]->memory(slot); }
  const char* waiting_for() const { return waiting_for_; }
  void cancel() { cancelled_ = true; }

 private:
  using Ports = std::vector<std::unique_ptr<Port>>;

  void update(const std::vector<std::vector<float>>& parameters);
  void await_filled(std::size_t chunk);
  void start(const Ports& ports, std::size_t first, std::size_t iterations);
  void wait(const Ports& ports, std::size_t chunk);
  void move_queued(std::size_t iterations);
  void move_blocking(std::size_t iterations);

  BoardSetup setup_;
  xrt::device device_;
  xrt::uuid xclbin_;
  xrt::graph graph_;  // never ended: only programming the array again would restart it
  Ports inputs_, outputs_;
  std::vector<std::vector<float>> parameters_;
  std::atomic<const char*> waiting_for_ = "the start";
  std::atomic<bool> cancelled_ = false;
};

}  // namespace music
