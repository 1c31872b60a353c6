// Attention for one head and one tile of queries, a chunk of keys at a time.
//
// Only one chunk's logits ever exist, in L1. The softmax is exact for logits of any size.
#pragma once

#include "networks/sizes.h"
#include "ops/matmul.h"

namespace shmfast::SHMFAST_TARGET {

// A segment of 500 pads to 504 tokens in tiles of 12 or 24, and to 512 in tiles of 16 or 32.
constexpr int kTileVectors = kAccumulators == 12 ? 3 : kPanelVectors;
constexpr int kTokenTile = kTileVectors * kLanes;
using TileRow = Pack<kTileVectors>;  // one feature of a tile's tokens

constexpr int kKeyChunk = 100;

// A softmax subtracts the largest logit only to keep its exponentials in range. Base-2 logits known
// to lie within this bound need no such step: float32 holds their sums, and loses no precision.
constexpr float kSafeLogit = 90;

// Makes a chunk's logits into exponentials relative to the largest so far, and gives the factor by
// which that shrinks the earlier chunks' sums.
SHMFAST_INLINE TileRow exponentiate(float* shares, int count, TileRow& largest) {
  const TileRow before = largest;
  float* const end = shares + count * kTokenTile;
  for (float* row = shares; row < end; row += kTokenTile) largest = max(largest, TileRow::at(row));
  for (float* row = shares; row < end; row += kTokenTile)
    store(row, exp2(TileRow::at(row) - largest));
  return exp2(before - largest);
}

SHMFAST_INLINE TileRow sum_rows(const float* rows, int count) {
  auto even = TileRow::all(0),
       odd = count % 2 ? TileRow::at(rows + (count - 1) * kTokenTile) : even;
  for (int row = 0; row + 1 < count; row += 2) {
    even = even + TileRow::at(rows + row * kTokenTile);
    odd = odd + TileRow::at(rows + (row + 1) * kTokenTile);
  }
  return even + odd;
}

// out = decay * out + values · shares
__attribute__((noinline)) inline void add_values(int count, const float* shares, From values,
                                                 const float* decay, float* out) {
  const auto decayed = [=](int row, int column) SHMFAST_LAMBDA {
    return From{out, kTokenTile}(row, column) * load(decay + column);
  };
  Operand<kHatHeadWidth, kKeyChunk> v;
  Operand<kKeyChunk, kTokenTile> weights;
  multiply<Identity, kTileVectors>(
      kHatHeadWidth, kTokenTile, count, v.left(values.data, kHatHeadWidth, count, values.pitch),
      weights.right(shares, count, kTokenTile, kTokenTile), decayed, Into{out, kTokenTile});
}

// logits(activation, first, count, out) gives that function of the base-2 logits as (count keys,
// tile), and may round count up to kRowStep. No logit's magnitude exceeds `bound`.
// `values` is (16, keys), and `out` is (16, tile).
template <class Logits>
SHMFAST_INLINE void flash_attention(int keys, const Logits& logits, float bound, From values,
                                    float* out) {
  alignas(64) float shares[kKeyChunk * kTokenTile], decay[kTokenTile];
  auto largest = TileRow::all(-__FLT_MAX__), total = TileRow::all(0);
  store(decay, TileRow::all(1));
  for (int f = 0; f < kHatHeadWidth; ++f) store(out + f * kTokenTile, total);

  for (int first = 0; first < keys; first += kKeyChunk) {
    const int count = smaller(kKeyChunk, keys - first);
    if (bound <= kSafeLogit) {
      logits(Exp2InRange{}, first, count, shares);
    } else {
      logits(Identity{}, first, count, shares);
      store(decay, exponentiate(shares, count, largest));
    }
    total = fma(total, TileRow::at(decay), sum_rows(shares, count));

    // Keys that only fill the last step of the matmul get no share.
    const int depth = round_up(count, kRowStep);
    for (int key = count; key < depth; ++key) store(shares + key * kTokenTile, TileRow::all(0));
    add_values(depth, shares, {values.data + first, values.pitch}, decay, out);
  }

  const TileRow inverse = TileRow::all(1) / total;
  for (float* row = out; row < out + kHatHeadWidth * kTokenTile; row += kTokenTile) {
    store(row, TileRow::at(row) * inverse);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
