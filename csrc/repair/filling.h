// What a stream and a whole signal share: a filler run over blocks, and what is left lost.
#pragma once

#include <functional>

#include "repair/blackout_limit.h"
#include "repair/stale_levels.h"
#include "signal/filler.h"

namespace shmfast {

// One signal. It marks the fills, and leaves lost what cannot be known: an over-long blackout, and
// a channel whose level is unknown.
class Filling {
 public:
  // Takes consecutive rows, from row `first` on. Only the samples marked as `filled` count.
  using Sink = std::function<void(size_t first, Rows rows, const uint8_t* filled)>;

  // Restarts `filler`, which must outlive it. The `unknown` channels are never filled.
  explicit Filling(Filler& filler, std::vector<int> unknown = {});

  // The most rows that it holds back, after `wait`.
  static size_t delay(const Filler& filler);

  void preview(const Signal& signal);
  void push(Rows block, Jobs& jobs, const Sink& sink);
  void wait(Jobs& jobs, const Sink& sink);
  void finish(Jobs& jobs, const Sink& sink);

  // The first row from this one on that has a lost sample, or the end. It must still be held.
  size_t next_lost(size_t row) const;
  // After `wait`: the rows from `first` on, as if the signal ended after `more`.
  void peek(Rows more, size_t first, const Sink& sink) const;

 private:
  struct Limits {
    BlackoutLimit blackouts;
    StaleLevels levels;
  };
  void release(bool ended, const Sink& sink);
  void send(Limits& limits, size_t first, size_t count, bool ended, double* rows, uint8_t* lost,
            const Sink& sink) const;

  Filler& filler_;
  const SignalKernels& kernels_ = signal_kernels();
  std::vector<int> unknown_;
  Limits limits_;
  size_t sent_ = 0;
  Queue<uint8_t> lost_;  // of the rows that are held
  RowQueue ready_;       // the first of those, from the filler
};

// Throws std::invalid_argument if the filler is for another number of channels.
void require_same_channels(const Filler& filler, const Signal& signal);

}  // namespace shmfast
