#include "check/learning.h"

#include <cmath>
#include <numeric>

#include "check/predictor.h"
#include "isa.h"
#include "runtime/flush_denormals.h"

namespace shmfast::check {

AllBins all_bins_of(Rows rows, int step) {
  constexpr int kBands = kHalfSegment / kBins;
  static const auto waves = [] {
    int bins[kHalfSegment];
    std::iota(bins, bins + kHalfSegment, 0);
    return std::array<Waves, kBands>{waves_of(bins), waves_of(bins + kBins)};
  }();
  const Kernels& kernels = chosen_isa().repair->check;
  const int n = rows.channels;

  // The scales are not known yet, so each range is put near the top of what float32 can square.
  ForChannels<double> low, high, factors;
  low.fill(HUGE_VAL), high.fill(-HUGE_VAL);
  for (size_t row = 0; row < rows.count; ++row) {
    const double* x = rows[row];
    for (int c = 0; c < n; ++c) low[c] = std::min(low[c], x[c]), high[c] = std::max(high[c], x[c]);
  }
  ForChannels<double> sizes;
  for (int c = 0; c < n; ++c) {
    sizes[c] = high[c] > low[c] ? std::clamp(1e-12 * (high[c] - low[c]), 1e-300, 1e300) : 1;
    factors[c] = 1 / sizes[c];
  }
  ScaledRows scaled(n, (rows.count + step - 1) / step);
  scaled.assign(kernels, rows, step, factors.data());
  Segments segments;
  {
    const FlushDenormals flushed;
    segments.assign(kernels, waves.data(), kBands, scaled.columns);
  }

  AllBins result{segments.count, {}, Coverage(kernels, scaled.columns, only(n) - 1)};
  result.spectra.resize(kHalfSegment * segments.count * n);
  std::complex<double>* to = result.spectra.data();
  for (int bin = 0; bin < kHalfSegment; ++bin) {
    const Spectrum* from = &segments.spectra[bin / kBins * batched(segments.count) * n];
    for (int s = 0; s < segments.count; ++s) {
      for (int c = 0; c < n; ++c)
        *to++ = sizes[c] * std::complex<double>(bin_of(*from++, bin % kBins));
    }
  }
  return result;
}

RowQueue block_means(const Signal& signal, int length) {
  const Kernels& kernels = chosen_isa().repair->check;
  const int n = signal.channels();
  std::vector<double> rows(std::min<size_t>(length, signal.rows()) * n), one(n + kBins);
  RowQueue means(n);
  for (size_t top = 0; top < signal.rows(); top += length) {
    const int count = std::min<size_t>(length, signal.rows() - top);
    signal.read(top, count, rows.data());
    kernels.block_means(rows.data(), count, n, length, one.data());
    means.append(one.data(), 1);
  }
  return means;
}

}  // namespace shmfast::check
