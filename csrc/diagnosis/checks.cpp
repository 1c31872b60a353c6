#include "diagnosis/checks.h"

#include <numeric>
#include <set>

#include "diagnosis/spectra.h"
#include "diagnosis/spikes.h"
#include "diagnosis/sums.h"
#include "screening/quantiles.h"
#include "signal/hat_preparation.h"

namespace shmfast::diagnosis {
namespace {

constexpr double kStuckSeconds = 30;
constexpr size_t kStuckSamples = 32;
constexpr double kFewLevels = 8;
// A smaller share of dropouts is left to the check for spikes.
constexpr double kDropouts = 0.002;
// The share of its usual height from which a spike supports HAT.
constexpr double kWeak = 0.7;
constexpr size_t kClippedSamples = 10, kClippedPeaks = 5;
// Kurtosis less squared skewness is 1 for two levels, 1.5 for a sine and 3 for a Gaussian.
constexpr double kTwoRails = 1.3, kMaybeRails = 1.45;
// The share of the power at one frequency: 0.81 for a square wave, and nearly 1 for a tone.
constexpr double kTone = 0.9, kPureTone = 0.999;

template <class Test>
Flags flags_where(size_t count, const Test& test) {
  Flags flags(count);
  for (size_t i = 0; i < count; ++i) flags[i] = test(i);
  return flags;
}

double share_of(const Flags& flags) {
  return double(std::count(flags.begin(), flags.end(), 1)) / flags.size();
}

Finding silence(const Samples& x, const Measured& measured, const Flags& dropouts, double rate,
                const std::string& quantity) {
  // Only a sensor of vibration must move all the time.
  const double wanted = std::max<double>(std::rint(kStuckSeconds * rate), kStuckSamples);
  const size_t all = std::max<size_t>(measured.size(), 1);
  const size_t length = quantity == kVibration ? size_t(std::min<double>(wanted, all)) : all;
  size_t stuck = 0;
  for (size_t first = 0; first + length <= measured.size(); first += length) {
    const double* block = measured.begin() + first;
    stuck += length * std::equal(block + 1, block + length, block);
  }
  const double silent = 1 - double(measured.size() - stuck) / x.size();
  if (silent <= 0.5) return {};
  if (stuck <= x.size() - measured.size()) {
    return {kMissing, "lost for " + percent(silent) + " of the time",
            flags_where(x.size(), [&](size_t i) { return std::isnan(x[i]); })};
  }
  if (stuck < kStuckSamples || (quantity == "temperature" && dropouts.empty())) {
    return {kUnknown, "constant, which a sound sensor may also be"};
  }
  const auto is_silent = [&](size_t i) {
    return std::isnan(x[i]) || x[i] == x[(i ? i : x.size()) - 1];
  };
  return {kMissing, "constant for " + percent(silent) + " of the time",
          flags_where(x.size(), is_silent)};
}

// The two highest values that it is shown, and how often each came.
struct Top {
  void see(double x) {
    if (!(x >= second)) return;
    if (x > first) {
      second = first, beside = on_rail, first = x, on_rail = 1;
    } else if (x == first) {
      ++on_rail;
    } else {
      beside = x == second ? beside + 1 : 1, second = x;
    }
  }

  double first = -INFINITY, second = -INFINITY;
  size_t on_rail = 0, beside = 0;
};

// Peaks that end at one value, which far more samples have than the value next to it.
Finding clipping(const Samples& x, const Flags& dropouts, const std::string& quantity) {
  Top high, low;
  for (size_t i = 0; i < x.size(); ++i) {
    if (dropouts.empty() || !dropouts[i]) high.see(x[i]), low.see(-x[i]);
  }
  const auto rail = [&](const Top& top) -> double {
    // An unloaded sensor rests at zero.
    if (!top.beside || (top.first == 0 && quantity != kVibration)) return NAN;
    return top.on_rail >= std::max(kClippedSamples, 4 * top.beside) ? top.first : NAN;
  };
  const double upper = rail(high), lower = -rail(low);
  if (std::isnan(upper) && std::isnan(lower)) return {};
  Flags marks = flags_where(x.size(), [&](size_t i) { return x[i] == upper || x[i] == lower; });
  size_t peaks = marks[0];
  for (size_t i = 1; i < marks.size(); ++i) peaks += marks[i] > marks[i - 1];
  if (peaks < kClippedPeaks || tone_share(x) > kPureTone) return {};
  // Where most peaks are gone, what lies between them is of no use either.
  const double share = share_of(marks);
  return {kSquare, percent(share) + " of the samples are clipped",
          share < 0.25 ? std::move(marks) : Flags{}};
}

Finding many_dropouts(const Samples& x, const Flags& dropouts, double rate) {
  if (dropouts.empty() || share_of(dropouts) < kDropouts) return {};
  size_t longest = 0, length = 0;
  double low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < x.size(); ++i) {
    if (std::isnan(x[i])) continue;
    longest = std::max(longest, length = dropouts[i] ? length + 1 : 0);
    if (dropouts[i]) low = std::min(low, x[i]), high = std::max(high, x[i]);
  }
  if (longest / rate >= kStuckSeconds) {
    return {kMissing, "constant for " + duration(longest / rate) + " on end", dropouts};
  }
  const std::string what = low == high ? formatted("the number %g", low) : "a number";
  return {kMissing,
          percent(share_of(dropouts)) + " of the samples are dropouts, written as " + what,
          dropouts};
}

// Kurtosis less squared skewness.
double spread_of_levels(const Measured& x, double mean) {
  const auto squared = [&](size_t i) { return (x[i] - mean) * (x[i] - mean); };
  const double variance = sum_of(x.size(), squared) / x.size();
  if (variance == 0) return 0;
  const double scale = 1 / std::sqrt(variance);
  const auto standard = [&](size_t i) { return (x[i] - mean) * scale; };
  const auto cubed = [&](size_t i) { return standard(i) * standard(i) * standard(i); };
  const double skewness = sum_of(x.size(), cubed) / x.size();
  const double kurtosis =
      sum_of(x.size(), [&](size_t i) { return cubed(i) * standard(i); }) / x.size();
  return kurtosis - skewness * skewness;
}

// What lasts a few samples at HAT's rate may last many at the recording's.
bool has_wide_spike(const Measured& x, double rate) {
  const size_t step = std::max(1.0, rate / kHatRate), count = x.size() / step;
  Samples means(count);
  for (size_t i = 0; i < count; ++i) means[i] = mean_of_measured(x.begin() + i * step, step);
  const std::vector<size_t> wide = spikes(means.data(), count, rate / step, kWeak);
  if (wide.empty()) return false;
  Samples sorted(x.begin(), x.end());
  const double middle = median_of(sorted);
  // A mean also turns the first swing of a ringing impact into a spike.
  return std::any_of(wide.begin(), wide.end(), [&](ptrdiff_t place) {
    double lean = 0, energy = 0;
    for (ptrdiff_t near = place - 2; near <= place + 2; ++near) {
      const double* block = x.begin() + std::clamp<ptrdiff_t>(near, 0, count - 1) * step;
      for (size_t i = 0; i < step; ++i) {
        const double value = block[i] - middle;
        lean += value * std::abs(value), energy += value * value;
      }
    }
    return std::abs(lean) > 0.8 * energy;
  });
}

}  // namespace

