// What the learning of cross-spectra takes from the check, so that both read a signal alike.
#pragma once

#include <complex>

#include "check/segments.h"
#include "signal/signal.h"

namespace shmfast::check {

struct AllBins {
  int segments;
  std::vector<std::complex<double>> spectra;  // (kHalfSegment, segments, channels), in their units
  Coverage coverage;
};

// Of at least kSegment means of `step` rows, in one group of channels.
AllBins all_bins_of(Rows rows, int step);

// The mean of the measured samples in each `length` rows.
RowQueue block_means(const Signal& signal, int length);

}  // namespace shmfast::check
