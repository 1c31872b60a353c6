// HAT's post-norm transformer layer, a tile of tokens at a time.
#pragma once

#include "networks/hat.h"
#include "ops/linear.h"
#include "ops/self_attention.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

struct EncoderScratch {
  RightBuffer<kHatWidth, kTokenTile> x;
  RightBuffer<4 * kHatWidth, kTokenTile> hidden;
  float heads[kHatWidth * kTokenTile];
  float qkv[3 * kHatWidth * kTokenTile];
};
static_assert(sizeof(EncoderScratch) <= kScratchFloats * sizeof(float));

// In place, on one tile.
inline void layer_norm(float* x, Affine affine) {
  const auto feature = [&](int f) SHMFAST_LAMBDA { return TileRow::at(x + f * kTokenTile); };
  // Four sums at a time hide the latency of each addition.
  const auto mean_of = [&](const auto& add) SHMFAST_LAMBDA {
    TileRow sums[4] = {};
#pragma GCC unroll 1
    for (int f = 0; f < kHatWidth; f += 4) {
      SHMFAST_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = add(sums[i], feature(f + i));
    }
    return (sums[0] + sums[1] + (sums[2] + sums[3])) * TileRow::all(1.0f / kHatWidth);
  };
  const TileRow mean =
      mean_of([](TileRow sum, TileRow value) SHMFAST_LAMBDA { return sum + value; });
  const TileRow variance = mean_of([&](TileRow sum, TileRow value) SHMFAST_LAMBDA {
    return fma(value - mean, value - mean, sum);
  });
  const auto scale =
      TileRow::of([&](int v) SHMFAST_LAMBDA { return inverse_sqrt(variance.v[v] + 1e-5f); });
  for (int f = 0; f < kHatWidth; ++f) {
    store(x + f * kTokenTile, fma((feature(f) - mean) * scale, TileRow::all(affine.scale[f]),
                                  TileRow::all(affine.shift[f])));
  }
}

// All that follows attention, from scratch.heads into one tile of tokens.
inline void finish_layer(const EncoderLayer& layer, float* tokens, EncoderScratch& scratch,
                         OpTimer& timer) {
  const AddInto residual{tokens, kTokenTile};
  timer.switch_to(Op::kProjection);
  linear_on_columns<kHatWidth, kHatWidth, kTokenTile>(scratch.x.of(scratch.heads), layer.projection,
                                                      residual);
  layer_norm(tokens, layer.attention_norm);
  timer.switch_to(Op::kMlp);
  linear_on_columns<kHatWidth, 4 * kHatWidth, kTokenTile, Relu>(scratch.x.of(tokens), layer.mlp_in,
                                                                scratch.hidden.into());
  linear_on_columns<4 * kHatWidth, kHatWidth, kTokenTile>(scratch.hidden.data, layer.mlp_out,
                                                          residual);
  layer_norm(tokens, layer.mlp_norm);
}

inline void encoder_layer(const Team& team, const EncoderLayer& layer, const Sequence& sequence) {
  SelfAttention attention(sequence);
  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    const OpTimer timer(thread, Op::kQkv);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    linear_on_columns<kHatWidth, 3 * kHatWidth, kTokenTile>(
        scratch.x.of(sequence.tokens(first)), layer.qkv, Into{scratch.qkv, kTokenTile});
    attention.take(first, scratch.qkv);
  });
  attention.prepare(team);
  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    attention.attend(first, scratch.heads);
    finish_layer(layer, sequence.tokens(first), scratch, timer);
  });
}

// The embedding and the first local layer of one segment, with no matmul for q, k or v.
inline void first_layer(const Team& team, const Hat& model, const float* segment,
                        const Sequence& sequence) {
  FirstAttention attention(model, segment, sequence);
  attention.embed(team);
  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kFirstAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    attention.attend(first, scratch.heads);
    finish_layer(model.local[0], sequence.tokens(first), scratch, timer);
  });
}

// Each feature's mean over the tokens.
inline void pool(const Sequence& sequence, float* means) {
  const int whole = sequence.count / kLanes * kLanes;
  for (int f = 0; f < kHatWidth; ++f) {
    Vec sums{};
    for (int t = 0; t < whole; t += kLanes) sums += load(sequence.at(f, t));
    float sum = sum_lanes(sums);
    for (int t = whole; t < sequence.count; ++t) sum += *sequence.at(f, t);
    means[f] = sum / sequence.count;
  }
}

// The local encoder.
inline void encode_segment(const Team& team, const Hat& model, const float* samples,
                           float* vector) {
  const Sequence sequence(team.threads[0].workspace, kSegment);
  first_layer(team, model, samples, sequence);
  encoder_layer(team, model.local[1], sequence);
  pool(sequence, vector);
}

}  // namespace shmfast::SHMFAST_TARGET
