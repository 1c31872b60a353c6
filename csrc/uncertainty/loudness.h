// How hard a structure was shaken at each moment, which is what the error of a fill follows.
//
// It is the power of what each measured sample adds to those before it, over its usual power. That
// is the load's doing, and it shows an impact at once, where the amplitude lags behind.
#pragma once

#include <vector>

#include "runtime/jobs.h"
#include "uncertainty/error_model.h"
#include "uncertainty/fills.h"
#include "uncertainty/kernels.h"

namespace shmfast {

struct Loudness {
  std::vector<float> blocks;

  double at(size_t row) const { return blocks[row / kLoudnessRows]; }
  double mean(size_t first, size_t count) const;
};

// From the sum of `count` squares in one block, or NaN. It is raised by what a geometric mean would
// lose of few samples' power, as at a gap's edges.
double block_power(double squares, int count);

// Over the channels that have both, or NaN. The geometric mean, so that one channel's spike is not
// taken for shaking.
double over_usual(const double* powers, const std::vector<double>& usual);

// From each block's own figure, which is NaN where there was nothing to go by. In loud blocks a
// structure may leave its model, as when it yields or pounds, so there the model's misses count.
Loudness loudness_from(std::vector<float> blocks, const Fills&, const ErrorModel&, Jobs&);

}  // namespace shmfast
