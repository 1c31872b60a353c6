// Attention for one head and one tile of queries, a chunk of keys at a time.
//
// Only one chunk's logits ever exist, in L1. The softmax is exact for logits of any size.
#pragma once

#include "ops/matmul.h"
#include "ops/sequence.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kKeyChunk = 128;  // 16 KB of shares at most

// Enough exponentials at once to hide their latency.
constexpr int kKeysTogether = kLanes == 16 ? 2 : kInWord;

// A softmax subtracts the largest logit only to keep its exponentials in range. Base-2 logits known
// to lie within this bound need no such step: float32 holds their sums, and loses no precision.
constexpr float kSafeLogit = 90;

// A finish that keeps a chunk's shares as the next matmul's operand, and adds up each query's.
struct IntoShares {
  IntoRight shares;
  TileRow& total;

  template <class... Rows>
  SHMFAST_INLINE void operator()(int row, int column, Rows... x) const {
    shares(row, column, x...);
    total.v[column / kLanes] += (... + x);
  }
};
template <>
inline constexpr int kRowsTaken<IntoShares> = kInWord;

// Makes a chunk's logits into exponentials relative to the largest so far, and gives the factor by
// which that shrinks the earlier chunks' sums. Keys that only fill a matmul's step get 2^-125.
__attribute__((noinline)) inline void exponentiate(float* logits, int count, TileRow& largest,
                                                   const IntoShares& out, float* decay) {
  TileRow most = largest, total{};
  for (int key = 0; key < count; ++key) most = max(most, TileRow::at(logits + key * kTokenTile));
  store(decay, exp2(largest - most));
  largest = most;
  for (int key = count; key % kRowStep; ++key)
    store(logits + key * kTokenTile, TileRow::all(-__FLT_MAX__));
#pragma GCC unroll 1
  for (int key = 0; key < round_up(count, kRowStep); key += kKeysTogether) {
    const auto group = Pack<kKeysTogether * kTileVectors>::of([&](int i) SHMFAST_LAMBDA {
      return load(logits + key * kTokenTile + i * kLanes) - most.v[i % kTileVectors];
    });
    put<kTileVectors>(IntoShares{out.shares, total}, key, 0, exp2(group));
  }
  out.total = total;
}

// out = decay * out + values · shares
__attribute__((noinline)) inline void add_values(int count, const float* shares, Left values,
                                                 const float* decay, float* out) {
  const auto decayed = [=](int row, int column) SHMFAST_LAMBDA {
    return From{out, kTokenTile}(row, column) * load(decay + column);
  };
  multiply<Identity, kTileVectors>(kHatHeadWidth, kTokenTile, count,
                                   {values.data, values.row_stride}, row_major(shares, kTokenTile),
                                   decayed, Into{out, kTokenTile});
}

// logits(activation, first, count, finish) gives that function of the base-2 logits as (count keys,
// tile); count is a multiple of kRowStep. No logit's magnitude exceeds `bound`.
// `values` is (16, keys), and the result is (16, tile).
template <class Logits>
SHMFAST_INLINE void flash_attention(int keys, const Logits& logits, float bound, Left values,
                                    float* result) {
  RightBuffer<kKeyChunk, kTokenTile> shares;
  alignas(64) float out[kHatHeadWidth * kTokenTile] = {}, decay[kTokenTile];
  auto largest = TileRow::all(-__FLT_MAX__), total = TileRow::all(0);
  store(decay, TileRow::all(1));

  for (int first = 0; first < keys; first += kKeyChunk) {
    const int count = smaller(kKeyChunk, keys - first), depth = round_up(count, kRowStep);
    auto in_chunk = TileRow::all(0);
    if (bound <= kSafeLogit && keys % kRowStep == 0) {
      logits(Exp2InRange{}, first, depth, IntoShares{shares.into(), in_chunk});
    } else {
      alignas(64) float raw[kKeyChunk * kTokenTile];
      logits(Identity{}, first, depth, Into{raw, kTokenTile});
      exponentiate(raw, count, largest, {shares.into(), in_chunk}, decay);
    }
    total = fma(total, TileRow::at(decay), in_chunk);
    add_values(depth, shares.data, {values.data + words(first), values.row_stride}, decay, out);
  }

  const TileRow inverse = TileRow::all(1) / total;
  copy<kTokenTile>(
      kHatHeadWidth,
      [&](int f, int query)
          SHMFAST_LAMBDA { return From{out, kTokenTile}(f, query) * inverse.v[query / kLanes]; },
      Into{result, kTokenTile});
}

}  // namespace shmfast::SHMFAST_TARGET
