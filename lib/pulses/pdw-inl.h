// Validates the pulses fitted to an event, and makes what each one's PDW needs: the covariance from
// which the estimator takes its bearing.

#if defined(AIEMUSIC_PULSES_PDW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef AIEMUSIC_PULSES_PDW_INL_H_
#undef AIEMUSIC_PULSES_PDW_INL_H_
#else
#define AIEMUSIC_PULSES_PDW_INL_H_
#endif

#include <numeric>

#include "pulses/event-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aiemusic::HWY_NAMESPACE::pulses {

// Two edges within this many samples count as one.
inline constexpr int kEdgeTolerance = 4;
inline constexpr double kSameSignature = 0.8;
inline constexpr float kHiddenShare = 1 - kSameSignature;
// A signature's error is taken as at least this share of its power. No receiver gives a signature
// to better than 1%, and the estimator would explain a smaller residual by two paths side by side.
inline constexpr double kSignatureError = 1e-4;
// How far a steady emitter strays, and how many times the threshold a pulse needs there.
inline constexpr int kExcursionBins = 4;
inline constexpr double kExcursionMargin = 8;
// A bin is busy, or full, if under this share of its frames are quiet. Modulation has up to this
// many times the mean power of its emitter.
inline constexpr float kBusyBin = 0.85f, kFullBin = 0.6f, kModulationPeak = 2;
// An IQ image or a harmonic is at least 12 dB under its pulse, and a product of mixing 20 dB.
inline constexpr double kImage = 0.06, kMixingProduct = 0.01;

inline double Coherence(const Pulse& a, const Pulse& b) {
  Exact dot = 0;
  double a_power = 0, b_power = 0;
  for (size_t m = 0; m < a.signature.size(); ++m) {
    dot += Exact(std::conj(a.signature[m]) * b.signature[m]);
    a_power += std::norm(a.signature[m]), b_power += std::norm(b.signature[m]);
  }
  return std::norm(dot) / (a_power * b_power);
}

inline bool Meets(int a, int b) { return std::abs(a - b) <= kEdgeTolerance; }

inline bool Covers(const Waveform& w, int t) {
  return t >= w.start - kEdgeTolerance && t <= w.end + kEdgeTolerance;
}

// Whether the two are on one frequency at this time, or the first on a harmonic of the second.
inline bool Follows(const Waveform& a, const Waveform& b, double t, int harmonic = 1) {
  const double near = std::max(1.5 / std::min(a.width(), b.width()), 0.5 / kBins) +
                      0.6 * (a.coded * a.bandwidth + b.coded * b.bandwidth);
  return std::abs(WrapFreq(a.FreqAt(t) - harmonic * b.FreqAt(t))) < near;
}

// Where a stronger pulse lies over it on its very frequency, a pulse may be taken for a part of
// that one's signature. This leaves a second piece, which is either its continuation or, if the
// stronger one outlasts it, its negative. Joins such a piece to `p`, and says whether it did.
inline bool Rejoin(Pulse& p, const Pulse& piece, const Pulse& over) {
  Waveform& w = p.waveform;
  const Waveform &other = piece.waveform, &s = over.waveform;
  const bool leads = w.start < other.start;
  const int edge = leads ? w.end : w.start, facing = leads ? other.start : other.end;
  const int gap = leads ? facing - edge : edge - facing;
  if (!Covers(s, edge) || !Covers(s, facing) || gap < -kEdgeTolerance || s.coded ||
      over.power < 0.5 * p.power || !Follows(w, s, edge) || !Follows(other, s, facing) ||
      Coherence(p, piece) < kSameSignature || Coherence(p, over) > kSameSignature) {
    return false;
  }
  const bool hidden = Meets(edge, leads ? s.start : s.end);
  if (gap > 2 * kBins && !(hidden && (Meets(facing, s.start) || Meets(facing, s.end) ||
                                      Meets(other.start, s.start) || Meets(other.end, s.end)))) {
    return false;  // two pulses of a train, both under a long one
  }
  if (hidden && (leads ? Meets(other.end, s.end) : Meets(other.start, s.start))) {
    leads ? w.SetEdges(w.start, other.start) : w.SetEdges(other.end, w.end);
  } else if (w.width() >= other.width()) {
    w.SetEdges(std::min(w.start, other.start), std::max(w.end, other.end));
  } else {
    return false;  // the longer piece is measured better, and takes this one in its turn
  }
  w.bandwidth = std::max({w.coded * w.bandwidth, std::abs(w.rate) * w.width(), 1.0 / w.width()});
  return true;
}

