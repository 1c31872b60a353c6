#include "check/glance.h"

#include <cmath>

namespace shmfast::check {
namespace {

constexpr int kSegments = kHop / kSegment;
// A channel has a gap in a segment that lost this much more than twice its usual share, or most.
constexpr float kGap = 0.1f, kMost = 0.75f;
// One that is in fewer segments is too noisy to judge.
constexpr int kFewest = 3;
// A predictor serves until the root of a channel's lost share, or their mean, has moved this far.
// By chance, that root strays by 0.05 whatever the share.
constexpr float kOneMoves = 0.2f, kAllMove = 0.1f;

}  // namespace

Glance::Result Glance::at(const float* columns, int stride, CheckRoom& room, double limit) {
  const Kernels& kernels = group_.kernels;
  const int n = group_.channels;
  Segments& segments = room.segments;
  segments.transform(kernels, &group_.waves, 1, columns, stride, n, kSegments, kSegment);
  segments.weigh(kernels);

  const ForChannels<float> usual = segments.lost.ranked(kernels, kSegments / 4);
  Channels present[kSegments] = {}, used = 0, judged = 0;
  float factors[kSegments * kWidestGroup];
  ForChannels<float> scattered;
  for (int c = 0; c < n; ++c) {
    const float* lost = &segments.lost.at(0, c);
    const float* powers = &segments.powers.at(0, c);
    const float most = has(group_.varying, c) ? std::min(2 * usual[c] + kGap, kMost) : -1;
    int count = 0;
    float sum = 0;
    for (int s = 0; s < kSegments; ++s) {
      // What rounding leaves of a stuck channel is no signal.
      const bool is_there = (lost[s * kBins] < most) & !(powers[s * kBins] < 1e-11f);
      const float share = lost[s * kBins] * is_there;
      factors[s * n + c] = segments.weights[s] * is_there / (1 - share);
      present[s] |= Channels{is_there} << c, count += is_there, sum += share;
    }
    // The edges of gaps are not worth a predictor.
    scattered[c] = usual[c] > 0 && count ? sum / count : 0;
    used |= Channels{count > 0} << c, judged |= Channels{count >= kFewest} << c;
  }
  for (Channels& some : present) some = some & (some - 1) ? some : 0;
  kernels.scale(segments.spectra.data(), factors, kSegments * n);

  const Agreement agreement =
      predictor_for(scattered, used, segments)
          .agreement(segments.spectra.data(), kSegments, present, room.prediction);
  judged &= agreement.judged;
  for (int c = 0; c < n; ++c) {
    if (!has(judged, c) || agreement.of[c].excess < limit) continue;
    noisy_.reset();  // in case that the losses have changed their kind
    return kDoubts;
  }
  return judged ? kAgrees : kCannotTell;
}

const Predictor& Glance::predictor_for(const ForChannels<float>& scattered, Channels used,
                                       const Segments& segments) {
  const int n = group_.channels;
  ForChannels<float> roots{};
  for (int c = 0; c < n; ++c) roots[c] = std::sqrt(scattered[c]);
  const auto is_near = [&](const ForChannels<float>& others) {
    float sum = 0, largest = 0;
    for (int c = 0; c < n; ++c) {
      const float move = has(used, c) ? roots[c] - others[c] : 0;
      sum += move, largest = std::max(largest, std::abs(move));
    }
    return largest < kOneMoves && std::abs(sum) <= kAllMove * size_of(used);
  };
  if (noisy_ && is_near(roots_)) return *noisy_;
  if (is_near({})) return *group_.whole;

  // Channels that lose the same rows, as those of one logger do, share their noise.
  const auto lose_together = [&](int i, int j) {
    for (int s = 0; s < kSegments; ++s) {
      if (segments.lost.at(s, i) != segments.lost.at(s, j)) return false;
    }
    return scattered[i] == scattered[j];
  };
  std::vector<Spectrum> expected(n * n);
  for (int i = 0; i < n; ++i) {
    const float noise = scattered[i] / (1 - scattered[i]);
    for (int j = 0; j <= i; ++j) {
      expected[i * n + j] = group_.expected(i, j, 1, lose_together(i, j) ? noise : 0);
    }
  }
  roots_ = roots;
  return noisy_.emplace(group_.kernels, n, std::move(expected));
}

}  // namespace shmfast::check
