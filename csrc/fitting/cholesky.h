// The Cholesky factor L of a dense matrix, on the solver's kernels.
//
// NumPy's takes three times as long and has no triangular inverse, and SciPy is slow to import.
#pragma once

#include <vector>

#include "linear/kernels.h"
#include "runtime/buffer.h"
#include "runtime/jobs.h"

namespace shmfast {

class Cholesky {
 public:
  // Of the rows and columns `chosen` of a symmetric matrix, with `added` on their diagonal.
  Cholesky(const double* matrix, size_t side, const std::vector<int>& chosen, const double* added);

  // If it is not, the rest means nothing.
  bool is_positive() const { return is_positive_; }
  int size() const { return size_; }

  void diagonal(double* out) const;
  void last_rows(int count, double* out) const;  // (count, size)
  void inverse(double* out, Jobs& jobs);         // (size, size)

 private:
  double at(int row, int column) const;
  double* tile(int row, int column) const;

  const LinearKernels& kernels_;
  int size_, blocks_;
  std::vector<int> first_;
  std::vector<ptrdiff_t> origin_;
  Buffer tiles_;
  bool is_positive_ = true;
};

}  // namespace shmfast
