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
  enum Result { kAgrees, kCannotTell, kDoubts };

  explicit Glance(const Group& group) : group_(group) {}

  // At kHop rows of the group's columns, which lie `stride` apart. It doubts from that excess.
  Result at(const float* columns, int stride, CheckRoom& room, double limit);

 private:
  const Predictor& predictor_for(const ForChannels<float>& scattered, Channels used,
                                 const Segments& segments);

  const Group& group_;
  std::optional<Predictor> noisy_;
  ForChannels<float> roots_{};  // of the lost shares that it allows for
};

}  // namespace shmfast::check
