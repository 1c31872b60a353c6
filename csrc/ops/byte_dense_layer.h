// One 3x3 convolution of the dense block, in int8.
//
// As in ops/dense_layer.h, an input row is multiplied by all three sensor taps at once. Winograd's
// transforms would double the error, so here the three time taps are three runs of the depth. Those
// of neighbouring samples overlap, and are read in place.
#pragma once

#include "ops/byte_tile.h"
#include "ops/dense_map.h"
#include "ops/quantise.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kOutputLanes = 1;
constexpr int kTapColumns = round_up(3 * kGrowth, kLanes);
constexpr int kTapVectors = smaller(3, kTapColumns / kLanes);

struct DenseScratch {
  float active[(kStrip + 2) * kDenseWidth];
  float bytes[(kStrip + 2) * activation_words(kDenseWidth) + kLanes];
  // For each sample, the sums of the output rows above, at and below the last input row. The bias
  // comes after them, so that the next input row's sums start kGrowth further on.
  alignas(64) float sums[kStrip][kDenseWidth];
};
static_assert(sizeof(DenseScratch) <= kScratchFloats * sizeof(float));

// BatchNorm, LeakyReLU, zero padding and rounding, for a row of a strip and a sample on each side.
template <int Inputs>
void quantise_inputs(const DenseLayer& layer, DenseMap map, int row, int column,
                     DenseScratch& scratch) {
  using Sample = Pack<divide_up(Inputs, kLanes)>;
  constexpr int kPitch = Sample::kSize * kLanes;
  const int count = strip_width(map, column) + 2;
  const int first = column == 0, end = smaller(count, map.columns - column + 1);
  const float* x = map.at(row, column + first - 1);
  const Sample scale = Sample::at(layer.norm.scale), shift = Sample::at(layer.norm.shift);
  store(scratch.active, Sample{});
  store(scratch.active + (count - 1) * kPitch, Sample{});
#pragma GCC unroll 1
  for (int t = first; t < end; ++t, x += kDenseWidth) {
    const Sample inputs = Sample::of([&](int v) SHMFAST_LAMBDA {
      return (v + 1) * kLanes <= Inputs ? load(x + v * kLanes) : load_half(x + v * kLanes);
    });
    const Sample normal = fma(inputs, scale, shift);
    store(scratch.active + t * kPitch,
          Sample::of([&](int v) SHMFAST_LAMBDA { return leaky_relu(normal.v[v]); }));
  }
  quantise_runs<Inputs>(scratch.active, count, layer.taps.unit, scratch.bytes);
}

inline void dense_layer(const DenseLayer& layer, int channels, DenseMap map, int column,
                        DenseScratch& scratch) {
  static_assert(kDenseLayers == 4);
  constexpr decltype(&quantise_inputs<kWidth>) kQuantise[] = {
      quantise_inputs<kWidth>, quantise_inputs<kWidth + kGrowth>,
      quantise_inputs<kWidth + 2 * kGrowth>, quantise_inputs<kWidth + 3 * kGrowth>};
  constexpr size_t kOutputBytes = kGrowth * sizeof(float);
  const int width = strip_width(map, column);
  const auto finish_row = [&](int row, int place) SHMFAST_LAMBDA {
    for (int t = 0; t < width; ++t) {
      std::memcpy(map.at(row, column + t) + channels, scratch.sums[t] + place, kOutputBytes);
    }
  };
  for (int t = 0; t < width; ++t) {
    for (int c = 0; c <= kTapColumns; c += kGrowth) {
      std::memcpy(scratch.sums[t] + c, layer.bias, kOutputBytes);
    }
  }
  for (int row = 0; row < map.rows; ++row) {
    kQuantise[(channels - kWidth) / kGrowth](layer, map, row, column, scratch);
    const bool last = row + 1 == map.rows;
    multiply<Identity, kTapVectors, ByteRuns<3, false>>(
        width, kTapColumns, channels, {scratch.bytes, activation_words(channels)},
        packed(layer.taps.weight, 3 * weight_words(channels), kTapVectors * kLanes),
        From{scratch.sums[0] + kGrowth, kDenseWidth}, Into{scratch.sums[0], kDenseWidth},
        map.ahead(last ? 0 : row + 1, column - 1 + last * kStrip, kStrip + 2));
    if (row > 0) finish_row(row - 1, 0);
  }
  finish_row(map.rows - 1, kGrowth);
}

}  // namespace shmfast::SHMFAST_TARGET
