// The one matmul kernel. Callers fuse their work into it through `start` and `finish`.
#pragma once

#include "networks/layers.h"
#include "ops/activations.h"
#include "ops/operands.h"
#include "simd/prefetch.h"

namespace shmfast::SHMFAST_TARGET {

// With AVX2, a tile's stores in one burst stall the multipliers for about 20 cycles (on Zen 3). So
// each row takes its last steps alone, and is stored while the next row works.
constexpr int kLastSteps = kLanes == 8 ? 2 : 0;

// Winograd's inner product, (a + b')(a' + b) = ab + a'b' + aa' + bb', trades a multiplication for
// two additions. Where adders have pipes of their own, pairing the depth's first two thirds and
// multiplying the rest as usual keeps every pipe busy. The start must cancel aa' and bb', and its
// `complete` sees each sum before the activation.
struct Paired : Floats {};
template <class Arithmetic>
constexpr bool kIsPaired = false;
template <>
inline constexpr bool kIsPaired<Paired> = true;

// Sums that stay in registers, and the place that they have reached in both operands.
template <class Arithmetic, int Rows, int Vectors>
struct Tile {
  using Row = Pack<Vectors>;
  Row sums[Rows];
  Left left;
  Right right;

  SHMFAST_INLINE Row panel(int k) const { return Row::at(right.data + k * right.step); }
  SHMFAST_INLINE const float* word(int row, int k) const {
    return left.data + row * left.row_stride + k * left.step;
  }
  SHMFAST_INLINE void advance() { left.data += left.step, right.data += right.step; }

  SHMFAST_INLINE void step(int row, int k, const Row& columns) {
    const auto factor = Arithmetic::broadcast(word(row, k));
    SHMFAST_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[row].v[v] = Arithmetic::step(factor, columns.v[v], sums[row].v[v]);
  }
  SHMFAST_INLINE void step_all_rows(int k) {
    const Row columns = panel(k);
    SHMFAST_UNROLL
    for (int row = 0; row < Rows; ++row) step(row, k, columns);
  }

  SHMFAST_INLINE void accumulate(int steps) {
    if (steps < 1) __builtin_unreachable();
    if constexpr (kIsPaired<Arithmetic>) {
      const int third = steps / 3;
#pragma GCC unroll 1
      for (int k = 0; k < third; ++k, advance()) {
        const Row first = panel(0), second = panel(third), last = panel(2 * third);
        SHMFAST_UNROLL
        for (int r = 0; r < Rows; ++r) {
          step(r, 2 * third, last);
          sums[r] = fma(Row::all(*word(r, 0)) + second, Row::all(*word(r, third)) + first, sums[r]);
        }
      }
      for (int k = 0; k < steps % 3; ++k) step_all_rows(2 * third + k);
    } else {
#pragma GCC unroll 2
      for (int k = 0; k < steps; ++k, advance()) step_all_rows(0);
    }
  }
};

// How many of a tile's vectors go through its activation together: whole rows.
template <class Activation, class Finish, int Rows, int Vectors,
          int Chained = round_up(Activation::kChains, kRowsTaken<Finish>* Vectors)>
constexpr int kFinishedTogether = Rows * Vectors % Chained ? kRowStep * Vectors : Chained;

// ops/byte_tile.h has this for int8.
template <class Activation, int Rows, int Vectors, class Arithmetic, class Start, class Finish>
SHMFAST_INLINE void multiply_tile(Arithmetic, int row, int column, int depth, Left left,
                                  Right right, const Start& start, const Finish& finish) {
  Tile<Arithmetic, Rows, Vectors> tile;
  tile.left = left.from_row(row), tile.right = right.from_column(column);
  SHMFAST_UNROLL
  for (int r = 0; r < Rows; ++r) {
    tile.sums[r] = Pack<Vectors>::of(
        [&](int v) SHMFAST_LAMBDA { return start(row + r, column + v * kLanes); });
  }
  tile.accumulate(divide_up(depth, Arithmetic::kValues) - kLastSteps);

  // Counts the tile's vectors row by row.
  const auto sum = [&](int i) SHMFAST_LAMBDA {
    const int r = i / Vectors, v = i % Vectors;
    if constexpr (kIsPaired<Arithmetic>) {
      return start.complete(row + r, column + v * kLanes, tile.sums[r].v[v]);
    } else {
      return tile.sums[r].v[v];
    }
  };
  constexpr int kGroup = kFinishedTogether<Activation, Finish, Rows, Vectors>;
  const auto finish_group = [&](int r) SHMFAST_LAMBDA {
    const auto group = Pack<kGroup>::of([&](int i) SHMFAST_LAMBDA { return sum(r * Vectors + i); });
    put<Vectors>(finish, row + r, column, Activation::apply(group));
  };
  SHMFAST_UNROLL
  for (int r = 0; r < Rows; ++r) {
    // There are no registers to keep these panels in, so the compiler must not see them repeat.
    if constexpr (kLastSteps > 0) asm volatile("" : "+r"(tile.right.data));
    SHMFAST_UNROLL
    for (int k = 0; k < kLastSteps; ++k) tile.step(r, k, tile.panel(k));
    if constexpr (kGroup == Vectors) finish_group(r);
  }
  if constexpr (kGroup > Vectors) {
    SHMFAST_UNROLL
    for (int r = 0; r < Rows; r += kGroup / Vectors) finish_group(r);
  }
}

// finish(Activation(start + left · right)) for a result of rows x columns. Columns are a whole
// number of panels, each `Vectors` wide; a panel stays in L1 while the rows pass by it.
template <class Activation = Identity, int Vectors = kPanelVectors, class Arithmetic = Words,
          class Start, class Finish>
SHMFAST_INLINE void multiply(int rows, int columns, int depth, Left left, Right right,
                             const Start& start, const Finish& finish, Ahead ahead = {}) {
  constexpr int kFit = kAccumulators / Vectors;
  // Eight rows divide every usual count, and leave registers for an activation.
  constexpr int kRows = kFit == 6 ? (Vectors > 2 ? 4 : 6) : smaller(8, kFit / kRowStep * kRowStep);
  constexpr int kWhole = kRows == 6 ? 12 : kRows;  // leaves a multiple of kRowStep
  const int in_full_tiles = rows / kWhole * kWhole;
  const int tiles =
      columns / (Vectors * kLanes) * (in_full_tiles / kRows + (rows - in_full_tiles) / kRowStep);
  const int per_tile = ahead.share(tiles);
  for (int column = 0; column < columns; column += Vectors * kLanes) {
    int row = 0;
#pragma GCC unroll 1
    for (; row < in_full_tiles; row += kRows) {
      ahead.fetch(per_tile);
      multiply_tile<Activation, kRows, Vectors>(Arithmetic{}, row, column, depth, left, right,
                                                start, finish);
    }
    if constexpr (kRows != kRowStep) {
#pragma GCC unroll 1
      for (; row < rows; row += kRowStep) {
        ahead.fetch(per_tile);
        multiply_tile<Activation, kRowStep, Vectors>(Arithmetic{}, row, column, depth, left, right,
                                                     start, finish);
      }
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
