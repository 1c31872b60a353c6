// The complex perceptron that mixes the channels of each frequency.
#pragma once

#include "networks/tfgformer.h"
#include "ops/linear.h"

namespace shmfast::SHMFAST_TARGET {

// Frequencies in one matmul: with the weights' 24 KB, they fill L1.
constexpr int kMixedTogether = kLanes == 16 ? 16 : 12;

#ifdef SHMFAST_INT8
// z = skip * z + GELU(z · W1) · W2. A fourth real product costs less than rounding the sums of the
// parts would.
inline void mix_channels(const SpectralWeights& weights, const float* skip, int rows, float* z) {
  alignas(64) float hidden[kMixedTogether * kFrequency];
  linear<kFrequency, kFrequency, GeluAfter>(rows, z, weights.w1.whole, Into{hidden, kFrequency});
  linear<kFrequency, kFrequency, Identity, GeluBefore>(
      rows, hidden, weights.w2.whole, [=](int row, unsigned column, Vec x) SHMFAST_LAMBDA {
        float* at = z + row * kFrequency + column;
        store(at, fma(load(skip + column % kWidth), load(at), x));
      });
}
#else
struct MixScratch {
  LeftBuffer<kMixedTogether, kFrequency> parts;
  LeftBuffer<kMixedTogether, kWidth> sums;
  float shared[kMixedTogether * kWidth];
  float hidden[kMixedTogether * kFrequency];
};

// Activation(in · matrix). finish(offset) gives the finish for the parts at that offset in a row.
template <class Activation, class Finish>
__attribute__((noinline)) void complex_linear(int rows, const float* in, ComplexMatrix matrix,
                                              MixScratch& scratch, Finish finish) {
  const From z{in, kFrequency};
  copy<kWidth>(
      rows, [&](int row, int c) SHMFAST_LAMBDA { return z(row, c) + z(row, kWidth + c); },
      scratch.sums.into());
  const float* parts = scratch.parts.of(in, rows);
  multiply(rows, kWidth, kWidth, {scratch.sums.data, words(kWidth)}, packed(matrix.shared, kWidth),
           FromZero{}, Into{scratch.shared, kWidth});
#pragma GCC unroll 1
  for (int part = 0; part < 2; ++part) {
    multiply<Activation>(rows, kWidth, kWidth,
                         {parts + (1 - part) * words(kWidth), words(kFrequency)},
                         packed(part ? matrix.imag : matrix.real, kWidth),
                         From{scratch.shared, kWidth}, finish(part * kWidth));
  }
}

// z = skip * z + GELU(z · W1) · W2. Here the skip connection needs no pass of its own over a map.
inline void mix_channels(const SpectralWeights& weights, const float* skip, int rows, float* z) {
  MixScratch scratch;
  complex_linear<Gelu>(rows, z, weights.w1, scratch, [hidden = scratch.hidden](int part) {
    return Into{hidden + part, kFrequency};
  });
  complex_linear<Identity>(rows, scratch.hidden, weights.w2, scratch, [=](int part) {
    return [=](int row, int channel, Vec x) SHMFAST_LAMBDA {
      float* at = z + row * kFrequency + part + channel;
      store(at, fma(load(skip + channel), load(at), x));
    };
  });
}
#endif

}  // namespace shmfast::SHMFAST_TARGET
