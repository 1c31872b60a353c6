// Repairs a whole signal, in place.
#pragma once

#include <functional>

#include "screening/dropouts.h"
#include "signal/filler.h"

namespace shmfast {

struct FillOptions {
  std::vector<int> unknown;  // channels that are never filled
  // Is told now and then how many rows have been read, on the calling thread. It may throw.
  std::function<void(size_t rows)> progress;
};

// Fills the lost samples. `filled` may be null, or else marks the fills, in the memory's own order.
// Throws std::invalid_argument if the filler is for another number of channels.
void fill_signal(Filler& filler, Signal& signal, uint8_t* filled, Jobs& jobs,
                 const FillOptions& options = {});

// The same for dropouts too, unless `keep_flat`. One that is not filled keeps its value.
// Returns all that it found.
std::vector<Dropout> repair_signal(Filler& filler, Signal& signal, bool keep_flat, uint8_t* filled,
                                   Jobs& jobs);

}  // namespace shmfast
