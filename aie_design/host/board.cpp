#include "host/board.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "host/engine.h"

namespace music {

using namespace std::chrono_literals;

void require_device(unsigned index) { open_device(index); }

std::string xrt_release() {
  return std::to_string(XRT_MAJOR(XRT_VERSION_CODE)) + "." +
         std::to_string(XRT_MINOR(XRT_VERSION_CODE));
}

Board::Board(const BoardSetup& setup) : setup_(setup), engine_(std::make_shared<Engine>(setup)) {}

Board::~Board() {
  if (!worker_.joinable()) return;
  engine_->cancel();
  if (run_.wait_for(4 * kPollPeriod) == std::future_status::ready)
    worker_.join();
  else
    worker_.detach();
}

void Board::time_out() const {
  // The run has to end before another can start, so it goes on with whatever the buffers hold.
  engine_->filled.set(Progress::kAll);
  throw std::runtime_error("the board timed out after " +
                           std::to_string(std::lround(setup_.timeout / 1ms)) + " ms, waiting for " +
                           engine_->waiting_for() +
                           ". If this goes on the design has hung: reboot the board");
}

void Board::finish(std::chrono::duration<double> patience) {
  if (worker_.joinable()) {
    if (run_.wait_for(patience) != std::future_status::ready) time_out();
    worker_.join();
    try {
      run_.get();
    } catch (const std::exception& error) {
      fault_ = std::string("XRT failed at ") + engine_->waiting_for() + ": " + error.what() +
               ". Reboot the board";
    }
  }
  if (!fault_.empty()) throw std::runtime_error(fault_);
}

void Board::process(const GraphBatch& batch) {
  finish(0s);  // a run that timed out
  const Layout& ports = setup_.layout;
  const std::size_t size = setup_.chunk_iterations, chunks = (batch.iterations + size - 1) / size;
  const auto length = [&](std::size_t chunk) {
    return std::min(size, batch.iterations - chunk * size);
  };
  const auto fill = [&](std::size_t chunk) {
    const char* next = batch.input + chunk * size * ports.input_bytes();
    for (std::size_t iteration = 0; iteration < length(chunk); ++iteration) {
      for (unsigned i = 0; i < ports.inputs.size(); ++i) {
        const std::size_t bytes = ports.inputs[i].second;
        std::memcpy(engine_->input(i, chunk % kSlots) + iteration * bytes, next, bytes);
        next += bytes;
      }
    }
    engine_->filled.set(chunk + 1);
  };
  const auto empty = [&](std::size_t chunk) {
    if (!engine_->returned.reaches(chunk + 1, setup_.timeout)) time_out();
    for (unsigned i = 0; i < ports.outputs.size(); ++i) {
      const std::size_t bytes = ports.outputs[i].second;
      std::memcpy(batch.outputs[i] + chunk * size * bytes, engine_->output(i, chunk % kSlots),
                  length(chunk) * bytes);
    }
  };

  engine_->filled.set(0);
  engine_->returned.set(0);
  std::packaged_task<void()> task([engine = engine_, parameters = batch.parameters,
                                   iterations = batch.iterations] {
    try {
      engine->run(parameters, iterations);
    } catch (...) {
      engine->returned.set(Progress::kAll);  // so that the caller gets to finish(), and the error
      throw;
    }
  });
  run_ = task.get_future();
  worker_ = std::thread(std::move(task));
  for (std::size_t chunk = 0; chunk < chunks + kSlots; ++chunk) {
    if (chunk >= kSlots) empty(chunk - kSlots);
    if (chunk < chunks) fill(chunk);
  }
  finish(setup_.timeout);
}

}  // namespace music
