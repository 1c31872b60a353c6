// The gate's dense block: four 3x3 convolutions, each adding 8 channels to those before it.
//
// Eight outputs are too few for a matmul tile, so an input row is multiplied by all three sensor
// taps at once, and the partial sums move one tap along as the rows go by. Along time,
// Winograd's F(4, 3) halves the multiplications.
#pragma once

#include "networks/tfgformer.h"
#include "ops/grid.h"
#include "ops/matmul.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

using DenseMap = Grid<kDenseWidth>;

constexpr int kDenseVectors = smaller(3, divide_up(3 * kGrowth, kLanes));
constexpr int kDensePanel = kDenseVectors * kLanes;

// A task takes this many samples down all the rows.
constexpr int kStrip = 32;
constexpr int kStripTiles = kStrip / kWinogradOutputs;

struct DenseScratch {
  static constexpr int kColumns = round_up(3 * kGrowth, kDensePanel);
  static constexpr int kPitch = round_up(kColumns + kGrowth, 16);
  float inputs[kWinogradPoints][kStripTiles][kDenseWidth];
  // Sums for the output rows above, at and below the current input row, then zeros.
  float sums[kWinogradPoints][kStripTiles][kPitch];
};
static_assert(sizeof(DenseScratch) <= kScratchFloats * sizeof(float));

// BatchNorm, LeakyReLU, zero padding and Winograd's input transform for one row of a strip.
inline void transform_inputs(Affine norm, int channels, DenseMap map, int row, int column,
                             DenseScratch& scratch) {
  for (int c = 0; c < channels; c += kLanes) {
    const Vec scale = load(norm.scale + c), shift = load(norm.shift + c);
    const float* x = map.at(row, column) + c;
    const auto active = [&](int t) SHMFAST_LAMBDA {
      return leaky_relu(fma(load(x + t * kDenseWidth), scale, shift));
    };
    Vec d0 = column > 0 ? active(-1) : Vec{}, d1 = active(0);
    for (int tile = 0; tile < kStripTiles; ++tile) {
      const int t = tile * kWinogradOutputs;
      const Vec d2 = active(t + 1), d3 = active(t + 2), d4 = active(t + 3);
      const Vec d5 = column + t + 4 < map.columns ? active(t + 4) : Vec{};
      const Vec even = fma(splat(-4), d2, d4), odd = fma(splat(-4), d1, d3);
      store(scratch.inputs[0][tile] + c, fma(splat(-4), d2 - d0, d4 - d2));
      store(scratch.inputs[1][tile] + c, even + odd);
      store(scratch.inputs[2][tile] + c, even - odd);
      store(scratch.inputs[3][tile] + c, fma(splat(2), d3 - d1, d4 - d2));
      store(scratch.inputs[4][tile] + c, fma(splat(2), d1 - d3, d4 - d2));
      store(scratch.inputs[5][tile] + c, fma(splat(-4), d3 - d1, d5 - d3));
      d0 = d4, d1 = d5;
    }
  }
}

// Winograd's output transform of the 8 sums that start at `first`, into one row of a strip.
inline void transform_outputs(const DenseScratch& scratch, int first, const float* bias,
                              float* out) {
  constexpr int kStep = smaller(kLanes, kGrowth);
  using Narrow = Lanes<kStep>::Unaligned;
  for (int tile = 0; tile < kStripTiles; ++tile) {
    for (int c = 0; c < kGrowth; c += kStep) {
      Narrow m[kWinogradPoints];
      SHMFAST_UNROLL
      for (int point = 0; point < kWinogradPoints; ++point) {
        m[point] = *reinterpret_cast<const Narrow*>(scratch.sums[point][tile] + first + c);
      }
      m[1] += *reinterpret_cast<const Narrow*>(bias + c);  // this point reaches all four outputs
      const Narrow y[] = {m[0] + (m[1] + m[2]) + (m[3] + m[4]), (m[1] - m[2]) + 2 * (m[3] - m[4]),
                          (m[1] + m[2]) + 4 * (m[3] + m[4]),
                          (m[1] - m[2]) + 8 * (m[3] - m[4]) + m[5]};
      SHMFAST_UNROLL
      for (int t = 0; t < kWinogradOutputs; ++t) {
        *reinterpret_cast<Narrow*>(out + (tile * kWinogradOutputs + t) * kDenseWidth + c) = y[t];
      }
    }
  }
}

