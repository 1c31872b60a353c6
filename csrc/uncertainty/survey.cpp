#include "uncertainty/survey.h"

#include <array>
#include <cmath>

#include "isa.h"
#include "uncertainty/averages.h"

namespace shmfast {
namespace {

// Read at once, so that they stay in the cache, and in one job.
constexpr size_t kValuesAtOnce = 1 << 12, kFewestBlocksAtOnce = 4, kValuesInJob = 1 << 16;
// The predictor is fitted on about this many values, within these numbers of blocks.
constexpr size_t kFittedValues = 1 << 16, kFewestFitted = 64, kMostFitted = 512;

// Whole blocks, with the rows before them. What lies outside the signal is lost.
class Blocks {
 public:
  explicit Blocks(const Fills& fills) : fills_(fills), width_(fills.channels()) {}

  void read(size_t block, size_t count) {
    const size_t first = block * kLoudnessRows, size = count * kLoudnessRows;
    const size_t before = std::min<size_t>(first, kRowsBefore);
    const size_t inside = std::min(size, fills_.rows() - first);
    rows_.resize((kRowsBefore + size) * width_ + kChannelSlack);
    states_.resize(size * width_ + kChannelSlack);
    double* start = &rows_[kRowsBefore * width_];
    std::fill(rows_.data(), start - before * width_, kLost);
    fills_.read_repaired(first - before, before + inside, start - before * width_);
    std::fill(start + inside * width_, start + size * width_, kLost);
    fills_.read_fill_states(first, inside, states_.data());
    std::fill(states_.begin() + inside * width_, states_.end(), kUnwanted);
    for (const Jump& jump : fills_.jumps) {  // what is left of a jump is no shaking
      const size_t stop = std::min(jump.after + kRowsBefore, first + inside);
      for (size_t row = std::max(jump.before, first); row < stop; ++row) {
        states_[(row - first) * width_ + jump.channel] |= kUnwanted;
      }
    }
  }
  const double* rows(size_t n) const { return &rows_[(kRowsBefore + n * kLoudnessRows) * width_]; }
  const uint8_t* states(size_t n) const { return &states_[n * kLoudnessRows * width_]; }

 private:
  const Fills& fills_;
  size_t width_;
  std::vector<double> rows_;
  std::vector<uint8_t> states_;
};

// Each channel's steps as a weighted sum of its last few, and the power that this usually misses.
struct Predictor {
  explicit Predictor(const Fills& fills);

  const UncertaintyKernels& kernels = chosen_isa().repair->uncertainty;
  std::vector<double> weights[kPredictorLags], origins, usual;
};

// Runs the kernel, and holds its sums.
class BlockMeter {
 public:
  BlockMeter(const Predictor& predictor, int channels)
      : kernels_(predictor.kernels), channels_(channels), memory_(6 * (channels + kChannelSlack)) {
    std::array<double*, 6> parts;
    for (int n = 0; n < 6; ++n) parts[n] = &memory_[n * (channels + kChannelSlack)];
    sums = {{},      predictor.origins.data(), parts[0], parts[1], parts[2], parts[3], parts[4],
            parts[5]};
    for (int lag = 0; lag < kPredictorLags; ++lag)
      sums.weights[lag] = predictor.weights[lag].data();
  }

  // Adds a block to the sums, and returns each channel's missed power.
  const double* add(const Blocks& blocks, size_t n) {
    kernels_.sum_block(blocks.rows(n), blocks.states(n), channels_, sums);
    for (int c = 0; c < channels_; ++c) {
      sums.missed[c] = block_power(sums.missed[c], sums.predicted[c]);
    }
    return sums.missed;
  }
  void clear() { std::fill(memory_.begin(), memory_.end(), 0); }

  BlockSums sums;

