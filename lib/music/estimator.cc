// Shares a batch among threads and precisions. Highway compiles this file once for each target.

#include "music/estimator.h"

#include <atomic>
#include <future>
#include <memory>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "music/estimator.cc"
#include "common/dispatch.h"

#include "music/pipeline-inl.h"
#include "music/resume-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

// Takes `share` rows at a time until none are left. Every row is tried in single precision, at
// twice the lanes; those whose noise lies too far below their power are redone in double.
void Work(const Plan& plan, const Sampling& sampling, const Input& in, const Output& out,
          std::atomic<size_t>& next, size_t share) {
  constexpr size_t kSingles = kWidth<float>, kDoubles = kWidth<double>;
  // Roots and Capon's inverse need the digits, and so does a near-zero eigenvalue of few samples.
  const bool near_zero = HasNearZeroEigenvalue(plan, sampling) &&
                         !UpperHalfSuffices(plan, sampling) &&
                         EigenvaluesRead(plan, sampling, in) == plan.size;
  const bool only_double =
      plan.method == Method::kRoot || plan.method == Method::kCapon || near_zero;
  Arena arena;
  std::unique_ptr<Pipeline<float>> singles;
  std::unique_ptr<Pipeline<double>> doubles;
  size_t waiting[kSingles + kDoubles], count = 0;
  const auto redo = [&](size_t least) HWY_ATTR {
    while (count >= least) {
      if (!doubles) doubles.reset(new Pipeline<double>(plan, sampling, in, out));
      const size_t taken = std::min(count, kDoubles);
      doubles->Run(waiting + (count -= taken), taken, nullptr);
    }
  };
  for (size_t first; (first = next.fetch_add(share)) < in.batch;) {
    for (const size_t end = std::min(in.batch, first + share); first < end; first += kSingles) {
      const size_t group = std::min(kSingles, end - first);
      size_t rows[kSingles];
      std::iota(rows, rows + kSingles, first);
      if (only_double) {
        std::copy_n(rows, group, waiting + count);
        count += group;
      } else {
        if (!singles) singles.reset(new Pipeline<float>(plan, sampling, in, out));
        count += singles->Run(rows, group, waiting + count);
      }
      redo(kDoubles);
    }
  }
  redo(1);
}

void Resume(const Plan& plan, const Sampling& sampling, const Searched& in, const Output& out) {
  Arena arena;
  const std::unique_ptr<Resumer> resumer(new Resumer(plan, sampling, in, out));
  for (size_t first = 0; first < in.batch; first += kWidth<float>) {
    resumer->Run(first, std::min(kWidth<float>, in.batch - first));
  }
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace aiemusic {
namespace {

// Converged off-diagonals underflow, and x86 can take a hundred cycles over each denormal.
struct FlushDenormals {
#if HWY_ARCH_X86
  const unsigned before = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(before | _MM_FLUSH_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(before); }
#endif
};

}  // namespace

void Estimate(const Plan& plan, const Sampling& sampling, const Input& in, const Output& out,
              size_t threads) {
  // About a tenth of a millisecond's work, to be worth a thread's start.
  const size_t cost = plan.num_elements * plan.num_elements * (in.snapshots ? in.num_samples : 64);
  const size_t share = 16 * std::clamp<size_t>((1 << 17) / cost, 1, 16);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    [[maybe_unused]] const FlushDenormals flush;
    AIEMUSIC_DISPATCH(Work)(plan, sampling, in, out, next, share);
  };
  std::vector<std::future<void>> helpers;
  for (size_t t = 1; t < threads && t * share < in.batch; ++t) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) helper.get();
}

void Finish(const Plan& plan, const Sampling& sampling, const Searched& in, const Output& out) {
  [[maybe_unused]] const FlushDenormals flush;
  AIEMUSIC_DISPATCH(Resume)(plan, sampling, in, out);
}

}  // namespace aiemusic
#endif
