// Sliding-window attention over 3x3 neighbours, read in place. Each head has its own dilation.
#pragma once

#include "networks/tfgformer.h"
#include "ops/activations.h"
#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kQkv = 3 * kTokenWidth;

// The tokens' q, k and v. Each row has a margin of zeros on both sides, shared with the next row.
struct QkvGrid : Grid<kQkv> {
  SHMFAST_INLINE QkvGrid(float* room, int token_rows, int token_columns, int margin)
      : Grid{room + margin * kQkv, token_rows, token_columns, token_columns + margin} {}

  // Whoever writes a span then clears the margins that belong to it.
  SHMFAST_INLINE void clear_margins(Span span) const {
    const int margin = pitch - columns;
    const size_t bytes = margin * kQkv * sizeof(float);
    if (span.row == 0 && span.column == 0) std::memset(at(0, -margin), 0, bytes);
    if (span.column + span.count == columns) std::memset(at(span.row, columns), 0, bytes);
  }
};

// A neighbour outside the grid has a key and a value of zero, and stays in the softmax. q already
// holds the scale, and gives logits in base 2. `out` is (span.count, 96), up to whole vectors.
inline void dilated_attention(QkvGrid qkv, const int (&dilations)[kHeads], Span span,
                              IntoLeft out) {
  constexpr int kHeadWidth = kTokenWidth / kHeads, kKeys = kTokenWidth, kValues = 2 * kTokenWidth;
  using Head = Pack<kHeadWidth / kLanes>;

  for (int head = 0; head < kHeads; ++head) {
    const int dilation = dilations[head];
    for (int first = 0; first < span.count; first += kLanes) {
      const float* centre = qkv.at(span.row, span.column + first) + head * kHeadWidth;
      // A row outside the grid is read as the centre's, and then counts for nothing.
      const float* rows[3];
      float inside[3];
      SHMFAST_UNROLL
      for (int r = 0; r < 3; ++r) {
        const bool exists = qkv.contains(span.row + (r - 1) * dilation, 0);
        rows[r] = centre + (exists ? (r - 1) * dilation * qkv.pitch * kQkv : 0);
        inside[r] = exists;
      }
      const auto neighbour = [&](int n) SHMFAST_LAMBDA {
        return rows[n / 3] + (n % 3 - 1) * dilation * kQkv;
      };

      // The softmax runs with a token in each lane.
      alignas(64) float shares[9][kLanes];
#pragma GCC unroll 1
      for (int n = 0; n < 9; ++n) {
        const float* keys = neighbour(n) + kKeys;
        store(shares[n], inside[n / 3] * sum_each([&](int token) SHMFAST_LAMBDA {
                           return sum_products(Head::at(centre + token * kQkv),
                                               Head::at(keys + token * kQkv));
                         }));
      }
      auto logits = Pack<9>::at(shares[0]);
      Vec largest = logits.v[0], total{};
      for (int n = 1; n < 9; ++n) largest = max(largest, logits.v[n]);
      const auto powers =
          exp2(Pack<9>::of([&](int n) SHMFAST_LAMBDA { return logits.v[n] - largest; }));
      for (int n = 0; n < 9; ++n) total += powers.v[n];
      SHMFAST_UNROLL
      for (int n = 0; n < 9; ++n) store(shares[n], powers.v[n] * (inside[n / 3] / total));

      for (int token = 0; token < kLanes; ++token) {
        auto sum = Head::all(0);
        SHMFAST_UNROLL
        for (int n = 0; n < 9; ++n) {
          sum = fma(Head::all(shares[n][token]), Head::at(neighbour(n) + kValues + token * kQkv),
                    sum);
        }
        put<Head::kSize>(out, first + token, head * kHeadWidth, sum);
      }
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
