// The verdict of `diagnose` on an accelerometer that has no other channel beside it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace shmfast::diagnosis {

// Runs HAT on one channel's input.
using RunHat = std::function<void(const float* prepared, size_t segments, float* logits)>;

// Writes the probability of each of HAT's classes. The samples last from 50 s to 14 hours, at 10 Hz
// or more, and those that are not finite are lost.
//
// A fault that a check finds has the probability 1. Where the verdict is "unknown", all classes are
// equally likely. But under 10 minutes, where `diagnose` does not ask HAT, this does.
void classify(const double* samples, size_t count, double rate,
              const std::vector<std::string>& classes, const RunHat& run_hat,
              double* probabilities);

}  // namespace shmfast::diagnosis
