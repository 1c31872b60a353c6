// The inner loops of the check of the channels, which each instruction set provides.
//
// Their vectors run along time or across the frequency bins, so any number of channels fills them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast::check {

constexpr int kSegment = 64, kHalfSegment = kSegment / 2;
constexpr int kBins = 16;
constexpr int kWidestGroup = 48;
// Arrays of segments have room for a multiple of this many.
constexpr int kSegmentBatch = 8;

// A set of a group's channels, one bit for each.
using Channels = uint64_t;

// A number for each bin.
struct alignas(64) Bins {
  float at[kBins];
};

struct Spectrum {
  Bins re, im;
};

// The tapered Fourier transform. Phases count from a segment's middle, so its first half says all.
struct Waves {
  Spectrum at[kHalfSegment];
  float shares[kSegment];  // each row's, of the taper's power
};

// What one channel adds up to, over the bins and the segments that have it.
struct Tally {
  float power;
  float crossed;  // the channel times its residual
  float residual;
  float should, may;  // the power and the residual that the model expects
};

// Each channel against what the others predict of it. Spectra are (segments, channels), and a
// matrix is (channels, channels).
struct Prediction {
  int channels, segments;
  const Spectrum* inverse;  // of the cross-spectra that one segment should have
  const Bins* powers;       // their diagonal
  const Spectrum* spectra;
  const Channels* present;  // in each segment; a channel that only others have must be 0 in it
  Spectrum* room;           // for a matrix

  Spectrum* residuals;
  Bins* unexplained;  // the residual's expected power, for each channel
  Bins* weights;      // how far each bin counts for each channel
  Tally* tallies;
};

struct Kernels {
  // The mean of the measured samples in each `step` rows; `means` has room for kBins more values.
  // Both functions say whether a sample is lost.
  bool (*block_means)(const double* rows, int count, int channels, int step, double* means);
  // columns[c * stride + row] is (rows[row][c] - levels[c]) * factors[c].
  bool (*to_columns)(const double* rows, int count, int channels, const double* levels,
                     const double* factors, float* columns, int stride);
  // The range of the measured samples in each half segment, or less than 0 with none.
  void (*ranges)(const float* column, int halves, float* ranges);

  // The spectra of segments that begin `apart`, without their means; they go `stride` apart. Each
  // one's power is added to `powers`, and its lost share goes to `lost`; those go kBins apart.
  void (*transform)(const Waves&, const float* column, int segments, int apart, Spectrum* spectra,
                    int stride, float* powers, float* lost);
  void (*scale)(Spectrum* spectra, const float* factors, int count);
  // In each lane, the value that has ranks[lane] others before it in sorted order.
  void (*ranked)(const Bins* values, int count, const Bins& ranks, Bins& chosen);
  // out[i] is the dot product of `a + i * apart` and `b`. `length` is a multiple of kBins.
  void (*dots)(const float* a, int apart, int count, const float* b, int length, float* out);

  // Inverts the `pivots`' part of a Hermitian matrix, of which it reads the lower half. Another row
  // gets minus its regression on the pivots, and on the diagonal minus what that leaves of it.
  void (*sweep)(Spectrum* matrix, int channels, Channels pivots);
  // products[s] = matrix * spectra[s], with all but the `used` channels taken as 0.
  void (*multiply)(const Spectrum* matrix, int channels, Channels used, const Spectrum* spectra,
                   int segments, Spectrum* products);
  void (*compare)(const Prediction&);
};

}  // namespace shmfast::check

namespace shmfast {

struct CheckKernels : check::Kernels {};

}  // namespace shmfast
