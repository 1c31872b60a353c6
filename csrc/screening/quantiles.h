// Order statistics of measured values. Each function reorders the values, and there must be some.
#pragma once

#include <algorithm>
#include <vector>

namespace shmfast {

// The value at `place` in rising order.
inline double ranked(std::vector<double>& values, size_t place) {
  std::nth_element(values.begin(), values.begin() + place, values.end());
  return values[place];
}

// With a straight line between the two nearest values.
inline double quantile_of(std::vector<double>& values, double share) {
  const double place = share * (values.size() - 1), low = ranked(values, size_t(place));
  const double rest = place - size_t(place);
  if (rest == 0) return low;
  return low + rest * (*std::min_element(values.begin() + size_t(place) + 1, values.end()) - low);
}

inline double median_of(std::vector<double>& values) { return quantile_of(values, 0.5); }

}  // namespace shmfast
