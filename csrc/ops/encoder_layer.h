// HAT's post-norm transformer layer, a tile of tokens at a time.
#pragma once

#include "networks/hat.h"
#include "ops/flash_attention.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// An encoder's tokens and their q, k and v: 256 features by `count` tokens.
struct Sequence {
  float* data;
  int count;
  int pitch;  // an odd number of cache lines, so that the features spread over the cache's sets

  Sequence(float* workspace, int tokens)
      : data(workspace), count(tokens), pitch(round_up(round_up(tokens, kTokenTile), 16) | 16) {}

  float* tokens(int feature = 0) const { return data + feature * pitch; }
  float* q(int head = 0) const { return tokens(kHatWidth + head * kHatHeadWidth); }
  float* k(int head) const { return q(kHatHeads + head); }
  float* v(int head) const { return q(2 * kHatHeads + head); }

  // Calls body(first token, thread) for each tile.
  template <class Body>
  void for_each_tile(const Team& team, const Body& body) const {
    team.for_each(divide_up(count, kTokenTile),
                  [&](int tile, ThreadState& thread) { body(tile * kTokenTile, thread); });
  }
};
static_assert((round_up(round_up(kMaxSegments, kTokenTile), 16) | 16) <= kMaxTokenPitch);

struct EncoderScratch {
  float heads[kHatWidth * kTokenTile];
  float x[kHatWidth * kTokenTile];
  float hidden[4 * kHatWidth * kTokenTile];
};
static_assert(sizeof(EncoderScratch) <= kScratchFloats * sizeof(float));

// A linear layer on one contiguous tile.
template <int Inputs, int Outputs, class Activation = Identity, class Finish>
__attribute__((noinline)) void tile_linear(const float* x, Linear layer, Finish finish) {
  Operand<Inputs, kTokenTile> in;
  multiply<Activation, kTileVectors>(Outputs, kTokenTile, Inputs, transposed(layer.weight, Inputs),
                                     in.right(x, Inputs, kTokenTile, kTokenTile),
                                     RowBias{layer.bias}, finish);
}

inline void copy_tile(int features, From from, Into into) {
  for (int f = 0; f < features; ++f) {
    store(into.data + f * into.pitch, TileRow::at(from.data + f * from.pitch));
  }
}

inline void layer_norm(const float* x, Affine affine, Into out) {
  const auto feature = [&](int f) SHMFAST_LAMBDA { return TileRow::at(x + f * kTokenTile); };
  auto mean = TileRow::all(0), squares = TileRow::all(0);
  for (int f = 0; f < kHatWidth; ++f) mean = mean + feature(f);
  mean = mean * TileRow::all(1.0f / kHatWidth);
  for (int f = 0; f < kHatWidth; ++f) squares = fma(feature(f) - mean, feature(f) - mean, squares);
  const auto scale = TileRow::of([&](int v) SHMFAST_LAMBDA {
    return inverse_sqrt(squares.v[v] * (1.0f / kHatWidth) + 1e-5f);
  });
  for (int f = 0; f < kHatWidth; ++f) {
    store(out.data + f * out.pitch, fma((feature(f) - mean) * scale, TileRow::all(affine.scale[f]),
                                        TileRow::all(affine.shift[f])));
  }
}

// All that follows attention, from scratch.heads into the sequence's tokens.
inline void finish_layer(const EncoderLayer& layer, const Sequence& sequence, int first,
                         EncoderScratch& scratch, OpTimer& timer) {
  const AddInto residual{scratch.x, kTokenTile};
  timer.switch_to(Op::kProjection);
  copy_tile(kHatWidth, {sequence.tokens() + first, sequence.pitch}, {scratch.x, kTokenTile});
  tile_linear<kHatWidth, kHatWidth>(scratch.heads, layer.projection, residual);
  layer_norm(scratch.x, layer.attention_norm, {scratch.x, kTokenTile});
  timer.switch_to(Op::kMlp);
  tile_linear<kHatWidth, 4 * kHatWidth, Relu>(scratch.x, layer.mlp_in,
                                              Into{scratch.hidden, kTokenTile});
  tile_linear<4 * kHatWidth, kHatWidth>(scratch.hidden, layer.mlp_out, residual);
  layer_norm(scratch.x, layer.mlp_norm, {sequence.tokens() + first, sequence.pitch});
}

// The largest norm of one head's q or k among a tile's tokens.
inline float largest_norm(const float* head, int pitch) {
  auto squares = TileRow::all(0);
  for (int f = 0; f < kHatHeadWidth; ++f) {
    squares = fma(TileRow::at(head + f * pitch), TileRow::at(head + f * pitch), squares);
  }
  return __builtin_sqrtf(max_lane(squares));
}

inline float largest_magnitude(const float* values, int count) {
  float largest = 0;
  for (int i = 0; i < count; ++i)
    largest = __builtin_fabsf(values[i]) > largest ? __builtin_fabsf(values[i]) : largest;
  return largest;
}

