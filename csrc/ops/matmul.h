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

// Every matmul's row count is a multiple of this.
constexpr int kRowStep = 4;

template <class Activation, class Arithmetic, int Rows, int Vectors, class Start, class Finish>
SHMFAST_INLINE void multiply_tile(int row, int column, int depth, Left left, Right right,
                                  const Start& start, const Finish& finish) {
  auto sums = Pack<Rows * Vectors>::of([&](int i) SHMFAST_LAMBDA {
    return start(row + i / Vectors, column + i % Vectors * kLanes);
  });
  const float* a = left.data + row * left.row_stride;
  const float* b = right.data + column * right.column_stride;
  const int steps = divide_up(depth, Arithmetic::kValues);
  if (steps < 1) __builtin_unreachable();
#pragma GCC unroll 2
  for (int k = 0; k < steps; ++k) {
    const auto panel = Pack<Vectors>::at(b);
    SHMFAST_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec factor = Arithmetic::broadcast(a + r * left.row_stride);
      SHMFAST_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums.v[r * Vectors + v] = Arithmetic::step(factor, panel.v[v], sums.v[r * Vectors + v]);
      }
    }
    a += left.step, b += right.step;
  }

  // Four chains of a polynomial fit in the registers together.
  constexpr int kGroup = Rows * Vectors % 4 ? 2 : 4;
  SHMFAST_UNROLL
  for (int first = 0; first < Rows * Vectors; first += kGroup) {
    const auto group = Activation::apply(
        Pack<kGroup>::of([&](int i) SHMFAST_LAMBDA { return sums.v[first + i]; }));
    SHMFAST_UNROLL
    for (int i = first; i < first + kGroup; ++i) {
      finish(row + i / Vectors, column + i % Vectors * kLanes, group.v[i - first]);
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
