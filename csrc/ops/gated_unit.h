// GM: the dense path, scaled by channel attention, times the linear path.
#pragma once

#include "ops/dense_block.h"

namespace shmfast::SHMFAST_TARGET {

// Positions that go through the perceptron together: whole runs of 32, all within L1.
constexpr int kGateTile = 32;
constexpr int kTileFloats = kGateTile * kWidth;

struct GateScratch {
  float dense_path[kTileFloats];
  LeftBuffer<kGateTile, kDenseWidth> dense;
  LeftBuffer<kGateTile, kWidth> g;
  LeftBuffer<kGateTile, 2 * kWidth> hidden;
  RightBuffer<kGateTile, kWidth> by_time;
  RightBuffer<2 * kWidth, kWidth> hidden_by_time;
  // For staggered runs: the perceptron's inputs and outputs for two tiles, the earlier first.
  float inputs[2 * kTileFloats], outputs[2 * kTileFloats];
};

// `squeeze` has the 1x1 convolution folded in: the mean of a convolution is that of the mean.
inline void channel_attention(const GateWeights& weights, const float* means, float* attention) {
  float squeezed[kSqueezedWidth];
  for (int s = 0; s < kSqueezedWidth; ++s) {
    float sum = weights.squeeze.bias[s];
    for (int c = 0; c < kDenseWidth; ++c)
      sum += means[c] * weights.squeeze.weight[c * kSqueezedWidth + s];
    squeezed[s] = sum < 0 ? 0 : sum;
  }
  for (int c = 0; c < kWidth; ++c) {
    float sum = weights.excite.bias[c];
    for (int s = 0; s < kSqueezedWidth; ++s)
      sum += squeezed[s] * weights.excite.weight[s * kWidth + c];
    attention[c] = 1 / (1 + __builtin_expf(-sum));
  }
}

// The perceptron whose features are the 32 samples in scratch.by_time: its weights multiply from
// the left.
template <class Finish>
SHMFAST_INLINE void perceptron_on_time(const GateWeights& weights, GateScratch& scratch,
                                       const Finish& finish, Ahead first, Ahead second) {
  static_assert(kGateTile == kWidth);
  linear_on_columns<kWidth, 2 * kWidth, kWidth, GeluAfter>(scratch.by_time.data, weights.mlp_in,
                                                           scratch.hidden_by_time.into(), first);
  linear_on_columns<2 * kWidth, kWidth, kWidth, Identity, GeluBefore>(
      scratch.hidden_by_time.data, weights.mlp_out, finish, second);
}

// The gate's last pass, over maps that are each one row of all their positions.
struct Gate {
  const GateWeights& weights;
  const float* attention;
  DenseMap dense;
  Map g, f;

  // Works out the dense path of `count` positions, and gives the finish that takes their linear
  // path.
  SHMFAST_INLINE auto times_dense_path(int first, int count, GateScratch& scratch) const {
    linear<kDenseWidth, kWidth>(count, scratch.dense.of(dense.at(0, first), count), weights.fuse,
                                Into{scratch.dense_path, kWidth}, f.ahead(0, first, kGateTile));
    return [out = AddInto{f.at(0, first), kWidth}, dense_path = From{scratch.dense_path, kWidth},
            scale = ByColumn{attention}](int t, int c, Vec linear_path)
               SHMFAST_LAMBDA { out(t, c, dense_path(t, c) * scale(t, c) * linear_path); };
  }

  // For the gate on channels, and for that on time where each tile is one run of every channel.
  void add_in_tiles(bool on_time, int first, int end, GateScratch& scratch) const {
    for (; first < end; first += kGateTile) {
      const int count = smaller(kGateTile, end - first);
      const auto add_product = times_dense_path(first, count, scratch);
      const Ahead next_dense = dense.ahead(0, first + kGateTile, kGateTile);
      const Ahead next_g = g.ahead(0, first + kGateTile, kGateTile);
      const float* inputs = scratch.g.of(g.at(0, first), count);
      if (on_time) {
        linear<kWidth, kWidth>(kGateTile, inputs, weights.linear_in, scratch.by_time.into());
        perceptron_on_time(weights, scratch, add_product, next_dense, next_g);
      } else {
        linear<kWidth, 2 * kWidth, GeluAfter>(count, inputs, weights.mlp_in, scratch.hidden.into(),
                                              next_dense);
        linear<2 * kWidth, kWidth, Gelu, GeluBefore>(count, scratch.hidden.data, weights.mlp_out,
                                                     add_product, next_g);
      }
    }
  }

