#include "diagnosis/noise.h"

#include "diagnosis/spectra.h"
#include "diagnosis/sums.h"
#include "screening/quantiles.h"

namespace shmfast::diagnosis {
namespace {

// A block's highest bin over its median: noise stays below the first, and modes exceed the second.
constexpr double kFlat = 2.5, kPeaked = 6;
constexpr double kLeastBlocks = 2, kLeastShare = 0.1;

double median_at(const std::vector<double>& values, const std::vector<size_t>& places) {
  std::vector<double> chosen;
  for (const size_t place : places) chosen.push_back(values[place]);
  return median_of(chosen);
}

}  // namespace

Minutes::Minutes(const Samples& x, double rate) : samples_(x.size()) {
  const ShortSpectra spectra(x, rate);
  rows_ = spectra.block_rows;
  for (size_t block = 0; block < spectra.whole_blocks; ++block) {
    // Without the baseline's bins and the anti-alias filter's slope.
    const double* all = &spectra.power[block * spectra.bins];
    std::vector<double> bins(all + 2, all + spectra.bins * 4 / 5);
    for (double& power : bins) power += 1e-300;
    power_.push_back(mean_of_measured(bins.data(), bins.size()));
    floor_.push_back(ranked(bins, bins.size() / 5));
    const double highest = *std::max_element(bins.begin(), bins.end());
    const bool is_lost = 2 * count_measured(&x[block * rows_], rows_) < rows_;
    peaks_.push_back(is_lost ? NAN : highest / ranked(bins, bins.size() / 2));
  }
}

Finding Minutes::partly_noise(const std::vector<const Minutes*>& others, double rate) const {
  const size_t count = peaks_.size();
  std::vector<size_t> modal, run, plain;  // the last is the longest run without modes
  size_t runs = 0;
  for (size_t block = 0; block < count; ++block) {
    if (peaks_[block] > kPeaked) modal.push_back(block);
    peaks_[block] <= kPeaked ? run.push_back(block) : run.clear();
    runs += run.size() == 1;
    if (run.size() > plain.size()) plain = run;
  }
  const double least = std::max(kLeastBlocks, kLeastShare * count);
  const auto is_flat = [&](size_t block) { return peaks_[block] < kFlat; };
  const double flat = std::count_if(plain.begin(), plain.end(), is_flat);
  if (modal.size() < least || flat < std::max(least, 0.7 * plain.size())) return {};

  const auto drop = [&](const Minutes& channel) {
    return median_at(channel.power_, modal) / median_at(channel.power_, plain);
  };
  bool is_alone = drop(*this) > 100 && modal.size() > 0.4 * count && runs <= 2;
  if (!others.empty()) {
    std::vector<double> drops;
    for (const Minutes* other : others) drops.push_back(drop(*other));
    const double theirs = std::max(median_of(drops), 1.0);
    is_alone = theirs < 4 && drop(*this) > 8 * theirs;
  }
  const bool is_louder = median_at(floor_, plain) > 2 * median_at(floor_, modal);
  if (!is_louder && !is_alone) return {};
  const size_t first = plain.front() * rows_;
  const size_t stop = plain.back() + 1 == count ? samples_ : (plain.back() + 1) * rows_;
  Flags marks(samples_);
  std::fill(marks.begin() + first, marks.begin() + stop, 1);
  return {kMinor, "only noise for " + duration((stop - first) / rate), std::move(marks)};
}

}  // namespace shmfast::diagnosis
