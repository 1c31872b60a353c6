#include "check/predictor.h"

#include <cmath>

namespace shmfast::check {
namespace {

// A channel is judged only if the others should predict this share of its power.
constexpr double kPredictable = 0.5;
// It agrees while its misfit is under kTimes the usual one plus kSlack, and its gain within kGain.
constexpr double kTimes = 3, kSlack = 0.03, kGain = 1.3;
constexpr double kTiny = 1e-30;

// An overflow must not pass for agreement.
double bounded(double value) { return std::abs(value) < 1e30 ? value : 1e30; }

double weighted_power(const Bins& weights, const Spectrum& x) {
  Bins power;
  for (int i = 0; i < kBins; ++i) power.at[i] = x.re.at[i] * x.re.at[i] + x.im.at[i] * x.im.at[i];
  return dot(weights, power);
}

}  // namespace

void sweep_with_floor(const Kernels& kernels, Spectrum* matrix, int n, Channels pivots) {
  for (int c = 0; c < n; ++c) {
    if (!has(pivots, c)) continue;
    for (float& power : matrix[c * n + c].re.at) power += kNoiseFloor * power + 1e-9f;
  }
  kernels.sweep(matrix, n, pivots);
}

Predictor::Predictor(const Kernels& kernels, int channels, std::vector<Spectrum> expected)
    : kernels_(&kernels), channels_(channels), inverse_(std::move(expected)), powers_(channels) {
  for (int c = 0; c < channels; ++c) {
    powers_[c] = inverse(c, c).re;
    for (float& power : powers_[c].at) power = std::max(power, 1e-20f);
  }
  sweep_with_floor(kernels, inverse_.data(), channels, only(channels) - 1);
}

Agreement Predictor::agreement(const Spectrum* spectra, int segments, const Channels* present,
                               PredictionRoom& room) const {
  const auto enlarge = [](auto& memory, size_t size) {
    if (memory.size() < size) memory.resize(size);
  };
  Agreement result;
  Channels always = ~Channels{0};
  for (int s = 0; s < segments; ++s) result.used |= present[s], always &= present[s];
  enlarge(room.matrix, (channels_ - size_of(always)) * channels_);
  enlarge(room.residuals, batched(segments) * channels_);
  ForChannels<Tally> tallies;
  kernels_->compare({channels_, segments, inverse_.data(), powers_.data(), spectra, present,
                     room.matrix.data(), room.residuals.data(), room.unexplained.data(),
                     room.weights.data(), tallies.data()});

  for (int c = 0; c < channels_; ++c) {
    if (!has(result.used, c)) continue;
    const Tally& tally = tallies[c];
    const double power = tally.power + kTiny, residual = tally.residual + kTiny;
    const double may = tally.may + kTiny, shared = power - tally.crossed;
    const double predicted = std::max(shared - tally.crossed + residual, kTiny);
    const double share = std::min(may / (tally.should + kTiny), 0.999);
    Agreement::Channel& own = result.of[c];
    own.misfit = bounded(residual / std::sqrt(power * predicted));
    own.usual = std::max(bounded(share / std::sqrt(1 - share)), kTiny);
    own.unexplained = std::max(bounded(residual / power), kTiny);
    own.level = bounded(power / may);
    if (share >= 1 - kPredictable) continue;
    // Noise lowers the gain either way round, so only a true one can raise it.
    const double gain = std::max(shared / predicted, shared / power);
    own.excess = bounded(std::max(own.misfit / (kTimes * own.usual + kSlack),
                                  (gain - 1) / std::max(kGain - 1, 2 * share)));
    if (std::isnan(share)) own.excess = bounded(share);
    result.judged |= only(c), result.worst = std::max(result.worst, own.excess);
  }
  return result;
}

Agreement Predictor::agreement(const Spectrum* spectra, int segments, Channels used,
                               PredictionRoom& room) const {
  return agreement(spectra, segments, std::vector<Channels>(segments, used).data(), room);
}

std::vector<double> Predictor::misses(const Spectrum* spectra, int segments, Channels used,
                                      PredictionRoom& room) const {
  agreement(spectra, segments, used, room);
  const std::vector<int> list = members(used);
  ForChannels<double> may, should;
  for (int c : list) {
    may[c] = dot(room.weights[c], room.unexplained[c]) + kTiny;
    should[c] = dot(room.weights[c], powers_[c]) + kTiny;
  }
  std::vector<double> misses, powers;
  for (int s = 0; s < segments; ++s) {
    double missed = kTiny;
    powers.clear();
    for (int c : list) {
      const Bins& weights = room.weights[c];
      missed += weighted_power(weights, room.residuals[s * channels_ + c]) / may[c];
      powers.push_back(bounded(weighted_power(weights, spectra[s * channels_ + c]) / should[c]));
    }
    misses.push_back(bounded(missed) / (lower_median(powers) + kTiny));
  }
  return misses;
}

}  // namespace shmfast::check
