// The FFT along sensors, of any length: stages of 4 and 2, then one for the odd factor.
// The first stage gathers its points from the spectrum, and in an inverse it scatters them.
//
// In a DFT of odd length, points n and -n share their cosines and sines. Their sum and difference
// need two real products of half the size: a quarter of the complex one's work.
#pragma once

#include "ops/butterflies.h"
#include "ops/matmul.h"
#include "ops/time_fft.h"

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
      points.put(at(0), total);
      SHMFAST_UNROLL
      for (int k = 1; k < kHalf; ++k) {
        Complex cosines = even[0], sines{};
        SHMFAST_UNROLL
        for (int n = 1; n < kHalf; ++n) {
          cosines = cosines.plus_times(even[n], dft.cosine[k * kHalf + n]);
          sines = sines.plus_times(odd[n], dft.sine[k * kHalf + n]);
        }
        points.put(at(Inverse ? k : Length - k), cosines.plus_i(sines));
        points.put(at(Inverse ? Length - k : k), cosines.minus_i(sines));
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
    Frequencies{scratch.even}.put(up, a + b);
    Frequencies{scratch.odd}.put(up - kFrequency, a - b);
  });
  multiply_rows(half, {dft.cosine, half}, scratch.even, scratch.cosines);
  multiply_rows(half - 1, {dft.sine + half + 1, half}, scratch.odd, scratch.sines);
  std::memcpy(run.data, scratch.cosines, kFrequency * sizeof(float));
  for_each_pair([&](int up, int down) SHMFAST_LAMBDA {
    const Complex cosines = Frequencies{scratch.cosines}.get(up),
                  sines = Frequencies{scratch.sines}.get(up - kFrequency);
    run.put(Inverse ? up : down, cosines.plus_i(sines));
    run.put(Inverse ? down : up, cosines.minus_i(sines));
  });
}

template <bool Inverse>
void odd_stage(const OddDft& dft, Frequencies points, int count, OddStageScratch& scratch) {
  if (dft.length == 1) return;
  constexpr Pass kPass = Inverse ? Pass::kJoin : Pass::kSplit;
  if (dft.length == 3) return butterflies<kPass, 3, false>({}, points, points, count);
  if (dft.length == 5) return butterflies<kPass, 5, false>({}, points, points, count);
  if (dft.length == 7) return odd_stage_in_registers<Inverse, 7>(dft, points, count);
  if (dft.length == 9) return odd_stage_in_registers<Inverse, 9>(dft, points, count);
  for (int first = 0; first < count; first += dft.length) {
    odd_stage_by_matmul<Inverse>(dft, {points.data + first * kFrequency}, scratch);
  }
}

// One time bin of one window, down the rows of the spectrum. Channels c and c + 16 share a complex
// signal there, whose bins at a frequency and at its negative together hold both.
struct TimeBin {
  Samples positive, negative;
  int pitch;

  SHMFAST_INLINE void prefetch_row(int row) const {
    prefetch(positive.data, row * pitch, kWidth);
    prefetch(negative.data, row * pitch, kWidth);
  }
};
constexpr int kTwin = kWidth / 2;

// The stage with no twiddles. Going out it separates the two real signals' spectra, doubled, and
// coming back it joins them.
template <bool Inverse, int Radix>
__attribute__((noinline)) void outer_stage(const SensorPlan& plan, TimeBin bin,
                                           Frequencies points) {
  const int odd = plan.odd.length, count = plan.even.length;
  const ptrdiff_t pitch = bin.pitch;
  const bool is_own_negative = bin.positive.data == bin.negative.data;
  for (int run = 0; run < count; run += Radix * odd) {
    for (int first = run; first < run + odd; ++first) {
      Samples positive[Radix], negative[Radix];
      Frequencies here[Radix];
      SHMFAST_UNROLL
      for (int n = 0; n < Radix; ++n) {
        const int point = first + n * odd;
        const ptrdiff_t row = plan.rows[point] * pitch;
        positive[n] = bin.positive.at(row), negative[n] = bin.negative.at(row);
        here[n] = points.at(point * ptrdiff_t{kFrequency});
      }
      SHMFAST_UNROLL
      for (int lane = 0; lane < kTwin; lane += kLanes) {
        SHMFAST_UNROLL
        for (int second = 0; second < 2; ++second) {
          const auto separated = [&](int n) SHMFAST_LAMBDA {
            const Complex up = positive[n].get(lane), down = negative[n].get(lane);
            return second ? Complex{down.re - up.re, up.im + down.im}
                          : Complex{up.im - down.im, up.re + down.re};  // swapped
          };
          const auto gather = [&](int k, Complex z) SHMFAST_LAMBDA {
            here[k].put(lane + second * kTwin, z.swapped_if<true>());
          };
          const auto joined = [&](int n) SHMFAST_LAMBDA {
            const Complex a = here[n].get(lane), b = here[n].get(lane + kTwin);
            return second ? a.minus_i(b) : a.plus_i(b);
          };
          // At zero and Nyquist a real signal has no imaginary part, which the mean drops.
          const auto scatter = [&](int k, Complex z) SHMFAST_LAMBDA {
            if (!second) return positive[k].put(lane, z);
            z.im = -z.im;
            negative[k].put(lane, is_own_negative ? (z + positive[k].get(lane)).times(0.5f) : z);
          };
          if constexpr (Inverse)
            small_dft<Radix>(joined, scatter);
          else
            small_dft<Radix>(separated, gather);
        }
      }
    }
  }
}

// From `count` time bins to their frequencies, or back. bin(i) gives each. The frequencies come in
// an order of their own, which is nothing to a perceptron that takes each alone.
template <bool Inverse, class Bin>
void sensor_fft(const SensorPlan& plan, int count, const Bin& bin, Frequencies points,
                OddStageScratch& scratch) {
  constexpr Pass kPass = Inverse ? Pass::kSplit : Pass::kJoin;
  const int rows = plan.even.length, total = count * rows, inner = plan.even.stage_count - 1;
  const auto outer_stages = [&] {
    with_constant<4, 2, 1>(inner < 0 ? 1 : plan.even.stages[inner].radix, [&](auto radix) {
      for (int i = 0; i < count; ++i) {
        outer_stage<Inverse, decltype(radix)::kValue>(plan, bin(i), points.from(i * rows));
      }
    });
  };
  if (Inverse) odd_stage<Inverse>(plan.odd, points, total, scratch);
  if (!Inverse) outer_stages();
  for (int n = 0; n < inner; ++n) {
    const FftStage& stage = plan.even.stages[Inverse ? n : inner - 1 - n];
    with_constant<4, 2>(stage.radix, [&](auto radix) {
      butterflies<kPass, decltype(radix)::kValue, true>(stage, points, points, total);
    });
  }
  if (Inverse) outer_stages();
  if (!Inverse) odd_stage<Inverse>(plan.odd, points, total, scratch);
}

}  // namespace shmfast::SHMFAST_TARGET