Finding plain_fault(const Samples& x, const Flags& dropouts, double rate,
                    const std::string& quantity) {
  const Measured measured(x);
  if (Finding silent = silence(x, measured, dropouts, rate, quantity)) return silent;

  double low = measured[0], high = low, resolution = INFINITY;
  for (size_t i = 1; i < measured.size(); ++i) {
    const double step = std::abs(measured[i] - measured[i - 1]);
    low = std::min(low, measured[i]), high = std::max(high, measured[i]);
    if (step < resolution && step > 0) resolution = step;
  }
  const double levels = 1 + (high - low) / resolution;
  if (quantity == kVibration && levels < kFewLevels + 0.5 && measured.size() >= kStuckSamples) {
    const auto is_on_rail = [&](double value) { return value == low || value == high; };
    const size_t on_rail = std::count_if(measured.begin(), measured.end(), is_on_rail);
    // Two levels alone may be minor or square, and HAT sees which.
    if (2 * on_rail < measured.size() && tone_share(x) < kTone) {
      const size_t distinct = std::set(measured.begin(), measured.end()).size();
      return {kMinor, formatted("only %zu levels", distinct)};
    }
  }
  // With coarse levels, the outer two would hold their share without any clipping.
  if (Finding clipped = levels > 32 ? clipping(x, dropouts, quantity) : Finding{}) return clipped;
  return many_dropouts(x, dropouts, rate);
}

Finding hidden_fault(const Samples& x, double rate) {
  const Measured measured(x);
  const size_t count = measured.size();
  const double mean = mean_of_measured(measured.begin(), count);
  const double above = sum_of(count, [&](size_t i) { return measured[i] > mean ? 1.0 : 0.0; });
  const bool is_balanced = count >= 4 * kStuckSamples && above > 0.1 * count && above < 0.9 * count;
  if (is_balanced && spread_of_levels(measured, mean) < kTwoRails && tone_share(x) < kTone) {
    return {kSquare, "swings between two levels"};
  }
  const std::vector<size_t> found = spikes(measured.begin(), count, rate);
  if (found.empty()) return {};
  Flags marks(x.size());
  size_t apart = 0;
  for (size_t row = 0, place = 0, next = 0; next < found.size(); ++row) {
    if (std::isnan(x[row]) || place++ != found[next]) continue;
    marks[row] = true, apart += !next || found[next] > found[next - 1] + 1, ++next;
  }
  return {kOutlier, formatted("%zu spike%s", apart, apart > 1 ? "s" : ""), std::move(marks)};
}

bool rules_out(Fault fault, const Samples& x, double rate) {
  if (fault != kSquare && fault != kOutlier) return false;
  const Measured measured(x);
  if (fault == kOutlier) {
    return !has_wide_spike(measured, rate) &&
           spikes(measured.begin(), measured.size(), rate, kWeak).empty();
  }
  const double mean = mean_of_measured(measured.begin(), measured.size());
  return spread_of_levels(measured, mean) > kMaybeRails || tone_share(x) > kTone;
}

HighBand high_band(const Samples& x, double rate) {
  if (rate <= kHatRate) return {};
  const ShortSpectra spectra(x, rate);
  std::vector<double> total(spectra.bins);
  for (size_t i = 0; i < spectra.power.size(); ++i) total[i % spectra.bins] += spectra.power[i];
  const auto edge = total.begin() + size_t(kHatRate / rate * (spectra.bins - 1)) + 1;
  const double low = std::reduce(total.begin(), edge), high = std::reduce(edge, total.end());
  if (high == 0) return {};
  const double peak = *std::max_element(edge, total.end());
  return {high / (low + high), peak > 3 * low / (edge - total.begin())};
}

}  // namespace shmfast::diagnosis
