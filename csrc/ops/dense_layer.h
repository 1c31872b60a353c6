// One 3x3 convolution of the dense block, in float32 or bfloat16.
//
// Eight outputs are too few for a matmul tile, so an input row is multiplied by all three sensor
// taps at once, and the partial sums move one tap along as the rows go by. Along time,
// Winograd's F(4, 3) halves the multiplications.
#pragma once

#include "ops/dense_map.h"
#include "ops/matmul.h"

namespace shmfast::SHMFAST_TARGET {

// A vector of 16 lanes gives two to each output.
constexpr int kOutputLanes = divide_up(kLanes, kGrowth);
constexpr int kTapLanes = kGrowth * kOutputLanes;

constexpr int kStripTiles = kStrip / kWinogradOutputs;
// The partial sums stay in registers for this many rows, whose inputs about fill L1.
constexpr int kRowsTogether = 4;

struct DenseScratch {
  using Sums = float[kWinogradPoints][kStripTiles][kTapLanes];
  LeftBuffer<kWinogradPoints * kStripTiles, kDenseWidth> inputs[kRowsTogether];
  Sums finished[kRowsTogether];  // for the row above each input row
  Sums partial[2];               // for the last input row, and the row below it
};
static_assert(sizeof(DenseScratch) <= kScratchFloats * sizeof(float));

// BatchNorm, LeakyReLU, zero padding and Winograd's input transform for one row of a strip.
inline void transform_inputs(Affine norm, int channels, DenseMap map, int row, int column,
                             IntoLeft out) {
  const int tiles = strip_width(map, column) / kWinogradOutputs;
  for (int c = 0; c < channels; c += kLanes) {
    const Vec scale = load(norm.scale + c), shift = load(norm.shift + c);
    const float* x = map.at(row, column) + c;
    const auto active = [&](int t) SHMFAST_LAMBDA {
      return leaky_relu(fma(load(x + t * kDenseWidth), scale, shift));
    };
    Vec d0 = column > 0 ? active(-1) : Vec{}, d1 = active(0);
    for (int tile = 0; tile < tiles; ++tile) {
      const int t = tile * kWinogradOutputs;
      const Vec d2 = active(t + 1), d3 = active(t + 2), d4 = active(t + 3);
      const Vec d5 = column + t + 4 < map.columns ? active(t + 4) : Vec{};
      const Vec even = fma(splat(-4), d2, d4), odd = fma(splat(-4), d1, d3);
      const Vec points[] = {fma(splat(-4), d2 - d0, d4 - d2),
                            even + odd,
                            even - odd,
                            fma(splat(2), d3 - d1, d4 - d2),
                            fma(splat(2), d1 - d3, d4 - d2),
                            fma(splat(-4), d3 - d1, d5 - d3)};
      SHMFAST_UNROLL
      for (int point = 0; point < kWinogradPoints; ++point) {
        out(point * kStripTiles + tile, c, points[point]);
      }
      d0 = d4, d1 = d5;
    }
  }
}

// Winograd's output transform of the sums for one row of a strip.
inline void transform_outputs(const DenseScratch::Sums& sums, int tiles, const float* bias,
                              float* out) {
  for (int tile = 0; tile < tiles; ++tile, out += kWinogradOutputs * kDenseWidth) {
    for (int c = 0; c < kTapLanes; c += kLanes) {
      const auto points = Pack<kWinogradPoints>::at(sums[0][tile] + c, kStripTiles * kTapLanes);
      const Vec* m = points.v;
      const Vec m1 = m[1] + load(bias + c);  // this point reaches all four outputs
      const Vec y[] = {m[0] + (m1 + m[2]) + (m[3] + m[4]), (m1 - m[2]) + 2 * (m[3] - m[4]),
                       (m1 + m[2]) + 4 * (m[3] + m[4]), (m1 - m[2]) + 8 * (m[3] - m[4]) + m[5]};
      SHMFAST_UNROLL
      for (int t = 0; t < kWinogradOutputs; t += kOutputLanes) {
        if constexpr (kOutputLanes == 1) {
          store(out + t * kDenseWidth + c, y[t]);
        } else {
          store_halves(out + t * kDenseWidth, out + (t + 1) * kDenseWidth,
                       add_neighbours(y[t], y[t + 1]));
        }
      }
    }
  }
}

__attribute__((noinline)) inline void multiply_points(const DenseLayer& layer, int channels,
                                                      int rows, DenseScratch& scratch, Ahead ahead,
                                                      int map_pitch) {
  using Arithmetic = WordsFor<kOutputLanes>;
  constexpr int kTiles = kAccumulators >= 3 * kStripTiles ? kStripTiles : kRowStep;
  constexpr int kParts = kWinogradPoints * (kTapLanes / kLanes) * (kStripTiles / kTiles);
  const int per_part = ahead.share(kParts);

  const auto multiply_rows = [&](int point, int lane, int first) SHMFAST_LAMBDA {
    Tile<Arithmetic, kTiles, 3> tile;
    const auto place = [&](DenseScratch::Sums& sums, int t)
                           SHMFAST_LAMBDA { return sums[point][first + t] + lane; };
    SHMFAST_UNROLL
    for (int t = 0; t < kTiles; ++t) {
      tile.sums[t] = {load(place(scratch.partial[0], t)), load(place(scratch.partial[1], t)),
                      Vec{}};
    }
    for (int row = 0; row < rows; ++row) {
      prefetch(ahead.base, ahead.offset + row * map_pitch, per_part);
      tile.left = Left{scratch.inputs[row].data, words(kDenseWidth), kOutputLanes}.from_row(
          point * kStripTiles + first);
      tile.right =
          packed(layer.points[point], channels / kOutputLanes, 3 * kLanes).from_column(3 * lane);
      tile.accumulate(channels / Arithmetic::kValues);
      SHMFAST_UNROLL
      for (int t = 0; t < kTiles; ++t) {
        store(place(scratch.finished[row], t), tile.sums[t].v[0]);
        tile.sums[t] = {tile.sums[t].v[1], tile.sums[t].v[2], Vec{}};
      }
    }
    SHMFAST_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i)
      store(place(scratch.partial[i % 2], i / 2), tile.sums[i / 2].v[i % 2]);
    ahead.offset += per_part;
  };
#pragma GCC unroll 1
  for (int point = 0; point < kWinogradPoints; ++point) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kTapLanes; lane += kLanes) {
#pragma GCC unroll 1
      for (int first = 0; first < kStripTiles; first += kTiles) multiply_rows(point, lane, first);
    }
  }
}

inline void dense_layer(const DenseLayer& layer, int channels, DenseMap map, int column,
                        DenseScratch& scratch) {
  const int tiles = strip_width(map, column) / kWinogradOutputs;
  const auto finish_row = [&](const DenseScratch::Sums& sums, int row) {
    if (row >= 0) transform_outputs(sums, tiles, layer.bias, map.at(row, column) + channels);
  };
  std::memset(scratch.partial, 0, sizeof scratch.partial);
  for (int first = 0; first < map.rows; first += kRowsTogether) {
    const int rows = smaller(kRowsTogether, map.rows - first);
    for (int r = 0; r < rows; ++r) {
      transform_inputs(layer.norm, channels, map, first + r, column, scratch.inputs[r].into());
    }
    const bool last = first + rows == map.rows;
    const Ahead next = map.ahead(last ? 0 : first + rows, column - 1 + last * kStrip, kStrip + 2);
    multiply_points(layer, channels, rows, scratch, next, map.columns * kDenseWidth);
    for (int r = 0; r < rows; ++r) finish_row(scratch.finished[r], first + r - 1);
  }
  finish_row(scratch.partial[0], map.rows - 1);
}

}  // namespace shmfast::SHMFAST_TARGET
