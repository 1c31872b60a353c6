// The few samples that a quick scan cannot clear, and that are then judged one by one.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/jobs.h"
#include "screening/kernels.h"
#include "signal/signal.h"

namespace shmfast {

// A bit for each sample of the rows from `first` to `end`.
class Suspects {
 public:
  // Sets a word for each channel, as in kernels.h. It may use as many words again after those.
  using Scan = std::function<void(const ScreeningKernels&, Rows, double* memory, uint64_t* words)>;

  explicit Suspects(int channels);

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
  void advance(size_t rows);

  const ScreeningKernels* kernels_;
  int channels_;
  size_t first_ = 0, end_ = 0;
  std::vector<uint64_t> words_;
  std::vector<double> memory_;
};

}  // namespace shmfast
