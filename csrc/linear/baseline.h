// Each channel's slow baseline: its offset and drift, which the autoregression does not see.
//
// It is a line through evenly spaced knots, fitted to the measured samples by least squares. A
// small price on each change between knots makes it cross a gap in a straight line, and stay level
// past the last measured sample.
#pragma once

#include <vector>

#include "signal/signal.h"

namespace shmfast {

// A fitted baseline. Rows are counted from the start of the signal.
class Knots {
 public:
  Knots(RowQueue values, size_t first, int spacing)
      : values_(std::move(values)), first_(first), spacing_(spacing) {}

  Rows values() const { return values_.rows(); }

  // out = rows - baseline, for rows that start at `first`.
  void subtract(size_t first, Rows rows, double* out) const;
  // Replaces the NaNs in `out` with baseline + scales * vibration.
  void fill_around(size_t first, Rows vibration, const double* scales, double* out) const;
  // A pure ramp leaves only rounding, which the baseline's own error at a gap would dwarf. So no
  // channel's vibration counts as smaller than this.
  std::vector<double> least_sizes() const;

 private:
  template <class Kernel>
  void with_lines(Kernel kernel, size_t first, Rows rows, const double* factors, double* out) const;

  RowQueue values_;
  size_t first_;  // the number of the first knot
  int spacing_;
};

// The fit so far, to which later rows are added.
class Baseline {
 public:
  // Each channel lies at its offset until it has been measured.
  Baseline(std::vector<double> offsets, int spacing);
  void guess(int channel, double level) { levels_[channel] = level - origins_[channel]; }

  // Whole spacings, but for the last rows that are added.
  void add(Rows rows);
  // The same in two steps, of which the first may run on any thread.
  std::vector<double> sums(Rows rows) const;
  void add(const std::vector<double>& sums);

  void forget_before(size_t row);
  // What the rows so far say of the last knot: each channel's level, and then its weight.
  void write_belief(double* belief) const;
  // `later` may be such a belief from the rows that follow.
  Knots knots(const double* later = nullptr) &&;

 private:
  std::vector<double> origins_;  // are taken off, so that a constant channel comes out exactly
  int spacing_;
  // What the rows so far say of the last knot, with its weight as a count of samples.
  std::vector<double> levels_, weights_;
  // Each earlier knot is its base plus its share of the next.
  RowQueue bases_, shares_;
  size_t first_ = 0;
};

}  // namespace shmfast
