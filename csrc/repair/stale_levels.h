// Keeps a channel that is dead from the first sample from being filled around a wrong level.
//
// Its level can only come from the model. If most of the live channels are far from the levels that
// the model stored, that one cannot be trusted either.
#pragma once

#include <vector>

#include "signal/signal.h"

namespace shmfast {

// Decides once, on the first window of `length` rows in which anything is measured.
class StaleLevels {
 public:
  StaleLevels(const ChannelStatistics& usual, size_t length);

  void preview(const Signal& signal);
  void see(Rows rows);
  // The rows before this one may go out.
  size_t decided_until(bool ended) const;
  // Takes the doubtful fills out of these rows.
  void blank(size_t first, size_t count, double* rows) const;

 private:
  bool is_stale() const;

  struct Channel {
    double offset, scale;
    size_t known_from = SIZE_MAX;
    double count = 0, sum = 0, squares = 0;  // in the window, less the offset
  };
  std::vector<Channel> channels_;
  std::vector<int> unknown_;  // that have not been measured yet
  size_t length_, start_ = 0, seen_ = 0;
  bool has_measured_ = false;
};

}  // namespace shmfast
