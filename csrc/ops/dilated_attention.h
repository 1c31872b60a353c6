// Sliding-window attention over 3x3 neighbours, read in place. Head h has dilation h + 1.
#pragma once

#include "ops/activations.h"
#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

// A neighbour outside the grid has a key and a value of zero, and stays in the softmax. q already
// holds the scale, and gives logits in base 2. `out` is (span.count, 96).
inline void dilated_attention(Grid<3 * kTokenWidth> qkv, Span span, float* out) {
  constexpr int kHeadWidth = kTokenWidth / kHeads, kKeys = kTokenWidth, kValues = 2 * kTokenWidth;
  using Head = Pack<kHeadWidth / kLanes>;

  for (int first = 0; first < span.count; first += kLanes) {
    // The softmax runs with a token in each lane, and the three heads in step.
    alignas(64) float shares[9][kHeads][kLanes];
    const auto neighbour = [&](int token, int head, int n) SHMFAST_LAMBDA {
      const int dilation = head + 1, column = span.column + first + token;
      return qkv.at_or_zeros(span.row + (n / 3 - 1) * dilation, column + (n % 3 - 1) * dilation) +
             head * kHeadWidth;
    };

    for (int head = 0; head < kHeads; ++head) {
      for (int token = 0; token < kLanes; ++token) {
        const auto q = Head::at(neighbour(token, head, 4));
        SHMFAST_UNROLL
        for (int n = 0; n < 9; ++n) {
          shares[n][head][token] = dot(q, Head::at(neighbour(token, head, n) + kKeys));
        }
      }
    }

    using Heads = Pack<kHeads>;
    auto largest = Heads::at(shares[0][0]), total = Heads::all(0);
    for (int n = 1; n < 9; ++n) largest = max(largest, Heads::at(shares[n][0]));
    for (int n = 0; n < 9; ++n) {
      const Heads share = exp2(Heads::at(shares[n][0]) - largest);
      store(shares[n][0], share);
      total = total + share;
    }
    const Heads inverse = Heads::all(1) / total;
    for (int n = 0; n < 9; ++n) store(shares[n][0], Heads::at(shares[n][0]) * inverse);

    for (int head = 0; head < kHeads; ++head) {
      for (int token = 0; token < kLanes; ++token) {
        auto sum = Head::all(0);
        SHMFAST_UNROLL
        for (int n = 0; n < 9; ++n) {
          const auto value = Head::at(neighbour(token, head, n) + kValues);
          sum = fma(Head::all(shares[n][head][token]), value, sum);
        }
        store(out + (first + token) * kTokenWidth + head * kHeadWidth, sum);
      }
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
