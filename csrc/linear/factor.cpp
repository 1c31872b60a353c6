#include "linear/factor.h"

#include <algorithm>
#include <stdexcept>

namespace shmfast {
namespace {

// A weak pull towards the baseline, so that no fill runs away even if the model is unstable.
constexpr double kPull = 1e-3;

}  // namespace

void Factor::factorise(const LinearKernels& kernels, const InverseCovariance& q,
                       const Pattern& pattern, double* x) {
  places_ = pattern.places;
  places_.resize(padded(places_.size()), InverseCovariance::kNoPlace);
  const int blocks = places_.size() / kSide, width = q.channels();
  first_.resize(blocks), origin_.resize(blocks);
  size_t tiles = 0;
  for (int i = 0, j = 0; i < blocks; ++i) {
    const int joined = (places_[i * kSide] / width - q.order()) * width;
    while (j < i && places_[j * kSide + kSide - 1] < joined) ++j;
    first_[i] = j, origin_[i] = ptrdiff_t(tiles) - j;
    tiles += i - j + 1;
  }
  if (tiles > capacity_) {
    capacity_ = 0;
    const size_t room = tiles + (x ? tiles / 4 : 0);  // the next window's loss may be heavier
    memory_.emplace(room * kTile * sizeof(double) / sizeof(float));
    capacity_ = room;
  }

  const Skyline matrix = skyline(blocks);
  for (int row = 0; row < blocks; ++row) {
    double* diagonal = matrix.tiles + (origin_[row] + row) * kTile;
    const int before = row - first_[row];
    q.gather(pattern.rows, &places_[first_[row] * kSide], (before + 1) * kSide,
             diagonal - before * kTile);
    for (int i = 0; i < kSide; ++i) diagonal[i * kSide + i] += kPull;
    if (!kernels.eliminate(matrix, row)) {
      throw std::invalid_argument("the linear model is too ill-conditioned to fill these samples");
    }
    if (x) kernels.forward(matrix, row, x);
  }
}

Skyline Factor::skyline(size_t blocks) const {
  return {int(blocks), first_.data(), origin_.data(),
          memory_ ? reinterpret_cast<double*>(memory_->data()) : nullptr};
}

void Factor::forward(const LinearKernels& kernels, size_t count, double* x) const {
  const Skyline matrix = skyline(padded(count) / kSide);
  for (int row = 0; row < matrix.blocks; ++row) kernels.forward(matrix, row, x);
}

void Factor::backward(const LinearKernels& kernels, size_t count, double* x) const {
  std::fill(x + count, x + padded(count), 0);
  kernels.backward(skyline(padded(count) / kSide), x);
}

std::vector<double> Factor::variances(const LinearKernels& kernels) const {
  int widest = 0;
  for (int i = 0; i < int(first_.size()); ++i) widest = std::max(widest, i - first_[i] + 1);
  std::vector<double> ring(size_t(widest) * (widest + 1) * kTile), diagonal(places_.size());
  kernels.invert(skyline(first_.size()), {widest, ring.data()}, diagonal.data());
  return diagonal;
}

}  // namespace shmfast
