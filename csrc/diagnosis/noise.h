// Finds a channel that shows modes for part of a stretch, and only noise for the rest.
//
// A structure at rest also leaves only noise. But that noise lies under the modes as well, and the
// other channels fall quiet with it.
#pragma once

#include "diagnosis/finding.h"

namespace shmfast::diagnosis {

// A channel's spectrum, about minute by minute.
class Minutes {
 public:
  // `x` has no baseline.
  Minutes(const Samples& x, double rate);

  Finding partly_noise(const std::vector<const Minutes*>& others, double rate) const;

 private:
  size_t samples_, rows_;  // in all, and in each
  std::vector<double> power_;
  std::vector<double> floor_;  // the power of the lower bins
  std::vector<double> peaks_;  // the highest bin over the median; NaN where most is lost
};

}  // namespace shmfast::diagnosis
