// How well the channels of some segments predict each other.
#pragma once

#include <vector>

#include "check/sets.h"

namespace shmfast::check {

// No channel is taken to follow the others more closely than this share of its power.
constexpr float kNoiseFloor = 0.01f;

// Each channel against what the others predict of it. Every number is finite.
struct Agreement {
  struct Channel {
    // The power of the difference over the geometric mean of the two powers: 0.5 for a gain of 2,
    // 2 for unrelated signals, and 4 for a reversed one.
    float misfit = 1;
    float usual = 1;        // the misfit that the model expects
    float excess = 0;       // over 1 for a channel that disagrees
    float unexplained = 1;  // as a share of its power
    float level = 0;        // its power, over what the model leaves unexplained
  };

  Channels used = 0;
  Channels judged = 0;  // used, and predictable
  float worst = 0;      // the largest excess
  ForChannels<Channel> of;

  bool holds() const { return worst < 1; }
};

// Working memory, which one thread's predictions share.
struct PredictionRoom {
  std::vector<Spectrum> matrix, residuals;
  ForChannels<Bins> unexplained, weights;
};

// Predicts each channel from whichever others are present. Spectra are (segments, channels).
class Predictor {
 public:
  // From the lower half of the cross-spectra that one segment should have.
  Predictor(const Kernels& kernels, int channels, std::vector<Spectrum> expected);

  const Spectrum& inverse(int i, int j) const { return inverse_[i * channels_ + j]; }

  // `present` has a set for each segment. A channel that only other segments have must be 0 in it.
  Agreement agreement(const Spectrum* spectra, int segments, const Channels* present,
                      PredictionRoom& room) const;
  Agreement agreement(const Spectrum* spectra, int segments, Channels used,
                      PredictionRoom& room) const;

  // For each segment, how badly the channels are predicted, over how badly they should be.
  std::vector<double> misses(const Spectrum* spectra, int segments, Channels used,
                             PredictionRoom& room) const;

 private:
  const Kernels* kernels_;
  int channels_;
  std::vector<Spectrum> inverse_;
  std::vector<Bins> powers_;
};

// Kernels::sweep, with the noise floor on the pivots.
void sweep_with_floor(const Kernels&, Spectrum* matrix, int channels, Channels pivots);

inline size_t batched(int segments) {
  return (segments + kSegmentBatch - 1) / kSegmentBatch * kSegmentBatch;
}

}  // namespace shmfast::check
