// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "linear/kernels.h"

#include "simd/doubles.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

constexpr int kVectors = kSide / kDoubleLanes;  // in a tile's column
// The columns of a tile whose sums fit in registers together.
constexpr int kAtOnce = smaller(kSide, (kAccumulators >= 16 ? 16 : 8) / kVectors);

double* tile_at(const Skyline& matrix, int row, int column) {
  return matrix.tiles + (matrix.origin[row] + column) * kTile;
}

// tile -= a b', where a and b are `count` tiles side by side.
SHMFAST_INLINE void subtract_product(const double* a, const double* b, int count, double* tile) {
  for (int left = 0; left < kSide; left += kAtOnce) {
    double* part = tile + left * kSide;
    Doubles sums[kAtOnce * kVectors];
    SHMFAST_UNROLL
    for (int i = 0; i < kAtOnce * kVectors; ++i) sums[i] = load(part + i * kDoubleLanes);
    for (ptrdiff_t k = 0; k < count * kTile; k += 2 * kSide) {
      SHMFAST_UNROLL
      for (int step = 0; step < 2 * kSide; step += kSide) {
        SHMFAST_UNROLL
        for (int i = 0; i < kAtOnce * kVectors; ++i) {
          sums[i] -=
              load(a + k + step + i % kVectors * kDoubleLanes) * b[k + step + left + i / kVectors];
        }
      }
    }
    SHMFAST_UNROLL
    for (int i = 0; i < kAtOnce * kVectors; ++i) store(part + i * kDoubleLanes, sums[i]);
  }
}

// tile = tile L'^-1 if Transposed, and else tile L^-1, for a diagonal tile L.
template <bool Transposed>
SHMFAST_INLINE void divide(const double* diagonal, double* tile) {
  for (int top = 0; top < kSide; top += kDoubleLanes) {
    Doubles done[kSide];
    SHMFAST_UNROLL
    for (int step = 0; step < kSide; ++step) {
      const int c = Transposed ? step : kSide - 1 - step;
      Doubles column = load(tile + c * kSide + top);
      SHMFAST_UNROLL
      for (int earlier = 0; earlier < step; ++earlier) {
        const int k = Transposed ? earlier : kSide - 1 - earlier;
        column -= done[k] * diagonal[Transposed ? k * kSide + c : c * kSide + k];
      }
      done[c] = column * diagonal[c * kSide + c];
      store(tile + c * kSide + top, done[c]);
    }
  }
}

bool factorise_diagonal(double* tile) {
  SHMFAST_UNROLL
  for (int c = 0; c < kSide; ++c) {
    double* column = tile + c * kSide;
    const double pivot = column[c];
    if (!(pivot > 0)) return false;
    // The next pivot waits for this division only, and not for the square root.
    const double reciprocal = 1 / pivot, scale = __builtin_sqrt(pivot) * reciprocal;
    SHMFAST_UNROLL
    for (int later = c + 1; later < kSide; ++later) {
      const double share = column[later] * reciprocal;
      SHMFAST_UNROLL
      for (int top = later - later % kDoubleLanes; top < kSide; top += kDoubleLanes) {
        double* to = tile + later * kSide + top;
        store(to, load(to) - load(column + top) * share);
      }
    }
    SHMFAST_UNROLL
    for (int top = 0; top < kSide; top += kDoubleLanes) {
      store(column + top, load(column + top) * scale);
    }
    column[c] = scale;
  }
  return true;
}

bool eliminate(const Skyline& matrix, int row) {
  const int first = matrix.first[row];
  const double* own = tile_at(matrix, row, first);
  for (int j = first; j <= row; ++j) {
    double* tile = tile_at(matrix, row, j);
    if (j > first) subtract_product(own, tile_at(matrix, j, first), j - first, tile);
    if (j < row) divide<true>(tile_at(matrix, j, j), tile);
  }
  return factorise_diagonal(tile_at(matrix, row, row));
}

void forward(const Skyline& matrix, int row, double* x) {
  constexpr int kChains = 4;  // of sums, which hide the latency of a multiply-add
  const double* column = tile_at(matrix, row, matrix.first[row]);
  Doubles sums[kVectors][kChains] = {};
  for (int k = matrix.first[row] * kSide; k < row * kSide; k += kChains) {
    SHMFAST_UNROLL
    for (int i = 0; i < kChains * kVectors; ++i, column += kDoubleLanes) {
      sums[i % kVectors][i / kVectors] += load(column) * x[k + i / kVectors];
    }
  }
  double* own = x + row * kSide;
  SHMFAST_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    double* to = own + v * kDoubleLanes;
    store(to, load(to) - ((sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3])));
  }
  const double* diagonal = tile_at(matrix, row, row);
  SHMFAST_UNROLL
  for (int r = 0; r < kSide; ++r) {
    double value = own[r];
    SHMFAST_UNROLL
    for (int c = 0; c < r; ++c) value -= diagonal[c * kSide + r] * own[c];
    own[r] = value * diagonal[r * kSide + r];
  }
}

