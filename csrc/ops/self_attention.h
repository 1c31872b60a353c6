// HAT's attention over a sequence. A tile's heads come out as (64, tile).
#pragma once

#include "ops/flash_attention.h"
#ifdef SHMFAST_INT8
#include "ops/byte_attention.h"
#endif

namespace shmfast::SHMFAST_TARGET {

constexpr int kHeadFloats = kHatHeadWidth * kTokenTile;

#ifndef SHMFAST_INT8
// The largest norm of one head's q or k among a tile's tokens.
inline float largest_norm(const float* head) {
  auto squares = TileRow::all(0);
  for (const float* row = head; row < head + kHatHeadWidth * kTokenTile; row += kTokenTile) {
    squares = fma(TileRow::at(row), TileRow::at(row), squares);
  }
  return __builtin_sqrtf(max_lane(squares));
}
#endif

inline float largest_magnitude(const float* values, int count) {
  float largest = 0;
  for (int i = 0; i < count; ++i)
    largest = __builtin_fabsf(values[i]) > largest ? __builtin_fabsf(values[i]) : largest;
  return largest;
}

class SelfAttention {
 public:
  explicit SelfAttention(const Sequence& sequence) : sequence_(sequence) {}

  // Keeps the q, k and v of the tile that starts at token `first`, given as (192, tile).
  void take(int first, const float* qkv) {
#ifndef SHMFAST_INT8
    for (int head = 0; head < 2 * kHatHeads; ++head) {
      norms_[head][first / kTokenTile] = largest_norm(qkv + head * kHeadFloats);
    }
#endif
    const auto part = [&](int n) { return From{qkv + n * kHatWidth * kTokenTile, kTokenTile}; };
    copy<kTokenTile>(kHatWidth, part(0), IntoRight{sequence_.q(first), kTokenTile});
    copy<kTokenTile>(kHatWidth, part(1), IntoRight{sequence_.k() + first, sequence_.pitch});
    copy<kTokenTile>(kHatWidth, part(2), IntoLeft{sequence_.v() + words(first), sequence_.pitch});
  }

  // `prepare` comes after all tiles are taken, and before any attends.
#ifdef SHMFAST_INT8
  void prepare(const Team& team) {
    team.for_each(kHatHeads, [&](int head, ThreadState& thread) {
      const OpTimer timer(thread, Op::kAttention);
      keys_[head].round_keys(sequence_.k(head), sequence_);
      values_[head].round_values({sequence_.v(head), sequence_.pitch}, sequence_.v(head),
                                 sequence_);
    });
  }

  void attend(int first, float* heads) const {
    for (int head = 0; head < kHatHeads; ++head) {
      const ByteLogits logits(sequence_.q(first, head), keys_[head]);
      byte_attention<false>(sequence_.count, logits, logits.bound(), values_[head],
                            heads + head * kHeadFloats);
    }
  }

 private:
  ByteHead keys_[kHatHeads], values_[kHatHeads];
#else
  void prepare(const Team&) {
    for (int head = 0; head < kHatHeads; ++head) {
      key_norms_[head] =
          largest_magnitude(norms_[kHatHeads + head], divide_up(sequence_.count, kTokenTile));
    }
  }

  void attend(int first, float* heads) const {
    const Sequence sequence = sequence_;
    for (int head = 0; head < kHatHeads; ++head) {
      const auto logits = [&](auto activation, int key, int count, auto finish) SHMFAST_LAMBDA {
        multiply<decltype(activation), kTileVectors>(
            count, kTokenTile, kHatHeadWidth, {sequence.k(head) + key, 1, sequence.pitch},
            row_major(sequence.q(first, head), kTokenTile), FromZero{}, finish);
      };
      const float bound = norms_[head][first / kTokenTile] * key_norms_[head];  // Cauchy-Schwarz
      flash_attention(sequence.count, logits, bound, {sequence.v(head), sequence.pitch},
                      heads + head * kHeadFloats);
    }
  }

