#include "linear/factor.h"

#include <algorithm>
#include <cstdlib>

namespace shmfast {
namespace {

// A weak pull towards the baseline, so that no fill runs away even if the model is unstable.
constexpr double kPull = 1e-3;

// For each block, the first that is joined to it. `rows` has each sample's, rising or falling.
std::vector<int> first_joined(const std::vector<int>& rows, int blocks, int order) {
  std::vector<int> first(blocks);
  for (int i = 0, j = 0; i < blocks; first[i++] = j) {
    while (j < i && std::abs(rows[i * kSide] - rows[j * kSide + kSide - 1]) > order) ++j;
  }
  return first;
}

double& entry(const Skyline& matrix, int i, int j) {
  return matrix.tiles[matrix.origin[i / kSide] * kTile + ptrdiff_t{j} * kSide + i % kSide];
}

double& entry(const Ring& ring, int i, int j) {
  const ptrdiff_t side = ring.size * kSide;
  return ring.tiles[(i / kSide % ring.size * side + j % side) * kSide + i % kSide];
}

}  // namespace

Factor::Factor(const InverseCovariance& q, Pattern pattern, Factor* spare)
    : pattern_(std::move(pattern)), blocks_((pattern_.places.size() + kSide - 1) / kSide) {
  auto& [rising, falling] = halves_;
  std::vector<int> rows(padded(), pattern_.places.back() / q.channels());
  for (size_t i = 0; i < pattern_.places.size(); ++i) rows[i] = pattern_.places[i] / q.channels();
  rising.places = pattern_.places;
  rising.places.resize(padded(), InverseCovariance::kNoPlace);
  rising.first = first_joined(rows, blocks_, q.order());
  rising.own = blocks_;

  std::vector<double> before(blocks_ + 1);  // the operations before each block
  for (int i = 0; i < blocks_; ++i) {
    before[i + 1] = before[i] + kSide * operations_for((i - rising.first[i]) * kSide);
  }
  operations_ = before.back();
  // The middle lies around the centre of the work, and ends where nothing is joined across it.
  const auto& first = rising.first;
  const int centre =
      std::lower_bound(before.begin(), before.end() - 2, operations_ / 2) - before.begin();
  const int begin = std::max(0, centre - (centre - first[centre]) * 2 / 3);
  const int end = std::lower_bound(first.begin() + begin, first.end(), begin) - first.begin();
  if (operations_ >= 2 * kOperationsForThread && begin > 0 && end < blocks_) {
    std::reverse(rows.begin(), rows.end());
    falling.places.assign(rising.places.rbegin(), rising.places.rend());
    falling.first = first_joined(rows, blocks_ - begin, q.order());
    falling.own = blocks_ - end;
    rising.first.resize(end);
    rising.own = begin;
  }

  size_t tiles = 0;
  for (Half& half : halves_) {
    for (int i = 0; i < int(half.first.size()); ++i) {
      half.origin.push_back(ptrdiff_t(tiles) - half.first[i]);
      tiles += i - half.first[i] + 1;
      widest_ = std::max(widest_, i - half.first[i] + 1);
    }
  }
  if (spare && spare->capacity_ >= tiles) {
    std::swap(memory_, spare->memory_), std::swap(capacity_, spare->capacity_);
  } else {
    if (spare) spare->memory_.reset(), spare->capacity_ = 0;
    capacity_ = tiles + tiles / 8;  // the next window's loss is seldom much heavier
    memory_.emplace(bytes() / sizeof(float));
  }
}

Skyline Factor::skyline(int half) const {
  const Half& part = halves_[half];
  return {int(part.first.size()), part.first.data(), part.origin.data(),
          reinterpret_cast<double*>(memory_->data())};
}

bool Factor::factorise_half(const LinearKernels& kernels, const InverseCovariance& q, int half) {
  const Skyline matrix = skyline(half);
  const int own = halves_[half].own;
  for (int row = 0; row < matrix.blocks; ++row) {
    const int top = row * kSide, left = matrix.first[row] * kSide;
    q.gather(pattern_.rows, &halves_[half].places[left], top + kSide - left,
             &entry(matrix, top, left));
    for (int i = top; i < top + kSide; ++i) entry(matrix, i, i) += kPull;
    if (half == 1 && row >= own) {  // half 0 has Q's own part of the middle
      std::fill_n(&entry(matrix, top, own * kSide), (row - own + 1) * kTile, 0);
    }
    if (!kernels.eliminate(matrix, row, {0, own})) return false;
  }
  return true;
}

bool Factor::factorise_middle(const LinearKernels& kernels) {
  const Skyline matrix = skyline(0), other = skyline(1);
  const Columns columns = middle(0);
  for (int row = columns.begin; row < columns.end; ++row) {
    for (int j = columns.begin * kSide; j < (row + 1) * kSide; ++j) {
      for (int i = std::max(j, row * kSide); i < (row + 1) * kSide; ++i) {
        entry(matrix, i, j) += entry(other, mirrored(j), mirrored(i));
      }
    }
    if (!kernels.eliminate(matrix, row, columns)) return false;
  }
  return true;
}

void Factor::forward_half(const LinearKernels& kernels, int half, const double* x,
                          double* work) const {
  double* values = work + half * padded();
  const Skyline matrix = skyline(half);
  const int own = halves_[half].own, count = pattern_.places.size();
  for (int i = 0; i < matrix.blocks * kSide; ++i) {
    const int from = half ? mirrored(i) : i;
    values[i] = from < count && (half == 0 || i < own * kSide) ? x[from] : 0;
  }
  kernels.forward(matrix, {0, own}, values);
}

void Factor::solve_middle(const LinearKernels& kernels, const double* noise, double* work) const {
  double* other = work + padded();
  const Columns columns = middle(0);
  const int begin = columns.begin * kSide, end = columns.end * kSide;
  for (int i = begin; i < end; ++i) work[i] += other[mirrored(i)];
  kernels.forward(skyline(0), columns, work);
  for (int i = 0; noise && i < int(pattern_.places.size()); ++i) {
    (i < end ? work[i] : other[mirrored(i)]) += noise[i];
  }
  kernels.backward(skyline(0), columns, work);
  for (int i = begin; i < end; ++i) other[mirrored(i)] = work[i];
}

void Factor::backward_half(const LinearKernels& kernels, int half, double* work, double* x) const {
  double* values = work + half * padded();
  kernels.backward(skyline(half), {0, halves_[half].own}, values);
  write_out(half, values, x);
}

Ring Factor::ring(int half, double* work) const {
  return {widest_, work + 2 * padded() + half * ring_doubles()};
}

void Factor::invert_middle(const LinearKernels& kernels, double* work) const {
  const Columns columns = middle(0);
  const Ring rising = ring(0, work), falling = ring(1, work);
  kernels.invert(skyline(0), columns, rising, work);
  for (int i = columns.begin * kSide; i < columns.end * kSide; i += kSide) {
    for (int j = columns.begin * kSide; j < columns.end * kSide; j += kSide) {
      const double* tile = &entry(rising, i, j);
      std::reverse_copy(tile, tile + kTile,
                        &entry(falling, mirrored(i + kSide - 1), mirrored(j + kSide - 1)));
    }
  }
}

void Factor::invert_half(const LinearKernels& kernels, int half, double* work,
                         double* diagonal) const {
  double* values = work + half * padded();
  kernels.invert(skyline(half), {0, halves_[half].own}, ring(half, work), values);
  write_out(half, values, diagonal);
}

void Factor::write_out(int half, const double* values, double* out) const {
  const int count = pattern_.places.size(), split = std::min(middle(0).end * kSide, count);
  if (half == 0) std::copy_n(values, split, out);
  for (int i = split; half == 1 && i < count; ++i) out[i] = values[mirrored(i)];
}

}  // namespace shmfast
