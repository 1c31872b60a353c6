// The inner loop of the error estimate, which each instruction set provides.
#pragma once

#include <cstdint>

namespace shmfast {

// Loudness is measured in blocks of this many rows. Each step from row to row is predicted from the
// steps before it, so a block needs some earlier rows.
constexpr int kLoudnessRows = 16, kPredictorLags = 4, kRowsBefore = kPredictorLags + 1;
// Each array below needs room for this many more values than it has.
constexpr int kChannelSlack = 8;

// Each array has a value for each channel.
struct BlockSums {
  const double* weights[kPredictorLags];  // on the earlier steps, from the oldest
  const double* origins;
  // Set for the block: the squares of what the weights miss of measured samples, and their number.
  double *missed, *predicted;
  // Added to: the number of wanted and of measured samples, and the latter's distances from the
  // origin and their squares.
  double *wanted, *measured, *distances, *squares;
};

struct UncertaintyKernels {
  // Of one block. Its earlier rows lie before `rows`.
  void (*sum_block)(const double* rows, const uint8_t* states, int channels, const BlockSums&);
};

}  // namespace shmfast