 private:
  const UncertaintyKernels& kernels_;
  int channels_;
  std::vector<double> memory_;
};

// Of a step and those before it; only the lower half is used.
using StepProducts = std::array<std::array<double, kRowsBefore>, kRowsBefore>;

// Each block counts alike, however loud it is.
void add_products(const double* sample, ptrdiff_t width, StepProducts& products) {
  double steps[kPredictorLags + kLoudnessRows], power = 0;
  sample -= kRowsBefore * width;
  for (double& step : steps) {
    step = sample[width] - sample[0], sample += width;
    if (std::isnan(step)) step = 0;
    power += step * step;
  }
  if (!std::isnormal(power)) return;
  StepProducts own{};
  for (int row = 0; row < kLoudnessRows; ++row) {
    for (int i = 0; i < kRowsBefore; ++i) {
      for (int j = 0; j <= i; ++j) own[i][j] += steps[row + i] * steps[row + j];
    }
  }
  const double weight = 1 / power;
  for (int i = 0; i < kRowsBefore; ++i) {
    for (int j = 0; j <= i; ++j) products[i][j] += weight * own[i][j];
  }
}

// Least squares with a ridge, by Gauss-Jordan elimination.
std::array<double, kPredictorLags> weights_from(StepProducts a, double ridge) {
  for (int i = 0; i < kRowsBefore; ++i) {
    for (int j = 0; j < i; ++j) a[j][i] = a[i][j];
    a[i][i] += ridge;
  }
  for (int pivot = 0; pivot < kPredictorLags; ++pivot) {
    for (int i = 0; i < kPredictorLags; ++i) {
      const double share = i == pivot ? 0 : a[i][pivot] / a[pivot][pivot];
      for (int j = 0; j < kRowsBefore; ++j) a[i][j] -= share * a[pivot][j];
    }
  }
  std::array<double, kPredictorLags> weights;
  for (int i = 0; i < kPredictorLags; ++i) weights[i] = a[i][kPredictorLags] / a[i][i];
  return weights;
}

Predictor::Predictor(const Fills& fills) {
  const size_t width = fills.channels(), all = blocks_in(fills.rows(), kLoudnessRows);
  const size_t most = std::clamp(kFittedValues / kLoudnessRows / width, kFewestFitted, kMostFitted);
  const size_t apart = all / most + 1, count = blocks_in(all, apart);
  Blocks blocks(fills);
  std::vector<StepProducts> products(width);
  origins.resize(width + kChannelSlack);
  for (size_t n = 0; n < count; ++n) {
    blocks.read(n * apart, 1);
    for (size_t c = 0; c < width; ++c) {
      add_products(blocks.rows(0) + c, width, products[c]);
      if (origins[c] == 0 && !std::isnan(blocks.rows(0)[c])) origins[c] = blocks.rows(0)[c];
    }
  }
  for (auto& lag : weights) lag.resize(width + kChannelSlack);
  for (size_t c = 0; c < width; ++c) {
    const auto own = weights_from(products[c], 8e-4 * count);
    for (int lag = 0; lag < kPredictorLags; ++lag) weights[lag][c] = own[lag];
  }

  BlockMeter meter(*this, width);
  std::vector<std::vector<double>> powers(width, std::vector<double>(count));
  for (size_t n = 0; n < count; ++n) {
    blocks.read(n * apart, 1);
    const double* missed = meter.add(blocks, 0);
    for (size_t c = 0; c < width; ++c) powers[c][n] = missed[c];
  }
  for (auto& own : powers) usual.push_back(lower_median_of_known(own));
}

// Fills the cells of those stretches, but for their loudness, and each of their blocks' own.
void measure(const Fills& fills, const Predictor& predictor, size_t first, size_t last,
             LossSurvey& survey, std::vector<float>& loudness) {
  const size_t width = fills.channels(), each = survey.step / kLoudnessRows;
  const size_t at_once = std::max(kValuesAtOnce / kLoudnessRows / width, kFewestBlocksAtOnce);
  Blocks blocks(fills);
  BlockMeter meter(predictor, width);
  for (size_t stretch = first; stretch < last; ++stretch, meter.clear()) {
    const size_t stop = std::min((stretch + 1) * each, loudness.size());
    for (size_t block = stretch * each; block < stop; block += at_once) {
      const size_t count = std::min(at_once, stop - block);
      blocks.read(block, count);
      for (size_t n = 0; n < count; ++n) {
        loudness[block + n] = over_usual(meter.add(blocks, n), predictor.usual);
      }
    }
    const BlockSums& sums = meter.sums;
    for (size_t c = 0; c < width; ++c) {
      const double count = sums.measured[c] ? sums.measured[c] : kLost;
      const double level = sums.distances[c] / count;
      const double spread = std::sqrt(std::max(sums.squares[c] / count - level * level, 0.0));
      survey.cells[stretch * width + c] = {uint32_t(sums.wanted[c]), uint32_t(sums.measured[c]),
                                           float(level), float(spread), 0};
    }
  }
}

void add_loudness(const Fills& fills, size_t first, size_t last, LossSurvey& survey) {
  // A block's samples are taken as one row, which vectorises with any number of channels.
  const size_t width = fills.channels(), size = kLoudnessRows * width;
  const size_t at_once = (kValuesInJob / size + 1) * kLoudnessRows;
  std::vector<uint8_t> states(std::min(at_once, survey.step) * width);
  std::vector<float> sums(size);
  for (size_t stretch = first; stretch < last; ++stretch) {
    LossSurvey::Cell* cells = &survey.cells[stretch * width];
    if (std::none_of(cells, cells + width, [](const auto& cell) { return cell.wanted; })) continue;
    std::fill(sums.begin(), sums.end(), 0);
    const size_t stop = stretch * survey.step + survey.rows_in(stretch);
    for (size_t top = stretch * survey.step; top < stop; top += at_once) {
      const size_t count = std::min(at_once, stop - top);
      fills.read_fill_states(top, count, states.data());
      for (size_t row = 0; row < count; row += kLoudnessRows) {
        const float loudness = survey.loudness.at(top + row);
        const uint8_t* own = &states[row * width];
        const size_t values = std::min(size, (count - row) * width);
        for (size_t i = 0; i < values; ++i) sums[i] += loudness * (own[i] & kWanted);
      }
    }
    for (size_t i = 0; i < size; i += width) {
      for (size_t c = 0; c < width; ++c) cells[c].loudness += sums[i + c];
    }
  }
}

void add_motions(LossSurvey& survey) {
  for (size_t n = 0; n < survey.stretches(); ++n) {
    survey.motions.push_back({survey.loudness.mean(n * survey.step, survey.rows_in(n)), kLost});
  }
  const auto power = [&](size_t n, int c) {
    const LossSurvey::Cell& cell = survey.cell(n, c);
    const bool is_known = 2 * cell.measured > survey.rows_in(n) && cell.spread > 0;
    return is_known ? squared(cell.spread) / survey.motions[n].loudness : kLost;
  };
  std::vector<double> powers;
  for (int c = 0; c < survey.channels; ++c, powers.clear()) {
    for (size_t n = 0; n < survey.stretches(); ++n) powers.push_back(power(n, c));
    survey.usual_powers.push_back(lower_median_of_known(powers));
  }
  for (size_t n = 0; n < survey.stretches(); ++n, powers.clear()) {
    for (int c = 0; c < survey.channels; ++c) powers.push_back(power(n, c));
    survey.motions[n].swing = over_usual(powers.data(), survey.usual_powers);
  }
}

size_t whole_blocks(size_t trial_rows, size_t rows) {
  if (trial_rows >= rows) trial_rows = rows + kLoudnessRows - 1;
  return std::max<size_t>(trial_rows / kLoudnessRows, 1) * kLoudnessRows;
}

}  // namespace

LossSurvey::LossSurvey(const Fills& fills, const ErrorModel& model, size_t trial_rows, Jobs& jobs)
    : rows(fills.rows()),
      step(whole_blocks(trial_rows, rows)),
      channels(fills.channels()),
      cells(stretches() * channels),
      wanted(channels),
      measured(channels),
      at_losses(channels) {
  const size_t in_job = kValuesInJob / (step * channels) + 1;
  const auto for_each_part = [&](const std::function<void(size_t, size_t)>& body) {
    jobs.for_each(blocks_in(stretches(), in_job), [&](size_t job, int) {
      body(job * in_job, std::min((job + 1) * in_job, stretches()));
    });
  };
  const Predictor predictor(fills);
  std::vector<float> blocks(blocks_in(rows, kLoudnessRows));
  for_each_part(
      [&](size_t first, size_t last) { measure(fills, predictor, first, last, *this, blocks); });
  loudness = loudness_from(std::move(blocks), fills, model, jobs);
  for_each_part([&](size_t first, size_t last) { add_loudness(fills, first, last, *this); });
  add_motions(*this);

  for (size_t stretch = 0; stretch < stretches(); ++stretch) {
    for (int c = 0; c < channels; ++c) {
      const Cell& own = cell(stretch, c);
      wanted[c] += own.wanted, measured[c] += own.measured, at_losses[c] += own.loudness;
    }
  }
  for (int c = 0; c < channels; ++c) at_losses[c] /= std::max(wanted[c], 1.0);
}

}  // namespace shmfast
