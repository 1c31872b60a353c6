// Turns excerpts of a signal into vibration of about unit size, in place and on all threads.
#pragma once

#include <vector>

#include "runtime/jobs.h"
#include "signal/rows.h"

namespace shmfast {

// Excerpts that lie in one array of (rows, channels). The rows between them are left alone.
class Excerpts {
 public:
  using Span = std::pair<size_t, size_t>;  // the first row, and the one after the last
  Excerpts(double* rows, int channels, std::vector<Span> spans)
      : rows_(rows), channels_(channels), spans_(std::move(spans)) {}

  // Returns whether there were any.
  bool remove_spikes(const double* scales, Jobs& jobs);
  // Each has a baseline of its own. Returns their least sizes, as (excerpts, channels).
  std::vector<double> remove_baselines(const std::vector<double>& offsets, int spacing, Jobs& jobs);
  // Writes the channels whose scale is not 0, over it and without excursions, to the same rows of
  // `out`. If those are all the channels, `out` may be the array itself.
  void scale(const double* scales, double* out, Jobs& jobs);

 private:
  struct Piece {
    size_t excerpt, first, count;
  };
  // Within its excerpt, each starts at a multiple of that many rows.
  std::vector<Piece> pieces(size_t multiple) const;
  double* row(size_t index) const { return rows_ + index * channels_; }
  Rows rows(const Piece& piece) const { return {row(piece.first), piece.count, channels_}; }

  double* rows_;
  int channels_;
  std::vector<Span> spans_;
};

}  // namespace shmfast
