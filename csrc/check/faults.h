// What the check of the channels can find, and the sentences that tell people of it.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace shmfast {

// A channel that holds `gain` times the signal of channel `source`, `lag` rows late.
struct Fault {
  enum Label { kReversed, kGain, kClock, kSwapped, kDetached };

  Label label;
  int source;
  double gain = 1;  // 0 for one that follows no other
  double lag = 0;

  const char* name() const;
  bool is_like(const Fault& other) const { return label == other.label && source == other.source; }
  bool operator<(const Fault& other) const {
    return std::tie(label, source, gain, lag) <
           std::tie(other.label, other.source, other.gain, other.lag);
  }
};

// By channel.
using Faults = std::map<int, Fault>;

// The rows, from `start` up to `stop`, in which one channel was distrusted for one fault.
struct Episode {
  int64_t start, stop;
  int channel;
  Fault fault;
  int64_t hops;          // in how many it was seen
  int64_t began, ended;  // the rows between which it seems to have lasted
};

// The model does not fit at all.
struct Mismatch {
  // For each channel, the one whose signal it holds. Empty unless that is the cause.
  std::vector<int> order;
};

// The rows, from `start` up to `stop`, that the model did not fit.
struct Misfit {
  int64_t start, stop;
  Mismatch mismatch;
};

// The model does not fit most of a signal.
struct ModelMismatch : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// `names` are in the model's order; with none, channels count from 1. A `rate` of 0 is unknown.
std::string described(const Fault&, const std::vector<std::string>& names, double rate);
std::string explained(const Mismatch&, const std::vector<std::string>& names);

}  // namespace shmfast
