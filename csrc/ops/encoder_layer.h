// HAT's post-norm transformer layer, a tile of tokens at a time.
#pragma once

#include "networks/hat.h"
#include "ops/flash_attention.h"
#include "ops/linear.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// An encoder's `count` tokens, and the words of their q, k and v. Tokens and q lie tile by tile,
// and k and v as (features, tokens).
struct Sequence {
  float* data;
  int count;
  int pitch;  // an odd number of cache lines, so that the features spread over the cache's sets

  Sequence(float* workspace, int tokens)
      : data(workspace), count(tokens), pitch(round_up(round_up(tokens, kTokenTile), 16) | 16) {}

  // Of the tile that starts at token `first`.
  float* tokens(int first) const { return data + first * kHatWidth; }
  float* q(int first, int head = 0) const {
    return tokens(pitch + first) + words(head * kHatHeadWidth) * kTokenTile;
  }
  float* at(int feature, unsigned token) const {
    return tokens(token - token % kTokenTile) + feature * kTokenTile + token % kTokenTile;
  }
  float* k(int head = 0) const { return tokens(2 * pitch) + words(head * kHatHeadWidth) * pitch; }
  float* v(int head = 0) const { return tokens(3 * pitch) + head * kHatHeadWidth * pitch; }

  // Calls body(first token, thread) for each tile.
  template <class Body>
  void for_each_tile(const Team& team, const Body& body) const {
    team.for_each(divide_up(count, kTokenTile),
                  [&](int tile, ThreadState& thread) { body(tile * kTokenTile, thread); });
  }
};
static_assert((round_up(round_up(kMaxSegments, kTokenTile), 16) | 16) <= kMaxTokenPitch);

struct EncoderScratch {
  RightBuffer<kHatWidth, kTokenTile> heads, x;
  RightBuffer<4 * kHatWidth, kTokenTile> hidden;
  float qkv[3 * kHatWidth * kTokenTile];

  SHMFAST_INLINE IntoRight head(int index) {
    return {heads.data + words(index * kHatHeadWidth) * kTokenTile, kTokenTile};
  }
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
  linear_on_columns<kHatWidth, kHatWidth, kTokenTile>(scratch.heads.data, layer.projection,
                                                      residual);
  layer_norm(tokens, layer.attention_norm);
  timer.switch_to(Op::kMlp);
  linear_on_columns<kHatWidth, 4 * kHatWidth, kTokenTile, Relu>(scratch.x.of(tokens), layer.mlp_in,
                                                                scratch.hidden.into());
  linear_on_columns<4 * kHatWidth, kHatWidth, kTokenTile>(scratch.hidden.data, layer.mlp_out,
                                                          residual);
  layer_norm(tokens, layer.mlp_norm);
}

// The largest norm of one head's q or k among a tile's tokens.
inline float largest_norm(const float* head) {
  auto squares = TileRow::all(0);
  for (const float* row = head; row < head + kHatHeadWidth * kTokenTile; row += kTokenTile) {
    squares = fma(TileRow::at(row), TileRow::at(row), squares);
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
  // The largest in each tile: for q's heads, and then for k's.
  float norms[2 * kHatHeads][divide_up(kMaxSegments, kTokenTile)], key_norms[kHatHeads];
  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    const OpTimer timer(thread, Op::kQkv);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    linear_on_columns<kHatWidth, 3 * kHatWidth, kTokenTile>(
        scratch.x.of(sequence.tokens(first)), layer.qkv, Into{scratch.qkv, kTokenTile});
    for (int head = 0; head < 2 * kHatHeads; ++head) {
      norms[head][first / kTokenTile] =
          largest_norm(scratch.qkv + head * kHatHeadWidth * kTokenTile);
    }
    const auto part = [&](int n) {
      return From{scratch.qkv + n * kHatWidth * kTokenTile, kTokenTile};
    };
    copy<kTokenTile>(kHatWidth, part(0), IntoRight{sequence.q(first), kTokenTile});
    copy<kTokenTile>(kHatWidth, part(1), IntoRight{sequence.k() + first, sequence.pitch});
    copy<kTokenTile>(kHatWidth, part(2), IntoLeft{sequence.v() + words(first), sequence.pitch});
  });
  for (int head = 0; head < kHatHeads; ++head) {
    key_norms[head] =
        largest_magnitude(norms[kHatHeads + head], divide_up(sequence.count, kTokenTile));
  }

  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    for (int head = 0; head < kHatHeads; ++head) {
      const auto logits = [&](auto activation, int key, int count, auto finish) SHMFAST_LAMBDA {
        multiply<decltype(activation), kTileVectors>(
            count, kTokenTile, kHatHeadWidth, {sequence.k(head) + key, 1, sequence.pitch},
            row_major(sequence.q(first, head), kTokenTile), FromZero{}, finish);
      };
      const float bound = norms[head][first / kTokenTile] * key_norms[head];  // Cauchy-Schwarz
      flash_attention(sequence.count, logits, bound, {sequence.v(head), sequence.pitch},
                      scratch.head(head));
    }
    finish_layer(layer, sequence.tokens(first), scratch, timer);
  });
}

