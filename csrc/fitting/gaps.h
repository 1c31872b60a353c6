// Runs of lost samples, as a fit needs them.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/jobs.h"
#include "signal/signal.h"

namespace shmfast {

struct Gap {
  static constexpr int64_t kBlackout = -1;  // in place of a channel: all of them
  int64_t start, stop, channel;
};

// Those of over `longer_than` rows: the blackouts, and then each channel's.
std::vector<Gap> long_gaps(const Signal& signal, size_t longer_than, Jobs& jobs);

// Copies the rows to `joined`, with straight lines across runs of up to `longest` lost samples, and
// zeros in the longer ones. A short run at either end holds the nearest value.
void join_short_gaps(Rows rows, size_t longest, double* joined, Jobs& jobs);

}  // namespace shmfast
