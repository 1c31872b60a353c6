// Rounds activations to bytes on their way into a matmul, while they are still in the cache.
//
// Each run of a token's inputs is scaled by its own values alone, so a result never depends on its
// neighbours in a tile. networks/layers.h has the layout.
#pragma once

#include "ops/operands.h"
#include "simd/bytes.h"

namespace shmfast::SHMFAST_TARGET {

// What one step of a run's bytes is worth, from its largest magnitude and its larger half's sum of
// squares. The floor covers values whose squares underflow.
SHMFAST_INLINE Vec byte_size(Vec largest, Vec squares) {
  Vec size = largest * (1.0f / kLargestByte);
  if constexpr (kBytes == Bytes::kShortSums) {
    Vec norm;
    for (int i = 0; i < kLanes; ++i) norm[i] = __builtin_sqrtf(squares[i]);
    size = larger_magnitude(size, norm * (1.0f / kActivationNorm));
  }
  return size + 1e-20f;
}

// `count` runs that follow each other in x, each padded with zeros to whole vectors. It writes up
// to kLanes words beyond the last. `unit` is that of the weights.
template <int Run>
__attribute__((noinline)) void quantise_runs(const float* x, int count, float unit, float* out) {
  constexpr int kVectors = divide_up(Run, kLanes), kPitch = kVectors * kLanes;
  // Enough runs at a time to hide the latency of their square roots and divisions.
  constexpr int kTogether = 32;
  for (; count > 0; count -= kTogether) {
    const int runs = smaller(count, kTogether), padded = round_up(runs, kLanes);
    Vec largest[kTogether], squares[kTogether];
#pragma GCC unroll 1
    for (int i = 0; i < padded; ++i) {
      const auto run = Pack<kVectors>::at(x + smaller(i, runs - 1) * kPitch), sizes = abs(run);
      Vec most = sizes.v[0];
      SHMFAST_UNROLL
      for (int v = 1; v < kVectors; ++v) most = larger_magnitude(most, sizes.v[v]);
      largest[i] = most, squares[i] = sum_products(run, run);
    }

    alignas(64) float sizes[kTogether], scales[kTogether];
#pragma GCC unroll 1
    for (int i = 0; i < runs; i += kLanes) {
      const Vec size = byte_size(largest_of_each(largest + i), larger_half_of_each(squares + i));
      store(sizes + i, size * unit);
      store(scales + i, 1 / size);
    }

#pragma GCC unroll 1
    for (int i = 0; i < runs; ++i, x += kPitch, out += activation_words(Run)) {
      const Vec scale = splat(scales[i]);
      *out = sizes[i];
      SHMFAST_UNROLL
      for (int first = 0; first < kVectors; first += 4) {
        const auto four = Pack<4>::of([&](int v) SHMFAST_LAMBDA {
          return first + v < kVectors ? load(x + (first + v) * kLanes) : Vec{};
        });
        store_bytes(out + 1 + first * kLanes / 4, four, scale);
      }
    }
  }
}

// x is (runs * Run, Tokens), and each of its columns becomes a column of words.
template <int Run, int Tokens>
__attribute__((noinline)) void quantise_columns(const float* x, int runs, float unit, float* out) {
  using Row = Pack<Tokens / kLanes>;
#pragma GCC unroll 1
  for (; runs > 0; --runs, x += Run * Tokens, out += activation_words(Run) * Tokens) {
    Row largest{}, squares[2] = {};
#pragma GCC unroll 1
    for (int word = 0; word < Run / 4; ++word) {
      SHMFAST_UNROLL
      for (int i = 0; i < 4 * Row::kSize; ++i) {
        const int byte = i / Row::kSize, v = i % Row::kSize;
        const Pack<1> value{load(x + (4 * word + byte) * Tokens + v * kLanes)};
        largest.v[v] = larger_magnitude(largest.v[v], abs(value).v[0]);
        squares[byte / 2].v[v] = fma(value.v[0], value.v[0], squares[byte / 2].v[v]);
      }
    }
    const Row size = Row::of([&](int v) SHMFAST_LAMBDA {
      return byte_size(largest.v[v], larger_magnitude(squares[0].v[v], squares[1].v[v]));
    });
    store(out, size * Row::all(unit));

    const Row scale = Row::all(1) / size;
#pragma GCC unroll 1
    for (int word = 0; word < Run / 4; ++word) {
      store(out + (1 + word) * Tokens, Row::of([&](int v) SHMFAST_LAMBDA {
              return bytes_across(Pack<4>::at(x + 4 * word * Tokens + v * kLanes, Tokens),
                                  scale.v[v]);
            }));
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
