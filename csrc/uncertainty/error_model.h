// The linear model that says how errors are spread over the lost samples.
#pragma once

#include <vector>

#include "linear/model.h"

namespace shmfast {

struct ErrorModel {
  LinearModel levels;        // none, for a network
  std::vector<int> columns;  // where the signal has the model's channels

  // Where the signal has the channels of a level's solver.
  std::vector<int> solved_columns(size_t level) const {
    std::vector<int> solved;
    for (int channel : levels[level]->varying) solved.push_back(columns[channel]);
    return solved;
  }

  // The size of the vibration in each of the signal's columns.
  std::vector<double> scales(size_t level = 0) const {
    std::vector<double> sizes(columns.size());
    for (size_t c = 0; c < sizes.size(); ++c) sizes[columns[c]] = levels[level]->usual.scales[c];
    return sizes;
  }

  // What changes more slowly than in this many rows is drift, and no vibration.
  size_t drift_rows() const {
    size_t rows = levels.back()->spacing;
    for (const auto& level : levels) rows *= level->factor;
    return rows;
  }
};

}  // namespace shmfast
