// Whether a run of one value was measured, judged against how its channel moved just before.
//
// So a slow, coarsely quantised channel, a clipped peak and a quiet lead-in stay measurements.
#pragma once

#include <cmath>
#include <vector>

#include "screening/column.h"

namespace shmfast {

// Every sample from `start` to `stop` has the value.
struct Dropout {
  int channel;
  size_t start, stop;
  double value;
};

// A run is judged by this many rows before it, and from its first on.
constexpr size_t kRunHistory = 1024, kRunAhead = 48;
constexpr size_t kRecent = 64;  // rows, or samples; a longer gap also ends a run
constexpr size_t kEnough = 8;   // samples that show how a channel moves
constexpr double kFar = 10;     // out of a channel's reach, in multiples of its recent range

// One channel's part of ChannelStatistics.
struct Usual {
  double offset, scale, repeats;

  bool is_far_from_zero() const { return std::abs(offset) > kFar * scale; }
};

struct Verdict {
  // A held value's first sample was measured.
  enum Lost { kNone, kRepeats, kAll } lost;
  bool is_open;  // later rows may yet show that less is lost
};

struct Run {
  const Column& column;
  size_t row;      // of its first sample
  bool has_moved;  // the channel has had another value
  bool ended;      // no rows will follow the column's
};

// `earlier` has the channel's dropouts so far.
Verdict judge_run(const Run& run, const Usual& usual, const std::vector<Dropout>& earlier);

}  // namespace shmfast
