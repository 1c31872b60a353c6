// The count, mean and variance of each channel's measured samples, in blocks of rows.
#pragma once

#include "runtime/jobs.h"
#include "signal/signal.h"

namespace shmfast {

// Each is (blocks, channels), with the channels as they lie in memory. The last block may be short.
// Where the count is 0, the others are NaN. A constant has exactly its value, and no variance.
struct BlockMoments {
  double *counts, *means, *variances;
};

// With `of_steps`, they are of the steps from each row to the next within a block.
void block_moments(const Signal& signal, size_t length, bool of_steps, BlockMoments out,
                   Jobs& jobs);

}  // namespace shmfast