 private:
  // The largest in each tile: for q's heads, and then for k's.
  float norms_[2 * kHatHeads][divide_up(kMaxSegments, kTokenTile)], key_norms_[kHatHeads];
#endif
  Sequence sequence_;
};

// The first local layer's, from one segment's samples.
class FirstAttention {
  SHMFAST_INLINE auto evaluate(RankOne features, int first) const {
    return [=, samples = x_ + first, table = From{features.table + first, model_.table_pitch}](
               int f, int token) SHMFAST_LAMBDA {
      return fma(splat(features.slope[f]), load(samples + token), table(f, token));
    };
  }

 public:
  FirstAttention(const Hat& model, const float* segment, const Sequence& sequence)
      : model_(model), sequence_(sequence), peak_(largest_magnitude(segment, kSegment)) {
    std::memcpy(x_, segment, kSegment * sizeof(float));
  }

  // Sets the sequence's tokens and values.
  void embed(const Team& team) {
    sequence_.for_each_tile(team, [&](int first, ThreadState& thread) {
      const OpTimer timer(thread, Op::kFirstAttention);
      copy<kTokenTile>(kHatWidth, evaluate(model_.first.tokens, first),
                       Into{sequence_.tokens(first), kTokenTile});
#ifndef SHMFAST_INT8
      copy<kTokenTile>(kHatWidth, evaluate(model_.first.values, first),
                       IntoLeft{sequence_.v() + words(first), sequence_.pitch});
#endif
    });
#ifdef SHMFAST_INT8
    team.for_each(kHatHeads, [&](int head, ThreadState& thread) {
      const OpTimer timer(thread, Op::kFirstAttention);
      const From table{model_.first.values.table + head * kHatHeadWidth * model_.table_pitch,
                       model_.table_pitch};
      values_[head].round_values(table, sequence_.v(head), sequence_);
    });
#endif
  }

  void attend(int first, float* heads) const {
    const FirstLayer& tables = model_.first;
    for (int head = 0; head < kHatHeads; ++head) {
      const float* table = tables.logits + (first * kHatHeads + head * kTokenTile) * kSegment;
      const float* key_terms = tables.key_terms + head * model_.table_pitch;
      const auto queries = TileRow::at(x_ + first);
      const auto query_terms = TileRow::of([&](int v) SHMFAST_LAMBDA {
        return evaluate(tables.query_terms, first)(head, v * kLanes);
      });
      const float bound = tables.largest_logit[head] + max_lane(abs(query_terms)) * peak_ +
                          max_lane(abs(queries)) * tables.largest_key_term[head];
      const auto logit = [=, x = x_](int key, int v) SHMFAST_LAMBDA {
        const Vec entry = From{table, kTokenTile}(key, v * kLanes);
        return fma(splat(x[key]), query_terms.v[v],
                   fma(splat(key_terms[key]), queries.v[v], entry));
      };
#ifdef SHMFAST_INT8
      const auto logits = [&](int key, const TileRow& plus) SHMFAST_LAMBDA {
        return TileRow::of([&](int v) SHMFAST_LAMBDA { return logit(key, v); }) + plus;
      };
      byte_attention<true>(kSegment, logits, bound, values_[head], heads + head * kHeadFloats,
                           {tables.values.slope + head * kHatHeadWidth, x_},
                           {table, kKeyChunk * kTokenTile, kSegment * kTokenTile});
#else
      const auto logits = [&](auto activation, int start, int count, auto finish) SHMFAST_LAMBDA {
        for (int row = 0; row < count; row += kKeysTogether) {
          prefetch(table, (start + row + kKeyChunk) * kTokenTile, kKeysTogether * kTokenTile);
          const auto group = Pack<kKeysTogether * kTileVectors>::of([&](int i) SHMFAST_LAMBDA {
            return logit(start + row + i / kTileVectors, i % kTileVectors);
          });
          put<kTileVectors>(finish, row, 0, activation.apply(group));
        }
      };
      flash_attention(kSegment, logits, bound, {sequence_.v(head), sequence_.pitch},
                      heads + head * kHeadFloats);
#endif
    }
  }

 private:
  const Hat& model_;
  Sequence sequence_;
  float peak_;
#ifdef SHMFAST_INT8
  ByteHead values_[kHatHeads];
#endif
  alignas(64) float x_[round_up(kSegment, kTokenTile)] = {};
};

}  // namespace shmfast::SHMFAST_TARGET
