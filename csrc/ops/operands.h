// Where a matmul finds its two operands. Strides and steps count words.
#pragma once

#include "simd/words.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kPanel = kPanelVectors * kLanes;

// The operand whose words are broadcast: (row, k) is data[row * row_stride + k * step].
struct Left {
  const float* data;
  ptrdiff_t row_stride;
  ptrdiff_t step = 1;
};

// The operand that is read as vectors, a panel of columns at a time.
struct Right {
  const float* data;
  ptrdiff_t step;           // from one k to the next
  ptrdiff_t column_stride;  // the panel that starts at a column starts this many words times it
};

SHMFAST_INLINE Right row_major(const float* data, ptrdiff_t pitch) { return {data, pitch, 1}; }

// Weights as WeightStore::operand lays them out: in contiguous panels, or as (outputs, inputs).
SHMFAST_INLINE Right packed(const float* data, int depth, int panel = kPanel) {
  return {data, panel, words(depth)};
}
SHMFAST_INLINE Left transposed(const float* data, int depth) { return {data, words(depth)}; }

// Activations of up to Rows x Columns as an operand. In float32 they are read where they lie. In
// bfloat16 they are rounded into this object, and each row is read up to whole vectors of words.
template <int Rows, int Columns>
class Operand {
 public:
#ifdef SHMFAST_BFLOAT16
  // x is (rows, depth).
  SHMFAST_INLINE Left left(const float* x, int rows, int depth, ptrdiff_t pitch) {
    constexpr int kPitch = kColumns / 2;
    for (int r = 0; r < rows; ++r, x += pitch) {
      for (int k = 0; k < depth; k += 2 * kLanes) {
        store(words_ + r * kPitch + k / 2, pair_along(load(x + k), load(x + k + kLanes)));
      }
    }
    return {words_, kPitch};
  }
  // x is (depth, columns), and depth is even.
  SHMFAST_INLINE Right right(const float* x, int depth, int columns, ptrdiff_t pitch) {
    for (int k = 0; k < depth; k += 2, x += 2 * pitch) {
      for (int c = 0; c < columns; c += kLanes) {
        store(words_ + k / 2 * kColumns + c, pair_across(load(x + c), load(x + pitch + c)));
      }
    }
    return row_major(words_, kColumns);
  }
#else
  SHMFAST_INLINE Left left(const float* x, int, int, ptrdiff_t pitch) { return {x, pitch}; }
  SHMFAST_INLINE Right right(const float* x, int, int, ptrdiff_t pitch) {
    return row_major(x, pitch);
  }
#endif

  // x is (depth, rows).
  SHMFAST_INLINE Left left_transposed(const float* x, int depth, int rows, ptrdiff_t pitch) {
    const Right by_depth = right(x, depth, rows, pitch);
    return {by_depth.data, 1, by_depth.step};
  }

#ifdef SHMFAST_BFLOAT16
 private:
  static constexpr int kColumns = round_up(Columns, 2 * kLanes);
  alignas(64) float words_[round_up(Rows, 2) * kColumns / 2];
#endif
};

}  // namespace shmfast::SHMFAST_TARGET
