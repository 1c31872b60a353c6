// Finds sudden changes of a channel's offset, and takes them out so that a fill does not meet them.
#pragma once

#include <vector>

#include "runtime/jobs.h"
#include "screening/suspects.h"
#include "signal/signal.h"

namespace shmfast {

// Nothing says where among the lost rows between the two it jumped, so the offset ramps there.
struct Jump {
  int channel;
  size_t before;  // the last measured row at the old level
  size_t after;   // the first at the new one
  double size;
};

// By channel, and then by row.
std::vector<Jump> find_jumps(const Signal& signal, Jobs& jobs);

// Finds the same in one pass, however the signal is cut into blocks.
class JumpFinder {
 public:
  static constexpr size_t kWidest = 256;  // rows from a jump's `before` to its `after`
  static constexpr size_t kDelay = kWidest / 2;

  explicit JumpFinder(int channels) : suspects_(channels), rows_(channels) {}

  // Appends the jumps that are now certain. Returns the rows, as they came, whose samples no later
  // jump can change; it may still ramp through the last kWidest. They stand until the next call.
  Rows push(Rows block, bool ended, std::vector<Jump>& found);
  // The rows returned so far.
  size_t released() const { return suspects_.end(); }

 private:
  Suspects suspects_;
  RowQueue rows_;  // the latest
  size_t end_ = 0;
};

// The sum of each channel's jumps up to a row, which only moves on.
class JumpOffsets {
 public:
  explicit JumpOffsets(int channels) : channels_(channels) {}

  // A channel's jumps come in order, and before the rows that they change.
  void add(const Jump& jump);
  bool is_zero() const { return moved_.empty(); }
  // Adds `sign` times the offsets to the rows from `first` on.
  void shift(size_t first, size_t count, double sign, double* rows);

 private:
  struct Channel {
    int channel;
    double level;             // of the jumps that are past
    std::vector<Jump> ahead;  // the others
  };
  int channels_;
  std::vector<Channel> moved_;
};

// Brings `count` rows, from row `first` of their signal on, to each channel's first level.
void take_out_jumps(const std::vector<Jump>& jumps, size_t first, size_t count, int channels,
                    double* rows);

}  // namespace shmfast
