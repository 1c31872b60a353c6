// Block means, in which modes that lie far below the rate are quick.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/jobs.h"
#include "screening/jumps.h"
#include "signal/signal.h"

namespace shmfast {

// Means on each side of a block that shape the curve through it.
constexpr size_t kMeansBeside = 3;

// (blocks, channels): of the measured samples, or NaN where those do not stand for the block's
// middle. The jumps are taken out first.
std::vector<double> block_means(const Signal& signal, int factor, Jobs& jobs,
                                const std::vector<Jump>& jumps = {});

// (blocks, channels): whether over half of a block is lost in one piece, from one of its ends. The
// last row stands for those that the last block lacks.
void in_gaps(const uint8_t* lost, size_t rows, int channels, int factor, uint8_t* gaps);

// A smooth curve with about those block means, for all blocks but kMeansBeside at each end. It is
// added to the first `rows` rows of `out`, where they are `lost`.
void add_curve(Rows means, int factor, const uint8_t* lost, size_t rows, double* out);

}  // namespace shmfast
