// A two-dimensional array of feature vectors.
#pragma once

#include "networks/sizes.h"
#include "ops/matmul.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// Neighbouring rows, whose spans are taken down one column and then down the next.
struct Rows {
  int first, count;
};

// `count` neighbouring places in one row of a grid: the work of one task.
struct Span {
  int row, column, count;
  Rows among;
};

template <int Features>
struct Grid {
  float* data;
  int rows, columns;
  int pitch = columns;  // in places, from one row to the next

  SHMFAST_INLINE float* at(int row, int column) const {
    return data + (static_cast<ptrdiff_t>(row) * pitch + column) * Features;
  }
  SHMFAST_INLINE bool contains(int row, int column) const {
    return static_cast<unsigned>(row) < static_cast<unsigned>(rows) &&
           static_cast<unsigned>(column) < static_cast<unsigned>(columns);
  }
  // `count` places from (row, column) on, which need not be inside the grid.
  SHMFAST_INLINE Ahead ahead(int row, int column, int count) const {
    return {data, (static_cast<ptrdiff_t>(row) * pitch + column) * Features, count * Features};
  }
  // The span that comes `steps` after this one, among its rows.
  SHMFAST_INLINE Ahead below(Span span, int steps) const {
    const auto [top, height] = span.among;
    const int step = span.row - top + steps;
    return ahead(top + step % height, span.column + step / height * span.count, span.count);
  }
  // All of an unpadded grid as one row.
  SHMFAST_INLINE Grid flat() const { return {data, 1, rows * columns}; }
  SHMFAST_INLINE float* end() const { return at(rows, 0); }
};

using Map = Grid<kWidth>;
using Tokens = Grid<kTokenWidth>;
using Channels = Pack<kWidth / kLanes>;

// Spans start at multiples of the longest length, which is the fastest, or of a half or a quarter
// of it and so on, down to the shortest. The last span of a row has whatever is left.
struct SpanLengths {
  int shortest, longest;
};

// In either order a thread keeps to its own rows, so a map stays in its cache from op to op.
enum class Order { kAlongRows, kDownColumns };

// Of `parts` nearly equal parts of `rows` rows, the one that holds `row`.
SHMFAST_INLINE Rows part_holding(int row, int rows, int parts) {
  const int part = ((row + 1) * parts - 1) / rows, first = rows * part / parts;
  return {first, rows * (part + 1) / parts - first};
}

// Calls body(span, thread) for spans that cover a grid, cut shorter if that evens out the threads.
template <Order In = Order::kAlongRows, int Features, class Body>
SHMFAST_INLINE void for_each_span(const Team& team, Grid<Features> grid, SpanLengths lengths,
                                  const Body& body) {
  int count = lengths.longest;
  const auto uneven = [&](int spans) { return spans < 8 * team.size && spans % team.size != 0; };
  while (count > lengths.shortest && uneven(grid.rows * divide_up(grid.columns, count))) count /= 2;
  const int in_row = divide_up(grid.columns, count);
  team.for_each(grid.rows * in_row, [&](int index, auto& thread) {
    const Rows rows = In == Order::kAlongRows ? Rows{index / in_row, 1}
                                              : part_holding(index / in_row, grid.rows, team.size);
    const int step = index - rows.first * in_row, column = step / rows.count * count;
    body(Span{rows.first + step % rows.count, column, smaller(count, grid.columns - column), rows},
         thread);
  });
}

}  // namespace shmfast::SHMFAST_TARGET
