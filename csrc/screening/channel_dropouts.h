// Judges one channel's runs of equal samples, in order.
#pragma once

#include <vector>

#include "screening/column.h"
#include "screening/suspects.h"

namespace shmfast {

// Every sample from `start` to `stop` has the value.
struct Dropout {
  int channel;
  size_t start, stop;
  double value;
};

// A run is judged by this many rows before it, and from its first on.
constexpr size_t kRunHistory = 1024, kRunAhead = 48;

class ChannelDropouts {
 public:
  ChannelDropouts(int channel, const ChannelStatistics& usual);

  // Judges what it can up to the column's end. Returns the first row that is in doubt, or `held` if
  // that is earlier: verdicts from there on may wait.
  size_t advance(const Column& column, const Suspects& suspects, size_t held, bool ended);

  const std::vector<Dropout>& found() const { return found_; }
  void forget_before(size_t row);

 private:
  size_t extend(const Column& column, size_t row);
  size_t next_run(const Column& column, const Suspects& suspects, size_t row) const;
  size_t next_unmoved(const Column& column, const Suspects& suspects, size_t row);

  int channel_;
  double offset_, scale_, repeats_;
  size_t next_ = 0;         // runs that start before it are judged
  double running_ = kLost;  // the value of a dropout that may go on
  double first_ = kLost;    // the channel's first value
  bool has_moved_ = false;
  size_t due_ = 0;  // until it moves, the row from which to judge it again
  std::vector<Dropout> found_;
};

}  // namespace shmfast
