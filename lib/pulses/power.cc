// Highway compiles this file once for each target.

#include "pulses/power.h"

#define HWY_TARGET_INCLUDE "pulses/power.cc"
#include "common/dispatch.h"

#include "common/cholesky-inl.h"
#include "pulses/edges-inl.h"
#include "pulses/whitening-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE {

using namespace pulses;

// Whitened power is capped here, so that running sums keep their precision.
constexpr float kCeiling = 1e9;
constexpr float kSilence = 1e-30f;  // of samples that have been scaled

// The power of two that brings the usual one of these samples near 1, where no power overflows.
float Scale(const Fifo& x, size_t first, size_t count) {
  int sum = -70, terms = 1;  // zeros alone are taken for the faintest of noise
  for (size_t i = 0; i < 8 * x.rows() && count; ++i) {
    const float value = x.Row(i / 8)[first + i % 8 * count / 8].real();
    if (value) sum += std::max(std::ilogb(value), -70), ++terms;
  }
  return std::ldexp(1.0f, -sum / terms);
}

std::vector<bool> FindQuiet(const Fifo& x, size_t count) {
  const float scale = Scale(x, 0, count);
  BackgroundFit<true> fit(x.rows(), count / kLanes, kSilence);
  fit.AmongPulses([&](int n, int m)
                      HWY_ATTR { return ReadSamples(x.Row(m) + n * kLanes) * scale; });
  std::vector<bool> quiet(count);
  for (size_t t = 0; t < count; ++t) quiet[t] = fit.kept[t / kLanes][t % kLanes];
  return quiet;
}

BandBackground LearnQuiet(const Fifo& x, size_t count, const BandBackground* prior) {
  const int size = x.rows(), vectors = (count + kLanes - 1) / kLanes, first = x.size() - count;
  const float scale = Scale(x, first, count);
  // The columns of the prior's W^-1 stand for as many samples again.
  std::vector<Sample> root = prior ? prior->whitener : std::vector<Sample>();
  for (int i = 0; prior && i < size; ++i) {
    for (int j = 0; j < i; ++j) root[Row(i) + j] /= root[Row(i) + i].real();
  }
  if (prior) cholesky::InvertTriangle(root.data(), size);
  const float each = scale * std::sqrt(float(count) / (size * kLanes));
  const auto cells = [&](int n, int m) HWY_ATTR {
    if (const int j = n - vectors; j >= 0) {
      return Broadcast(m < j    ? 0
                       : m == j ? 1
                                : root[Row(m) + j]) *
             (each / root[Row(j) + j].real());
    }
    return Where(FirstLanes<float>(count - n * kLanes),
                 ReadSamples(x.Row(m) + first + n * kLanes) * scale);
  };
  BackgroundFit<true> fit(size, vectors + (prior ? size : 0), kSilence);
  fit.OfQuiet(cells, std::max<size_t>(prior ? 2 * count : count, 1));
  BandBackground background{{}, fit.noise_free};
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j <= i; ++j) {
      const C w = fit.rows[Row(i) + j] * fit.scales[i] * (scale / std::sqrt(float(size)));
      background.whitener.emplace_back(w.re[0], w.im[0]);
    }
  }
  return background;
}

void WhitenSamples(const Sample* w, const Fifo& x, size_t first, size_t count, float* power) {
  static_assert(kCells <= Fifo::kSlack);
  const int size = x.rows();
  const Buffer<C> buffer(kTogether * size);
  C* in = buffer;
  for (size_t n = 0; n < count; n += kCells, power += kCells) {
    R zero_or_nan[kTogether] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int m = 0; m < size; ++m) {
      const Sample* row = x.Row(m) + first + n;
#pragma GCC unroll 4
      for (int v = 0; v < kTogether; ++v) {
        C z = in[kTogether * m + v] = ReadSamples(row + v * kLanes);
        zero_or_nan[v] = MulAdd(z.re, 0.0f, MulAdd(z.im, 0.0f, zero_or_nan[v]));
      }
    }
    WhitenCells(
        size, [w](int at, int) HWY_ATTR { return Broadcast(w[at]); },
        [in](int m, int k) HWY_ATTR { return in[kTogether * m + k / kLanes]; },
        [](int, int, C) HWY_ATTR {}, power);
    for (int v = 0; v < kTogether; ++v) {
      const R all = Read(power + v * kLanes), held = Select(all < kCeiling, all, kCeiling);
      Write(Select(zero_or_nan[v] == 0.0f, held, -0.0f), power + v * kLanes);
    }
  }
}

size_t FindCrossing(const float* power, size_t count, size_t window, float level, bool above) {
  const Tag<float> d;
  for (size_t n = 0; n < count; n += kWidth<float>) {
    Real<float> sum = 0.0f;
    for (size_t back = 0; back < window; ++back) sum += hn::LoadU(d, power + n - back);
    const Mask<float> crossed = above ? sum > level : sum < level;
    if (Any(crossed)) return std::min(count, n + hn::FindFirstTrue(d, crossed.m));
  }
  return count;
}

int FindEdge(const float* power, int count, float level, bool rising) {
  const float sign = rising ? -1 : 1;
  return CusumEdge(0, count, [=](int t) HWY_ATTR { return (Read(power + t) - level) * sign; });
}

}  // namespace aiemusic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aiemusic {

std::vector<bool> QuietSamples(const Fifo& x, size_t count) {
  return AIEMUSIC_DISPATCH(FindQuiet)(x, count);
}

BandBackground LearnBand(const Fifo& quiet, size_t count, const BandBackground* prior) {
  return AIEMUSIC_DISPATCH(LearnQuiet)(quiet, count, prior);
}

void WhitenedPower(const BandBackground& background, const Fifo& x, size_t first, size_t count,
                   float* power) {
  AIEMUSIC_DISPATCH(WhitenSamples)(background.whitener.data(), x, first, count, power);
}

size_t FirstCrossing(const float* power, size_t count, size_t window, float level, bool above) {
  return AIEMUSIC_DISPATCH(FindCrossing)(power, count, window, level, above);
}

int PowerEdge(const float* power, int count, float level, bool rising) {
  return AIEMUSIC_DISPATCH(FindEdge)(power, count, level, rising);
}

}  // namespace aiemusic
#endif
