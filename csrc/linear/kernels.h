// The arithmetic of the linear method's solve, which each instruction set provides.
#pragma once

#include <cstddef>

namespace shmfast {

// Matrices are cut into square tiles, each stored column after column. A block is kSide rows or
// columns. The size is the same on every CPU, so that all eliminate in the same order.
constexpr int kSide = 8, kTile = kSide * kSide;

// The lower half of a symmetric matrix, and then its Cholesky factor L. Block row i holds the tiles
// from column first[i] to the diagonal, side by side, and `first` never falls. On the diagonal, L
// keeps reciprocals.
struct Skyline {
  int blocks;
  const int* first;
  const ptrdiff_t* origin;  // tile (i, j) is number origin[i] + j
  double* tiles;
};

// The block columns that a step works through.
struct Columns {
  int begin, end;
};

// The part of the inverse that is still needed: block (i, j) is tile (i % size) * size + j % size.
// Room for `size` more tiles follows.
struct Ring {
  int size;
  double* tiles;
};

struct LinearKernels {
  // Eliminates the columns from one block row. False if the matrix is not positive definite.
  bool (*eliminate)(const Skyline&, int row, Columns);
  // Those columns' share of x = L^-1 x, and of x = L'^-1 x.
  void (*forward)(const Skyline&, Columns, double* x);
  void (*backward)(const Skyline&, Columns, double* x);
  // Those columns of the inverse's diagonal. The ring has the later columns, and receives these.
  void (*invert)(const Skyline&, Columns, Ring, double* diagonal);
  // out[i * out_stride + f] is the dot product of x + starts[i] with filter f. The filters lie
  // `length` apart, which is a multiple of kSide.
  void (*correlate)(const double* filters, int filter_count, int length, const double* x,
                    const int* starts, int count, double* out, int out_stride);
};

}  // namespace shmfast
