// Judges one channel's runs of equal samples, in order.
#pragma once

#include <vector>

#include "screening/run_verdict.h"
#include "screening/suspects.h"

namespace shmfast {

class ChannelDropouts {
 public:
  ChannelDropouts(int channel, const ChannelStatistics& usual);

  // Judges what it can up to the column's end. Returns the first row that is in doubt, or `held` if
  // that is earlier: verdicts from there on may wait.
  size_t advance(const Column& column, const Suspects& suspects, size_t held, bool ended);

  const Usual& usual() const { return usual_; }
  const std::vector<Dropout>& found() const { return found_; }
  void forget_before(size_t row);

 private:
  size_t extend(const Column& column, size_t row);
  size_t next_run(const Column& column, const Suspects& suspects) const;
  size_t next_unmoved(const Column& column, const Suspects& suspects);

  int channel_;
  Usual usual_;
  size_t next_ = 0;         // runs that start before it are judged
  double running_ = kLost;  // the value of a dropout that may go on
  double first_ = kLost;    // the channel's first value
  bool has_moved_ = false;
  size_t due_ = 0;  // until it moves, the row from which to judge it again
  std::vector<Dropout> found_;
};

}  // namespace shmfast
