#include "diagnosis/baseline.h"

#include "diagnosis/sums.h"
#include "screening/quantiles.h"

namespace shmfast::diagnosis {
namespace {

constexpr double kSeconds = 10;      // a baseline is slower than this, and vibration quicker
constexpr double kNoticeable = 0.4;  // of the vibration's size
constexpr double kUnusual = 4;       // times what is usual
constexpr double kNoVibration = 1000;

}  // namespace

Baseline::Baseline(Samples& x, double rate, double unit) {
  const size_t length = std::max(std::rint(kSeconds * rate), 2.0);
  for (size_t first = 0; first < x.size(); first += length) {
    const double level = mean_of_measured(&x[first], std::min(length, x.size() - first));
    if (std::isnan(level)) continue;
    levels_.push_back(level);
    times_.push_back(std::min<double>(first + 0.5 * length, x.size()) - 0.5);
  }
  // Not the deviation, which the few blocks of an earthquake would set.
  std::vector<double> sorted = levels_, powers;
  const double spread = (quantile_of(sorted, 0.9) - quantile_of(sorted, 0.1)) / 2.5;
  remove_from(x);
  for (size_t first = 0; first < x.size(); first += length) {
    const size_t count = std::min(length, x.size() - first);
    const double* block = &x[first];
    const double sum = sum_of(count, [&](size_t i) { return zero_if_lost(block[i] * block[i]); });
    if (const double measured = count_measured(block, count)) powers.push_back(sum / measured);
  }
  spread_ = spread * unit, ratio_ = spread / std::max(std::sqrt(median_of(powers)), 1e-300);
}

bool Baseline::wanders() const { return ratio_ > kNoticeable; }

void Baseline::remove_from(Samples& x) const {
  ptrdiff_t row = 0;
  for (; row < times_[0]; ++row) x[row] -= levels_[0];
  for (size_t knot = 1; knot < times_.size(); ++knot) {
    const double level = levels_[knot - 1], time = times_[knot - 1];
    const double slope = (levels_[knot] - level) / (times_[knot] - time);
    for (const ptrdiff_t stop = std::ceil(times_[knot]); row < stop; ++row) {
      x[row] -= level + slope * (row - time);
    }
  }
  for (; row < ptrdiff_t(x.size()); ++row) x[row] -= levels_.back();
}

const char* Baseline::excuse(const std::vector<const Baseline*>& others,
                             double since_reference) const {
  if (ratio_ > kNoVibration) return nullptr;
  if (!std::isnan(since_reference)) {
    return since_reference < kUnusual ? "as it does in the reference" : nullptr;
  }
  if (others.empty()) return "and there is no like channel to compare it with";
  std::vector<double> spreads, ratios;
  for (const Baseline* other : others) {
    spreads.push_back(other->spread_), ratios.push_back(other->ratio_);
  }
  // A weak channel wanders more for its size, and one with another gain more in its unit.
  const size_t middle = (others.size() - 1) / 2;
  const double spread = ranked(spreads, middle), ratio = ranked(ratios, middle);
  const bool is_usual = spread_ < kUnusual * spread || ratio_ < kUnusual * ratio;
  return is_usual && ratio > kNoticeable / kUnusual ? "as the other channels' do" : nullptr;
}

}  // namespace shmfast::diagnosis
