#include "signal/window_scaling.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "networks/sizes.h"
#include "signal/proportions.h"

namespace shmfast {
namespace {

// With fewer measured samples, a channel's own mean and constancy are not to be trusted.
constexpr int kEnoughSamples = 16;
// How far a few samples may stray from the stored offset, in scales, and still be around it.
constexpr double kStray = 4;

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

  std::vector<double> vibration(size_t(samples) * channels());
  for (int c = 0; c < channels(); ++c) {
    if (moments[c].count >= kEnoughSamples && moments[c].spread() == 0) scales[c] = 0;
    const double mean = moments[c].mean();
    for (int t = 0; t < samples; ++t)
      vibration[t * channels() + c] = window[c * samples + t] - mean;
  }
  const auto gains = changed_gains({vibration.data(), size_t(samples), channels()}, scales, 2);

  double energy = 0, freedom = 0;
  for (int c = 0; c < channels(); ++c) {
    if (std::isnan(gains[c])) continue;
    // A channel far out of proportion, such as one in another unit, is brought back into it.
    scales[c] *= gains[c];
    energy += moments[c].spread() / scales[c] / scales[c];
    freedom += moments[c].count - 1;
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
