// Solves a long window in pieces, which bounds the memory and lets threads share a signal.
#pragma once

#include "linear/solver.h"
#include "runtime/jobs.h"
#include "signal/rows.h"

namespace shmfast {

// How many rows on each side the fills in rows [first, end) need, up to `reach`. Those beyond tell
// next to nothing, once each of the `channels` has been measured for long enough.
std::pair<size_t, size_t> margins(Rows rows, size_t first, size_t end,
                                  const std::vector<int>& channels, int order, size_t reach);

struct Blackouts {
  size_t longest;  // that is solved. Longer ones get zeros,
  size_t ends;     // but for this many rows at each end
  size_t reach;    // of the margins
};

// `window` is vibration over its usual size. `filled` is another array, and gets no NaN.
void fill_between_blackouts(const LinearSolver& solver, Rows window, Blackouts blackouts,
                            Factors& recent, double* filled);

// The same on all threads, for the rounds of a fit.
void refill(const LinearSolver& solver, Rows signal, size_t longest_blackout, Jobs& jobs,
            double* filled);

}  // namespace shmfast
