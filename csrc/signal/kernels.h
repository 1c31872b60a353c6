// Passes over rows of samples, which each instruction set provides.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

constexpr int kMostChannels = 512;  // of the passes that take `channels`

struct SignalKernels {
  // Copies, with NaN for what is not finite.
  void (*read_singles)(const float* from, size_t count, double* to);
  void (*read_doubles)(const double* from, size_t count, double* to);
  // Copies the values that are marked.
  void (*merge_singles)(const double* from, const uint8_t* marks, size_t count, float* to);
  void (*merge_doubles)(const double* from, const uint8_t* marks, size_t count, double* to);
  // Marks the NaNs, or takes the marks off them. The first returns whether there are any.
  bool (*mark_lost)(const double* values, size_t count, uint8_t* marks);
  void (*unmark_lost)(const double* values, size_t count, uint8_t* marks);

  // Each channel's least and greatest measured value; infinities if it has none.
  void (*extremes)(const double* rows, size_t count, int channels, double* low, double* high);
  // Over each channel's measured samples x, less its origin, at rows t: the sums of 1, t, t * t, x
  // and t * x, as (5, channels).
  void (*moments)(const double* rows, size_t count, int channels, const double* origins,
                  double* sums);
  // out = (x - (start + t * slope)) * factor, with each channel's own three. `out` may be `rows`.
  void (*subtract_lines)(const double* rows, size_t count, int channels, const double* starts,
                         const double* slopes, const double* factors, double* out);
  // Replaces each NaN in `out` with start + t * slope + x * factor.
  void (*fill_around_lines)(const double* rows, size_t count, int channels, const double* starts,
                            const double* slopes, const double* factors, double* out);
};

// Those of the instruction set that is chosen at the first call.
const SignalKernels& signal_kernels();

}  // namespace shmfast