__attribute__((noinline)) inline void multiply_points(const DenseLayer& layer, int channels,
                                                      DenseScratch& scratch, Ahead ahead) {
  ahead.floats = round_up(ahead.floats / kWinogradPoints, kLineFloats);
#pragma GCC unroll 1
  for (int point = 0; point < kWinogradPoints; ++point, ahead.offset += ahead.floats) {
    float* sums = scratch.sums[point][0];
    Operand<kStripTiles, kDenseWidth> in;
    multiply<Identity, kDenseVectors>(
        kStripTiles, DenseScratch::kColumns, channels,
        in.left(scratch.inputs[point][0], kStripTiles, channels, kDenseWidth),
        packed(layer.points[point], channels, kDensePanel),
        From{sums + kGrowth, DenseScratch::kPitch}, Into{sums, DenseScratch::kPitch}, ahead);
  }
}

inline void dense_layer(const DenseLayer& layer, int channels, DenseMap map, int column,
                        DenseScratch& scratch) {
  std::memset(scratch.sums, 0, sizeof scratch.sums);
  for (int row = 0; row < map.rows; ++row) {
    transform_inputs(layer.norm, channels, map, row, column, scratch);
    multiply_points(layer, channels, scratch, map.ahead(row + 1, column - 1, kStrip + 2));
    if (row > 0) transform_outputs(scratch, 0, layer.bias, map.at(row - 1, column) + channels);
  }
  transform_outputs(scratch, kGrowth, layer.bias, map.at(map.rows - 1, column) + channels);
}

inline void sum_strip(DenseMap map, int column, float* sums) {
  using All = Pack<kDenseWidth / kLanes>;
  auto total = All::all(0);
  for (int row = 0; row < map.rows; ++row) {
    auto in_row = All::all(0);
    for (int t = 0; t < kStrip; ++t) in_row = in_row + All::at(map.at(row, column + t));
    total = total + in_row;
  }
  store(sums, total);
}

// Fills `dense` from g, and gives each channel's mean. `strip_sums` has room for every strip.
inline void dense_block(const Team& team, const GateWeights& weights, Map g, DenseMap dense,
                        float* strip_sums, float* means) {
  for_each_span(team, g, {16, kLinearRows}, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kDense);
    linear<kWidth, kWidth>(span.count, g.at(span.row, span.column), weights.dense_in,
                           Into{dense.at(span.row, span.column), kDenseWidth},
                           g.ahead(span.row, span.column + span.count, span.count));
  });
  const int strips = dense.columns / kStrip;
  for (int n = 0; n < kDenseLayers; ++n) {
    team.for_each(strips, [&](int strip, ThreadState& thread) {
      const OpTimer timer(thread, Op::kDense);
      dense_layer(weights.dense[n], kWidth + n * kGrowth, dense, strip * kStrip,
                  *reinterpret_cast<DenseScratch*>(thread.scratch));
      if (n == kDenseLayers - 1) sum_strip(dense, strip * kStrip, strip_sums + strip * kDenseWidth);
    });
  }
  // Added in a fixed order, so that the result does not depend on the threads.
  double totals[kDenseWidth] = {};
  for (int strip = 0; strip < strips; ++strip) {
    for (int c = 0; c < kDenseWidth; ++c) totals[c] += strip_sums[strip * kDenseWidth + c];
  }
  for (int c = 0; c < kDenseWidth; ++c) means[c] = totals[c] / (dense.rows * dense.columns);
}

}  // namespace shmfast::SHMFAST_TARGET
