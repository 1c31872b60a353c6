#include "linear/baseline.h"

#include <cmath>

namespace shmfast {
namespace {

// The price of a change between knots, as a share of the samples between them.
constexpr double kStiffness = 1.0 / 16;
// Of a level that gives way to any measured sample.
constexpr double kLeastWeight = 1e-9;

}  // namespace

template <class Kernel>
void Knots::with_lines(Kernel kernel, size_t first, Rows rows, const double* factors,
                       double* out) const {
  double starts[kMostChannels], slopes[kMostChannels];
  for (size_t done = 0, count; done < rows.count; done += count) {
    const size_t knot = (first + done) / spacing_ - first_, past = (first + done) % spacing_;
    for (int c = 0; c < rows.channels; ++c) {
      slopes[c] = (values_[knot + 1][c] - values_[knot][c]) * (1.0 / spacing_);
      starts[c] = values_[knot][c] + past * slopes[c];
    }
    count = std::min(spacing_ - past, rows.count - done);
    kernel(rows[done], count, rows.channels, starts, slopes, factors, out + done * rows.channels);
  }
}

void Knots::subtract(size_t first, Rows rows, double* out) const {
  const std::vector<double> ones(rows.channels, 1);
  with_lines(signal_kernels().subtract_lines, first, rows, ones.data(), out);
}

void Knots::fill_around(size_t first, Rows vibration, const double* scales, double* out) const {
  with_lines(signal_kernels().fill_around_lines, first, vibration, scales, out);
}

std::vector<double> Knots::least_sizes() const {
  std::vector<double> sizes(values_.channels()), steps(values_.count() - 1);
  for (size_t c = 0; c < sizes.size() && !steps.empty(); ++c) {
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i] = std::fmin(std::abs(values_[i + 1][c] - values_[i][c]), HUGE_VAL);
    }
    const auto middle = steps.begin() + (steps.size() - 1) / 2;
    std::nth_element(steps.begin(), middle, steps.end());
    sizes[c] = 0.1 * *middle;
  }
  return sizes;
}

Baseline::Baseline(std::vector<double> offsets, int spacing)
    : origins_(std::move(offsets)),
      spacing_(spacing),
      levels_(origins_.size()),
      weights_(origins_.size(), kLeastWeight),
      bases_(origins_.size()),
      shares_(origins_.size()) {}

void Baseline::add(Rows rows) { add(sums(rows)); }

std::vector<double> Baseline::sums(Rows rows) const {
  const SignalKernels& kernels = signal_kernels();
  std::vector<double> sums(blocks_in(rows.count, spacing_) * 5 * rows.channels);
  for (size_t top = 0; top < rows.count; top += spacing_) {
    kernels.moments(rows[top], std::min<size_t>(spacing_, rows.count - top), rows.channels,
                    origins_.data(), &sums[top / spacing_ * 5 * rows.channels]);
  }
  return sums;
}

// One step in the elimination of each channel's tridiagonal system.
void Baseline::add(const std::vector<double>& all) {
  const size_t channels = origins_.size();
  const double price = kStiffness * spacing_, step = 1.0 / spacing_;
  for (const double* sums = all.data(); sums != all.data() + all.size(); sums += 5 * channels) {
    double *base = bases_.extend(1), *share = shares_.extend(1);
    for (size_t c = 0; c < channels; ++c) {
      // A sample lies the share p of the way to the next knot.
      const double count = sums[c], p = sums[channels + c] * step, level = levels_[c];
      const double later = sums[2 * channels + c] * step * step, both = p - later;
      const double earlier = weights_[c] + count - p - both, inverse = 1 / (earlier + price);
      const double to_later = sums[4 * channels + c] * step - level * p;
      const double to_earlier = sums[3 * channels + c] - level * count - to_later;
      share[c] = (price - both) * inverse;
      base[c] = level * (1 - share[c]) + to_earlier * inverse;
      weights_[c] =
          std::max(later + (price * (earlier + 2 * both) - both * both) * inverse, kLeastWeight);
      levels_[c] += (to_later + share[c] * to_earlier) / weights_[c];
    }
  }
}

void Baseline::forget_before(size_t row) {
  const size_t count = row / spacing_ - first_;
  bases_.drop(count), shares_.drop(count), first_ += count;
}

void Baseline::write_belief(double* belief) const {
  std::copy(weights_.begin(), weights_.end(), std::copy(levels_.begin(), levels_.end(), belief));
}

Knots Baseline::knots(const double* later) && {
  const size_t channels = origins_.size();
  for (size_t c = 0; later && c < channels; ++c) {
    levels_[c] +=
        (later[c] - levels_[c]) * later[channels + c] / (weights_[c] + later[channels + c]);
  }
  double* last = bases_.extend(1);
  for (size_t c = 0; c < channels; ++c) last[c] = origins_[c] + levels_[c];
  for (size_t i = shares_.count(); i--;) {
    for (size_t c = 0; c < channels; ++c) {
      levels_[c] = bases_[i][c] + shares_[i][c] * levels_[c];
      bases_[i][c] = origins_[c] + levels_[c];
    }
  }
  return {std::move(bases_), first_, spacing_};
}

}  // namespace shmfast
