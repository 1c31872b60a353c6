#include "linear/outliers.h"

#include <cmath>
#include <functional>

#include "signal/kernels.h"

namespace shmfast {
namespace {

constexpr size_t kBlock = 32;
// In standard deviations. Vibration, even an earthquake's onset, does not reach this and return
// within half a block.
constexpr double kSpike = 13, kDeviationsPerMedian = 1.5;
constexpr double kExcursion = 6;

double middle_of(double* values, size_t count) {
  std::nth_element(values, values + count / 2, values + count);
  return values[count / 2];
}

// Blocks are of measured samples, so that a glitch inside a gap has neighbours too.
void find_spikes(const Sample* measured, size_t count, double scale, std::vector<Sample>& spikes) {
  const size_t length = std::min(kBlock, count), blocks = blocks_in(count, length);
  const auto block = [&](size_t i) { return measured + std::min(i * length, count - length); };
  const auto centre_and_spread = [&](size_t i) {
    double values[kBlock];
    for (size_t n = 0; n < length; ++n) values[n] = block(i)[n].value;
    const double centre = middle_of(values, length);
    for (size_t n = 0; n < length; ++n) values[n] = std::abs(values[n] - centre);
    return std::pair(centre, kDeviationsPerMedian * middle_of(values, length));
  };
  for (size_t i = 0; i < blocks; ++i) {
    const Sample* own = block(i);
    double low = own->value, high = low;
    for (size_t n = 1; n < length; ++n) {
      low = std::min(low, own[n].value), high = std::max(high, own[n].value);
    }
    if (!(high - low > kSpike * scale) || !std::isfinite(2 * (high - low))) continue;
    // No medians are needed if over half of the samples cannot lie close together, as in loud
    // vibration: they would be in two neighbouring bins.
    constexpr int kBins = kSpike * kDeviationsPerMedian / 2;
    size_t bins[kBins + 2] = {}, most = 0;
    for (size_t n = 0; n < length; ++n) ++bins[int((own[n].value - low) / (high - low) * kBins)];
    for (int bin = 0; bin <= kBins; ++bin) most = std::max(most, bins[bin] + bins[bin + 1]);
    if (most <= length / 2) continue;

    auto [centre, spread] = centre_and_spread(i);
    const auto is_far = [&, centre = centre](double value, double size) {
      return std::abs(value - centre) > kSpike * std::max(size, scale);
    };
    if (!is_far(low, spread) && !is_far(high, spread)) continue;
    if (i > 0) spread = std::max(spread, centre_and_spread(i - 1).second);
    if (i + 1 < blocks) spread = std::max(spread, centre_and_spread(i + 1).second);
    for (size_t n = 0; n < length; ++n) {
      if (is_far(own[n].value, spread)) spikes.push_back(own[n]);
    }
  }
}

}  // namespace

std::vector<Sample> remove_spikes(double* rows, size_t count, int channels, const double* scales,
                                  uint8_t* stuck) {
  const SignalKernels& kernels = signal_kernels();
  double low[kMostChannels], high[kMostChannels];
  kernels.extremes(rows, count, channels, low, high);
  std::vector<Sample> spikes, measured;
  for (int c = 0; c < channels; ++c) {
    if (!(high[c] - low[c] > kSpike * scales[c])) continue;
    measured.resize(count + 1);
    Sample* next = measured.data();
    for (size_t place = c; place < count * channels; place += channels) {
      *next = {place, rows[place]};
      next += !std::isnan(rows[place]);
    }
    find_spikes(measured.data(), next - measured.data(), scales[c], spikes);
  }
  for (const Sample& spike : spikes) rows[spike.place] = kLost;
  if (stuck) {
    if (!spikes.empty()) kernels.extremes(rows, count, channels, low, high);
    std::transform(low, low + channels, high, stuck, std::equal_to());
  }
  return spikes;
}

std::vector<Sample> remove_excursions(double* rows, size_t count, int channels) {
  std::vector<Sample> removed;
  if (channels < 2 || !(loudest({rows, count, channels}) > kExcursion)) return removed;
  std::vector<double> powers(channels), counts(channels);
  for (size_t top = 0; top < count; top += kBlock) {
    const size_t first = top * channels, end = std::min(top + kBlock, count) * channels;
    std::fill(powers.begin(), powers.end(), 0), std::fill(counts.begin(), counts.end(), 0);
    for (const double* row = rows + first; row != rows + end; row += channels) {
      for (int c = 0; c < channels; ++c) {
        const double square = row[c] * row[c];
        powers[c] += square > 0 ? square : 0, counts[c] += square == square ? 1 : 0;
      }
    }
    for (int c = 0; c < channels; ++c) powers[c] /= std::max(counts[c], 1.0);
    const auto worst = std::max_element(powers.begin(), powers.end());
    const double power = std::exchange(*worst, 0);
    const double runner_up = *std::max_element(powers.begin(), powers.end());
    if (!(runner_up > 0 && power > kExcursion * kExcursion * std::max(runner_up, 1.0))) continue;
    for (size_t place = first + (worst - powers.begin()); place < end; place += channels) {
      if (!std::isnan(rows[place])) removed.push_back({place, std::exchange(rows[place], kLost)});
    }
  }
  return removed;
}

double loudest(Rows rows) {
  double low, high;
  signal_kernels().extremes(rows.data, rows.values(), 1, &low, &high);
  return std::max({-low, high, 0.0});
}

}  // namespace shmfast
