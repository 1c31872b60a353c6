// Fills a signal of any length with a linear model, in a single pass.
#pragma once

#include "linear/model.h"
#include "screening/jumps.h"
#include "signal/filler.h"

namespace shmfast {

// `known` is the signal to fill, if the model was fitted on it: its baseline is then fitted at
// once, without the `jumps` that a WithoutJumps around the filler will take out.
std::shared_ptr<Filler> linear_filler(const LinearModel& model, double longest_gap);
std::shared_ptr<Filler> linear_filler(const LinearModel& model, double longest_gap,
                                      const Signal& known, const std::vector<Jump>& jumps,
                                      Jobs& jobs);

// In rows of the first level, the longest blackout that any level's fill is good for.
double longest_blackout(const LinearModel& model);

}  // namespace shmfast