void backward(const Skyline& matrix, double* x) {
  for (int row = matrix.blocks - 1; row >= 0; --row) {
    double* own = x + row * kSide;
    const double* column = tile_at(matrix, row, row);
    SHMFAST_UNROLL
    for (int c = kSide - 1; c >= 0; --c) {
      double value = own[c];
      SHMFAST_UNROLL
      for (int r = kSide - 1; r > c; --r) value -= column[c * kSide + r] * own[r];
      own[c] = value * column[c * kSide + c];
    }
    Doubles solved[kVectors];
    SHMFAST_UNROLL
    for (int v = 0; v < kVectors; ++v) solved[v] = load(own + v * kDoubleLanes);
    // From the right, so that memory is read in one direction throughout.
    for (int k = row * kSide - kDoubleLanes; k >= matrix.first[row] * kSide; k -= kDoubleLanes) {
      column -= kDoubleLanes * kSide;
      store(x + k, load(x + k) - sum_each_double([&](int c) SHMFAST_LAMBDA {
                     Doubles products = load(column + c * kSide) * solved[0];
                     SHMFAST_UNROLL
                     for (int v = 1; v < kVectors; ++v) {
                       products += load(column + c * kSide + v * kDoubleLanes) * solved[v];
                     }
                     return products;
                   }));
    }
  }
}

void transpose(const double* __restrict from, double* __restrict to) {
  for (int c = 0; c < kSide; ++c) {
    for (int r = 0; r < kSide; ++r) to[r * kSide + c] = from[c * kSide + r];
  }
}

// Takahashi's recurrence: Z L = L'^-1 gives each column of the inverse Z from the later ones, and
// needs Z only where L has tiles.
void invert(const Skyline& matrix, Ring ring, double* variances) {
  const auto inverse = [&](int i, int j) {
    return ring.tiles + (ptrdiff_t{i % ring.size} * ring.size + j % ring.size) * kTile;
  };
  double* below = ring.tiles + ptrdiff_t{ring.size} * ring.size * kTile;
  for (int j = matrix.blocks - 1; j >= 0; --j) {
    int count = 0;
    for (int i = j + 1; i < matrix.blocks && matrix.first[i] <= j; ++i) {
      transpose(tile_at(matrix, i, j), below + count++ * kTile);
    }
    const int unwrapped = smaller(count, ring.size - (j + 1) % ring.size);
    const double* diagonal = tile_at(matrix, j, j);
    for (int i = j + count; i >= j; --i) {
      double* tile = inverse(i, j);
      std::memset(tile, 0, kTile * sizeof(double));
      if (i == j) {
        for (int c = 0; c < kSide; ++c) tile[c * kSide + c] = 1;
        divide<true>(diagonal, tile);
      }
      subtract_product(inverse(i, j + 1), below, unwrapped, tile);
      subtract_product(inverse(i, 0), below + unwrapped * kTile, count - unwrapped, tile);
      divide<false>(diagonal, tile);
      if (i > j) transpose(tile, inverse(j, i));
    }
    double* own = inverse(j, j);
    for (int c = 0; c < kSide; ++c) {
      variances[j * kSide + c] = own[c * kSide + c];
      // Rounding leaves the tile not quite symmetric, which would grow from each tile to the next.
      for (int r = 0; r < c; ++r) {
        own[r * kSide + c] = own[c * kSide + r] = (own[r * kSide + c] + own[c * kSide + r]) / 2;
      }
    }
  }
}

template <int Filters>
void correlate_with(const double* filters, ptrdiff_t apart, int length, const double* x,
                    const int* starts, int count, double* out, ptrdiff_t out_stride) {
  constexpr int kPlaces = 6;
  for (int first = 0; first < count; first += kPlaces) {
    const double* from[kPlaces];
    SHMFAST_UNROLL
    for (int i = 0; i < kPlaces; ++i) from[i] = x + starts[smaller(first + i, count - 1)];
    Doubles sums[kPlaces * Filters] = {};
    for (ptrdiff_t k = 0; k < length; k += kDoubleLanes) {
      SHMFAST_UNROLL
      for (int i = 0; i < kPlaces * Filters; ++i) {
        sums[i] += load(from[i / Filters] + k) * load(filters + i % Filters * apart + k);
      }
    }
    SHMFAST_UNROLL
    for (int i = 0; i < kPlaces * Filters; ++i) {
      const int place = first + i / Filters;
      if (place < count) out[place * out_stride + i % Filters] = sum_doubles(sums[i]);
    }
  }
}

void correlate(const double* filters, int filter_count, int apart, int length, const double* x,
               const int* starts, int count, double* out, int out_stride) {
  for (int f = 0; f < filter_count; f += 2) {
    const auto some = f + 1 < filter_count ? correlate_with<2> : correlate_with<1>;
    some(filters + ptrdiff_t{f} * apart, apart, length, x, starts, count, out + f, out_stride);
  }
}

}  // namespace

extern const LinearKernels linear_kernels{eliminate, forward, backward, invert, correlate};

}  // namespace shmfast::SHMFAST_TARGET
