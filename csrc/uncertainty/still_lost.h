// What a repair has left lost.
#pragma once

#include <utility>
#include <vector>

#include "runtime/jobs.h"
#include "uncertainty/fills.h"

namespace shmfast {

bool has_lost(const Signal& signal);

// The starts and stops of the runs of rows in which every channel is lost.
std::vector<std::pair<size_t, size_t>> blackouts_in(const Signal& signal);

struct DropoutsLeft {
  std::vector<size_t> counts;         // of each channel's dropouts, filled or not
  std::vector<ChannelSpan> unfilled;  // a long one comes in parts
};

// The dropouts are what `recorded` has, and its repair took as lost. Those that were not filled get
// their value again.
DropoutsLeft put_back_dropouts(const Signal& recorded, Signal& repaired, const uint8_t* filled,
                               Jobs& jobs);

}  // namespace shmfast
