// The part of a Stretch that finds the gain, the lag or the cable that would suit a channel.
#include <cmath>
#include <numeric>

#include "check/stretch.h"

namespace shmfast::check {
namespace {

constexpr int kUpsampling = 8;  // lags are found to this fraction of a row
constexpr int kTaps = 64;       // of the filter for that
// An exchange must save this much of the logarithm of the whitened power.
constexpr double kLeastSaving = 0.02;

// Adds a segment's spectrum to the rows that it is of.
void add_rows(const Waves& waves, const Spectrum& x, float* rows) {
  for (int t = 0; t < kHalfSegment; ++t) {
    const float even = dot(x.re, waves.at[t].re), odd = dot(x.im, waves.at[t].im);
    const float tapered = taper(t);
    rows[t] += (even + odd) / tapered, rows[kSegment - 1 - t] += (even - odd) / tapered;
  }
}

// Its dot product with kTaps values gives the one that lies `part` steps after that at kTaps / 2.
const float* interpolator(int part) {
  static const auto taps = [] {
    std::array<float, kUpsampling * kTaps> all;
    for (int i = 0; i < kUpsampling * kTaps; ++i) {
      const double x = kPi * (i % kTaps - kTaps / 2 - double(i / kTaps) / kUpsampling);
      all[i] = x ? std::sin(x) / x * std::pow(std::cos(x / (kTaps + 2)), 2) : 1;
    }
    return all;
  }();
  return &taps[part * kTaps];
}

// The real part of m[i][i] + m[j][j] - m[i][j] - m[j][i].
double of_difference(const std::vector<Spectrum>& m, int n, int i, int j, int bin) {
  const auto at = [&](int row, int column) -> double { return m[row * n + column].re.at[bin]; };
  return at(i, i) + at(j, j) - at(i, j) - at(j, i);
}

Spectrum times(const Spectrum& given, float re, float im) {
  Spectrum x = given;
  for (int i = 0; i < kBins; ++i) x.re.at[i] *= re, x.im.at[i] *= im;
  return x;
}

}  // namespace

Stretch::Match Stretch::match(int channel, Channels witnesses) {
  const auto [known, is_new] = matches_.try_emplace({channel, witnesses});
  return is_new ? known->second = find_match(channel, witnesses) : known->second;
}

Stretch::Match Stretch::find_match(int channel, Channels witnesses) {
  const int n = channels();
  const Segments& segments = plain_->segments;
  const std::vector<int> list = members(witnesses);
  // Its own losses are allowed for too, or they would pass for a gain.
  std::vector<Spectrum> matrix = expected(*plain_->coverage, in_order_, witnesses | only(channel));
  const Spectrum& power = matrix[channel * n + channel];
  const Bins whole = power.re;
  sweep_with_floor(group_.kernels, matrix.data(), n, witnesses);

  // A bin counts as far as the witnesses predict the channel there.
  Spectrum weights{};
  for (int i = 0; i < kBins; ++i) {
    const float left = std::max(-power.re.at[i], 0.0f) + kNoiseFloor * whole.at[i];
    if (left > 0) weights.re.at[i] = std::max(1 - left / whole.at[i], 0.0f) / std::pow(left, 0.25f);
  }
  const int length = (segments.count + 1) * kHalfSegment, margin = length / 2 + kTaps;
  std::vector<float> own(length + 2 * margin), predicted(length);
  for (int s = 0; s < segments.count; ++s) {
    const Spectrum* x = &segments.spectra[s * n];
    Spectrum opposite{}, weighted{};
    add_product(weighted, x[channel], weights, false);
    add_rows(group_.waves, weighted, &own[margin + s * kHalfSegment]);
    for (int other : list) add_product(opposite, matrix[channel * n + other], x[other], false);
    add_product(weighted = {}, times(opposite, -1, -1), weights, false);
    add_rows(group_.waves, weighted, &predicted[s * kHalfSegment]);
  }

  // Lags go up to half of the stretch, either way.
  std::vector<float> sums(length + kTaps), between(length);
  const auto dots = group_.kernels.dots;
  dots(&own[kTaps / 2], 1, sums.size(), predicted.data(), length, sums.data());
  float energy;
  dots(predicted.data(), 0, 1, predicted.data(), length, &energy);
  const auto gain = [&](double sum) {
    const double ratio = sum / (energy + 1e-30);
    return std::isfinite(ratio) ? ratio : 0;
  };
  const double unmoved = gain(sums[(length + kTaps) / 2]);
  Match best{unmoved, 0, unmoved};
  for (int part = 0; part < kUpsampling; ++part) {
    const double fraction = double(part) / kUpsampling;
    dots(sums.data(), 1, length, interpolator(part), kTaps, between.data());
    const int peak = std::max_element(between.begin(), between.end()) - between.begin();
    if (gain(between[peak]) > best.late_gain) {
      best.lag = peak - length / 2 + fraction, best.late_gain = gain(between[peak]);
    }
  }
  return best;
}

std::vector<int> Stretch::likeliest_order(const std::vector<int>& guess) {
  const int n = channels(), count = size_of(live_);
  const std::vector<int> live = members(live_);
  // Signals change places in their own units, so these are not over the channels' scales.
  const double largest = *std::max_element(group_.scales.begin(), group_.scales.end());
  const auto size = [&](int i, int j) {
    return float(group_.scales[i] / largest * group_.scales[j] / largest);
  };
  if (products_.empty()) {
    const Segments& segments = plain_->segments;
    products_.resize(count * count);
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j <= i; ++j) {
        Spectrum sum{};
        for (int s = 0; s < segments.count; ++s) {
          const Spectrum* x = &segments.spectra[s * n];
          add_product(sum, x[live[i]], x[live[j]], true);
        }
        const float both = size(live[i], live[j]);
        products_[i * count + j] = times(sum, both, both);
        products_[j * count + i] = times(sum, both, -both);
      }
    }
  }

  Channels sources = 0;
  for (int c : live) sources |= only(guess[c]);
  std::vector<Spectrum> matrix = expected(*plain_->coverage, guess, sources);
  sweep_with_floor(group_.kernels, matrix.data(), n, sources);
  std::vector<Spectrum> inverse(count * count);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < count; ++j) {
      const int one = guess[live[i]], other = guess[live[j]];
      const float over = 1 / size(one, other);
      inverse[i * count + j] = times(matrix[one * n + other], over, over);
    }
  }

  std::vector<int> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::vector<Spectrum> moved(batched(count) * count), both(moved.size());
  for (int turn = 0; turn < 2 * count; ++turn) {
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < count; ++j)
        moved[j * count + i] = products_[places[i] * count + places[j]];
    }
    group_.kernels.multiply(inverse.data(), count, only(count) - 1, moved.data(), count,
                            both.data());
    double totals[kBins];
    for (int bin = 0; bin < kBins; ++bin) {
      totals[bin] = 1e-30;
      for (int i = 0; i < count; ++i) totals[bin] += both[i * count + i].re.at[bin];
    }
    // An exchange is a reflection, so its effect on the whitened power has a closed form.
    double least = std::exp(-kLeastSaving * kBins);
    int one = 0, other = 0;
    for (int i = 0; i < count; ++i) {
      for (int j = i + 1; j < count; ++j) {
        double left = 1;
        for (int bin = 0; bin < kBins; ++bin) {
          const double change =
              of_difference(inverse, count, i, j, bin) * of_difference(moved, count, i, j, bin) -
              2 * of_difference(both, count, i, j, bin);
          left *= std::max(1 + change / totals[bin], 1e-9);
        }
        if (left < least) least = left, one = i, other = j;
      }
    }
    if (one == other) break;
    std::swap(places[one], places[other]);
  }
  std::vector<int> order = guess;
  for (int i = 0; i < count; ++i) order[live[places[i]]] = guess[live[i]];
  return order;
}

}  // namespace shmfast::check
