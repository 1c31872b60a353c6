// Finds a channel that has changed its gain or unit, so that it does not mislead the others.
#pragma once

#include <cstdint>
#include <vector>

#include "signal/rows.h"

namespace shmfast {

// How many times larger each channel is than `scales` suggests, beside the others. That is exactly
// 1 unless it is far out of proportion, and NaN if its scale is 0 or it has under `fewest` samples.
//
// `vibration` has no baseline. A channel's samples count as no smaller than its `least_sizes`, and
// one that `was_sound` a moment ago gets more room. Either may be null.
std::vector<double> changed_gains(Rows vibration, const double* scales, int fewest,
                                  const double* least_sizes = nullptr,
                                  const uint8_t* was_sound = nullptr);

// Scales windows in order, remembering how each channel last departed from what is stored.
class Proportions {
 public:
  explicit Proportions(std::vector<double> stored_scales);

  // The stored scales, corrected for channels far out of proportion, and 0 for a stuck one.
  // `stuck` marks the channels whose measured samples were all equal before the baseline came out.
  const std::vector<double>& scales(Rows vibration, const double* least_sizes,
                                    const uint8_t* stuck);

  // Takes one channel's gain from a later window, and returns its scale there.
  double preview(Rows vibration, const double* least_sizes, const uint8_t* stuck, int channel);

 private:
  // NaN for a channel that the window says too little of.
  std::vector<double> measure(Rows vibration, const double* least_sizes,
                              const uint8_t* stuck) const;

  std::vector<double> stored_, scales_;
  std::vector<uint8_t> sound_;  // in proportion in the last window
};

}  // namespace shmfast
