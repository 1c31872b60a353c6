// Where a matmul finds its operands and leaves its result. Strides and steps count words.
#pragma once

#include "simd/pack.h"
#include "simd/words.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kPanel = kPanelVectors * kLanes;

// The operand whose words are broadcast: (row, k) is data[row * row_stride + k * step].
struct Left {
  const float* data;
  ptrdiff_t row_stride;
  ptrdiff_t step = 1;

  SHMFAST_INLINE Left from_row(int row) const {
    return {data + row * row_stride, row_stride, step};
  }
};

// The operand that is read as vectors, a panel of columns at a time.
struct Right {
  const float* data;
  ptrdiff_t step;           // from one k to the next
  ptrdiff_t column_stride;  // the panel that starts at a column starts this many words times it

  SHMFAST_INLINE Right from_column(int column) const {
    return {data + column * column_stride, step, column_stride};
  }
};

SHMFAST_INLINE Right row_major(const float* data, ptrdiff_t pitch) { return {data, pitch, 1}; }

// Weights as WeightStore::operand lays them out: in contiguous panels, or as (outputs, inputs).
SHMFAST_INLINE Right packed(const float* data, int depth, int panel = kPanel) {
  return {data, panel, words(depth)};
}
SHMFAST_INLINE Left transposed(const float* data, int depth) { return {data, words(depth)}; }

// A matmul's starts and finishes. Each sees one vector of the result, at (row, column).
struct FromZero {
  SHMFAST_INLINE Vec operator()(int, int) const { return Vec{}; }
};
struct ByColumn {
  const float* values;
  SHMFAST_INLINE Vec operator()(int, int column) const { return load(values + column); }
};
struct ByRow {
  const float* values;
  SHMFAST_INLINE Vec operator()(int row, int) const { return splat(values[row]); }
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

// These two write words, so that a result is ready to be the next matmul's operand.
struct IntoLeft {
  float* data;
  ptrdiff_t pitch;
  SHMFAST_INLINE void operator()(int row, int column, Vec x) const {
    store_words(data + row * pitch + static_cast<unsigned>(column) / kInWord, x);
  }
};
#ifdef SHMFAST_BFLOAT16
struct IntoRight {
  float* data;
  ptrdiff_t pitch;
  SHMFAST_INLINE void operator()(int row, int column, Vec x, Vec below) const {
    store(data + (row >> 1) * pitch + column, pair_across(x, below));
  }
};
#else
using IntoRight = Into;
#endif

// How many rows a finish takes in one call.
template <class Finish>
constexpr int kRowsTaken = 1;
template <>
inline constexpr int kRowsTaken<IntoRight> = kInWord;

// Gives a finish whole rows of `Vectors` vectors each, from (row, column) on.
template <int Vectors, class Finish, int N>
SHMFAST_INLINE void put(const Finish& finish, int row, int column, const Pack<N>& x) {
  static_assert(N % (kRowsTaken<Finish> * Vectors) == 0);
  SHMFAST_UNROLL
  for (int i = 0; i < N; ++i) {
    const int r = i / Vectors, at = column + i % Vectors * kLanes;
    if constexpr (kRowsTaken<Finish> == 1) {
      finish(row + r, at, x.v[i]);
    } else if (r % 2 == 0) {
      finish(row + r, at, x.v[i], x.v[(i + Vectors) % N]);
    }
  }
}

// finish(source) for `rows` rows of `Columns` columns.
template <int Columns, class Source, class Finish>
SHMFAST_INLINE void copy(int rows, const Source& source, const Finish& finish) {
  constexpr int kRows = kRowsTaken<Finish>;
  for (int row = 0; row < rows; row += kRows) {
    SHMFAST_UNROLL
    for (int column = 0; column < Columns; column += kLanes) {
      put<1>(finish, row, column,
             Pack<kRows>::of([&](int r) SHMFAST_LAMBDA { return source(row + r, column); }));
    }
  }
}

// Room for an operand of (Rows, Columns) values. `of` gives the words of a contiguous array: in
// float32 the array itself, and in bfloat16 a rounded copy in this room.
template <int Rows, int Columns, class Finish, int Pitch>
struct WordBuffer {
  alignas(64) float data[words(Rows * Columns)];

  SHMFAST_INLINE Finish into() { return {data, Pitch}; }
  SHMFAST_INLINE const float* of(const float* x, int rows = Rows) {
    if constexpr (kInWord == 1) return x;
    copy<Columns>(rows, From{x, Columns}, into());
    return data;
  }
};
template <int Rows, int Depth>
using LeftBuffer = WordBuffer<Rows, Depth, IntoLeft, words(Depth)>;
template <int Depth, int Columns>
using RightBuffer = WordBuffer<Depth, Columns, IntoRight, Columns>;

}  // namespace shmfast::SHMFAST_TARGET