// Whether `weak` is only a residual of the fit of `strong`, or a spur or IQ image that the receiver
// made of it.
inline bool IsSpur(const Pulse& weak, const Pulse& strong) {
  const Waveform &w = weak.waveform, &s = strong.waveform;
  if (weak.snr >= strong.snr || w.width() > 2 * s.width()) return false;
  if (w.start > s.end + kEdgeTolerance || s.start > w.end + kEdgeTolerance) return false;
  const auto follows = [&](int harmonic) HWY_ATTR {
    if (w.coded) return Follows(w, s, w.middle(), harmonic);
    return Follows(w, s, w.start, harmonic) && Follows(w, s, w.end, harmonic);
  };
  const bool inside = Covers(s, w.start) && Covers(s, w.end);
  const double ratio = weak.power / strong.power;
  // A copy is as long as its pulse, unless it is so faint that it comes in pieces.
  const bool copy =
      inside && ratio < kImage && (2 * w.width() > s.width() || weak.snr < 4 * w.width());
  if (copy && (follows(-1) || follows(-3) || follows(5))) return true;
  if (Meets(w.start, s.start) && Meets(w.end, s.end) && ratio < kMixingProduct) return true;
  // An echo that is mixed with its pulse leaves a stub at the start, or a piece that ends just
  // after.
  const bool stub = Meets(w.start, s.start) && w.width() < 2 * kBins;
  const bool tail = w.end > s.end - kEdgeTolerance && w.end < s.end + kEchoFrames * kHop &&
                    Covers(s, w.start) && (Meets(w.start, s.end) || 2 * w.width() > s.width());
  return follows(1) && (((stub || tail) && ratio < 1) || Coherence(weak, strong) > kSameSignature);
}

// A pulse whose envelope fades, as noise in a narrow band does, comes in pieces. Joins the next
// piece to `p`, and says whether it did.
inline bool JoinFaded(Pulse& p, const Pulse& next) {
  Waveform& w = p.waveform;
  const Waveform& other = next.waveform;
  if (other.start > w.end + kHop || other.end <= w.end || !(w.coded || other.coded) ||
      std::max(p.power / next.power, next.power / p.power) > 10 || !Follows(w, other, w.end) ||
      Coherence(p, next) < kSameSignature) {
    return false;
  }
  const int start = w.start, end = other.end;
  const double snr = p.snr + next.snr;
  if (next.snr > p.snr) p = next;
  w.start = start, w.end = end, w.rate = 0, w.coded = true, p.snr = snr;
  return true;
}

// Those that are not links of a chain longer than `max_width`, in which each begins as an earlier
// one ends, and has its signature. A signal that wanders from bin to bin is fitted so.
inline std::vector<Pulse*> Unchained(std::vector<Pulse*> pulses, int64_t max_width) {
  struct Chain {
    int start, end;
    const Pulse* last;
  };
  std::ranges::stable_sort(pulses, {}, [](const Pulse* p) HWY_ATTR { return p->waveform.start; });
  std::vector<Chain> chains;
  std::vector<size_t> owners;
  for (const Pulse* p : pulses) {
    const Waveform& w = p->waveform;
    auto own = std::ranges::find_if(chains, [&](const Chain& chain) HWY_ATTR {
      return w.start <= chain.end + kHop && Coherence(*p, *chain.last) > kSameSignature;
    });
    if (own == chains.end()) own = chains.insert(own, {w.start, w.end, p});
    own->end = std::max(own->end, w.end), own->last = p;
    owners.push_back(own - chains.begin());
  }
  std::vector<Pulse*> free;
  for (size_t i = 0; i < pulses.size(); ++i) {
    if (chains[owners[i]].end - chains[owners[i]].start <= max_width) free.push_back(pulses[i]);
  }
  return free;
}

