// The inner loops of finding dropouts and jumps, which each instruction set provides.
#pragma once

#include <cstdint>

namespace shmfast {

// A scan takes up to kScanRows rows, and gives each channel a word with a bit for each row. It
// steps over lost samples. `memory` is (kScanMemory, channels), with NaN for what is not known.
constexpr int kScanRows = 64, kScanMemory = 6;

struct ScreeningKernels {
  // Marks the first two samples, one in each run of three equal ones, and each zero that may follow
  // the channel's `streaks` steps of under an eighth between samples other than zero. `large` marks
  // the samples whose size is at least `least`.
  void (*scan_for_dropouts)(const double* rows, int count, int channels, const double* streaks,
                            double least, double* memory, uint64_t* suspects, uint64_t* large);
  // Marks each sample whose step is over `times` the two before, and twice the three before those.
  void (*scan_for_jumps)(const double* rows, int count, int channels, double times, double* memory,
                         uint64_t* suspects);
};

}  // namespace shmfast
