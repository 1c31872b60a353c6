// Leaves a blackout lost, whole, if it is too long to fill.
#pragma once

#include <deque>

#include "signal/rows.h"

namespace shmfast {

class BlackoutLimit {
 public:
  explicit BlackoutLimit(double longest_gap) : longest_gap_(longest_gap) {}

  void see(Rows rows);
  // The rows before this one may go out. The rest are in a blackout that may yet grow too long.
  size_t decided_until(bool ended) const;
  // Takes the fills of long blackouts out of these rows, and all of them if the signal has ended
  // with nothing measured. Calls come in order.
  void blank(size_t first, size_t count, int channels, bool ended, double* rows);

 private:
  double longest_gap_;
  size_t seen_ = 0, dark_from_ = 0;
  std::deque<std::pair<size_t, size_t>> long_;  // those that have ended
};

}  // namespace shmfast
