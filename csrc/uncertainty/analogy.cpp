#include <algorithm>
#include <cmath>

#include "uncertainty/averages.h"
#include "uncertainty/posterior.h"
#include "uncertainty/random.h"
#include "uncertainty/trials.h"

namespace shmfast {
namespace {

constexpr size_t kTurns = 4;
// A linear model's expectation is taken over about this many values, within these numbers of rows.
constexpr size_t kExpectedValues = 1 << 11, kFewestExpectedRows = 64, kMostExpectedRows = 512;
// Beside a channel's own drift, this share of its power counts as a level that may have moved.
constexpr double kUnsteadyShare = 0.01;
// Since a model was trained, a level has strayed by at least this many times its usual drift.
constexpr double kLeastStray = 2;

std::vector<double> powers_of(std::vector<double> rows, int channels) {
  const size_t count = rows.size() / channels;
  square_about_means(rows.data(), count, channels);
  return values_of(channel_means({rows.data(), count, channels}));
}

// The mean square error that the model expects of each channel's `lost` samples. A network expects
// what its spectra leave unexplained, or if it has none, the size of its fills.
std::vector<double> expected_errors(const TrialMethod& method, const std::vector<uint8_t>& lost,
                                    std::vector<double> fills, int channels,
                                    const Factors& shared) {
  const size_t width = channels, rows = lost.size() / width;
  std::vector<RunningMean> means(width);
  if (method.model.levels.empty()) {
    if (method.unexplained) {
      for (size_t i = 0; i < lost.size(); ++i) means[i % width].add(lost[i]);
      std::vector<bool> dead;
      for (const RunningMean& share : means) dead.push_back(share.value() > 0.5);
      return method.unexplained(dead);
    }
    square_about_means(fills.data(), rows, channels);
    for (size_t i = 0; i < lost.size(); ++i) means[i % width].add(lost[i] ? fills[i] : kLost);
    return values_of(means);
  }
  const size_t some =
      std::min(std::clamp(kExpectedValues / width, kFewestExpectedRows, kMostExpectedRows), rows);
  const Posterior posterior(method.model, some, [&](size_t first, size_t count, uint8_t* states) {
    std::copy_n(&lost[first * width], count * width, states);
  });
  Jobs alone;
  const auto sum = [](size_t, Rows part, double* totals) {
    for (size_t row = 0; row < part.count; ++row) {
      for (int c = 0; c < part.channels; ++c) totals[c] += part[row][c];
    }
  };
  std::vector<double> sums = posterior.variances(alone, sum, shared);
  const std::vector<double> scales = method.model.scales();
  for (size_t c = 0; c < width; ++c) {
    size_t count = 0;
    for (size_t row = 0; row < some; ++row) count += lost[row * width + c];
    sums[c] = count ? sums[c] * squared(scales[c]) / count : kLost;
  }
  return sums;
}

// What one stretch shows, at the usual loudness.
struct Turn {
  std::vector<double> expected, powers;  // of the errors and of the fills, for each channel
  // Of the channel that was hidden, if one was:
  int hidden = -1;
  double ratio = kLost;  // its real error over the expected one
  double shift = kLost;  // the mean square error of its level
  double power = kLost;
};

// The channels that are mostly measured, and move.
std::vector<int> live_channels(Rows rows) {
  const std::vector<RunningMean> means = channel_means(rows);
  std::vector<int> live;
  for (int c = 0; c < rows.channels; ++c) {
    if (2 * means[c].count() <= rows.count) continue;
    const double mean = means[c].value();
    bool above = false, below = false;
    for (size_t row = 0; row < rows.count && !(above && below); ++row) {
      above |= rows[row][c] > mean, below |= rows[row][c] < mean;
    }
    if (above && below) live.push_back(c);
  }
  return live;
}

// `place`, from 0 up to 1, picks among the live channels.
Turn take_turn(const Fills& fills, const LossSurvey& survey, const TrialMethod& method,
               size_t first, double place, const Factors& shared) {
  const int width = survey.channels;
  const size_t length = survey.trial_rows(), size = length * width;
  std::vector<double> rows(size), repaired(size);
  fills.read_measured(first, length, rows.data());
  fills.read_repaired(first, length, repaired.data());
  std::vector<uint8_t> lost(size);
  signal_kernels().mark_lost(rows.data(), size, lost.data());
  const bool is_linear = !method.model.levels.empty();
  const double loudness = survey.loudness.mean(first, length);
  const double unit = is_linear || method.unexplained ? 1 : loudness;

  Turn turn{expected_errors(method, lost, repaired, width, shared), powers_of(repaired, width)};
  for (int c = 0; c < width; ++c) turn.expected[c] /= unit, turn.powers[c] /= loudness;
  const std::vector<int> live = live_channels({rows.data(), length, width});
  if (live.empty()) return turn;

  const int hidden = turn.hidden = live[size_t(place * live.size())];
  std::vector<double> missed(length), guess(length);
  for (size_t row = 0; row < length; ++row) {
    missed[row] = std::exchange(rows[row * width + hidden], kLost);
    lost[row * width + hidden] = kWanted;
  }
  Signal trial(Rows{rows.data(), length, width});
  method.fill(trial, first);
  for (size_t row = 0; row < length; ++row) missed[row] -= guess[row] = rows[row * width + hidden];
  // A sensor's drift is no vibration, and a draw must not make up for it.
  const size_t block = is_linear ? method.model.drift_rows() : length;
  RunningMean shifts, errors;
  for (size_t top = 0; top < length; top += block) {
    const size_t count = std::min(block, length - top);
    const double shift = channel_means({&missed[top], count, 1})[0].value();
    for (size_t row = top; row < top + count; ++row) {
      errors.add(squared(missed[row] - shift)), shifts.add(squared(shift));
    }
  }
  const double error = errors.value() / loudness;
  turn.ratio = error * unit / expected_errors(method, lost, rows, width, shared)[hidden];
  turn.shift = shifts.value(), turn.power = powers_of(guess, 1)[0] / loudness + error;
  return turn;
}

}  // namespace

std::vector<TriedSizes> sizes_by_analogy(const Fills& fills, const LossSurvey& survey,
                                         const TrialMethod& method,
                                         const std::vector<int>& untested, Jobs& jobs) {
  // A dead channel's error also grows with a swing that the loudness does not show.
  const auto swing = [&](size_t n) {
    return std::fmax(survey.motions[n].swing / kBeyondChance, 1);
  };
  std::vector<double> chances(survey.stretches());
  for (size_t n = 0; n < chances.size(); ++n) {
    double wanted = 0, measured = 0;
    for (int c : untested) wanted += survey.cell(n, c).wanted;
    for (int c = 0; c < survey.channels; ++c) measured += survey.cell(n, c).measured;
    chances[n] = wanted * measured * swing(n) + 1e-9;
  }
  RandomNumbers random(2);
  const size_t count = std::min(kTurns, survey.rows / survey.trial_rows() + 1);
  std::vector<size_t> stretches(count);
  for (size_t& stretch : stretches) chances[stretch = random.choice(chances)] *= kAgain;
  std::vector<Turn> turns(count);
  const Factors shared;
  for_each_trial(count, method, jobs, [&](size_t n) {
    turns[n] = take_turn(fills, survey, method, survey.trial_start(stretches[n]), (n + 0.5) / count,
                         shared);
  });

  const auto drift = [&](int c) {
    return method.wander.empty() || std::isnan(method.wander[c]) ? 0 : squared(method.wander[c]);
  };
  RunningMean ratio, tried_swing, stray;
  for (size_t n = 0; n < count; ++n) {
    const Turn& turn = turns[n];
    if (turn.ratio > 0 && std::isfinite(turn.ratio)) {
      ratio.add(turn.ratio), tried_swing.add(swing(stretches[n]));
    }
    if (turn.power > 0) stray.add(turn.shift / (drift(turn.hidden) + kUnsteadyShare * turn.power));
  }
  std::vector<TriedSizes> sizes;
  for (int c : untested) {
    RunningMean expected, fills_power;
    for (const Turn& turn : turns) expected.add(turn.expected[c]), fills_power.add(turn.powers[c]);
    double lost_swing = 0;
    for (size_t n = 0; n < survey.stretches(); ++n) {
      lost_swing +=
          swing(n) * survey.cell(n, c).loudness / (survey.at_losses[c] * survey.wanted[c]);
    }
    const double error = expected.value() * ratio.value() * lost_swing / tried_swing.value();
    const double power = error + fills_power.value();
    const double level = stray.value() * (drift(c) + kUnsteadyShare * power);
    sizes.push_back({error, power, std::fmax(level, squared(kLeastStray) * drift(c))});
  }
  return sizes;
}

}  // namespace shmfast