// An echo is a weaker copy that starts while the pulse lasts. After a short delay the two are
// partly mixed, and the copy may seem to start with the pulse.
inline bool IsEcho(const Pulse& weak, const Pulse& strong) {
  const Waveform &w = weak.waveform, &s = strong.waveform;
  const bool mixed = Meets(w.start, s.start) && w.end < s.end + kBins;
  const bool same_sweep = std::abs(w.rate - s.rate) < 0.1 * std::abs(s.rate);
  return weak.power < 0.5 * strong.power && w.end > s.end && w.start < s.end &&
         (mixed || same_sweep || Meets(w.width(), s.width())) &&
         std::abs(WrapFreq(w.freq - s.freq)) < 0.5 * s.bandwidth;
}

// Keeps the real pulses, in order of their starts.
inline void Validate(std::vector<Pulse*>& pulses) {
  const auto earlier = [](const Pulse* a, const Pulse* b) HWY_ATTR {
    return std::pair(a->waveform.start, a->snr) < std::pair(b->waveform.start, b->snr);
  };
  std::sort(pulses.begin(), pulses.end(), earlier);
  for (Pulse* over : pulses) {
    for (Pulse* p : pulses) {
      const Waveform &w = p->waveform, &s = over->waveform;
      if (p == over || !(Covers(s, w.start) || Covers(s, w.end))) continue;
      for (Pulse* piece : pulses) {
        if (piece == p || piece == over || !p->alive || !piece->alive) continue;
        piece->alive = !Rejoin(*p, *piece, *over);
      }
    }
  }
  for (auto p = pulses.begin(); p != pulses.end(); ++p) {
    for (auto next = p + 1; next != pulses.end() && (*p)->alive; ++next) {
      if ((*next)->alive && JoinFaded(**p, **next)) (*next)->alive = false;
    }
  }
  std::erase_if(pulses, [](const Pulse* p) HWY_ATTR { return !p->alive; });
  for (Pulse* p : pulses) {
    p->echo = false;
    for (const Pulse* other : pulses) {
      p->alive &= !IsSpur(*p, *other), p->echo |= IsEcho(*p, *other);
    }
  }
  std::erase_if(pulses, [](const Pulse* p) HWY_ATTR { return !p->alive; });
  std::sort(pulses.begin(), pulses.end(), earlier);
}

// A steady emitter splatters out of its own bins where it is keyed or modulated, by up to 1 / d^2
// of its power at d bins. Returns the bin of one that could have made this pulse so, or -1: it is
// nulled, has the pulse's signature, and is strong enough in the pulse's own frame `x`.
inline int SplatteringBin(const Pulse& p, const Bins* x, const Background& background) {
  const Waveform& w = p.waveform;
  if (!w.coded && w.width() >= 3 * kHop / 2) return -1;
  Levels along;
  float norm = 0;
  for (const Sample& h : p.signature) norm += std::norm(h);
  for (int k = 0; k < kBins; k += kLanes) {
    C sum = Zero<float>();
    R power = 0.0f;
    for (size_t m = 0; m < p.signature.size(); ++m) {
      sum = ConjMulAdd(Broadcast(p.signature[m] / std::sqrt(norm)), x[m].Get(k), sum);
      power += Norm(x[m].Get(k));
    }
    R away = Ramp(k - p.seed_bin) * (1.0f / kBins);
    away = Max(Abs(away - Round(away)) * float(kBins), 1.0f);
    const Mask<float> alike = Norm(sum) > power * float(kSameSignature);
    along.Put(k, Where(alike & (p.clear.Get(k) < kHiddenShare),
                       Min(Norm(sum), background.power().Get(k) * kSteadyPeak) / (away * away)));
  }
  const int bin = std::ranges::max_element(along.at) - along.at;
  const int n = std::clamp(p.seed_frame, w.first_frame(), w.last_frame()) - w.first_frame();
  return along[bin] > 0.5f * norm * std::norm(w.spectra[n][p.seed_bin]) ? bin : -1;
}

// A bad sample, or an end of the stream, turns every signal on the air into a brief transient.
inline bool IsTransient(const Pulse& p, int width, const Background& background) {
  const double on_air = std::accumulate(background.power().at, background.power().at + kBins, 0.0);
  return width < kHop / 2 || (width < 3 * kHop && p.power * kBins * kWindowEnergy < on_air);
}

// A modulated steady emitter now and then strays a few bins beyond those in which it is nulled. So
// a pulse from its direction there needs a higher SNR.
inline bool IsExcursion(const Pulse& p, double threshold) {
  const int bin = std::lround(p.waveform.freq * kBins);
  float clear = 1;
  for (int k = bin - kExcursionBins; k <= bin + kExcursionBins; ++k)
    clear = std::min(clear, p.clear[k]);
  return clear < 0.5f && p.snr < kExcursionMargin * threshold;
}

