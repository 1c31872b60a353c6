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

// The part of the inverse that is still needed: block (i, j) is tile (i % size) * size + j % size.
// Room for `size` more tiles follows.
struct Ring {
  int size;
  double* tiles;
};

struct LinearKernels {
  // Factorises one block row. False if the matrix is not positive definite.
  bool (*eliminate)(const Skyline&, int row);
  // One block row of x = L^-1 x, and all of x = L'^-1 x.
  void (*forward)(const Skyline&, int row, double* x);
  void (*backward)(const Skyline&, double* x);
  // The inverse's diagonal.
  void (*invert)(const Skyline&, Ring, double* diagonal);
  // out[i * out_stride + f] is the dot product of x + starts[i] with filter f. The filters'
  // `length` is a multiple of kSide.
  void (*correlate)(const double* filters, int filter_count, int apart, int length, const double* x,
                    const int* starts, int count, double* out, int out_stride);
};

}  // namespace shmfast
