// The matmul's tile in int8. Each run's products are summed as integers, and the runs as floats.
#pragma once

#include "ops/matmul.h"
#include "simd/bytes.h"

namespace shmfast::SHMFAST_TARGET {

// The matmul's depth is that of one run.
template <int Runs, bool WeightsOnLeft>
struct ByteRuns {
  static constexpr int kValues = 4;
  static SHMFAST_INLINE auto broadcast(const float* a) { return spread_word(a); }
  template <class Word>
  static SHMFAST_INLINE Vec step(Word a, Vec b, Vec sum) {
    return dot_bytes<WeightsOnLeft>(a, b, sum);
  }
};

template <class Activation, int Rows, int Vectors, int Runs, bool WeightsOnLeft, class Start,
          class Finish>
SHMFAST_INLINE void multiply_tile(ByteRuns<Runs, WeightsOnLeft> arithmetic, int row, int column,
                                  int depth, Left left, Right right, const Start& start,
                                  const Finish& finish) {
  Tile<decltype(arithmetic), Rows, Vectors> tile;
  tile.left = left.from_row(row), tile.right = right.from_column(column);
  // For the tile's vector i, counted row by row: word k of the weights or of the activations.
  const auto word = [&](bool of_weights, int i, int k) SHMFAST_LAMBDA {
    if (of_weights == WeightsOnLeft) return repeat<uint32_t>(tile.word(i / Vectors, k));
    return load(tile.right.data + k * right.step + i % Vectors * kLanes);
  };
  const auto skip = [&](bool of_weights) SHMFAST_LAMBDA {
    if (of_weights == WeightsOnLeft) return void(tile.left.data += left.step);
    tile.right.data += right.step;
  };
  const int steps = depth / 4;

  const auto step = [&]() SHMFAST_LAMBDA {
    auto columns = tile.panel(0);
    SHMFAST_UNROLL
    for (int r = 0; r < Rows; ++r) {
      // Short sums need a register for their products, which a third vector must give up.
      if constexpr (kBytes == Bytes::kShortSums && Vectors == 3) {
        asm("" : "+r"(tile.right.data));
        columns.v[2] = tile.panel(0).v[2];
      }
      tile.step(r, 0, columns);
    }
    tile.advance();
  };
  const auto sum_run = [&]() SHMFAST_LAMBDA {
    SHMFAST_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      tile.sums[i / Vectors].v[i % Vectors] = kBytes == Bytes::kSigned ? Vec{} : word(true, i, 0);
    }
    skip(true), skip(false);
#pragma GCC unroll 1
    for (int k = 0; k < steps; ++k) step();
    // Or what comes next would be loaded early, and take the sums' registers.
    asm volatile("" : "+r"(tile.left.data), "+r"(tile.right.data) : : "memory");
  };
  const auto plus_run = [&](int i, Vec total) SHMFAST_LAMBDA {
    const Vec sums = scaled_sums(tile.sums[i / Vectors].v[i % Vectors], word(true, i, 0));
    return fma(sums, word(false, i, -1 - steps), total);
  };
  const auto first = [&](int i) SHMFAST_LAMBDA {
    return start(row + i / Vectors, column + i % Vectors * kLanes);
  };

  // The integers fill the registers, so the floats wait in memory.
  Vec totals[Rows * Vectors];
  if constexpr (Runs == 1) {
    sum_run();
  } else {
    SHMFAST_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) totals[i] = first(i);
#pragma GCC unroll 1
    for (int run = 0; run < Runs; ++run, skip(true)) {
      asm("" : "+m"(totals));
      sum_run();
      SHMFAST_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) totals[i] = plus_run(i, totals[i]);
    }
  }

  constexpr int kGroup = kFinishedTogether<Activation, Finish, Rows, Vectors>;
  SHMFAST_UNROLL
  for (int at = 0; at < Rows * Vectors; at += kGroup) {
    const auto group = Pack<kGroup>::of([&](int i) SHMFAST_LAMBDA {
      return Runs == 1 ? plus_run(at + i, first(at + i)) : totals[at + i];
    });
    put<Vectors>(finish, row + at / Vectors, column, Activation::apply(group));
  }
}

}  // namespace shmfast::SHMFAST_TARGET
