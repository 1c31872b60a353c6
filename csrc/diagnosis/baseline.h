// Whether a channel's baseline wanders more than is usual for it, or for its like.
#pragma once

#include "diagnosis/finding.h"

namespace shmfast::diagnosis {

// Straight lines through the means of ten seconds.
class Baseline {
 public:
  // Some of the samples are measured. They are in multiples of `unit`, and lose the baseline.
  Baseline(Samples& x, double rate, double unit);

  bool wanders() const;
  void remove_from(Samples& x) const;

  // Why its wander is no fault, or null if it would be one. `since_reference` is the wander over
  // the reference's for this channel, or NaN.
  const char* excuse(const std::vector<const Baseline*>& others, double since_reference) const;

 private:
  std::vector<double> times_, levels_;
  double spread_;  // in the channel's unit
  double ratio_;   // over the typical size of what is left
};

}  // namespace shmfast::diagnosis
