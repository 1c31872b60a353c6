// The FFT along sensors, of any length: stages of 4 and 2, then one for the odd factor.
//
// In a DFT of odd length, points n and -n share their cosines and sines. Their sum and difference
// need two real products of half the size: a quarter of the complex one's work.
#pragma once

#include "ops/butterflies.h"
#include "ops/matmul.h"

namespace shmfast::SHMFAST_TARGET {

using Frequencies = Points<kFrequency>;

template <bool Inverse, int Length>
void odd_stage_in_registers(const OddDft& dft, Frequencies points, int count) {
  constexpr int kHalf = Length / 2 + 1;
  for (int run = 0; run < count * kFrequency; run += Length * kFrequency) {
    for (int lane = 0; lane < kWidth; lane += kLanes) {
      const auto at = [&](int n) SHMFAST_LAMBDA { return run + n * kFrequency + lane; };
      Complex even[kHalf], odd[kHalf], total = even[0] = points.get(at(0));
      SHMFAST_UNROLL
      for (int n = 1; n < kHalf; ++n) {
        const Complex up = points.get(at(n)), down = points.get(at(Length - n));
        even[n] = up + down, odd[n] = up - down, total = total + even[n];
      }
      points(at(0), total);
      SHMFAST_UNROLL
      for (int k = 1; k < kHalf; ++k) {
        Complex cosines = even[0], sines{};
        SHMFAST_UNROLL
        for (int n = 1; n < kHalf; ++n) {
          cosines = cosines.plus_times(even[n], dft.cosine[k * kHalf + n]);
          sines = sines.plus_times(odd[n], dft.sine[k * kHalf + n]);
        }
        points(at(Inverse ? k : Length - k), cosines.plus_i(sines));
        points(at(Inverse ? Length - k : k), cosines.minus_i(sines));
      }
    }
  }
}

struct OddStageScratch {
  static constexpr int kFloats = round_up(kMaxSensors / 2, kRowStep) * kFrequency;
  float even[kFloats], odd[kFloats], cosines[kFloats], sines[kFloats];
};

__attribute__((noinline)) inline void multiply_rows(int size, Left matrix, const float* in,
                                                    float* out) {
  multiply<Identity, kPanelVectors, Floats>(round_up(size, kRowStep), kFrequency, size, matrix,
                                            row_major(in, kFrequency), FromZero{},
                                            Into{out, kFrequency});
}

template <bool Inverse>
void odd_stage_by_matmul(const OddDft& dft, Frequencies run, OddStageScratch& scratch) {
  const int half = dft.length / 2 + 1, end = dft.length * kFrequency;
  const auto for_each_pair = [&](const auto& body) SHMFAST_LAMBDA {
    for (int row = kFrequency; row < half * kFrequency; row += kFrequency) {
      SHMFAST_UNROLL
      for (int lane = 0; lane < kWidth; lane += kLanes) body(row + lane, end - row + lane);
    }
  };
  std::memcpy(scratch.even, run.data, kFrequency * sizeof(float));
  for_each_pair([&](int up, int down) SHMFAST_LAMBDA {
    const Complex a = run.get(up), b = run.get(down);
    Frequencies{scratch.even}(up, a + b);
    Frequencies{scratch.odd}(up - kFrequency, a - b);
  });
  multiply_rows(half, {dft.cosine, half}, scratch.even, scratch.cosines);
  multiply_rows(half - 1, {dft.sine + half + 1, half}, scratch.odd, scratch.sines);
  std::memcpy(run.data, scratch.cosines, kFrequency * sizeof(float));
  for_each_pair([&](int up, int down) SHMFAST_LAMBDA {
    const Complex cosines = Frequencies{scratch.cosines}.get(up),
                  sines = Frequencies{scratch.sines}.get(up - kFrequency);
    run(Inverse ? up : down, cosines.plus_i(sines));
    run(Inverse ? down : up, cosines.minus_i(sines));
  });
}

template <bool Inverse>
void odd_stage(const OddDft& dft, Frequencies points, int count, OddStageScratch& scratch) {
  if (dft.length == 1) return;
  if (dft.length == 3) return odd_stage_in_registers<Inverse, 3>(dft, points, count);
  if (dft.length == 5) return odd_stage_in_registers<Inverse, 5>(dft, points, count);
  if (dft.length == 7) return odd_stage_in_registers<Inverse, 7>(dft, points, count);
  if (dft.length == 9) return odd_stage_in_registers<Inverse, 9>(dft, points, count);
  for (int first = 0; first < count; first += dft.length) {
    odd_stage_by_matmul<Inverse>(dft, {points.data + first * kFrequency}, scratch);
  }
}

// Transforms each time bin among `count` points, in place.
template <bool Inverse>
void sensor_fft(const FourierTables& tables, Frequencies points, int count,
                OddStageScratch& scratch) {
  if (Inverse) odd_stage<Inverse>(tables.odd, points, count, scratch);
  fft_stages<Inverse, Factors::kEven>(tables.sensors, points, count, tables.sensors.count);
  if (!Inverse) odd_stage<Inverse>(tables.odd, points, count, scratch);
}

}  // namespace shmfast::SHMFAST_TARGET
