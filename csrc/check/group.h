// Channels that are checked against each other.
#pragma once

#include <optional>
#include <vector>

#include "check/kernels.h"
#include "check/predictor.h"

namespace shmfast::check {

struct Group {
  // `packed` is (kBins + 1, channels, channels), as a model file stores it.
  Group(int first, std::vector<double> scales, const std::vector<int>& bins, const float* packed);

  int first, channels;
  std::vector<double> scales;
  Channels varying = 0;  // those whose scale is not 0
  std::vector<int> bins;
  const Kernels& kernels;
  Waves waves;
  // Both are over the scales. Lost samples spread the mean over all frequencies into every bin.
  std::vector<Spectrum> matrix;
  std::vector<float> overall;
  std::optional<Predictor> whole;  // for segments with nothing lost

  // What one segment's cross-spectrum of two channels should be, if they have a share of its rows
  // in common, and another share of it in scraps.
  Spectrum expected(int i, int j, float shared, float scraps) const {
    Spectrum entry = matrix[i * channels + j];
    const float spread = overall[i * channels + j] * scraps;
    for (float& re : entry.re.at) re = re * shared + spread;
    for (float& im : entry.im.at) im *= shared;
    return entry;
  }
};

}  // namespace shmfast::check
