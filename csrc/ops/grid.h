// A two-dimensional array of feature vectors.
#pragma once

#include "networks/sizes.h"
#include "ops/matmul.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// `count` neighbouring places in one row of a grid: the work of one task.
struct Span {
  int row, column, count;
};

template <int Features>
struct Grid {
  float* data;
  int rows, columns;

  SHMFAST_INLINE float* at(int row, int column) const {
    return data + (static_cast<ptrdiff_t>(row) * columns + column) * Features;
  }
  SHMFAST_INLINE bool contains(int row, int column) const {
    return static_cast<unsigned>(row) < static_cast<unsigned>(rows) &&
           static_cast<unsigned>(column) < static_cast<unsigned>(columns);
  }
  // `count` places from (row, column) on, which need not be inside the grid.
  SHMFAST_INLINE Ahead ahead(int row, int column, int count) const {
    return {data, (static_cast<ptrdiff_t>(row) * columns + column) * Features, count * Features};
  }
  // The span that comes `steps` after this one, in the order Order::kDownColumns.
  SHMFAST_INLINE Ahead below(Span span, int steps) const {
    const int row = span.row + steps;
    return ahead(row % rows, span.column + row / rows * span.count, span.count);
  }
  SHMFAST_INLINE float* end() const { return at(rows, 0); }
};

using Map = Grid<kWidth>;
using Channels = Pack<kWidth / kLanes>;

// The lengths of span that an op can work on: powers of two, of which the longest is the fastest.
struct SpanLengths {
  int shortest, longest;
};

enum class Order { kAlongRows, kDownColumns };

// Calls body(span, thread) for spans that cover a grid, cut shorter if that evens out the threads.
template <Order In = Order::kAlongRows, int Features, class Body>
SHMFAST_INLINE void for_each_span(const Team& team, Grid<Features> grid, SpanLengths lengths,
                                  const Body& body) {
  int count = smaller(lengths.longest, grid.columns);
  const auto uneven = [&](int spans) { return spans < 8 * team.size && spans % team.size != 0; };
  while (count > lengths.shortest && uneven(grid.rows * grid.columns / count)) count /= 2;
  const int in_row = grid.columns / count;
  team.for_each(grid.rows * in_row, [&](int index, auto& thread) {
    if constexpr (In == Order::kAlongRows) {
      body(Span{index / in_row, index % in_row * count, count}, thread);
    } else {
      body(Span{index % grid.rows, index / grid.rows * count, count}, thread);
    }
  });
}

}  // namespace shmfast::SHMFAST_TARGET
