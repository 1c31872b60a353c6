#include "check/withheld.h"

#include <cmath>

#include "check/sets.h"

namespace shmfast::check {
namespace {

constexpr size_t kEnoughSamples = 16;
constexpr double kSpike = 20;  // median deviations

// Consecutive rows in which one channel has one fault.
struct Run {
  int channel;
  Fault fault;
  int64_t first;  // among the rows that are being restored
  std::vector<double> own, estimate;
};

double mean(const std::vector<double>& values) {
  double sum = 0, count = 0;
  for (double value : values) {
    if (!std::isnan(value)) sum += value, ++count;
  }
  return sum / count;
}

double squares_about_mean(const std::vector<double>& values) {
  const double middle = mean(values);
  double sum = 0;
  for (double value : values) sum += (value - middle) * (value - middle);
  return sum;
}

// The vibration of the source's fill, as late as the channel is; 0 where it is unknown.
std::vector<double> estimate_for(const Run& run, Rows filled) {
  std::vector<double> source(run.own.size());
  for (size_t i = 0; i < source.size(); ++i) source[i] = filled[run.first + i][run.fault.source];
  const double level = mean(source);
  const int64_t count = source.size(), lag = std::lrint(run.fault.lag);
  std::vector<double> estimate(count);
  for (int64_t i = std::max<int64_t>(lag, 0); i < std::min(count + lag, count); ++i) {
    if (!std::isnan(source[i - lag])) estimate[i] = source[i - lag] - level;
  }
  return estimate;
}

}  // namespace

Withheld::Withheld(std::vector<double> offsets)
    : offsets_(std::move(offsets)), sums_(3 * offsets_.size()), lines_(offsets_.size()) {}

void Withheld::take(int64_t start, RowQueue& rows, const Faults& faults, bool fits) {
  if (fits && faults.empty()) return;
  parts_.push_back({start, start + int64_t(rows.count()), faults, fits, rows});
  for (const auto& [channel, _] : faults) {
    for (size_t row = 0; row < rows.count(); ++row) rows[row][channel] = kLost;
  }
}

void Withheld::restore(int64_t first, double* rows, size_t count) {
  const int n = offsets_.size();
  const int64_t end = first + count;
  std::vector<Run> runs;
  for (const Part& part : parts_) {
    const int64_t from = std::max(part.start, first), to = std::min(part.stop, end);
    if (from >= to) continue;
    if (!part.fits) {
      std::copy_n(part.rows[from - part.start], (to - from) * n, rows + (from - first) * n);
      continue;
    }
    for (const auto& entry : part.faults) {
      auto run = std::find_if(runs.begin(), runs.end(), [&](const Run& earlier) {
        return earlier.channel == entry.first && earlier.fault.is_like(entry.second) &&
               earlier.first + int64_t(earlier.own.size()) == from - first;
      });
      if (run == runs.end())
        run = runs.insert(run, {entry.first, entry.second, from - first, {}, {}});
      for (int64_t row = from; row < to; ++row) {
        run->own.push_back(part.rows[row - part.start][entry.first]);
      }
    }
  }
  // Swapped channels are each other's sources, so none is written before all are read.
  for (Run& run : runs) run.estimate = estimate_for(run, {rows, count, n});
  for (const Run& run : runs) {
    const Line line = fitted(run.channel, run.own, run.estimate, run.fault.gain);
    for (size_t i = 0; i < run.own.size(); ++i) {
      rows[(run.first + i) * n + run.channel] =
          std::isnan(run.own[i]) ? line.level + line.gain * run.estimate[i] : run.own[i];
    }
  }
  while (!parts_.empty() && parts_.front().stop <= end) parts_.pop_front();
}

Withheld::Line Withheld::fitted(int channel, const std::vector<double>& own,
                                const std::vector<double>& estimate, double gain) {
  std::vector<double> motion, guide;
  for (size_t i = 0; i < own.size(); ++i) {
    if (std::isfinite(own[i])) motion.push_back(own[i]), guide.push_back(estimate[i]);
  }
  const size_t count = motion.size(), n = offsets_.size();
  std::optional<Line>& known = lines_[channel];
  // A few samples give a level only to a run that is as short, or for want of a better one.
  const bool is_enough = count >= kEnoughSamples;
  if (!count || (!is_enough && known && 2 * count < own.size())) {
    return known.value_or(Line{offsets_[channel], gain});
  }

  const double level = median(motion);
  std::vector<double> missed(count);
  for (size_t i = 0; i < count; ++i) missed[i] = std::abs(motion[i] -= level);
  const double reach = kSpike * median(missed), middle = mean(guide);
  double crossed = 0;
  for (size_t i = 0; i < count; ++i) {
    motion[i] = std::clamp(motion[i], -reach, reach);
    crossed += motion[i] * (guide[i] - middle);
  }
  if (gain && is_enough) {
    const double power = squares_about_mean(guide);
    gain = power > 0 ? crossed / power : 0;
  }
  for (size_t i = 0; i < count; ++i) missed[i] = motion[i] - gain * guide[i];
  const Line line{level + mean(missed), gain};
  if (!is_enough) return line;
  sums_[channel] += count, sums_[n + channel] += squares_about_mean(missed);
  sums_[2 * n + channel] += squares_about_mean(motion);
  return known.emplace(line);
}

}  // namespace shmfast::check
