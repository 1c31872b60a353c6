// GM: the dense path, scaled by channel attention, times the linear path.
#pragma once

#include "ops/dense_block.h"

namespace shmfast::SHMFAST_TARGET {

// Positions that go through the perceptron together: whole runs of 32, all within L1.
constexpr int kGateTile = 32;

struct GateScratch {
  float dense_path[kGateTile * kWidth];
  LeftBuffer<kGateTile, kDenseWidth> dense;
  LeftBuffer<kGateTile, kWidth> g;
  LeftBuffer<kGateTile, 2 * kWidth> hidden;
  RightBuffer<kGateTile, kWidth> by_time;
  RightBuffer<2 * kWidth, kWidth> hidden_by_time;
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

// The perceptron whose features are 32 consecutive samples: its weights multiply from the left.
template <class Finish>
SHMFAST_INLINE void perceptron_on_time(const GateWeights& weights, const float* g,
                                       GateScratch& scratch, const Finish& finish, Ahead first,
                                       Ahead second) {
  static_assert(kGateTile == kWidth);
  linear<kWidth, kWidth>(kGateTile, g, weights.linear_in, scratch.by_time.into());
  linear_on_columns<kWidth, 2 * kWidth, kWidth, Gelu>(scratch.by_time.data, weights.mlp_in,
                                                      scratch.hidden_by_time.into(), first);
  linear_on_columns<2 * kWidth, kWidth, kWidth>(scratch.hidden_by_time.data, weights.mlp_out,
                                                finish, second);
}

template <class Finish>
SHMFAST_INLINE void perceptron_on_channels(const GateWeights& weights, const float* g,
                                           GateScratch& scratch, const Finish& finish, Ahead first,
                                           Ahead second) {
  linear<kWidth, 2 * kWidth, Gelu>(kGateTile, g, weights.mlp_in, scratch.hidden.into(), first);
  linear<2 * kWidth, kWidth, Gelu>(kGateTile, scratch.hidden.data, weights.mlp_out, finish, second);
}

// f += GM(g). `wide` has room for the dense block.
inline void add_gated_unit(const Team& team, const GateWeights& weights, bool on_time, Map g, Map f,
                           float* wide, float* strip_sums) {
  const DenseMap dense{wide, g.rows, g.columns};
  alignas(64) float means[kDenseWidth], attention[kWidth];
  dense_block(team, weights, g, dense, strip_sums, means);
  channel_attention(weights, means, attention);

  for_each_span(team, g, {kGateTile, 256}, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kGate);
    auto& scratch = *reinterpret_cast<GateScratch*>(thread.scratch);
    for (int column = span.column; column < span.column + span.count; column += kGateTile) {
      linear<kDenseWidth, kWidth>(kGateTile, scratch.dense.of(dense.at(span.row, column)),
                                  weights.fuse, Into{scratch.dense_path, kWidth},
                                  f.ahead(span.row, column, kGateTile));
      const Ahead next_dense = dense.ahead(span.row, column + kGateTile, kGateTile);
      const Ahead next_g = g.ahead(span.row, column + kGateTile, kGateTile);
      const auto add_product =
          [out = AddInto{f.at(span.row, column), kWidth},
           dense_path = From{scratch.dense_path, kWidth},
           scale = ByColumn{attention}](int t, int c, Vec linear_path)
              SHMFAST_LAMBDA { out(t, c, dense_path(t, c) * scale(t, c) * linear_path); };
      const float* inputs = scratch.g.of(g.at(span.row, column));
      if (on_time) {
        perceptron_on_time(weights, inputs, scratch, add_product, next_dense, next_g);
      } else {
        perceptron_on_channels(weights, inputs, scratch, add_product, next_dense, next_g);
      }
    }
  });
}

}  // namespace shmfast::SHMFAST_TARGET
