// What repair asks of a model.
#pragma once

#include <memory>

#include "runtime/jobs.h"
#include "signal/signal.h"

namespace shmfast {

// Fills a signal of any length in one pass, with its channels in the model's order. The result does
// not depend on how the signal is cut into blocks, or on the threads.
//
// Each call appends the rows that are now final to `final`. Their measured samples are as they
// came, and a sample that could not be filled stays NaN. After `finish` or an exception, the next
// signal begins with `restart`.
class Filler {
 public:
  virtual ~Filler() = default;

  int channels = 0;
  size_t delay = 0;        // the most rows that it holds back, after `wait`
  double longest_gap = 0;  // the longest blackout to fill, in rows; it may be infinite
  ChannelStatistics usual;

  // Another of the same settings, at the start of a signal.
  virtual std::unique_ptr<Filler> fresh() const = 0;
  virtual void restart() = 0;
  // Before any block, sees where channels that are dead at the start will first be found.
  virtual void preview(const Signal& signal) = 0;

  // It may leave jobs running, which `wait` or `finish` collect before `jobs` ends.
  virtual void push(Rows block, Jobs& jobs, RowQueue& final) = 0;
  virtual void wait(Jobs& jobs, RowQueue& final) = 0;
  virtual void finish(Jobs& jobs, RowQueue& final) = 0;

  // For rows that cannot wait: the last `count`, filled as if the signal ended after `more`. They
  // are among `more` and the rows that it holds after `wait`. Later results do not change.
  virtual void peek(Rows more, size_t count, RowQueue& filled) const = 0;
};

}  // namespace shmfast
