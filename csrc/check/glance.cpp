#include "check/glance.h"

#include <cmath>

namespace shmfast::check {
namespace {

constexpr int kSegments = kHop / kSegment;
// A channel has a gap in a segment that lost this much more than twice its usual share, or most.
constexpr float kGap = 0.1f, kMost = 0.75f;
// One that is in fewer segments is too noisy to judge.
constexpr int kFewest = 3;
// After a hop below the first excess, half of the segments are enough while below the second.
constexpr float kClear = 0.25f, kStillClear = 0.45f;
// A predictor serves until the root of a channel's lost share, or their mean, has moved this far.
// By chance, that root strays by 0.05 whatever the share.
constexpr float kOneMoves = 0.2f, kAllMove = 0.1f;

}  // namespace

std::optional<float> Glance::at(const float* columns, int stride, CheckRoom& room) {
  if (is_clear_) {
    const std::optional<float> worst = at_segments(kSegments / 2, columns, stride, room);
    if (is_clear_) return worst;
  }
  return at_segments(kSegments, columns, stride, room);
}

std::optional<float> Glance::at_segments(int count, const float* columns, int stride,
                                         CheckRoom& room) {
  const Kernels& kernels = group_.kernels;
  const int n = group_.channels;
  Segments& segments = room.segments;
  const int apart = kHop / count;  // and the last one ends with the hop
  segments.transform(kernels, &group_.waves, 1, columns + apart - kSegment, stride, n, count,
                     apart);
  segments.weigh(kernels);

  const ForChannels<float> usual = segments.lost.ranked(kernels, count / 4);
  Channels present[kSegments] = {}, used = 0, judged = 0, whole = 0;
  float factors[kSegments * kWidestGroup];
  ForChannels<float> scattered;
  for (int c = 0; c < n; ++c) {
    const float* lost = &segments.lost.at(0, c);
    const float* powers = &segments.powers.at(0, c);
    const float most = has(group_.varying, c) ? std::min(2 * usual[c] + kGap, kMost) : -1;
    int there = 0;
    float sum = 0;
    for (int s = 0; s < count; ++s) {
      // What rounding leaves of a stuck channel is no signal.
      const bool is_there = (lost[s * kBins] < most) & !(powers[s * kBins] < 1e-11f);
      const float share = lost[s * kBins] * is_there;
      factors[s * n + c] = segments.weights[s] * is_there / (1 - share);
      present[s] |= Channels{is_there} << c, there += is_there, sum += share;
    }
    // The edges of gaps are not worth a predictor.
    scattered[c] = usual[c] > 0 && there ? sum / there : 0;
    used |= Channels{there > 0} << c, judged |= Channels{there >= kFewest} << c;
    whole |= Channels{there == count} << c;
  }
  for (Channels& some : present) some = some & (some - 1) ? some : 0;
  kernels.scale(segments.spectra.data(), factors, count * n);

  const Agreement agreement =
      predictor_for(scattered, used, segments)
          .agreement(segments.spectra.data(), count, present, room.prediction);
  judged &= agreement.judged;
  float worst = 0;
  for (int c = 0; c < n; ++c) worst = std::max(worst, has(judged, c) ? agreement.of[c].excess : 0);
  is_clear_ = judged && whole == used && worst < (count == kSegments ? kClear : kStillClear);
  if (worst >= 1) noisy_.reset();  // in case that the losses have changed their kind
  return judged ? std::optional(worst) : std::nullopt;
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
    for (int s = 0; s < segments.count; ++s) {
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
