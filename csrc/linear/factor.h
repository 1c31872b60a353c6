// The Cholesky factor of Q's part for some lost samples.
#pragma once

#include <optional>
#include <vector>

#include "linear/inverse_covariance.h"
#include "runtime/buffer.h"

namespace shmfast {

// Lost samples that Q joins to no others, in a window of `rows` rows.
struct Pattern {
  int rows;
  std::vector<int> places;  // rising
};

class Factor {
 public:
  // Reuses the memory of the last pattern. With `x`, it also takes the first half of `solve`, while
  // the tiles are in the cache. Throws if the matrix is not positive definite.
  void factorise(const LinearKernels&, const InverseCovariance& q, const Pattern&, double* x);

  size_t bytes() const { return capacity_ * kTile * sizeof(double); }
  // How many values the vectors below have, for that many lost samples. The rest start as zeros.
  static size_t padded(size_t count) { return (count + kSide - 1) / kSide * kSide; }

  // x = L^-1 x, and x = L'^-1 x, for the first `count` lost samples alone.
  void forward(const LinearKernels&, size_t count, double* x) const;
  void backward(const LinearKernels&, size_t count, double* x) const;
  // The diagonal of the inverse.
  std::vector<double> variances(const LinearKernels&) const;

 private:
  Skyline skyline(size_t blocks) const;

  std::vector<int> places_, first_;
  std::vector<ptrdiff_t> origin_;
  size_t capacity_ = 0;  // in tiles
  std::optional<Buffer> memory_;
};

}  // namespace shmfast