  // Runs are cut from the channels laid end to end. Where 32 does not divide the positions, each
  // channel's runs therefore start 0, 8, 16 or 24 positions into a tile. Each lane is moved by its
  // own lag before the perceptron, and back after it.
  void add_in_staggered_runs(int first, int end, GateScratch& scratch) const {
    constexpr int kLagStep = kPatchRows * kPatchSamples;
    static_assert(kLanes * kLagStep % kGateTile == 0, "every vector of channels has the same lags");
    Bits lags;
    for (int lane = 0; lane < kLanes; ++lane) lags[lane] = -lane * g.columns & (kGateTile - 1);
    const auto lagged = [&](const float* tile, int direction) SHMFAST_LAMBDA {
      return [=, from = From{tile, kWidth}](int t, int c) SHMFAST_LAMBDA {
        Vec x = from(t, c);
        SHMFAST_UNROLL
        for (unsigned lag = kLagStep; lag < kGateTile; lag += kLagStep) {
          x = lags == lag ? from(t + direction * static_cast<int>(lag), c) : x;
        }
        return x;
      };
    };

    // The runs that start in the tile before reach into the first.
    perceptron_inputs(first - kGateTile, scratch);
    for (int tile = first - kGateTile; tile < end; tile += kGateTile) {
      std::memcpy(scratch.inputs, scratch.inputs + kTileFloats, sizeof scratch.inputs / 2);
      std::memcpy(scratch.outputs, scratch.outputs + kTileFloats, sizeof scratch.outputs / 2);
      perceptron_inputs(tile + kGateTile, scratch);
      copy<kWidth>(kGateTile, lagged(scratch.inputs, 1), scratch.by_time.into());
      perceptron_on_time(weights, scratch, Into{scratch.outputs + kTileFloats, kWidth},
                         dense.ahead(0, tile + kGateTile, kGateTile),
                         g.ahead(0, tile + 2 * kGateTile, kGateTile));
      if (tile < first) continue;
      const int count = smaller(kGateTile, end - tile);
      copy<kWidth>(count, lagged(scratch.outputs + kTileFloats, -1),
                   times_dense_path(tile, count, scratch));
    }
  }

  // Sets the later of the two tiles of inputs, which may lie over either end of the map. After its
  // end a channel goes on with the next channel, and before its start it has the one before.
  void perceptron_inputs(int first, GateScratch& scratch) const {
    for (int done = 0, count; done < kGateTile; done += count) {
      const int lap = first + done < 0 ? -1 : first + done >= g.columns;
      const int position = first + done - lap * g.columns;
      count = smaller(kGateTile - done, g.columns - position);
      float* const out = scratch.inputs + kTileFloats + done * kWidth;
      linear<kWidth, kWidth>(count, scratch.g.of(g.at(0, position), count), weights.linear_in,
                             Into{lap ? scratch.dense_path : out, kWidth});
      if (lap == 0) continue;
      std::memcpy(out + (lap < 0), scratch.dense_path + (lap > 0),
                  (count * kWidth - 1) * sizeof(float));
    }
  }
};

// f += GM(g). `wide` has room for the dense block.
inline void add_gated_unit(const Team& team, const GateWeights& weights, bool on_time, Map g, Map f,
                           float* wide, float* strip_sums) {
  const DenseMap dense{wide, g.rows, g.columns};
  alignas(64) float means[kDenseWidth], attention[kWidth];
  dense_block(team, weights, g, dense, strip_sums, means);
  channel_attention(weights, means, attention);

  const Gate gate{weights, attention, dense.flat(), g.flat(), f.flat()};
  const bool staggered = on_time && gate.g.columns % kGateTile;
  // A span of staggered runs repeats one tile of the span before, so it is longer.
  const SpanLengths lengths = staggered ? SpanLengths{128, 1024} : SpanLengths{kGateTile, 256};
  for_each_span(team, gate.g, lengths, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kGate);
    auto& scratch = *reinterpret_cast<GateScratch*>(thread.scratch);
    const int end = span.column + span.count;
    if (staggered) return gate.add_in_staggered_runs(span.column, end, scratch);
    gate.add_in_tiles(on_time, span.column, end, scratch);
  });
}

}  // namespace shmfast::SHMFAST_TARGET
