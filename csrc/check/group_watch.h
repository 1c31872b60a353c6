// Follows one group of channels from hop to hop.
#pragma once

#include "check/blame.h"
#include "check/glance.h"

namespace shmfast::check {

// A hop of all the signal's channels, and the next one unless the signal ends.
struct HopPair {
  const ScaledRows& first;
  const ScaledRows* second;
  const double* factors;  // 1 over each channel's scale

  int count() const { return first.columns.rows + (second ? second->columns.rows : 0); }
};

class GroupWatch {
 public:
  explicit GroupWatch(const Group& group) : group_(group), glance_(group) {}

  const Group& group() const { return group_; }
  // While nothing is wrong, a glance at each new hop is enough.
  bool is_calm() const { return is_calm_; }
  Channels distrusted() const;
  // The row of the latest pair from which its verdict holds.
  int began() const { return began_; }

  // At the pair's last kHop rows, which it must have.
  std::optional<float> glance(const HopPair& pair, CheckRoom& room);
  Verdict judge(const HopPair& pair, CheckRoom& room);

 private:
  Columns joined(const HopPair& pair) const;
  bool begins_well(const HopPair& pair, CheckRoom& room);
  Verdict look(const Columns& rows, bool is_careful, CheckRoom& room);
  void settle(const Faults& faults, Channels cleared);

  const Group& group_;
  Glance glance_;
  bool has_begun_ = false, is_calm_ = false;
  int began_ = 0;
  int64_t steady_ = 0;  // hops since the verdict changed
  Faults last_;
  ForChannels<int> probation_{};  // the hops for which each channel is still distrusted
  // For each channel, the hops in a row in which it disagreed and could not be blamed.
  ForChannels<int> unexplained_{};
};

}  // namespace shmfast::check
