// Where a HAT encoder keeps its tokens.
#pragma once

#include "networks/hat.h"
#include "runtime/team.h"
#include "simd/pack.h"
#include "simd/words.h"

namespace shmfast::SHMFAST_TARGET {

// A segment of 500 pads to 504 tokens in tiles of 12 or 24, and to 512 in tiles of 16 or 32.
constexpr int kTileVectors = kAccumulators == 12 ? 3 : kPanelVectors;
constexpr int kTokenTile = kTileVectors * kLanes;
using TileRow = Pack<kTileVectors>;  // one feature of a tile's tokens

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

}  // namespace shmfast::SHMFAST_TARGET
