// The gate's dense block: four 3x3 convolutions, each adding 8 channels to those before it.
#pragma once

#include "ops/linear.h"
#include "runtime/team.h"
#ifdef SHMFAST_INT8
#include "ops/byte_dense_layer.h"
#else
#include "ops/dense_layer.h"
#endif

namespace shmfast::SHMFAST_TARGET {

// A modest share of an L3 cache.
constexpr int kBandBytes = 6 << 20;
static_assert(kBandBytes / (kMaxSensors * kStrip * kDenseWidth * sizeof(float)) > kDenseLayers);

// The 1x1 convolution that gives the first 32 channels.
inline void start_strip(Linear conv, Map g, DenseMap dense, int column) {
  const int width = strip_width(dense, column);
  for (int row = 0; row < g.rows; ++row) {
    LeftBuffer<kStrip, kWidth> in;
    linear<kWidth, kWidth>(width, in.of(g.at(row, column), width), conv,
                           Into{dense.at(row, column), kDenseWidth},
                           g.below({row, column, kStrip, {0, g.rows}}, 2));
  }
}

inline void sum_strip(DenseMap map, int column, float* sums) {
  using All = Pack<kDenseWidth / kLanes>;
  auto total = All::all(0);
  for (int row = 0; row < map.rows; ++row) {
    auto in_row = All::all(0);
    for (int t = 0; t < strip_width(map, column); ++t)
      in_row = in_row + All::at(map.at(row, column + t));
    total = total + in_row;
  }
  store(sums, total);
}

// Fills `dense` from g, and gives each channel's mean. `strip_sums` has room for every strip.
inline void dense_block(const Team& team, const GateWeights& weights, Map g, DenseMap dense,
                        float* strip_sums, float* means) {
  // A band of a large map goes through every stage while it is in L3. A stage reads one sample
  // beyond its strip, so each lags a strip behind the one before.
  const int strips = divide_up(dense.columns, kStrip);
  const int fit = kBandBytes / (dense.rows * kStrip * kDenseWidth * sizeof(float));
  const int band = round_up(larger(fit, 2 * team.size), team.size);
  for (int start = 0; start < strips; start += band) {
    for (int stage = 0; stage <= kDenseLayers; ++stage) {
      const int first = larger(0, start - stage);
      const int end = start + band < strips ? start + band - stage : strips;
      team.for_each(end - first, [&](int index, ThreadState& thread) {
        const OpTimer timer(thread, Op::kDense);
        const int strip = first + index, column = strip * kStrip;
        if (stage == 0) return start_strip(weights.dense_in, g, dense, column);
        dense_layer(weights.dense[stage - 1], kWidth + (stage - 1) * kGrowth, dense, column,
                    *reinterpret_cast<DenseScratch*>(thread.scratch));
        if (stage == kDenseLayers) sum_strip(dense, column, strip_sums + strip * kDenseWidth);
      });
    }
  }
  // Added in a fixed order, so that the result does not depend on the threads.
  double totals[kDenseWidth] = {};
  for (int strip = 0; strip < strips; ++strip) {
    for (int c = 0; c < kDenseWidth; ++c) totals[c] += strip_sums[strip * kDenseWidth + c];
  }
  for (int c = 0; c < kDenseWidth; ++c) means[c] = totals[c] / (dense.rows * dense.columns);
}

}  // namespace shmfast::SHMFAST_TARGET
