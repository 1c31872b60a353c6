// Where a channel's power lies. Lost samples take the channel's mean.
#pragma once

#include "diagnosis/finding.h"

namespace shmfast::diagnosis {

// The power from 0 to half the rate, in segments of a few seconds.
struct ShortSpectra {
  static constexpr size_t kSegments = 24;  // in a block

  ShortSpectra(const Samples& x, double rate);

  size_t bins;
  size_t block_rows, whole_blocks;
  std::vector<double>
      power;  // (blocks, bins), each summed over its segments; the last may be short
};

// The share of the power that lies at one frequency, as in a forced-vibration test.
double tone_share(const Samples& x);

}  // namespace shmfast::diagnosis
