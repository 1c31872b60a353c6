// Sums over one channel's samples.
#pragma once

#include <cmath>

#include "diagnosis/finding.h"
#include "signal/sum_of.h"

namespace shmfast::diagnosis {

inline double zero_if_lost(double x) { return x == x ? x : 0; }

inline double count_measured(const double* x, size_t count) {
  return sum_of(count, [&](size_t i) { return x[i] == x[i] ? 1.0 : 0.0; });
}

// NaN if there are none.
inline double mean_of_measured(const double* x, size_t count) {
  const double sum = sum_of(count, [&](size_t i) { return x[i]; });
  if (!std::isnan(sum)) return sum / count;
  return sum_of(count, [&](size_t i) { return zero_if_lost(x[i]); }) / count_measured(x, count);
}

// A channel's measured samples, end to end. They are its own, unless some are lost.
class Measured {
 public:
  explicit Measured(const Samples& x) : data_(x.data()), size_(count_measured(x.data(), x.size())) {
    if (size_ == x.size()) return;
    copy_.resize(size_ + 1);
    size_t count = 0;
    for (const double value : x) copy_[count] = value, count += value == value;
    data_ = copy_.data();
  }
  Measured(const Measured&) = delete;

  const double* begin() const { return data_; }
  const double* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  double operator[](size_t i) const { return data_[i]; }

 private:
  const double* data_;
  size_t size_;
  Samples copy_;
};

}  // namespace shmfast::diagnosis
