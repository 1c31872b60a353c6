// How wrong each fill is, and a random instance of that error.
//
// The estimate gives the size of each channel's error. A linear model says how it is spread over
// the lost samples, and the loudness how it changes with time. If there are fills, both calls need
// a model with levels. Their results do not depend on the threads.
#pragma once

#include "uncertainty/estimate.h"

namespace shmfast {

// Writes each sample's standard error: 0 where measured or refilled, and NaN where still lost.
// `excess` is the fills' variance over that of the best estimate, which is 2 after `add_draw`.
void find_sigma(const Fills&, const ErrorModel&, const ErrorEstimate&, double excess, Signal& sigma,
                Jobs&);

// Adds to the fills, in place. Only the vibration is drawn: a random level would add nothing that a
// user wants.
void add_draw(Fills&, const ErrorModel&, const ErrorEstimate&, uint64_t seed, Jobs&);

}  // namespace shmfast