inline void encoder_layer(const Team& team, const EncoderLayer& layer, const Sequence& sequence) {
  float tile_key_norms[kHatHeads][divide_up(kMaxSegments, kTokenTile)], key_norms[kHatHeads];
  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    const OpTimer timer(thread, Op::kQkv);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    copy_tile(kHatWidth, {sequence.tokens() + first, sequence.pitch}, {scratch.x, kTokenTile});
    tile_linear<kHatWidth, 3 * kHatWidth>(scratch.x, layer.qkv,
                                          Into{sequence.q() + first, sequence.pitch});
    for (int head = 0; head < kHatHeads; ++head) {
      tile_key_norms[head][first / kTokenTile] =
          largest_norm(sequence.k(head) + first, sequence.pitch);
    }
  });
  for (int head = 0; head < kHatHeads; ++head) {
    key_norms[head] =
        largest_magnitude(tile_key_norms[head], divide_up(sequence.count, kTokenTile));
  }

  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    for (int head = 0; head < kHatHeads; ++head) {
      copy_tile(kHatHeadWidth, {sequence.q(head) + first, sequence.pitch}, {scratch.x, kTokenTile});
      Operand<kHatHeadWidth, kTokenTile> q;
      const Right queries = q.right(scratch.x, kHatHeadWidth, kTokenTile, kTokenTile);
      const auto logits = [&](auto activation, int key, int count, float* out) SHMFAST_LAMBDA {
        const int keys = round_up(count, kRowStep);
        Operand<kHatHeadWidth, kKeyChunk> k;
        multiply<decltype(activation), kTileVectors>(
            keys, kTokenTile, kHatHeadWidth,
            k.left_transposed(sequence.k(head) + key, kHatHeadWidth, keys, sequence.pitch), queries,
            FromZero{}, Into{out, kTokenTile});
      };
      const float bound = largest_norm(scratch.x, kTokenTile) * key_norms[head];  // Cauchy-Schwarz
      flash_attention(sequence.count, logits, bound, {sequence.v(head), sequence.pitch},
                      scratch.heads + head * kHatHeadWidth * kTokenTile);
    }
    finish_layer(layer, sequence, first, scratch, timer);
  });
}

// The embedding and the first local layer of one segment, with no matmul for q, k or v.
inline void first_layer(const Team& team, const Hat& model, const float* segment,
                        const Sequence& sequence) {
  alignas(64) float x[round_up(kSegment, kTokenTile)] = {};
  std::memcpy(x, segment, kSegment * sizeof(float));
  const float peak = largest_magnitude(x, kSegment);
  const FirstLayer& tables = model.first;
  const auto evaluate = [&](RankOne features, int f, int first) SHMFAST_LAMBDA {
    return fma(TileRow::all(features.slope[f]), TileRow::at(x + first),
               TileRow::at(features.table + f * model.table_pitch + first));
  };

  team.for_each(kHatHeads, [&](int head, ThreadState& thread) {
    const OpTimer timer(thread, Op::kFirstAttention);
    for (int f = head * kHatHeadWidth; f < (head + 1) * kHatHeadWidth; ++f) {
      for (int first = 0; first < kSegment; first += kTokenTile) {
        store(sequence.tokens(f) + first, evaluate(tables.tokens, f, first));
        store(sequence.v(0) + f * sequence.pitch + first, evaluate(tables.values, f, first));
      }
    }
  });

  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kFirstAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    for (int head = 0; head < kHatHeads; ++head) {
      const float* table = tables.logits + (first * kHatHeads + head * kTokenTile) * kSegment;
      const float* key_terms = tables.key_terms + head * model.table_pitch;
      const auto queries = TileRow::at(x + first);
      const TileRow query_terms = evaluate(tables.query_terms, head, first);
      const auto logits = [&](auto activation, int start, int count, float* out) SHMFAST_LAMBDA {
        for (int key = start; key < start + count; ++key, out += kTokenTile) {
          prefetch(table, (key + kKeyChunk) * kTokenTile, kTokenTile);
          const TileRow partial =
              fma(TileRow::all(key_terms[key]), queries, TileRow::at(table + key * kTokenTile));
          store(out, activation.apply(fma(TileRow::all(x[key]), query_terms, partial)));
        }
      };
      const float bound = tables.largest_logit[head] + max_lane(abs(query_terms)) * peak +
                          max_lane(abs(queries)) * tables.largest_key_term[head];
      flash_attention(kSegment, logits, bound, {sequence.v(head), sequence.pitch},
                      scratch.heads + head * kHatHeadWidth * kTokenTile);
    }
    finish_layer(model.local[0], sequence, first, scratch, timer);
  });
}

// Each feature's mean over the tokens.
inline void pool(const Sequence& sequence, float* means) {
  const int whole = sequence.count / kLanes * kLanes;
  for (int f = 0; f < kHatWidth; ++f) {
    const float* row = sequence.tokens(f);
    Vec sums{};
    for (int t = 0; t < whole; t += kLanes) sums += load(row + t);
    float sum = sum_lanes(sums);
    for (int t = whole; t < sequence.count; ++t) sum += row[t];
    means[f] = sum / sequence.count;
  }
}

}  // namespace shmfast::SHMFAST_TARGET
