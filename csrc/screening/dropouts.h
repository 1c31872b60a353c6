// Finds dropouts that a logger wrote as numbers: zeros, a held value, or a marker such as -9999.
#pragma once

#include <vector>

#include "runtime/jobs.h"
#include "screening/channel_dropouts.h"
#include "signal/signal.h"

namespace shmfast {

// Works in one pass. The result does not depend on how the signal is cut into blocks.
//
// Each call appends rows to `judged`, with NaN for the dropouts. A row is held back only from a
// sample whose verdict needs later rows, such as a zero that may begin a run of zeros.
class DropoutFinder {
 public:
  static constexpr size_t kDelay = kRunAhead;  // the most rows that it holds

  explicit DropoutFinder(ChannelStatistics usual);

  int channels() const { return rows_.channels(); }
  void push(Rows block, RowQueue& judged);
  // The rest. It then starts afresh.
  void finish(RowQueue& judged);
  // The rows that it holds, as if the signal ended here. Later results do not change.
  void peek(RowQueue& judged) const;

 private:
  Column column(int channel) const;
  void copy_out(const std::vector<ChannelDropouts>& channels, size_t stop, RowQueue& judged) const;

  ChannelStatistics usual_;
  std::vector<ChannelDropouts> channels_;
  Suspects::Scan scan_;
  Suspects suspects_;
  RowQueue rows_;  // the latest, as they came
  size_t released_ = 0;
};

// What a DropoutFinder finds, by channel and then by row.
std::vector<Dropout> find_dropouts(const Signal& signal, const ChannelStatistics& usual,
                                   Jobs& jobs);

// In place of a model's statistics: those of the samples with which each channel begins to move.
ChannelStatistics at_first_movement(const Signal& signal);

}  // namespace shmfast
