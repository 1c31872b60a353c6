// Rows of a signal as the check reads them: block means in float32, channel after channel.
#pragma once

#include <memory>
#include <vector>

#include "check/kernels.h"
#include "signal/rows.h"

namespace shmfast::check {

// NaN is a lost sample. Each column has room up to a whole number of half segments.
class Columns {
 public:
  Columns(int channels, int rows)
      : channels(channels),
        rows(rows),
        // An odd number of cache lines keeps the columns out of each other's way.
        stride((rows + kHalfSegment - 1) / kHalfSegment * kHalfSegment + 16),
        values_(new float[size_t(channels) * stride]) {}

  float* operator[](int channel) { return &values_[size_t(channel) * stride]; }
  const float* operator[](int channel) const { return &values_[size_t(channel) * stride]; }

  int channels, rows, stride;

 private:
  std::unique_ptr<float[]> values_;
};

// Each channel is over its scale, and without a level of its own, which would cost it its digits.
struct ScaledRows {
  // With room for that many block means.
  ScaledRows(int channels, int means) : columns(channels, means), levels(channels) {}

  // `factors` are 1 over the scales. A channel that has no samples keeps the level that it has.
  void assign(const Kernels& kernels, Rows rows, int step, const double* factors);

  Columns columns;
  std::vector<double> levels;
  size_t rows = 0;  // of the signal
  bool has_loss = false;

 private:
  std::vector<double> means_;
};

}  // namespace shmfast::check
