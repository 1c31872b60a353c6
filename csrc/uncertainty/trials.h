// Measures a repair's error, by hiding known samples in the pattern of the signal's own loss.
#pragma once

#include <vector>

#include "uncertainty/method.h"
#include "uncertainty/survey.h"

namespace shmfast {

// A stretch's chance of a second trial, beside that of its first.
constexpr double kAgain = 0.03;

// Mean squares for one channel at the usual loudness, or NaN where nothing could be tried.
struct TriedSizes {
  double vibration = kLost;  // of the error in the vibration
  double power = kLost;      // of the vibration itself
  double level = 0;          // of the error in the level, whatever the loudness
};

std::vector<TriedSizes> run_trials(const Fills&, const LossSurvey&, const TrialMethod&, Jobs&);

// For the `untested` channels, which have no samples to hide. Live channels are hidden in their
// place, in turn. That shows how real errors compare with what the model expects.
std::vector<TriedSizes> sizes_by_analogy(const Fills&, const LossSurvey&, const TrialMethod&,
                                         const std::vector<int>& untested, Jobs&);

// Side by side, if the method allows.
void for_each_trial(size_t count, const TrialMethod&, Jobs&, const std::function<void(size_t)>&);

}  // namespace shmfast
