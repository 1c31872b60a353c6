// Measured samples that must not steer a fill. They are set aside for the solve, never changed.
#pragma once

#include <cstdint>
#include <vector>

#include "signal/rows.h"

namespace shmfast {

struct Sample {
  size_t place;  // row * channels + channel
  double value;
};

// Puts NaN for samples far beyond both their neighbours' spread and `scales`, and returns them.
// `stuck` may be given, to mark the channels whose other samples are all equal.
std::vector<Sample> remove_spikes(double* rows, size_t count, int channels, const double* scales,
                                  uint8_t* stuck = nullptr);

// The same for blocks in which one channel alone is far too loud, as around a jump in its offset.
// The rows are vibration over its usual size.
std::vector<Sample> remove_excursions(double* rows, size_t count, int channels);

// The size of the largest measured sample, or 0.
double loudest(Rows rows);

}  // namespace shmfast
