// The one matmul kernel. Callers fuse their work into it through `start` and `finish`.
#pragma once

#include "networks/layers.h"
#include "ops/activations.h"
#include "ops/operands.h"

namespace shmfast::SHMFAST_TARGET {

// Starts and finishes. Each sees one vector of the result, at (row, column).
struct FromZero {
  SHMFAST_INLINE Vec operator()(int, int) const { return Vec{}; }
};
struct ColumnBias {
  const float* bias;
  SHMFAST_INLINE Vec operator()(int, int column) const { return load(bias + column); }
};
struct RowBias {
  const float* bias;
  SHMFAST_INLINE Vec operator()(int row, int) const { return splat(bias[row]); }
};
struct From {
  const float* data;
  ptrdiff_t pitch;
  SHMFAST_INLINE Vec operator()(int row, int column) const {
    return load(data + row * pitch + column);
  }
};
struct Into {
  float* data;
  ptrdiff_t pitch;
  SHMFAST_INLINE void operator()(int row, int column, Vec x) const {
    store(data + row * pitch + column, x);
  }
};
struct AddInto {
  float* data;
  ptrdiff_t pitch;
  SHMFAST_INLINE void operator()(int row, int column, Vec x) const {
    Into{data, pitch}(row, column, From{data, pitch}(row, column) + x);
  }
};

// Memory that a later step needs. A matmul fetches a little before each tile, behind its
// arithmetic.
struct Ahead {
  const float* base = nullptr;
  ptrdiff_t offset = 0;
  int floats = 0;
};

// Every matmul's row count is a multiple of this, and its depth is at least this.
constexpr int kRowStep = 4;

// With AVX2, a tile's stores in one burst stall the multipliers for about 20 cycles (on Zen 3). So
// each row takes its last steps alone, and is stored while the next row works.
constexpr int kLastSteps = kLanes == 8 ? 2 : 0;

template <class Activation, class Arithmetic, int Rows, int Vectors, class Start, class Finish>
SHMFAST_INLINE void multiply_tile(int row, int column, int depth, Left left, Right right,
                                  const Start& start, const Finish& finish) {
  Pack<Vectors> sums[Rows];
  SHMFAST_UNROLL
  for (int r = 0; r < Rows; ++r) {
    sums[r] = Pack<Vectors>::of([&](int v)
                                    SHMFAST_LAMBDA { return start(row + r, column + v * kLanes); });
  }
  const float* a = left.data + row * left.row_stride;
  const float* b = right.data + column * right.column_stride;
  const auto step = [&](int r, const float* word, const Pack<Vectors>& panel) SHMFAST_LAMBDA {
    const Vec factor = Arithmetic::broadcast(word + r * left.row_stride);
    SHMFAST_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[r].v[v] = Arithmetic::step(factor, panel.v[v], sums[r].v[v]);
  };

  const int steps = divide_up(depth, Arithmetic::kValues) - kLastSteps;
  if (steps < 1) __builtin_unreachable();
#pragma GCC unroll 2
  for (int k = 0; k < steps; ++k, a += left.step, b += right.step) {
    const auto panel = Pack<Vectors>::at(b);
    SHMFAST_UNROLL
    for (int r = 0; r < Rows; ++r) step(r, a, panel);
  }

  const auto activate = [&](int first, auto group) SHMFAST_LAMBDA {
    group = Activation::apply(group);
    SHMFAST_UNROLL
    for (int i = first; i < first + group.kSize; ++i) {
      finish(row + i / Vectors, column + i % Vectors * kLanes, group.v[i - first]);
    }
  };
  SHMFAST_UNROLL
  for (int r = 0; r < Rows; ++r) {
    // There are no registers to keep these panels in, so the compiler must not see them repeat.
    if constexpr (kLastSteps > 0) asm volatile("" : "+r"(b));
    SHMFAST_UNROLL
    for (int k = 0; k < kLastSteps; ++k)
      step(r, a + k * left.step, Pack<Vectors>::at(b + k * right.step));
    if constexpr (Activation::kChains == 1) activate(r * Vectors, sums[r]);
  }
  if constexpr (Activation::kChains > 1) {
    constexpr int kChains = Rows * Vectors % Activation::kChains ? 4 : Activation::kChains;
    SHMFAST_UNROLL
    for (int first = 0; first < Rows * Vectors; first += kChains) {
      activate(first, Pack<kChains>::of([&](int i) SHMFAST_LAMBDA {
                 return sums[(first + i) / Vectors].v[(first + i) % Vectors];
               }));
    }
  }
}

// finish(Activation(start + left · right)) for a result of rows x columns. Columns are a whole
// number of panels, each `Vectors` wide; a panel stays in L1 while the rows pass by it.
template <class Activation = Identity, int Vectors = kPanelVectors, class Arithmetic = Words,
          class Start, class Finish>
SHMFAST_INLINE void multiply(int rows, int columns, int depth, Left left, Right right,
                             const Start& start, const Finish& finish, Ahead ahead = {}) {
  constexpr int kFit = kAccumulators / Vectors;
  constexpr int kRows = kFit == 6 ? (Vectors > 2 ? 4 : 6) : kFit / kRowStep * kRowStep;
  constexpr int kWhole = kRows == 6 ? 12 : kRows;  // leaves a multiple of kRowStep
  const int in_full_tiles = rows / kWhole * kWhole;
  const int tiles =
      columns / (Vectors * kLanes) * (in_full_tiles / kRows + (rows - in_full_tiles) / kRowStep);
  const int per_tile = round_up(divide_up(ahead.floats, tiles), kLineFloats);
  const auto fetch_ahead = [&]() SHMFAST_LAMBDA {
    prefetch(ahead.base, ahead.offset, per_tile);
    ahead.offset += per_tile;
  };
  for (int column = 0; column < columns; column += Vectors * kLanes) {
    int row = 0;
#pragma GCC unroll 1
    for (; row < in_full_tiles; row += kRows) {
      fetch_ahead();
      multiply_tile<Activation, Arithmetic, kRows, Vectors>(row, column, depth, left, right, start,
                                                            finish);
    }
    if constexpr (kRows != kRowStep) {
#pragma GCC unroll 1
      for (; row < rows; row += kRowStep) {
        fetch_ahead();
        multiply_tile<Activation, Arithmetic, kRowStep, Vectors>(row, column, depth, left, right,
                                                                 start, finish);
      }
    }
  }
}

// The most rows that `linear` takes.
constexpr int kLinearRows = 64;

// A packed linear layer on `rows` contiguous rows of `Inputs` features.
template <int Inputs, int Outputs, class Activation = Identity, class Finish>
__attribute__((noinline)) void linear(int rows, const float* x, Linear layer, Finish finish,
                                      Ahead ahead = {}) {
  Operand<kLinearRows, Inputs> in;
  multiply<Activation>(rows, Outputs, Inputs, in.left(x, rows, Inputs, Inputs),
                       packed(layer.weight, Inputs), ColumnBias{layer.bias}, finish, ahead);
}

}  // namespace shmfast::SHMFAST_TARGET
