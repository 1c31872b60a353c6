// How a signal was filled, as far as its error estimate needs to know.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "signal/filler.h"
#include "uncertainty/error_model.h"

namespace shmfast {

struct TrialMethod {
  ErrorModel model;
  // Fills a trial in place: the signal's rows from `first` on, without jumps and with more lost.
  std::function<void(Signal& trial, size_t first)> fill;
  size_t trial_rows = 0;
  int trials = 0;
  size_t longest_rows = 0;    // that a trial could use
  bool side_by_side = false;  // whether several threads may call `fill` at once
  bool sees_ahead = false;    // whether it joins the ends of a long gap, and does not hold a level

  // What a stored model's cross-spectra know, by column; each may be empty. How far a channel's
  // baseline typically strays, and the power that live channels leave unexplained of dead ones.
  std::vector<double> wander;
  std::function<std::vector<double>(const std::vector<bool>& dead)> unexplained;

  // The trials set a draw's energy, which must be closer than an error figure.
  void prepare_for_draw() { trials *= 4, trial_rows = std::max(trial_rows, longest_rows); }
};

// For a signal of `rows` that a stored model filled. `filler` is the model's own, with no check and
// no search for jumps around it. A network has no levels in `model`.
TrialMethod stored_method(std::shared_ptr<const Filler> filler, ErrorModel model, size_t rows);

// For a linear model that was fitted on the signal itself. `fill` leaves a trial's rows out of it.
TrialMethod refitted_method(decltype(TrialMethod::fill) fill, ErrorModel model, size_t rows);

}  // namespace shmfast