// A steady emitter's echoes change its signature as it is modulated, and what escapes the null
// looks like a pulse. Such pulses are no stronger than the emitter, and fill much of the time in
// its bins. Where they fill about half of it, as FSK's tones or a fast sweep do, they are
// themselves most of the emitter.
inline bool MayBeModulation(const Pulse& p, const Background& background) {
  const int bin = std::lround(p.waveform.freq * kBins);
  float steady = 0, gross = 0, quiet = 1;
  for (int k = bin - kExcursionBins / 2; k <= bin + kExcursionBins / 2; ++k) {
    gross += background.gross_power()[k];
    steady += background.power()[k], quiet = std::min(quiet, background.quiet_share()[k]);
  }
  const float mean = quiet < kFullBin ? gross : steady;
  return quiet < kBusyBin && p.power * kBins * kWindowEnergy < kModulationPeak * mean;
}

// Row i of F h, which is the beam that hears the pulse best.
inline Exact BeamWeight(const Pulse& p, int i) {
  Exact sum = 0;
  for (int j = 0; j < std::ssize(p.signature); ++j) {
    const Exact entry = j <= i ? p.information[Row(i) + j] : conj(p.information[Row(j) + i]);
    sum += entry * Exact(p.signature[j]);
  }
  return sum;
}

// How many steady emitters the estimator must tell from the pulse. One in the pulse's own direction
// is no second source.
inline int Interferers(const Pulse& p) {
  const int size = p.signature.size();
  double heard = 0, trace = 0, power = 0;
  for (int i = 0; i < size && p.interferers; ++i) {
    heard += (conj(Exact(p.signature[i])) * BeamWeight(p, i)).real();
    trace += p.information[Row(i) + i].real();
    power += std::norm(p.signature[i]);
  }
  // The hidden part of a signature may also be its error, which the last pivot gives.
  const bool measured = power > 20 * size * cholesky::InversePivot(p.factor.data(), size - 1);
  const bool shared = measured && heard < kHiddenShare * power * trace / size;
  return std::min(p.interferers - shared, size - 2);
}

// Appends the pulse's covariance and beam, as FoundPulses describes them.
inline void Describe(const Pulse& p, FoundPulses& found) {
  const int size = p.signature.size();
  const Exact* factor = p.factor.data();
  found.covariances.resize(found.covariances.size() + size * size);
  found.beams.resize(found.beams.size() + size);
  Exact *covariance = &found.covariances.end()[-size * size], *beam = &found.beams.end()[-size];
  // The signature is on the beam's scale, on which the waveform has this power.
  const double scale = p.waveform.power, share = scale / PulseSamples(size);
  const double ripple = kSignatureError * p.power / size;
  double noise = 0;
  for (int i = 0; i < size; ++i) {
    beam[i] = BeamWeight(p, i);
    found.signatures.push_back(p.signature[i] * std::sqrt(p.waveform.power));
    noise += scale / size * cholesky::InversePivot(factor, i);
  }
  // An interferer too faint to count shows in the last pivot. What it adds lies in one direction,
  // so it is overstated here, or the estimator would take it for an echo.
  noise *= std::pow(std::max(1.0, scale / noise * cholesky::InversePivot(factor, size - 1)), 1.5);
  // Row i of F^-1, which is Hermitian, is the conjugate of its column i.
  for (int i = 0; i < size && p.interferers; ++i) {
    Exact* row = covariance + i * size;
    row[i] = scale;
    cholesky::Solve(factor, size, row);
    for (int j = 0; j <= i; ++j) row[j] = conj(row[j]);
  }
  for (int i = 0; i < size; ++i) {
    const Exact left = Exact(p.signature[i]) * share;
    for (int j = 0; j <= i; ++j) {
      covariance[i * size + j] += left * std::conj(Exact(p.signature[j]));
      covariance[j * size + i] = std::conj(covariance[i * size + j]);
    }
    Exact& diagonal = covariance[i * size + i];
    diagonal = diagonal.real() + ripple + (p.interferers ? 0 : noise);
  }
}

}  // namespace aiemusic::HWY_NAMESPACE::pulses
HWY_AFTER_NAMESPACE();

#endif
