// Finds the few channels whose faults explain why a stretch disagrees with its model.
//
// A healthy neighbour can be predicted worse than the culprit. So this asks which channels, left
// out, restore the agreement of the rest; names a fault for each; and keeps the likeliest account.
#pragma once

#include "check/stretch.h"

namespace shmfast::check {

constexpr double kMild = 3;  // an excess that a knock near one sensor can cause

// With neither part, the stretch does not tell.
struct Verdict {
  std::optional<Faults> faults;
  std::optional<Mismatch> mismatch;
  bool is_repeated = false;  // the faults are the last stretch's, and were not sized anew

  bool is_healthy() const { return faults && faults->empty(); }
};

// The `likely` channels are tried first.
Verdict blame(Stretch& stretch, Channels likely = 0);

// Whether those faults, as they are, explain the stretch.
bool confirms(Stretch& stretch, const Faults& faults);

Channels channels_of(const Faults& faults);

}  // namespace shmfast::check
