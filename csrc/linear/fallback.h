// Replaces a window's fills where a straight line or the baseline would do better.
//
// That happens when the structure moves as the model has never seen, as in its first earthquake.
#pragma once

#include "linear/pieces.h"

namespace shmfast {

// As fill_between_blackouts, but for the channels where that loses on the measured samples. Those
// that are far too loud for a while steer only their own fills.
void checked_fill(const LinearSolver& solver, double* window, size_t rows, Blackouts blackouts,
                  Factors& recent, double* filled);

}  // namespace shmfast
