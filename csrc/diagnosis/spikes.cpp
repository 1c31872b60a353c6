#include "diagnosis/spikes.h"

#include <complex>

#include "diagnosis/sums.h"
#include "screening/quantiles.h"

namespace shmfast::diagnosis {
namespace {

// In spreads of the vibration. What has passed the anti-alias filter may be a real knock.
constexpr double kRepeated = 11, kSharp = 15, kSmooth = 50;
constexpr int kWidest = 8;   // samples
constexpr int kAround = 32;  // samples on each side of a spike
constexpr int kSpan = 2 * kAround + 1;
constexpr size_t kMostPeaks = 1024;

// A place up to count - 1 beyond either end, mirrored there.
size_t mirrored(ptrdiff_t place, size_t count) {
  const ptrdiff_t last = count - 1;
  return last - std::abs(last - std::abs(place));
}

// The highest samples that stand out, and the spread of the vibration.
std::vector<size_t> peaks_of(const double* x, size_t count, double rate, double leniency,
                             double& spread) {
  const size_t length = std::min<double>(2 * std::max<double>(kAround, std::rint(rate)), count);
  std::vector<double> means, variances, tail;
  for (size_t first = 0; first < count; first += length) {
    const double* block = x + first;
    if (first + length > count) {
      for (size_t i = first; i < first + length; ++i) tail.push_back(x[mirrored(i, count)]);
      block = tail.data();
    }
    const double mean = means.emplace_back(mean_of_measured(block, length));
    const auto square = [&](size_t i) { return (block[i] - mean) * (block[i] - mean); };
    variances.push_back(sum_of(length, square) / length);
  }
  // The median is the level between bursts, and the mean keeps a spike large beside them.
  const double mean = mean_of_measured(variances.data(), variances.size());
  spread = leniency * std::sqrt(std::max(median_of(variances), mean / 9));

  const auto height = [&](size_t i) { return std::abs(x[i] - means[i / length]); };
  const double least = 0.6 * kRepeated * spread;
  std::vector<size_t> peaks;
  for (size_t block = 0, i = 0; i < count; ++block) {
    for (const size_t stop = std::min(i + length, count); i < stop; ++i) {
      if (std::abs(x[i] - means[block]) > least) peaks.push_back(i);
    }
  }
  if (peaks.size() > kMostPeaks) {
    std::nth_element(peaks.begin(), peaks.begin() + kMostPeaks, peaks.end(),
                     [&](size_t a, size_t b) { return height(a) > height(b); });
    peaks.resize(kMostPeaks);
  }
  return peaks;
}

// A peak and its surroundings, less their median.
struct Peak {
  Peak(const double* x, size_t count, size_t place) {
    for (int i = 0; i < kSpan; ++i) around[i] = x[mirrored(place + i - kAround, count)];
    std::vector<double> sorted(around, around + kSpan);
    const double middle = ranked(sorted, kAround);
    for (int i = 0; i < kSpan; ++i) sorted[i] = std::abs(around[i] -= middle);
    height = sorted[kAround], usual = ranked(sorted, kAround);
    const double large = std::max(height / 4, std::min(height / 2, 5 * usual));
    while (first > 0 && std::abs(around[first - 1]) > large) --first;
    while (stop < kSpan && std::abs(around[stop]) > large) ++stop;
  }

  bool is_spike() const { return stop - first <= kWidest && height > 9 * usual; }

  // A structure rings after a knock.
  bool is_alone() const {
    for (int i = 0; i < kSpan; ++i) {
      if ((i < first || i >= stop) && height <= 3 * std::abs(around[i])) return false;
    }
    int turns = 0;
    for (int i = kAround, last = kAround; i < kSpan; ++i) {
      if (std::abs(around[i]) <= std::max(height / 16, 8 * usual)) continue;
      turns += (around[i] > 0) != (around[last] > 0), last = i;
    }
    return turns < 2;
  }

  // An anti-alias filter leaves nothing near half the sample rate.
  bool is_sharp() const {
    for (int frequency = kAround; frequency > kAround - 3; --frequency) {
      std::complex<double> sum;
      for (int i = 0; i < kSpan; ++i) {
        const double window = 0.5 - 0.5 * std::cos(M_PI * i / kAround);
        sum += std::polar(1.0, 2 * M_PI * frequency * i / kSpan) * (around[i] * window);
      }
      if (std::abs(sum) > 0.1 * height) return true;
    }
    return false;
  }

  double around[kSpan], height, usual;
  int first = kAround, stop = kAround + 1;  // of the large samples that join it
};

}  // namespace

std::vector<size_t> spikes(const double* x, size_t count, double rate, double leniency) {
  if (count < kSpan) return {};
  double spread;
  std::vector<size_t> found;
  size_t earliest = count, latest = 0;  // of the likely ones
  bool is_certain = false;
  for (const size_t place : peaks_of(x, count, rate, leniency, spread)) {
    const Peak peak(x, count, place);
    if (!peak.is_spike()) continue;
    for (int i = peak.first; i < peak.stop; ++i)
      found.push_back(mirrored(place + i - kAround, count));
    if (is_certain || peak.height <= kRepeated * spread || !peak.is_alone()) continue;
    const bool is_sharp = peak.is_sharp();
    if (is_sharp) earliest = std::min(earliest, place), latest = std::max(latest, place);
    is_certain =
        peak.height > spread * (is_sharp ? kSharp : kSmooth) || latest > earliest + kAround;
  }
  if (!is_certain) return {};
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace shmfast::diagnosis
