// A repaired signal, with what became of each of its samples.
#pragma once

#include <cstdint>
#include <vector>

#include "screening/jumps.h"
#include "signal/signal.h"

namespace shmfast {

// Rows from `start` up to `stop` of one channel.
struct ChannelSpan {
  int channel;
  size_t start, stop;
};

// A set of samples.
class ChannelSpans {
 public:
  // They may overlap, and come in any order.
  ChannelSpans(std::vector<ChannelSpan> spans = {});

  bool contains(size_t row, int channel) const;
  // Their parts that lie in the rows from `start` up to `stop`.
  std::vector<ChannelSpan> within(size_t start, size_t stop) const;

 private:
  using Place = std::vector<ChannelSpan>::const_iterator;
  Place first_past(int channel, size_t row) const;

  std::vector<ChannelSpan> spans_;  // by channel, and then by row
};

// A sample's state is one of these. All but the first were lost to the model.
constexpr uint8_t kMeasured = 0;
constexpr uint8_t kWanted = 1;    // a fill whose error is asked for
constexpr uint8_t kUnwanted = 2;  // any other sample that the model could not use
constexpr uint8_t kOwnFill = 4;   // a fill in a distrusted channel

// A view. Here, and in all of this folder, a channel is a column of the signal's memory.
struct Fills {
  Fills(Signal signal, const uint8_t* filled) : signal(std::move(signal)), filled(filled) {}

  Signal signal;          // NaN where still lost
  const uint8_t* filled;  // 1 at each fill, and else 0

  std::vector<Jump> jumps;  // by channel, and then by row
  ChannelSpans distrusted;  // left out of the others' fills
  // For each channel, if any is distrusted: the mean square error of the fills in those spans. They
  // never use the channel's own samples, so each of those has shown their error.
  std::vector<double> own_errors;
  ChannelSpans dropouts;  // those that could not be filled, and kept their value
  ChannelSpans refilled;  // fills that another method answers for

  size_t rows() const { return signal.rows(); }
  int channels() const { return signal.channels(); }

  bool is_wanted(size_t row, int channel) const;
  // With the fills, without the jumps, and with NaN for all that is still lost.
  void read_repaired(size_t first, size_t count, double* rows) const;
  // The same with NaN for all that is not kMeasured.
  void read_measured(size_t first, size_t count, double* rows) const;
  void read_states(size_t first, size_t count, uint8_t* states) const;
  // Quicker, since it reads no sample: those that are still lost pass for kMeasured.
  void read_fill_states(size_t first, size_t count, uint8_t* states) const;
};

}  // namespace shmfast
