#include "signal/window_scaling.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "networks/sizes.h"

namespace shmfast {
namespace {

// With fewer measured samples, a channel's own mean and constancy are not to be trusted.
constexpr int kEnoughSamples = 16;
// How far a channel may stray from its stored offset or proportion and still be the same signal.
constexpr double kStray = 4;
// Enough instants to tell a wrong unit; comparing all of them for every pair would be slow.
constexpr int kComparedInstants = 64;

// Sums are taken from the first value, so a large offset costs no precision and a constant
// signal has a spread of exactly zero.
struct Moments {
  int count = 0;
  double first = 0, sum = 0, squares = 0;

  void add(double value) {
    if (count++ == 0) first = value;
    sum += value - first;
    squares += (value - first) * (value - first);
  }
  double mean() const { return first + sum / count; }
  double spread() const { return count ? std::max(0.0, squares - sum * sum / count) : 0; }
};

// How many times larger `channel` is than its stored scale suggests: the median of its ratios to
// all channels. Each ratio covers only instants that both measured, so a sensor that died just
// before an earthquake is not mistaken for a quiet one.
double disproportion(const double* window, int channels, int samples, const Moments* moments,
                     const double* scales, int channel) {
  const int stride = std::max(1, moments[channel].count / kComparedInstants);
  int instants[2 * kComparedInstants], instant_count = 0;
  for (int t = 0, seen = 0; t < samples; ++t) {
    if (!std::isnan(window[channel * samples + t]) && seen++ % stride == 0) {
      instants[instant_count++] = t;
    }
  }
  double ratios[kMaxSensors];
  int count = 0;
  for (int other = 0; other < channels; ++other) {
    Moments mine, theirs;
    for (int i = 0; i < instant_count; ++i) {
      if (std::isnan(window[other * samples + instants[i]])) continue;
      mine.add(window[channel * samples + instants[i]]);
      theirs.add(window[other * samples + instants[i]]);
    }
    if (mine.spread() > 0 && theirs.spread() > 0 && scales[other] > 0) {
      ratios[count++] =
          std::sqrt(mine.spread() / theirs.spread()) * scales[other] / scales[channel];
    }
  }
  if (count == 0) return 1;
  std::sort(ratios, ratios + count);
  return std::sqrt(ratios[(count - 1) / 2] * ratios[count / 2]);
}

}  // namespace

ScalingRule scaling_rule(std::string_view name) {
  if (name == "none") return ScalingRule::kNone;
  if (name == "standard") return ScalingRule::kStandard;
  if (name == "window") return ScalingRule::kWindow;
  throw std::invalid_argument("unknown scaling rule '" + std::string(name) + "'");
}

WindowScaler::WindowScaler(ScalingRule rule, std::vector<double> offsets,
                           std::vector<double> scales)
    : rule_(rule), offsets_(std::move(offsets)), scales_(std::move(scales)) {
  if (offsets_.size() != scales_.size() || offsets_.size() > kMaxSensors) {
    throw std::invalid_argument("scaling needs an offset and a scale for at most 128 channels");
  }
  if (rule_ == ScalingRule::kNone) {
    std::fill(offsets_.begin(), offsets_.end(), 0);
    std::fill(scales_.begin(), scales_.end(), 1);
  }
}

double WindowScaler::measure(const double* window, int samples, double* offsets,
                             double* scales) const {
  std::copy(offsets_.begin(), offsets_.end(), offsets);
  std::copy(scales_.begin(), scales_.end(), scales);
  if (rule_ != ScalingRule::kWindow) return 1;

  Moments moments[kMaxSensors];
  for (int c = 0; c < channels(); ++c) {
    for (int t = 0; t < samples; ++t) {
      if (!std::isnan(window[c * samples + t])) moments[c].add(window[c * samples + t]);
    }
  }

  double energy = 0, freedom = 0;
  for (int c = 0; c < channels(); ++c) {
    const int count = moments[c].count;
    if (count >= kEnoughSamples && moments[c].spread() == 0) scales[c] = 0;
    if (count < 2 || scales[c] == 0) continue;
    // A channel far out of proportion, such as one in another unit, is brought back into it.
    const double ratio = disproportion(window, channels(), samples, moments, scales_.data(), c);
    const double tolerance = kStray * (1 + 2.0 * kEnoughSamples / count);
    if (ratio > tolerance || ratio < 1 / tolerance) scales[c] *= ratio;
    energy += moments[c].spread() / scales[c] / scales[c];
    freedom += count - 1;
  }

  const double level = freedom > 0 ? std::sqrt(energy / freedom) : 0;
  for (int c = 0; c < channels(); ++c) {
    scales[c] *= level;
    if (moments[c].count == 0) continue;
    const bool strayed = std::abs(moments[c].mean() - offsets[c]) > kStray * scales[c];
    if (moments[c].count >= kEnoughSamples || strayed) offsets[c] = moments[c].mean();
  }
  return level;
}

void WindowScaler::apply(const double* window, int samples, const double* offsets,
                         const double* scales, float* scaled) const {
  for (int c = 0; c < channels(); ++c) {
    const double factor = scales[c] > 0 ? 1 / scales[c] : 0;
    for (int i = c * samples; i < (c + 1) * samples; ++i) {
      scaled[i] = static_cast<float>((window[i] - offsets[c]) * factor);
    }
  }
}

void WindowScaler::undo(const float* scaled, int samples, const double* offsets,
                        const double* scales, double* window) const {
  for (int c = 0; c < channels(); ++c) {
    for (int i = c * samples; i < (c + 1) * samples; ++i) {
      window[i] = offsets[c] + scales[c] * scaled[i];
    }
  }
}

}  // namespace shmfast
