#include "fitting/cholesky.h"

#include <algorithm>

#include "isa.h"

namespace shmfast {
namespace {

// The inverse's rows are shared out among this many jobs, each with a block row to work in.
constexpr int kSpareRows = 8;

ptrdiff_t tiles_before(ptrdiff_t row) { return row * (row + 1) / 2; }

}  // namespace

Cholesky::Cholesky(const double* matrix, size_t side, const std::vector<int>& chosen,
                   const double* added)
    : kernels_(chosen_isa().repair->linear),
      size_(chosen.size()),
      blocks_((size_ + kSide - 1) / kSide),
      first_(blocks_ + 1),
      tiles_((tiles_before(blocks_) + kSpareRows * (blocks_ + 1)) * kTile * 2) {
  for (int row = 0; row <= blocks_; ++row) origin_.push_back(tiles_before(row));
  const Skyline skyline{blocks_, first_.data(), origin_.data(), tile(0, 0)};
  for (int row = 0; row < blocks_ && is_positive_; ++row) {
    double* own = tile(row, 0);
    const int top = row * kSide, count = std::min(kSide, size_ - top);
    if (count < kSide) std::fill_n(own, (row + 1) * kTile, 0);
    for (int r = 0; r < count; ++r) {
      const double* from = matrix + chosen[top + r] * side;
      for (int c = 0; c < top + count; ++c) own[c * kSide + r] = from[chosen[c]];
    }
    for (int r = 0; r < kSide; ++r) own[(top + r) * kSide + r] += r < count ? added[top + r] : 1;
    is_positive_ = kernels_.eliminate(skyline, row);
  }
}

double* Cholesky::tile(int row, int column) const {
  return reinterpret_cast<double*>(tiles_.data()) + (origin_[row] + column) * kTile;
}

double Cholesky::at(int row, int column) const {
  if (column > row) return 0;
  const double value = tile(row / kSide, 0)[column * kSide + row % kSide];
  return row == column ? 1 / value : value;
}

void Cholesky::diagonal(double* out) const {
  for (int i = 0; i < size_; ++i) out[i] = at(i, i);
}

void Cholesky::last_rows(int count, double* out) const {
  for (int row = size_ - count; row < size_; ++row) {
    for (int column = 0; column < size_; ++column) *out++ = at(row, column);
  }
}

// Eliminating a further block row turns it into itself times L'^-1, whatever becomes of its own
// diagonal. So a block row of the identity gives a block column of the inverse.
void Cholesky::inverse(double* out, Jobs& jobs) {
  jobs.for_each(kSpareRows, [&](size_t job, int) {
    std::vector<int> first = first_;
    std::vector<ptrdiff_t> origin = origin_;
    origin[blocks_] += job * (blocks_ + 1);
    double* own = tile(0, 0) + origin[blocks_] * kTile;
    for (int block = job; block < blocks_; block += kSpareRows) {
      const int left = block * kSide, count = std::min(kSide, size_ - left);
      std::fill_n(own, (blocks_ + 1) * kTile, 0);
      for (int c = 0; c < kSide; ++c) own[(left + c) * kSide + c] = 1;
      first[blocks_] = block;
      kernels_.eliminate({blocks_ + 1, first.data(), origin.data(), tile(0, 0)}, blocks_);
      for (size_t row = 0; row < size_t(size_); ++row) {
        std::copy_n(own + row * kSide, count, out + row * size_ + left);
      }
    }
  });
}

}  // namespace shmfast
