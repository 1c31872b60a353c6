#include "signal/network_fallback.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace shmfast {
namespace {

// Steps into a fill with this many times the power of the measured steps are worth a second run.
constexpr double kAbrupt = 4;
constexpr int kShortest = 32;  // measured samples that show a channel's usual steps
// A trial says little of a channel that it hides more of.
constexpr double kMostHidden = 0.75;
constexpr double kMargin = 1.2;
constexpr int kEnoughSamples = 4;

double square(double value) { return value * value; }

// Of value(t) for t below `count`, but for NaN.
template <class Value>
double mean(int count, const Value& value) {
  double sum = 0, measured = 0;
  for (int t = 0; t < count; ++t) {
    if (const double one = value(t); !std::isnan(one)) sum += one, ++measured;
  }
  return sum / measured;
}

double step_power(const float* x, int samples) {
  return mean(samples - 1, [&](int t) { return square(x[t + 1] - x[t]); });
}

int count_lost(const float* x, int samples) {
  return std::count_if(x, x + samples, [](float sample) { return std::isnan(sample); });
}

bool is_abrupt(int channels, int samples, const float* x, const float* y) {
  double ratios = 0, joins = 0;
  for (int c = 0; c < channels; ++c, x += samples, y += samples) {
    const int lost = count_lost(x, samples);
    if (lost == 0 || samples - lost < kShortest) continue;
    const double usual = step_power(x, samples);
    for (int t = 1; usual > 0 && t < samples; ++t) {
      if (std::isnan(x[t]) == std::isnan(x[t - 1])) continue;
      ratios += square(y[t] - y[t - 1]) / usual, ++joins;
    }
  }
  return ratios > kAbrupt * joins;
}

// For a channel with a measured sample: a line across gaps that are short beside its period, and
// elsewhere its mean.
void fill_simply(const float* x, int samples, float* y) {
  const double level = mean(samples, [&](int t) { return x[t]; });
  const double power = mean(samples, [&](int t) { return square(x[t] - level); });
  const double steps = step_power(x, samples);
  std::copy_n(x, samples, y);
  for (int start = 0, stop; start < samples; start = stop + 1) {
    for (stop = start; stop < samples && std::isnan(x[stop]);) ++stop;
    if (stop == start) continue;
    const double from = x[start ? start - 1 : stop], to = x[stop < samples ? stop : start - 1];
    const double span = stop - start + 1;
    const bool is_long = square(span) * steps > 6 * power;
    for (int t = start; t < stop; ++t) {
      y[t] = is_long ? level : from + (to - from) * (t - start + 1) / span;
    }
  }
}

}  // namespace

void fall_back_if_better(const WindowNetwork& network, int channels, int samples, const float* x,
                         float* y) {
  if (!is_abrupt(channels, samples, x, y)) return;
  // The same loss is laid on the other half of the window, where the truth is known.
  const int size = channels * samples, shift = samples / 2 + 1;
  std::vector<float> trial(x, x + size), by_network(size), simple(samples);
  std::vector<int> tried;  // where each of those channels starts
  for (int first = 0; first < size; first += samples) {
    for (int t = 0; t < samples; ++t) {
      if (std::isnan(x[first + t])) trial[first + (t + shift) % samples] = NAN;
    }
    if (count_lost(&trial[first], samples) < kMostHidden * samples) tried.push_back(first);
  }
  if (tried.empty()) return;
  network(trial.data(), 1, by_network.data());

  double network_misses = 0, simple_misses = 0;
  int count = 0;
  for (const int first : tried) {
    fill_simply(&trial[first], samples, simple.data());
    for (int i = first; i < first + samples; ++i) {
      if (!std::isnan(trial[i]) || std::isnan(x[i])) continue;
      network_misses += square(by_network[i] - x[i]);
      simple_misses += square(simple[i - first] - x[i]);
      ++count;
    }
  }
  if (count < kEnoughSamples || !(network_misses > kMargin * simple_misses)) return;
  for (const int first : tried) fill_simply(x + first, samples, y + first);
}

}  // namespace shmfast
