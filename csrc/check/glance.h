// A quick look at one hop, which spares a full one while all is well.
#pragma once

#include "check/group.h"
#include "check/segments.h"

namespace shmfast::check {

constexpr int kHop = 512;  // block means

// Working memory, which the groups of one signal share.
struct CheckRoom {
  PredictionRoom prediction;
  Segments segments;
};

// It takes segments that do not overlap, and needs no new predictor from hop to hop: a channel is
// left out of just those segments in which it has a gap, and scattered losses count as noise.
class Glance {
 public:
  explicit Glance(const Group& group) : group_(group) {}

  // The largest excess in kHop rows of the group's columns, which lie `stride` apart. None if no
  // channel can be judged.
  std::optional<float> at(const float* columns, int stride, CheckRoom& room);

 private:
  std::optional<float> at_segments(int count, const float* columns, int stride, CheckRoom& room);
  const Predictor& predictor_for(const ForChannels<float>& scattered, Channels used,
                                 const Segments& segments);

  const Group& group_;
  bool is_clear_ = true;  // the latest segments had no gaps, and agreed with much to spare
  std::optional<Predictor> noisy_;
  ForChannels<float> roots_{};  // of the lost shares that it allows for
};

}  // namespace shmfast::check
