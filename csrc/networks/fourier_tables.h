// The tables of the spectral gate's FFTs: plain data, shared by every instruction set.
#pragma once

#include <cstdint>

#include "networks/sizes.h"

namespace shmfast {

// One frequency of all channels: its real parts, and then its imaginary parts.
constexpr int kFrequency = 2 * kWidth;

struct Roots {
  int count;
  const float* table;  // (count, 2): the cosine and sine of -2 pi j / count
};

struct OddDft {
  int length;
  const float *cosine, *sine;  // length / 2 + 1 square, with spare rows to fill a matmul tile
};

// The radix of the first stage of an FFT of this length. Static, so that each instruction set keeps
// its own copy.
static constexpr int first_radix(int length) {
  return length % 4 == 0 ? 4 : length % 2 == 0 ? 2 : length % 3 == 0 ? 3 : 5;
}

// Where the FFT along time leaves a frequency, and where it leaves the negative of it.
struct BinPlaces {
  int16_t positive, negative;
};

// For one window.
struct FourierTables {
  Roots time, sensors;
  OddDft odd;                           // of the odd factor in sensors.count
  BinPlaces bins[kMaxSamples / 2 + 1];  // a real signal's frequencies, in storage order
};

// Each row of the spectrum has this many spare bins, so that one bin's rows fall in different cache
// sets.
constexpr int kSpareBins = 3;

class WeightStore;

// Whether the FFT along time can have this length.
bool is_smooth(int length);

FourierTables fourier_tables(int rows, int samples, WeightStore& store);

}  // namespace shmfast
