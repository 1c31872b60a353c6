// Averages that pass over NaN, and are NaN if nothing is left.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "screening/quantiles.h"
#include "signal/rows.h"

namespace shmfast {

class RunningMean {
 public:
  void add(double value) {
    const bool is_known = !std::isnan(value);
    sum_ += is_known ? value : 0, count_ += is_known;
  }
  double count() const { return count_; }
  double value() const { return count_ ? sum_ / count_ : kLost; }

 private:
  double sum_ = 0, count_ = 0;
};

inline std::vector<double> values_of(const std::vector<RunningMean>& means) {
  std::vector<double> values;
  for (const RunningMean& mean : means) values.push_back(mean.value());
  return values;
}

// It shortens and reorders `values`.
inline double lower_median_of_known(std::vector<double>& values) {
  values.erase(std::remove_if(values.begin(), values.end(), [](double x) { return std::isnan(x); }),
               values.end());
  return values.empty() ? kLost : ranked(values, (values.size() - 1) / 2);
}

inline double squared(double x) { return x * x; }

// Of each channel.
inline std::vector<RunningMean> channel_means(Rows rows) {
  std::vector<RunningMean> means(rows.channels);
  for (size_t row = 0; row < rows.count; ++row) {
    for (int c = 0; c < rows.channels; ++c) means[c].add(rows[row][c]);
  }
  return means;
}

// Turns each sample into the square of its distance from its channel's mean.
inline void square_about_means(double* rows, size_t count, int channels) {
  const std::vector<double> means = values_of(channel_means({rows, count, channels}));
  for (; count--; rows += channels) {
    for (int c = 0; c < channels; ++c) rows[c] = squared(rows[c] - means[c]);
  }
}

}  // namespace shmfast
