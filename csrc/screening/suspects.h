// The few samples that a quick scan cannot clear, and that are then judged one by one.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/jobs.h"
#include "screening/kernels.h"
#include "signal/signal.h"

namespace shmfast {

const ScreeningKernels& chosen_screening_kernels();

// A bit for each sample of the rows from `first` to `end`.
class Suspects {
 public:
  // Sets one word for each channel from at most kScanRows rows. `memory` carries kScanMemory values
  // for each channel from call to call, and starts as NaN.
  using Scan = std::function<void(Rows rows, double* memory, uint64_t* words)>;

  // Replaces the bits by those of a stream's next block.
  void scan(Rows block, const Scan& scan);
  // Replaces them by those of a signal's next few million samples. False at its end.
  bool scan(const Signal& signal, Jobs& jobs, const Scan& scan);

  size_t first() const { return first_; }
  size_t end() const { return end_; }
  // The channel's first suspect from `row` on, or end(). Rows before first() all count as suspects.
  size_t next(int channel, size_t row) const {
    if (row < first_) return row;
    for (size_t place = row - first_; first_ + place < end_;
         place += kScanRows - place % kScanRows) {
      const uint64_t word = words_[place / kScanRows * channels_ + channel] >> place % kScanRows;
      if (word) return first_ + place + __builtin_ctzll(word);
    }
    return end_;
  }

 private:
  void advance(size_t rows, int channels);

  int channels_ = 0;
  size_t first_ = 0, end_ = 0;
  std::vector<uint64_t> words_;
  std::vector<double> memory_;
};

}  // namespace shmfast
