// Turns one channel's raw samples into HAT's input.
#pragma once

#include <cstddef>
#include <vector>

namespace shmfast {

constexpr double kHatRate = 10;        // Hz
constexpr int kShortestStretch = 600;  // seconds that `diagnose` gives HAT
// A logger's ten minutes at 10 Hz may be a little less by another clock.
constexpr double kClockSlack = 1.005;

// How many samples `count` samples at `rate` Hz become, in whole segments.
// Throws unless the rate is 10 Hz to 1 MHz.
size_t prepared_length(size_t count, double rate);

// Low-passes at 5 Hz, resamples to 10 Hz and z-scores. Samples that are not finite are lost, and
// take the channel's mean. A constant or empty channel becomes all zeros.
void prepare_for_hat(const double* samples, size_t count, double rate, float* prepared);

// The same, allowing for the clock: a last segment that is all but whole is kept.
std::vector<float> prepare_stretch(const double* samples, size_t count, double rate);

}  // namespace shmfast
