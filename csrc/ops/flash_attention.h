// Attention for one head and one tile of queries, a chunk of keys at a time.
//
// Only one chunk's logits ever exist, in L1. The softmax is exact: its running sums are rescaled
// whenever a later chunk holds a larger logit.
#pragma once

#include "networks/sizes.h"
#include "ops/matmul.h"

namespace shmfast::SHMFAST_TARGET {

// A segment of 500 pads to 504 tokens in tiles of 12 or 24, and to 512 in tiles of 16 or 32.
constexpr int kTileVectors = kAccumulators == 12 ? 3 : kPanelVectors;
constexpr int kTokenTile = kTileVectors * kLanes;
using TileRow = Pack<kTileVectors>;  // one feature of a tile's tokens

constexpr int kKeyChunk = 100;

// logits(first, count, out) gives base-2 logits as (count keys, tile), and may round count up to
// kRowStep. `values` is (16, keys). `out` is (16, tile).
template <class Logits>
SHMFAST_INLINE void flash_attention(int keys, const Logits& logits, Left values, float* out) {
  alignas(64) float shares[kKeyChunk * kTokenTile];
  auto largest = TileRow::all(-__FLT_MAX__), total = TileRow::all(0);
  std::memset(out, 0, kHatHeadWidth * kTokenTile * sizeof(float));

  for (int first = 0; first < keys; first += kKeyChunk) {
    const int count = smaller(kKeyChunk, keys - first);
    logits(first, count, shares);

    const TileRow before = largest;
    for (int key = 0; key < count; ++key) {
      largest = max(largest, TileRow::at(shares + key * kTokenTile));
    }
    alignas(64) float decay[kTokenTile];
    store(decay, exp2(before - largest));
    total = total * TileRow::at(decay);
    for (int key = 0; key < count; ++key) {
      const TileRow share = exp2(TileRow::at(shares + key * kTokenTile) - largest);
      store(shares + key * kTokenTile, share);
      total = total + share;
    }

    const auto decayed = [&](int row, int column) SHMFAST_LAMBDA {
      return From{out, kTokenTile}(row, column) * load(decay + column);
    };
    multiply<Identity, kTileVectors>(kHatHeadWidth, kTokenTile, count,
                                     {values.data + first, values.row_stride},
                                     row_major(shares, kTokenTile), decayed, Into{out, kTokenTile});
  }

  const TileRow inverse = TileRow::all(1) / total;
  for (float* row = out; row < out + kHatHeadWidth * kTokenTile; row += kTokenTile) {
    store(row, TileRow::at(row) * inverse);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
