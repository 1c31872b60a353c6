// The tables of the spectral gate's FFTs: plain data, shared by every instruction set.
#pragma once

#include <cstdint>

#include "networks/sizes.h"

namespace shmfast {

// One frequency of all channels: its real parts, and then its imaginary parts.
constexpr int kFrequency = 2 * kWidth;

// Splits each run of `length` points into `radix` shorter ones, or joins them.
struct FftStage {
  int radix, length;
  // (length / radix, radix - 1, 2): the cosine and sine of -2 pi j n / length, for n from 1.
  const float* twiddles;
};

struct FftPlan {
  int length, stage_count;
  FftStage stages[8];  // the longest runs first
};

struct OddDft {
  int length;
  const float *cosine, *sine;  // length / 2 + 1 square, with spare rows to fill a matmul tile
};

// The count of sensors is a power of two times an odd number. As the two share no factor, the
// transform is one of each length with no twiddles between, if the rows come in the right order.
struct SensorPlan {
  FftPlan even;  // its length is the whole count
  OddDft odd;
  uint8_t rows[kMaxSensors];  // as (even, odd)
};

// Where the FFT along time leaves a frequency, and where it leaves the negative of it.
struct BinPlaces {
  int16_t positive, negative;
};

// For one window.
struct FourierTables {
  FftPlan time;
  SensorPlan sensors;
  BinPlaces bins[kMaxSamples / 2 + 1];  // a real signal's frequencies, in storage order
};

// Each row of the spectrum has this many spare bins, so that one bin's rows fall in different cache
// sets.
constexpr int kSpareBins = 3;

class WeightStore;

// Whether the FFT along time can have this length: it has no prime factor above 5.
bool is_smooth(int length);

FourierTables fourier_tables(int rows, int samples, WeightStore& store);

}  // namespace shmfast
