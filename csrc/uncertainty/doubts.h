// Errors in the level of a fill, which no trial shows.
#pragma once

#include <vector>

#include "uncertainty/survey.h"

namespace shmfast {

// A variance on top of the vibration's, at the wanted samples of a span.
struct Doubt {
  ChannelSpan span;
  double square;
  // Whether the level jumped somewhere in the span, by the root of `square`. A sample may then be
  // on either side.
  bool is_jump;

  double at(size_t row) const {
    const double late = double(row + 1 - span.start) / (span.stop + 1 - span.start);
    return is_jump ? square * late * (1 - late) : square;
  }
};

// At the known jumps, and at changes of level across gaps that are too wide to find one in.
// `powers` is each channel's vibration.
std::vector<Doubt> doubts_at_jumps(const Fills&, const LossSurvey&,
                                   const std::vector<double>& powers, Jobs&);

// In a channel's gaps that are longer than a trial, from how its level strays elsewhere. Without
// `sees_ahead`, a fill holds the last level.
std::vector<Doubt> doubts_from_drift(const Fills&, const LossSurvey&, int channel, bool sees_ahead);

}  // namespace shmfast
