#include "uncertainty/sigma.h"

#include <cmath>

#include "uncertainty/averages.h"
#include "uncertainty/posterior.h"

namespace shmfast {
namespace {

// With this many fills in each channel, a draw itself shows how large the model's errors are.
constexpr double kMany = 4096;

size_t rows_at_once(const Fills& fills) { return kBlockValues / fills.channels() + 1; }

Posterior::ReadStates states_of(const Fills& fills) {
  return [&fills](size_t first, size_t count, uint8_t* states) {
    fills.read_states(first, count, states);
  };
}

void add_with_loudness(const Loudness& loudness, size_t first, Rows variances, double* totals) {
  for (size_t row = 0; row < variances.count; ++row) {
    const double loud = loudness.at(first + row);
    for (int c = 0; c < variances.channels; ++c) totals[c] += loud * variances[row][c];
  }
}

// What turns the model's variances, times the loudness, into the real ones. `totals` are the sums
// of those products. With no trial to go by, the model's own figure stands.
std::vector<double> gains_for(std::vector<double> totals, const ErrorModel& model,
                              const ErrorEstimate& estimate) {
  const std::vector<double> scales = model.scales();
  for (size_t c = 0; c < totals.size(); ++c) {
    const double gain = totals[c] > 0 ? estimate.vibration[c] * estimate.wanted[c] / totals[c] : 0;
    totals[c] = std::isnan(gain) ? squared(scales[c]) : gain;
  }
  return totals;
}

// The sums of a draw's squares, times the loudness.
std::vector<double> drawn_totals(const Fills& fills, const Posterior& posterior,
                                 const Loudness& loudness, uint64_t seed) {
  const size_t step = rows_at_once(fills), width = fills.channels();
  std::vector<double> totals(width), squares(step * width);
  std::vector<uint8_t> states(squares.size());
  Posterior::Draw draw(posterior, seed);
  for (size_t first = 0; first < fills.rows(); first += step) {
    const Rows drawn = draw.next(std::min(step, fills.rows() - first));
    fills.read_fill_states(first, drawn.count, states.data());
    for (size_t i = 0; i < drawn.values(); ++i) {
      squares[i] = squared(drawn.data[i]) * (states[i] & kWanted);
    }
    add_with_loudness(loudness, first, {squares.data(), drawn.count, int(width)}, totals.data());
  }
  return totals;
}

}  // namespace

void find_sigma(const Fills& fills, const ErrorModel& model, const ErrorEstimate& estimate,
                double excess, Signal& sigma, Jobs& jobs) {
  const int width = fills.channels();
  const size_t step = rows_at_once(fills);
  // Calls change(first row, count, values) on all of `sigma`, which is read first if `keeps`.
  const auto rewrite = [&](bool keeps, const std::function<void(size_t, size_t, double*)>& change) {
    jobs.for_each(blocks_in(fills.rows(), step), [&](size_t n, int) {
      const size_t first = n * step, count = std::min(step, fills.rows() - first);
      std::vector<double> values(count * width);
      if (keeps) sigma.read(first, count, values.data()), change(first, count, values.data());
      sigma.write(first, {values.data(), count, width});
    });
  };
  // Until the gains are known, `sigma` holds the model's variances.
  rewrite(false, nullptr);
  const auto collect = [&](size_t first, Rows variances, double* totals) {
    std::vector<double> sums(variances.values());
    sigma.read(first, variances.count, sums.data());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += variances.data[i];
    sigma.write(first, {sums.data(), variances.count, width});
    add_with_loudness(estimate.loudness, first, variances, totals);
  };
  std::vector<double> gains(width);
  if (estimate.has_fills()) {
    const Posterior posterior(model, fills.rows(), states_of(fills));
    gains = gains_for(posterior.variances(jobs, collect), model, estimate);
  }

  rewrite(true, [&](size_t first, size_t count, double* values) {
    std::vector<double> samples(count * width);
    std::vector<uint8_t> states(samples.size());
    fills.read_repaired(first, count, samples.data());
    fills.read_fill_states(first, count, states.data());
    for (size_t row = 0, i = 0; row < count; ++row) {
      const double loud = estimate.has_fills() ? estimate.loudness.at(first + row) : 0;
      for (int c = 0; c < width; ++c, ++i) {
        const double variance =
            states[i] == kOwnFill ? fills.own_errors[c] : values[i] * loud * gains[c];
        values[i] = std::isnan(samples[i]) ? kLost : std::sqrt(excess * variance);
      }
    }
  });
  for (const Doubt& doubt : estimate.doubts) {
    const auto& [channel, start, stop] = doubt.span;
    for (size_t row = start; row < stop; ++row) {
      if (!fills.is_wanted(row, channel)) continue;
      sigma.write(row, channel,
                  std::sqrt(squared(sigma.at(row, channel)) + excess * doubt.at(row)));
    }
  }
}

void add_draw(Fills& fills, const ErrorModel& model, const ErrorEstimate& estimate, uint64_t seed,
              Jobs& jobs) {
  if (!estimate.has_fills()) return;
  const Posterior posterior(model, fills.rows(), states_of(fills));
  const auto sum = [&](size_t first, Rows variances, double* totals) {
    add_with_loudness(estimate.loudness, first, variances, totals);
  };
  // The draw is made twice in that case, since keeping it would take the signal's memory again.
  const bool has_many = std::all_of(estimate.wanted.begin(), estimate.wanted.end(),
                                    [](double count) { return !count || count >= kMany; });
  std::vector<double> gains =
      gains_for(has_many ? drawn_totals(fills, posterior, estimate.loudness, seed)
                         : posterior.variances(jobs, sum),
                model, estimate);
  for (double& gain : gains) gain = std::sqrt(gain);

  const size_t step = rows_at_once(fills), width = fills.channels();
  std::vector<uint8_t> states(step * width);
  Posterior::Draw draw(posterior, seed);
  RandomNumbers white(seed, 1);
  for (size_t first = 0; first < fills.rows(); first += step) {
    const Rows drawn = draw.next(std::min(step, fills.rows() - first));
    fills.read_fill_states(first, drawn.count, states.data());
    for (size_t row = 0; row < drawn.count; ++row) {
      const double loud = std::sqrt(estimate.loudness.at(first + row));
      for (size_t c = 0; c < width; ++c) {
        const uint8_t state = states[row * width + c];
        if (state != kWanted && state != kOwnFill) continue;
        const double error = state == kWanted ? drawn[row][c] * loud * gains[c]
                                              : white.normal() * std::sqrt(fills.own_errors[c]);
        fills.signal.write(first + row, c, fills.signal.at(first + row, c) + error);
      }
    }
  }
}

}  // namespace shmfast
