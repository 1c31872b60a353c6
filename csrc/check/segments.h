// A stretch of signal as the spectra of short segments.
#pragma once

#include <vector>

#include "check/columns.h"
#include "check/sets.h"

namespace shmfast::check {

double taper(int row);
// Of kBins bins.
Waves waves_of(const int* bins);

// A number for each segment and channel, laid out for the kernels: the channels are the lanes.
class SegmentTable {
 public:
  void reset(int segments, int channels) {
    segments_ = segments;
    values_.assign(segments * ((channels + kBins - 1) / kBins), Bins{});
  }

  float& at(int segment, int channel) {
    return values_[channel / kBins * segments_ + segment].at[channel % kBins];
  }
  float at(int segment, int channel) const {
    return const_cast<SegmentTable&>(*this).at(segment, channel);
  }

  // For each channel, the value that has `rank` others before it.
  ForChannels<float> ranked(const Kernels& kernels, int rank) const;

 private:
  int segments_ = 0;
  std::vector<Bins> values_;
};

// Of one group's channels. It keeps its memory from one stretch to the next.
struct Segments {
  // `bands` has that many sets of bins. Segments begin `apart`, in columns that lie `stride` apart.
  void transform(const Kernels& kernels, const Waves* waves, int bands, const float* columns,
                 int stride, int channels, int count, int apart);
  // Finds the weights that turn loud segments down, so that a spike, or the peak of an earthquake,
  // does not outweigh the rest.
  void weigh(const Kernels& kernels);
  // Both, for half-overlapping segments of at least kSegment rows; and it applies the weights.
  void assign(const Kernels& kernels, const Waves* waves, int bands, const Columns& columns);

  int channels = 0, count = 0;
  std::vector<Spectrum> spectra;  // (bands, batched(count), channels)
  SegmentTable powers, lost;      // before the weights
  std::vector<float> weights;

 private:
  std::vector<Bins> relative_;
  std::vector<float> common_;
};

// For each pair of channels, as a share of the half-overlapping segments: what both measured, and
// what lies in scraps. Losses of a few rows act as noise, and longer ones as a weaker signal.
struct Coverage {
  // Channels that are not `wanted` count as lost throughout.
  Coverage(const Kernels& kernels, const Columns& columns, Channels wanted);

  std::vector<float> shared, scraps;  // (channels, channels)
  bool is_whole;                      // the wanted channels lost nothing
};

}  // namespace shmfast::check
