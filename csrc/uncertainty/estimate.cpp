#include "uncertainty/estimate.h"

#include <cmath>
#include <cstring>

#include "uncertainty/averages.h"
#include "uncertainty/trials.h"

namespace shmfast {
namespace {

constexpr int kWidespread = 8;  // stretches

// The error follows the vibration's power as far as it is part of it.
void scale_power(TriedSizes& sizes, double by) {
  sizes.vibration *= std::pow(by, std::min(sizes.vibration / sizes.power, 1.0));
  sizes.power *= by;
}

// Whether a stretch's vibration says anything of a cell's losses, which may lie beside an event.
bool has_part_in(const LossSurvey::Cell& cell, double mean_loudness) {
  return cell.wanted && 2 * cell.loudness > mean_loudness * cell.wanted;
}

// Trials meet only some of the gusts. Where the losses are widespread, all the measured samples
// show their power better.
void follow_measured_power(const LossSurvey& survey, std::vector<TriedSizes>& sizes) {
  std::vector<double> powers(survey.channels), loudness(survey.channels);
  std::vector<int> stretches(survey.channels);
  for (size_t n = 0; n < survey.stretches(); ++n) {
    const double rows = survey.rows_in(n), all = rows * survey.motions[n].loudness;
    for (int c = 0; c < survey.channels; ++c) {
      const LossSurvey::Cell& cell = survey.cell(n, c);
      if (!cell.measured || !has_part_in(cell, survey.motions[n].loudness)) continue;
      powers[c] += cell.wanted * squared(cell.spread), ++stretches[c];
      loudness[c] += cell.wanted * std::max(all - cell.loudness, 0.0) / (rows - cell.wanted);
    }
  }
  for (int c = 0; c < survey.channels; ++c) {
    const double more = powers[c] / loudness[c] / sizes[c].power;
    if (stretches[c] >= kWidespread && std::isnormal(more)) scale_power(sizes[c], more);
  }
}

// An event may set a structure swinging far more than its loudness says, above all where the quiet
// part is only noise. For a channel that missed the event, the others show by how much.
void follow_events(const LossSurvey& survey, std::vector<TriedSizes>& sizes) {
  const int width = survey.channels;
  std::vector<double> sums(width);
  for (size_t n = 0; n < survey.stretches(); ++n) {
    const auto [loudness, swing] = survey.motions[n];
    for (int c = 0; c < width && !std::isnan(swing); ++c) {
      const LossSurvey::Cell& cell = survey.cell(n, c);
      if (has_part_in(cell, loudness)) sums[c] += cell.loudness * swing;
    }
  }
  for (int c = 0; c < width; ++c) {
    const double more = survey.usual_powers[c] * sums[c] /
                        (survey.at_losses[c] * survey.wanted[c]) / sizes[c].power;
    if (more > kBeyondChance && std::isfinite(more)) scale_power(sizes[c], more);
  }
}

// The sum of a doubt over its wanted samples.
double total_of(const Doubt& doubt, const Fills& fills, const LossSurvey& survey) {
  const auto& [channel, start, stop] = doubt.span;
  double total = 0;
  for (size_t row = start; row < stop;) {
    const size_t stretch = row / survey.step;
    if (!doubt.is_jump && row % survey.step == 0 && row + survey.rows_in(stretch) <= stop) {
      total += doubt.square * survey.cell(stretch, channel).wanted, row += survey.step;
      continue;
    }
    for (const size_t end = std::min((stretch + 1) * survey.step, stop); row < end; ++row) {
      if (fills.is_wanted(row, channel)) total += doubt.at(row);
    }
  }
  return total;
}

std::vector<double> count_own_fills(const Fills& fills) {
  const size_t width = fills.channels();
  std::vector<double> counts(width);
  for (const auto& [channel, start, stop] : fills.distrusted.within(0, fills.rows())) {
    size_t count = 0;
    for (size_t row = start; row < stop; ++row) count += fills.filled[row * width + channel];
    counts[channel] += count;
  }
  return counts;
}

}  // namespace

ErrorEstimate estimate_errors(const Fills& fills, const TrialMethod& method, Jobs& jobs) {
  ErrorEstimate found(fills.channels());
  if (!std::memchr(fills.filled, 1, fills.rows() * fills.channels())) return found;
  LossSurvey survey(fills, method.model, method.trial_rows, jobs);
  std::vector<TriedSizes> sizes = run_trials(fills, survey, method, jobs);
  follow_events(survey, sizes);
  follow_measured_power(survey, sizes);

  std::vector<int> untested;
  for (int c = 0; c < survey.channels; ++c) {
    if (survey.wanted[c] && std::isnan(sizes[c].vibration)) {
      untested.push_back(c);
    } else if (survey.wanted[c]) {
      const std::vector<Doubt> own = doubts_from_drift(fills, survey, c, method.sees_ahead);
      found.doubts.insert(found.doubts.end(), own.begin(), own.end());
    }
  }
  if (!untested.empty()) {
    const std::vector<TriedSizes> alike = sizes_by_analogy(fills, survey, method, untested, jobs);
    for (size_t n = 0; n < untested.size(); ++n) {
      sizes[untested[n]] = alike[n];
      found.doubts.push_back({{untested[n], 0, survey.rows}, alike[n].level, false});
    }
  }
  // Errors grow with the shaking, which may differ between the trials and the real losses.
  for (int c = 0; c < survey.channels; ++c) {
    found.vibration[c] = sizes[c].vibration * survey.at_losses[c];
    found.power[c] = sizes[c].power * survey.at_losses[c];
  }
  const std::vector<Doubt> jumps = doubts_at_jumps(fills, survey, found.power, jobs);
  found.doubts.insert(found.doubts.end(), jumps.begin(), jumps.end());

  for (const Doubt& doubt : found.doubts) {
    const int c = doubt.span.channel;
    found.level[c] += total_of(doubt, fills, survey) / std::max(survey.wanted[c], 1.0);
  }
  found.wanted = survey.wanted, found.own_fills = count_own_fills(fills);
  found.loudness = std::move(survey.loudness);
  return found;
}

}  // namespace shmfast
