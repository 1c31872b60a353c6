// What the rest of a signal says of its baseline, at evenly spaced rows.
//
// With it, a single pass finds the baseline of the whole signal, which joins the two ends of a gap
// however long that is, and keeps only a few knots in memory.
#pragma once

#include "linear/model.h"
#include "runtime/jobs.h"
#include "screening/jumps.h"

namespace shmfast {

class Outlook {
 public:
  // For rows `first`, `first + step` and so on; both are whole spacings. It passes over spikes, and
  // takes out the `jumps`.
  Outlook(const Signal& signal, const std::vector<Jump>& jumps, const LinearLevel& level,
          size_t first, size_t step, Jobs& jobs);

  // For Baseline::knots, or null at any other row.
  const double* at(size_t row) const;

 private:
  size_t first_, step_;
  RowQueue beliefs_;
};

}  // namespace shmfast