// The embedding and the first local layer of one segment, with no matmul for q, k or v.
inline void first_layer(const Team& team, const Hat& model, const float* segment,
                        const Sequence& sequence) {
  alignas(64) float x[round_up(kSegment, kTokenTile)] = {};
  std::memcpy(x, segment, kSegment * sizeof(float));
  const float peak = largest_magnitude(x, kSegment);
  const FirstLayer& tables = model.first;
  const auto evaluate = [&](RankOne features, int first) SHMFAST_LAMBDA {
    return [=, samples = x + first, table = From{features.table + first, model.table_pitch}](
               int f, int token) SHMFAST_LAMBDA {
      return fma(splat(features.slope[f]), load(samples + token), table(f, token));
    };
  };

  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    const OpTimer timer(thread, Op::kFirstAttention);
    copy<kTokenTile>(kHatWidth, evaluate(tables.tokens, first),
                     Into{sequence.tokens(first), kTokenTile});
    copy<kTokenTile>(kHatWidth, evaluate(tables.values, first),
                     IntoLeft{sequence.v() + words(first), sequence.pitch});
  });

  sequence.for_each_tile(team, [&](int first, ThreadState& thread) {
    OpTimer timer(thread, Op::kFirstAttention);
    auto& scratch = *reinterpret_cast<EncoderScratch*>(thread.scratch);
    for (int head = 0; head < kHatHeads; ++head) {
      const float* table = tables.logits + (first * kHatHeads + head * kTokenTile) * kSegment;
      const float* key_terms = tables.key_terms + head * model.table_pitch;
      const auto queries = TileRow::at(x + first);
      const auto query_terms = TileRow::of([&](int v) SHMFAST_LAMBDA {
        return evaluate(tables.query_terms, first)(head, v * kLanes);
      });
      const auto logits = [&](auto activation, int start, int count, auto finish) SHMFAST_LAMBDA {
        constexpr int kKeys = kLanes == 16 ? 2 : kInWord;
        for (int row = 0; row < count; row += kKeys) {
          prefetch(table, (start + row + kKeyChunk) * kTokenTile, kKeys * kTokenTile);
          const auto group = Pack<kKeys * kTileVectors>::of([&](int i) SHMFAST_LAMBDA {
            const int key = start + row + i / kTileVectors, v = i % kTileVectors;
            const Vec entry = From{table, kTokenTile}(key, v * kLanes);
            return fma(splat(x[key]), query_terms.v[v],
                       fma(splat(key_terms[key]), queries.v[v], entry));
          });
          put<kTileVectors>(finish, row, 0, activation.apply(group));
        }
      };
      const float bound = tables.largest_logit[head] + max_lane(abs(query_terms)) * peak +
                          max_lane(abs(queries)) * tables.largest_key_term[head];
      flash_attention(kSegment, logits, bound, {sequence.v(head), sequence.pitch},
                      scratch.head(head));
    }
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

}  // namespace shmfast::SHMFAST_TARGET
