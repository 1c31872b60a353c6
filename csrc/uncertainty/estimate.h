// How large the errors of a repair's fills are.
#pragma once

#include <vector>

#include "uncertainty/doubts.h"
#include "uncertainty/method.h"

namespace shmfast {

struct ErrorEstimate {
  // Of no fills.
  explicit ErrorEstimate(int channels)
      : wanted(channels),
        own_fills(channels),
        vibration(channels),
        level(channels),
        power(channels) {}

  // For each channel: the number of its wanted fills, and of those in its distrusted spans.
  std::vector<double> wanted, own_fills;
  // Mean squares over the wanted fills, or NaN where nothing could be tried: of the error in the
  // vibration, of the error in the level, and of the vibration itself.
  std::vector<double> vibration, level, power;
  Loudness loudness;
  std::vector<Doubt> doubts;  // which make up `level`

  bool has_fills() const { return !loudness.blocks.empty(); }
};

// The result does not depend on the threads. The signal has at least one row.
ErrorEstimate estimate_errors(const Fills&, const TrialMethod&, Jobs&);

}  // namespace shmfast
