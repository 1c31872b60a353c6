#include "check/group.h"

#include "check/segments.h"
#include "isa.h"

namespace shmfast::check {

Group::Group(int first, std::vector<double> own_scales, const std::vector<int>& bins,
             const float* packed)
    : first(first),
      channels(own_scales.size()),
      scales(std::move(own_scales)),
      bins(bins),
      kernels(chosen_isa().repair->check),
      waves(waves_of(bins.data())),
      matrix(channels * channels),
      overall(channels * channels) {
  const int n = channels;
  for (int i = 0; i < n; ++i) {
    if (scales[i] > 0) varying |= only(i);
    for (int j = 0; j < n; ++j) {
      // The real part is symmetric and the imaginary part antisymmetric, so their sum holds both.
      for (int bin = 0; bin <= kBins; ++bin) {
        const float one = packed[(bin * n + i) * n + j] / 2;
        const float other = packed[(bin * n + j) * n + i] / 2;
        if (bin < kBins) set_bin(matrix[i * n + j], bin, {one + other, one - other});
        if (bin == kBins) overall[i * n + j] = one + other;
      }
    }
  }
  whole.emplace(kernels, n, matrix);
}

}  // namespace shmfast::check
