// Sliding-window attention over 3x3 neighbours, read in place. Each head has its own dilation.
#pragma once

#include "networks/tfgformer.h"
#include "ops/activations.h"
#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kQkv = 3 * kTokenWidth;

constexpr int kHeadWidth = kTokenWidth / kHeads;

// The tokens' q, k and v, as a grid for each head's part of each, so that attention reads whole
// runs of memory. Each row has a margin of zeros on both sides, shared with the next row.
struct QkvGrid : Grid<kHeadWidth> {
  ptrdiff_t plane;  // in floats, from one of those grids to the next

  SHMFAST_INLINE QkvGrid(float* room, int token_rows, int token_columns, int margin)
      : Grid{room + margin * kHeadWidth, token_rows, token_columns, token_columns + margin},
        plane((rows * pitch + margin) * kHeadWidth) {}

  // A matmul's finish, for the tokens of a span.
  SHMFAST_INLINE auto into(Span span) const {
    return [start = at(span.row, span.column), plane = plane](int token, unsigned column,
                                                              Vec x) SHMFAST_LAMBDA {
      store(start + column / kHeadWidth * plane + column % kHeadWidth + token * kHeadWidth, x);
    };
  }

  // Whoever writes a span then clears the margins that belong to it.
  SHMFAST_INLINE void clear_margins(Span span) const {
    const int margin = pitch - columns;
    const size_t bytes = margin * kHeadWidth * sizeof(float);
#pragma GCC unroll 1
    for (int n = kHeads; n < 3 * kHeads; ++n) {
      if (span.row == 0 && span.column == 0) std::memset(at(0, -margin) + n * plane, 0, bytes);
      if (span.column + span.count == columns)
        std::memset(at(span.row, columns) + n * plane, 0, bytes);
    }
  }
};

// A neighbour outside the grid has a key and a value of zero, and stays in the softmax. q already
// holds the scale, and gives logits in base 2. `out` is (span.count, 96), up to whole vectors.
inline void dilated_attention(QkvGrid qkv, const int (&dilations)[kHeads], Span span,
                              IntoLeft out) {
  using Head = Pack<kHeadWidth / kLanes>;
  constexpr int kGroup = kLanes * kHeadWidth;
  const ptrdiff_t to_keys = kHeads * qkv.plane, to_values = 2 * to_keys;

#pragma GCC unroll 1
  for (int head = 0; head < kHeads; ++head) {
    const int dilation = dilations[head];
    const ptrdiff_t aside = dilation * kHeadWidth;
    // A row outside the grid is read as the centre's, and then counts for nothing.
    ptrdiff_t rows[3];
    float inside[3];
    for (int r = 0; r < 3; ++r) {
      inside[r] = qkv.contains(span.row + (r - 1) * dilation, 0);
      rows[r] = inside[r] ? (r - 1) * aside * qkv.pitch : 0;
    }
    const float* queries = qkv.at(span.row, span.column) + head * qkv.plane;
#pragma GCC unroll 1
    for (int first = 0; first < span.count; first += kLanes, queries += kGroup) {
      // The softmax runs with a token in each lane.
      alignas(64) float shares[9][kLanes];
#pragma GCC unroll 1
      for (int r = 0; r < 3; ++r) {
        const float* centre = untracked(queries + to_keys + rows[r]);
        const float* keys[] = {untracked(centre - aside), centre, untracked(centre + aside)};
        const float* own = untracked(queries);
        const auto logits = sum_each([&](int token) SHMFAST_LAMBDA {
          const int at = token * kHeadWidth;
          const auto query = Head::at(own + at);
          return Pack<3>::of(
              [&](int c) SHMFAST_LAMBDA { return sum_products(query, Head::at(keys[c] + at)); });
        });
        store(shares[3 * r], logits * Pack<3>::all(inside[r]));
      }
      auto logits = Pack<9>::at(shares[0]);
      Vec largest = logits.v[0], total{};
      for (int n = 1; n < 9; ++n) largest = max(largest, logits.v[n]);
      const auto powers =
          exp2(Pack<9>::of([&](int n) SHMFAST_LAMBDA { return logits.v[n] - largest; }));
      for (int n = 0; n < 9; ++n) total += powers.v[n];
      SHMFAST_UNROLL
      for (int n = 0; n < 9; ++n) store(shares[n], powers.v[n] * (inside[n / 3] / total));

      const float* values[9];
      SHMFAST_UNROLL
      for (int n = 0; n < 9; ++n)
        values[n] = queries + to_values + rows[n / 3] + (n % 3 - 1) * aside;
#pragma GCC unroll 1
      for (int token = 0; token < kLanes; ++token) {
        const int at = token * kHeadWidth;
        auto sum = Head::all(shares[0][token]) * Head::at(values[0] + at);
        SHMFAST_UNROLL
        for (int n = 1; n < 9; ++n) {
          sum = fma(Head::all(shares[n][token]), Head::at(untracked(values[n] + at)), sum);
        }
        put<Head::kSize>(out, first + token, head * kHeadWidth, sum);
      }
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
