#include "uncertainty/trials.h"

#include <algorithm>
#include <cmath>

#include "uncertainty/averages.h"
#include "uncertainty/random.h"

namespace shmfast {
namespace {

// Where little is lost, patterns are laid over each other until they hide the first share of a
// trial, or up to the second if channels still wait for their turn.
constexpr double kHiddenShare = 0.02, kMostHidden = 0.08;
constexpr size_t kOverlays = 24;
// So many places are tried for each, to keep it this many rows clear of other loss.
constexpr size_t kShifts = 8, kClear = 16;
// Longer runs are gaps, and shorter ones are scattered loss.
constexpr size_t kScattered = 16;
// The scattered samples of a channel that a trial needs, however many its rows have already lost.
constexpr double kLittle = 32;
constexpr double kEnoughSamples = 4;

struct Plan {
  std::vector<size_t> targets;               // the stretch of each trial
  std::vector<std::vector<size_t>> origins;  // the stretches whose loss each trial copies
};

double fourth_power(double x) { return squared(squared(x)); }

// The channel that has been tried least has the say. It picks a stretch in which it is measured,
// and that is about as loud as its losses are.
Plan plan_trials(const LossSurvey& survey, int trials) {
  const size_t length = survey.trial_rows(), stretches = survey.stretches();
  std::vector<int> channels;
  for (int c = 0; c < survey.channels; ++c) {
    if (survey.wanted[c] && survey.measured[c]) channels.push_back(c);
  }
  if (channels.empty()) return {};
  const auto known = [&](size_t n, int c) { return double(survey.cell(n, c).measured) / length; };
  std::vector<double> suitability(stretches), loudness(stretches), chances(stretches);
  for (size_t n = 0; n < stretches; ++n) {
    for (int c = 0; c < survey.channels; ++c) suitability[n] += known(n, c);
    suitability[n] = fourth_power(suitability[n] / survey.channels);
    loudness[n] = survey.loudness.mean(survey.trial_start(n), length);
  }
  std::vector<double> tried(survey.channels);
  const auto least_tried = [&] {
    return *std::min_element(channels.begin(), channels.end(),
                             [&](int a, int b) { return tried[a] < tried[b]; });
  };

  Plan plan;
  RandomNumbers random(0);
  for (int trial = 0; trial < trials; ++trial) {
    int channel = least_tried();
    for (size_t n = 0; n < stretches; ++n) {
      const double ratio = loudness[n] / survey.at_losses[channel];
      chances[n] = suitability[n] * std::min(ratio, 1 / ratio) * fourth_power(known(n, channel));
    }
    const size_t target = plan.targets.emplace_back(random.choice(chances));
    suitability[target] *= kAgain;
    std::vector<size_t>& origins = plan.origins.emplace_back();
    const size_t may_wait = channels.size() * (trials - 1 - trial) / trials;
    double share = 0;
    while (origins.size() < std::max(kOverlays, channels.size() / trials + 1)) {
      for (size_t n = 0; n < stretches; ++n) chances[n] = survey.cell(n, channel).wanted;
      const size_t origin = origins.emplace_back(random.choice(chances));
      size_t waiting = 0;
      for (int c : channels) {
        if (const double count = survey.cell(origin, c).wanted) {
          tried[c] += known(target, c) + 1e-3;
          share += (known(target, c) > 0) * count / (length * survey.channels);
        }
        waiting += !tried[c];
      }
      if (share >= (waiting > may_wait ? kMostHidden : kHiddenShare)) break;
      channel = least_tried();
    }
  }
  return plan;
}

// Calls visit(channel, start, stop) for each run of marks that is scattered loss.
template <class Visit>
void for_each_short_run(const std::vector<uint8_t>& marks, size_t width, const Visit& visit) {
  const size_t rows = marks.size() / width;
  std::vector<size_t> edges(rows + 2);
  for (size_t c = 0; c < width; ++c) {
    size_t count = 0;
    uint8_t last = 0;
    for (size_t row = 0; row < rows; ++row) {  // with no branch, which scattered loss would defeat
      edges[count] = row;
      count += std::exchange(last, marks[row * width + c]) != marks[row * width + c];
    }
    edges[count] = rows;
    for (size_t n = 0; n < count; n += 2) {
      if (edges[n + 1] - edges[n] <= kScattered) visit(c, edges[n], edges[n + 1]);
    }
  }
}

double count_scattered(const std::vector<uint8_t>& marks, size_t width) {
  size_t count = 0;
  for_each_short_run(marks, width,
                     [&](size_t, size_t start, size_t stop) { count += stop - start; });
  return count;
}

// The samples that a trial hides. Each stands for `weights[marks[i]]` of the pattern's.
struct Hidden {
  std::vector<uint8_t> marks;
  double weights[3] = {0, 1, 1};
};

// Scattered loss on top of the rows' own would be harder to fill than either, so only as much is
// added as the rows lack, or else a little.
Hidden thinned(const std::vector<uint8_t>& pattern, const std::vector<uint8_t>& lost, size_t width,
               RandomNumbers& random) {
  Hidden hidden{pattern};
  const double scattered = count_scattered(pattern, width);
  if (scattered < 2 * kHiddenShare * pattern.size()) return hidden;
  const double least = std::clamp(kLittle * width / scattered, 0.125, 0.3);
  const double kept = std::max(1 - count_scattered(lost, width) / scattered, least);
  hidden.weights[2] = 1 / kept;
  // A run stays or goes whole, and so does a dropped packet.
  std::vector<double> packets(pattern.size() / width, kLost);
  for (size_t row = 0; row < packets.size(); ++row) {
    const auto own = pattern.begin() + row * width;
    if (std::find(own, own + width, 0) == own + width) packets[row] = random.uniform();
  }
  for_each_short_run(pattern, width, [&](size_t channel, size_t start, size_t stop) {
    const double chance = std::isnan(packets[start]) ? random.uniform() : packets[start];
    for (; start < stop; ++start) hidden.marks[start * width + channel] = 2 * (chance < kept);
  });
  return hidden;
}

size_t overlap(const uint8_t* a, const uint8_t* b, size_t count) {
  size_t sum = 0;
  for (size_t top = 0; top < count; top += 240) {
    uint8_t part = 0;  // bytes vectorise best
    for (size_t i = top, stop = std::min(top + 240, count); i < stop; ++i) part += a[i] & b[i];
    sum += part;
  }
  return sum;
}

// Each origin's loss is moved along, and round the end. A gap that met another would grow, and one
// at an end would shrink, so of a few random moves the one with the least of that is taken.
std::vector<uint8_t> pattern_of(const Fills& fills, const LossSurvey& survey, size_t target,
                                const std::vector<size_t>& origins, std::vector<uint8_t> taken,
                                RandomNumbers& random) {
  const size_t length = survey.trial_rows(), width = survey.channels, size = length * width;
  const size_t end = length / 16 * width;
  std::fill_n(taken.begin(), end, kWanted), std::fill_n(taken.rbegin(), end, kWanted);
  std::vector<uint8_t> pattern(size), states(size);
  for (size_t origin : origins) {
    fills.read_fill_states(survey.trial_start(origin), length, states.data());
    std::pair<size_t, size_t> best{SIZE_MAX, 0};  // the overlap, and the values that wrap round
    for (size_t n = 0; n < kShifts && best.first; ++n) {
      const size_t row = random.bits() % length;
      size_t met = 0;
      for (size_t near : {row, row + kClear, row + (length - 1) * kClear}) {
        const size_t shift = near % length * width, rest = size - shift;
        met += overlap(states.data(), taken.data() + shift, rest) +
               overlap(states.data() + rest, taken.data(), shift);
      }
      best = std::min(best, {met, row * width});
    }
    std::rotate(states.begin(), states.end() - best.second, states.end());
    const auto add = [](uint8_t state, uint8_t mark) { return mark | (state & kWanted); };
    for (auto* marks : {&pattern, &taken}) {
      std::transform(states.begin(), states.end(), marks->begin(), marks->begin(), add);
    }
  }
  for (size_t c = 0; c < width; ++c) {
    if (survey.cell(target, c).measured) continue;
    for (size_t i = c; i < size; i += width) pattern[i] = 0;
  }
  // Real gaps have ends, which show where the baseline is.
  std::fill_n(pattern.begin(), end, 0), std::fill_n(pattern.rbegin(), end, 0);
  return pattern;
}

// Over one channel's hidden samples. All but the first are weighted.
struct Score {
  double count = 0, errors = 0, powers = 0, loudness = 0;
};

std::vector<Score> run_trial(const Fills& fills, const LossSurvey& survey,
                             const TrialMethod& method, const Plan& plan, size_t index) {
  const size_t length = survey.trial_rows(), width = survey.channels, size = length * width;
  const size_t first = survey.trial_start(plan.targets[index]);
  std::vector<double> rows(size);
  fills.read_measured(first, length, rows.data());
  std::vector<uint8_t> lost(size);
  signal_kernels().mark_lost(rows.data(), size, lost.data());
  RandomNumbers random(1, index);
  const auto pattern =
      pattern_of(fills, survey, plan.targets[index], plan.origins[index], lost, random);
  const Hidden hidden = thinned(pattern, lost, width, random);
  const std::vector<RunningMean> means = channel_means({rows.data(), length, int(width)});
  std::vector<std::pair<size_t, double>> truths;
  for (size_t i = 0; i < size; ++i) {
    if (hidden.marks[i] && !lost[i]) truths.emplace_back(i, std::exchange(rows[i], kLost));
  }
  std::vector<Score> scores(width);
  if (truths.empty()) return scores;

  // A blackout that the stretch cuts off has no bearing, and is slow to solve.
  const size_t start = (std::find(lost.begin(), lost.end(), 0) - lost.begin()) / width;
  const size_t stop = length - (std::find(lost.rbegin(), lost.rend(), 0) - lost.rbegin()) / width;
  Signal trial(Rows{&rows[start * width], stop - start, int(width)});
  method.fill(trial, first + start);
  for (const auto& [i, truth] : truths) {
    if (std::isnan(rows[i])) continue;
    const double weight = hidden.weights[hidden.marks[i]];
    Score& score = scores[i % width];
    score.count += 1;
    score.errors += weight * squared(rows[i] - truth);
    score.powers += weight * squared(truth - means[i % width].value());
    score.loudness += weight * survey.loudness.at(first + i / width);
  }
  return scores;
}

}  // namespace

void for_each_trial(size_t count, const TrialMethod& method, Jobs& jobs,
                    const std::function<void(size_t)>& trial) {
  Jobs alone;
  (method.side_by_side ? jobs : alone).for_each(count, [&](size_t n, int) { trial(n); });
}

std::vector<TriedSizes> run_trials(const Fills& fills, const LossSurvey& survey,
                                   const TrialMethod& method, Jobs& jobs) {
  const Plan plan = plan_trials(survey, method.trials);
  std::vector<std::vector<Score>> trials(plan.targets.size());
  for_each_trial(trials.size(), method, jobs,
                 [&](size_t n) { trials[n] = run_trial(fills, survey, method, plan, n); });
  std::vector<TriedSizes> sizes(survey.channels);
  for (int c = 0; c < survey.channels; ++c) {
    Score all;
    for (const auto& scores : trials) {
      all.count += scores[c].count, all.errors += scores[c].errors;
      all.powers += scores[c].powers, all.loudness += scores[c].loudness;
    }
    if (all.count >= kEnoughSamples)
      sizes[c] = {all.errors / all.loudness, all.powers / all.loudness};
  }
  return sizes;
}

}  // namespace shmfast
