// The numbers that the linear method has learnt. docs/model-file.md says what each means.
#pragma once

#include <memory>
#include <vector>

#include "linear/solver.h"
#include "signal/signal.h"

namespace shmfast {

// One rate at which a model works. Throws std::invalid_argument if its parts do not fit each other.
struct LinearLevel {
  // `solver` is for the channels whose scale is not 0, and null if there are none.
  LinearLevel(ChannelStatistics usual, int spacing, int longest_gap, int factor,
              std::shared_ptr<const LinearSolver> solver);

  int channels() const { return usual.offsets.size(); }
  int order() const { return solver ? solver->order() : 0; }

  ChannelStatistics usual;
  int spacing;      // rows between the baseline's knots
  int longest_gap;  // the longest blackout, in rows, that the fill is any good for
  int factor;       // the next level fills the means of this many rows; 1 for the last
  std::shared_ptr<const LinearSolver> solver;
  std::vector<int> varying;  // the solver's channels
};

// From fine to coarse.
using LinearModel = std::vector<std::shared_ptr<const LinearLevel>>;

}  // namespace shmfast
