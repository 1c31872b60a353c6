#include "signal/hat_preparation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "networks/sizes.h"
#include "signal/sum_of.h"

namespace shmfast {
namespace {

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
  const double mean = sum / measured;
  for (size_t i = 0; i < count; ++i) {
    if (finite(samples[i])) result[margin + i] = samples[i] - *first - mean;
  }
  return result;
}

}  // namespace

size_t prepared_length(size_t count, double rate) {
  if (!(rate >= kHatRate && rate <= 1e6)) {
    throw std::invalid_argument("HAT needs a sample rate from 10 Hz to 1 MHz");
  }
  return static_cast<size_t>(std::ceil(count * kHatRate / rate)) / kSegment * kSegment;
}

void prepare_for_hat(const double* samples, size_t count, double rate, float* prepared) {
  std::vector<double> filtered(prepared_length(count, rate));
  if (filtered.empty()) return;
  const double step = rate / kHatRate;
  const size_t reach = std::ceil(kReach * step);
  const std::vector<double> padded = centred(samples, count, reach + 1);

  // The taps for a few places between two samples, with straight lines between their results. At a
  // multiple of 10 Hz only the first are needed.
  const size_t length = 2 * reach + 1, phases = std::ceil(kResolution / step);
  std::vector<std::vector<double>> taps(phases + 1);
  const auto filter = [&](size_t centre, size_t phase) {
    std::vector<double>& own = taps[phase];
    while (own.size() < length) {
      own.push_back(low_pass((own.size() - double(phase) / phases - reach) / step));
    }
    const double *weights = own.data(), *x = &padded[centre + 1];
    return sum_of(length, [&](size_t k) { return weights[k] * x[k]; });
  };
  for (size_t i = 0; i < filtered.size(); ++i) {
    const size_t centre = i * step;
    const double place = (i * step - centre) * phases, rest = place - size_t(place);
    filtered[i] = filter(centre, place);
    if (rest > 0) filtered[i] += rest * (filter(centre, size_t(place) + 1) - filtered[i]);
  }

  const double mean = std::reduce(filtered.begin(), filtered.end()) / filtered.size();
  double squares = 0;
  for (double value : filtered) squares += (value - mean) * (value - mean);
  const double factor = squares > 0 ? std::sqrt(filtered.size() / squares) : 0;
  for (size_t i = 0; i < filtered.size(); ++i) {
    prepared[i] = static_cast<float>((filtered[i] - mean) * factor);
  }
}

std::vector<float> prepare_stretch(const double* samples, size_t count, double rate) {
  rate = std::max(rate, kHatRate);
  const double segment = kSegment / kHatRate * rate;  // in samples
  const double segments = std::min<double>(
      {count / segment * kClockSlack * kClockSlack, count / segment + 1, kMaxSegments});
  std::vector<double> mirrored;
  if (const size_t wanted = std::floor(segments) * segment; wanted > count) {
    mirrored.assign(samples, samples + count);
    while (mirrored.size() <= wanted) mirrored.push_back(samples[2 * count - 2 - mirrored.size()]);
    samples = mirrored.data(), count = mirrored.size();
  }
  std::vector<float> prepared(prepared_length(count, rate));
  prepare_for_hat(samples, count, rate, prepared.data());
  return prepared;
}

}  // namespace shmfast
