// A design on a board, driven through XRT.
#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <thread>

#include "interface.h"
#include "layout.h"

namespace music {

// Throws std::runtime_error, saying that there is no such device, if XRT cannot open it.
void require_device(unsigned index);
std::string xrt_release();

struct BoardSetup {
  unsigned device;
  std::string xclbin;
  Layout layout;
  Interface interface;
  std::size_t chunk_iterations;           // that one set of DDR buffers holds
  std::chrono::duration<double> timeout;  // for one chunk
};

class Engine;

// A batch is one run of the graph. It goes through in chunks, on a ring of buffers: a thread keeps
// several chunks queued at every port, so that the pipeline stays full, while the caller empties
// and refills another. That thread makes every call that can block, because XRT has no timeout for
// GMIO. It never touches the caller's memory, so it can be left behind. One thread at a time may
// use a Board.
class Board {
 public:
  explicit Board(const BoardSetup& setup);
  ~Board();

  // As EmulatedDesign::process(). Throws std::runtime_error on a timeout, and goes on doing so
  // until the late run is done; after an error from XRT it throws for good, since the graph may
  // hold part of a batch.
  void process(const GraphBatch& batch);
  const Layout& layout() const { return setup_.layout; }

 private:
  [[noreturn]] void time_out() const;
  void finish(std::chrono::duration<double> patience);

  BoardSetup setup_;
  std::shared_ptr<Engine> engine_;
  std::thread worker_;
  std::future<void> run_;
  std::string fault_;
};

}  // namespace music
