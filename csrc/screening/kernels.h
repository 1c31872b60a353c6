// The inner loops of finding dropouts and jumps, which each instruction set provides.
#pragma once

#include <cstdint>

namespace shmfast {

// A scan takes up to kScanRows rows, and gives each channel a word with a bit for each row. It
// steps over lost samples. `memory` is (kScanMemory, channels), with NaN for what is not known.
constexpr int kScanRows = 64, kScanMemory = 6;

struct ScreeningKernels {
  // Marks a sample in each run of three equal ones, zeros that may follow an offset, and the first
  // two samples. `large` marks the others whose size is at least `least`. A zero is cleared if the
  // sample before it is within `reach` times its own step of zero.
  void (*scan_for_dropouts)(const double* rows, int count, int channels, const double* reach,
                            double least, double* memory, uint64_t* suspects, uint64_t* large);
  // Marks each sample whose step is over `times` the two before, and twice the three before those.
  void (*scan_for_jumps)(const double* rows, int count, int channels, double times, double* memory,
                         uint64_t* suspects);
};

}  // namespace shmfast
