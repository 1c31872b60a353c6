// Where a signal's losses lie, and how it moved there, by stretches as long as a trial.
#pragma once

#include <vector>

#include "uncertainty/loudness.h"

namespace shmfast {

// A power that is this many times another is beyond what gusts do by chance.
constexpr double kBeyondChance = 3;

struct LossSurvey {
  // Of one channel in one stretch.
  struct Cell {
    uint32_t wanted, measured;
    float level, spread;  // of the measured samples, or NaN; the level is from a common origin
    float loudness;       // the sum over the wanted samples
  };

  // Of all channels in one stretch.
  struct Motion {
    double loudness;
    double swing;  // the vibration's power over what that loudness usually brings, or NaN
  };

  // `trial_rows` is rounded to whole blocks of loudness.
  LossSurvey(const Fills&, const ErrorModel&, size_t trial_rows, Jobs&);

  size_t rows, step;  // of the signal, and of each stretch but the last
  int channels;
  std::vector<Cell> cells;
  std::vector<Motion> motions;
  Loudness loudness;
  std::vector<double> usual_powers;  // of each channel's vibration, at the usual loudness
  // For each channel: its wanted and its measured samples, and the mean loudness at the former.
  std::vector<double> wanted, measured, at_losses;

  size_t stretches() const { return blocks_in(rows, step); }
  const Cell& cell(size_t stretch, int channel) const {
    return cells[stretch * channels + channel];
  }
  size_t rows_in(size_t stretch) const { return std::min(step, rows - stretch * step); }
  // All trials have the same length, so one on the last stretch begins before that does.
  size_t trial_rows() const { return std::min(step, rows); }
  size_t trial_start(size_t stretch) const { return std::min(stretch * step, rows - trial_rows()); }
};

}  // namespace shmfast
