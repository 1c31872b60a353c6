// Takes offsets and scales out of a window before the network, and puts them back after it.
#pragma once

#include <string_view>
#include <vector>

namespace shmfast {

enum class ScalingRule {
  kNone,      // raw units
  kStandard,  // the stored offsets and scales
  kWindow,    // the window's own offsets and level, in the stored proportions between channels
};

ScalingRule scaling_rule(std::string_view name);

// A rule reads only the stored statistics and the window itself, so a stream equals a batch.
// Windows are (channels, samples), with NaN where lost.
class WindowScaler {
 public:
  WindowScaler(ScalingRule rule, std::vector<double> offsets, std::vector<double> scales);

  ScalingRule rule() const { return rule_; }
  int channels() const { return offsets_.size(); }
  const std::vector<double>& offsets() const { return offsets_; }
  const std::vector<double>& scales() const { return scales_; }

  // Finds each channel's offset and scale. A scale of zero marks a constant channel.
  // Returns the level: the factor on the stored scales that all channels share.
  double measure(const double* window, int samples, double* offsets, double* scales) const;

  // scaled = (window - offset) / scale
  void apply(const double* window, int samples, const double* offsets, const double* scales,
             float* scaled) const;

  // window = offset + scale * scaled
  void undo(const float* scaled, int samples, const double* offsets, const double* scales,
            double* window) const;

 private:
  ScalingRule rule_;
  std::vector<double> offsets_, scales_;
};

}  // namespace shmfast
