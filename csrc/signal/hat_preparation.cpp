#include "signal/hat_preparation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "networks/sizes.h"

namespace shmfast {
namespace {

constexpr double kPreparedRate = 10;
// The low-pass is a Kaiser-windowed sinc, reaching kReach prepared samples to each side.
constexpr int kReach = 10;
constexpr double kKaiserBeta = 5;
// Linear interpolation between this many points a sample is exact to about 1e-6.
constexpr int kResolution = 512;

double bessel_i0(double x) {
  double term = 1, sum = 1;
  for (int k = 1; k < 20; ++k) sum += term *= x * x / (4.0 * k * k);
  return sum;
}

// The filter's response at `distance` prepared samples from its centre.
double low_pass(double distance) {
  static const std::vector<double> table = [] {
    std::vector<double> values(kReach * kResolution + 1);
    for (size_t i = 0; i < values.size(); ++i) {
      const double x = static_cast<double>(i) / kResolution;
      const double window = bessel_i0(kKaiserBeta * std::sqrt(1 - x * x / (kReach * kReach)));
      values[i] = window * (i ? std::sin(M_PI * x) / (M_PI * x) : 1);
    }
    return values;
  }();
  const double position = std::abs(distance) * kResolution;
  const size_t below = position;
  if (below + 1 >= table.size()) return 0;
  return table[below] + (position - below) * (table[below + 1] - table[below]);
}

// The samples less their mean, with zeros where they are lost and for `margin` samples each side.
std::vector<double> centred(const double* samples, size_t count, size_t margin) {
  std::vector<double> result(count + 2 * margin);
  const auto finite = [](double value) { return std::isfinite(value); };
  const double* first = std::find_if(samples, samples + count, finite);
  // Summing from the first sample makes a constant channel exactly zero.
  double sum = 0, measured = 0;
  for (const double* sample = first; sample < samples + count; ++sample) {
    if (finite(*sample)) sum += *sample - *first, ++measured;
  }
  for (size_t i = 0; i < count; ++i) {
    if (finite(samples[i])) result[margin + i] = samples[i] - *first - sum / measured;
  }
  return result;
}

}  // namespace

size_t prepared_length(size_t count, double rate) {
  if (!(rate >= kPreparedRate && rate <= 1e6)) {
    throw std::invalid_argument("HAT needs a sample rate from 10 Hz to 1 MHz");
  }
  return static_cast<size_t>(std::ceil(count * kPreparedRate / rate)) / kSegment * kSegment;
}

void prepare_for_hat(const double* samples, size_t count, double rate, float* prepared) {
  std::vector<double> filtered(prepared_length(count, rate));
  if (filtered.empty()) return;
  const double step = rate / kPreparedRate;
  const size_t reach = std::ceil(kReach * step);
  const std::vector<double> padded = centred(samples, count, reach + 1);

  std::vector<double> taps(2 * reach + 1);
  double taps_phase = -1;  // at a multiple of 10 Hz the phase never changes
  for (size_t i = 0; i < filtered.size(); ++i) {
    const size_t centre = i * step;
    if (const double phase = i * step - centre; phase != taps_phase) {
      for (size_t k = 0; k < taps.size(); ++k) taps[k] = low_pass((k - phase - reach) / step);
      taps_phase = phase;
    }
    filtered[i] = std::transform_reduce(taps.begin(), taps.end(), &padded[centre + 1], 0.0);
  }

  const double mean = std::reduce(filtered.begin(), filtered.end()) / filtered.size();
  double squares = 0;
  for (double value : filtered) squares += (value - mean) * (value - mean);
  const double factor = squares > 0 ? std::sqrt(filtered.size() / squares) : 0;
  for (size_t i = 0; i < filtered.size(); ++i) {
    prepared[i] = static_cast<float>((filtered[i] - mean) * factor);
  }
}

}  // namespace shmfast
