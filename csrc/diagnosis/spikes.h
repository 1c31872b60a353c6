// Tells a spike in the electronics from a knock on the structure.
#pragma once

#include <cstddef>
#include <vector>

namespace shmfast::diagnosis {

// The samples of every spike, in order; none, unless one is beyond doubt or two are likely. No
// sample of `x` is lost. `leniency` scales the height that a spike needs.
std::vector<size_t> spikes(const double* x, size_t count, double rate, double leniency = 1);

}  // namespace shmfast::diagnosis
