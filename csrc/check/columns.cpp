#include "check/columns.h"

#include <cmath>

namespace shmfast::check {
namespace {

// The median of three samples from all over the rows, so that no spike is taken for it.
double level_of(Rows rows, int channel, double otherwise) {
  constexpr int kPlaces = 17, kLeap = 7;
  double found[3];
  int count = 0;
  for (int i = 0; i < kPlaces && count < 3; ++i) {
    const double value = rows[(rows.count - 1) * (i * kLeap % kPlaces) / (kPlaces - 1)][channel];
    if (std::isfinite(value)) found[count++] = value;
  }
  if (count < 3) return count ? found[0] : otherwise;
  return std::max(std::min(found[0], found[1]), std::min(std::max(found[0], found[1]), found[2]));
}

}  // namespace

void ScaledRows::assign(const Kernels& kernels, Rows from, int step, const double* factors) {
  const int n = from.channels;
  rows = from.count, columns.rows = (rows + step - 1) / step, has_loss = false;
  if (!rows) return;
  for (int c = 0; c < n; ++c) levels[c] = level_of(from, c, levels[c]);
  if (step == 1) {
    has_loss =
        kernels.to_columns(from.data, rows, n, levels.data(), factors, columns[0], columns.stride);
    return;
  }
  constexpr int kAtOnce = 64;
  means_.resize(size_t{kAtOnce} * n + kBins);
  for (int top = 0; top < columns.rows; top += kAtOnce) {
    const int first = top * step, count = std::min<int>(kAtOnce * step, rows - first);
    has_loss |= kernels.block_means(from[first], count, n, step, means_.data());
    kernels.to_columns(means_.data(), std::min(kAtOnce, columns.rows - top), n, levels.data(),
                       factors, columns[0] + top, columns.stride);
  }
}

}  // namespace shmfast::check
