#include "uncertainty/loudness.h"

#include <array>
#include <cmath>

#include "uncertainty/averages.h"

namespace shmfast {
namespace {

// The power around a block is mostly that of its neighbours, and for the rest that of many blocks.
constexpr int kNear = 3, kWide = 17;
constexpr double kWideShare = 0.2;
constexpr double kLoud = 4;
// A neighbour that is louder than this is another event, and no sign that a block was lucky.
constexpr double kLoudestNeighbour = 8;
// A spike in one channel makes the model miss in all, though their fills hardly suffer.
constexpr double kMostBeyond = 16;
// The model's miss of one sample costs more than filling it, so where there are many loud samples,
// it is tried on about this share of the signal's, or else on this many.
constexpr size_t kTriedShare = 128, kTriedValues = 1 << 14;
constexpr size_t kFewestUsualBlocks = 32, kUsualBlocks = 128, kBlocksInJob = 16;

// The power of what the model would miss of each measured sample, had it alone been lost.
class Misses {
 public:
  Misses(const Fills& fills, const ErrorModel& model, int stride)
      : fills_(fills),
        solver_(*model.levels[0]->solver),
        columns_(model.solved_columns(0)),
        scales_(model.scales()),
        stride_(stride) {}

  // For each of the solver's channels, in a unit of its own.
  std::vector<double> in_block(size_t block) const {
    const size_t start = block * kLoudnessRows, width = fills_.channels(), size = columns_.size();
    const size_t stop = std::min(start + kLoudnessRows, fills_.rows()), order = solver_.order();
    const size_t first = start - std::min(start, order + 1);
    const size_t count = std::min(stop + order, fills_.rows()) - first;
    std::vector<double> rows(count * width), steps(count * size);
    std::vector<uint8_t> states(count * width);
    fills_.read_repaired(first, count, rows.data());
    fills_.read_fill_states(first, count, states.data());
    // Steps, so that no baseline is needed.
    for (size_t row = 1; row < count; ++row) {
      for (size_t c = 0; c < size; ++c) {
        const size_t i = row * width + columns_[c];
        const double step = (rows[i] - rows[i - width]) / scales_[columns_[c]];
        if (std::isnan(step)) states[i] = kUnwanted;
        steps[row * size + c] = std::isnan(step) ? 0 : step;
      }
    }
    std::vector<int> tried;
    for (size_t row = std::max<size_t>(start, 1); row < stop; row += stride_) {
      tried.push_back(row - first);
    }
    std::vector<double> missed(tried.size() * size), powers(size);
    solver_.times(steps.data(), count, tried, missed.data());
    for (size_t c = 0; c < size; ++c) {
      int measured = 0;
      for (size_t i = 0; i < tried.size(); ++i) {
        if (states[tried[i] * width + columns_[c]] != kMeasured) continue;
        powers[c] += squared(missed[i * size + c]), ++measured;
      }
      powers[c] = block_power(powers[c], measured);
    }
    return powers;
  }

 private:
  const Fills& fills_;
  const LinearSolver& solver_;
  std::vector<int> columns_;
  std::vector<double> scales_;
  int stride_;
};

void follow_misses(std::vector<float>& blocks, const Fills& fills, const ErrorModel& model,
                   Jobs& jobs) {
  const size_t loud =
      std::count_if(blocks.begin(), blocks.end(), [](float x) { return x > kLoud; });
  const size_t order = model.levels.empty() ? 0 : model.levels[0]->order();
  if (!loud || !order || order >= fills.rows()) return;
  const size_t width = fills.channels(), block_values = kLoudnessRows * width;
  const size_t affordable = std::max(kTriedValues, fills.rows() * width / kTriedShare);
  // A block keeps at least four rows, and about 48 samples.
  int stride = 1;
  while (stride < 4 && loud * block_values > affordable * stride && block_values >= 96u * stride) {
    stride *= 2;
  }
  const Misses misses(fills, model, stride);

  const size_t wanted =
      std::clamp(affordable * stride / block_values, kFewestUsualBlocks, kUsualBlocks);
  const size_t apart = blocks.size() / wanted + 1;
  std::vector<std::vector<double>> some(blocks_in(blocks.size(), apart));
  jobs.for_each(some.size(), [&](size_t i, int) { some[i] = misses.in_block(i * apart); });
  std::vector<double> usual(some[0].size()), own;
  for (size_t c = 0; c < usual.size(); ++c, own.clear()) {
    for (const auto& powers : some) own.push_back(powers[c]);
    usual[c] = lower_median_of_known(own);
  }

  jobs.for_each(blocks_in(blocks.size(), kBlocksInJob), [&](size_t job, int) {
    const size_t stop = std::min((job + 1) * kBlocksInJob, blocks.size());
    for (size_t block = job * kBlocksInJob; block < stop; ++block) {
      if (!(blocks[block] > kLoud)) continue;
      const double missed = over_usual(misses.in_block(block).data(), usual);
      if (!std::isnan(missed)) blocks[block] = std::min(missed, kMostBeyond * blocks[block]);
    }
  });
}

// A mean of the known values around one, under a Hann window.
template <int Width>
double smoothed(const std::vector<float>& values, size_t middle) {
  static const std::array<double, Width> weights = [] {
    std::array<double, Width> hann;
    for (int i = 0; i < Width; ++i) hann[i] = squared(std::sin(M_PI * (i + 1) / (Width + 1)));
    return hann;
  }();
  const double most = kLoudestNeighbour * values[middle];
  double sum = 0, weight = 0;
  for (int i = 0; i < Width; ++i) {
    const size_t at = middle + i - Width / 2;  // wraps round before the first
    if (at < values.size() && !std::isnan(values[at])) {
      sum += weights[i] * std::min<double>(values[at], most), weight += weights[i];
    }
  }
  return sum / weight;
}

}  // namespace

double Loudness::mean(size_t first, size_t count) const {
  double sum = 0;
  for (size_t row = first, next; row < first + count; row = next) {
    next = std::min((row / kLoudnessRows + 1) * kLoudnessRows, first + count);
    sum += at(row) * (next - row);
  }
  return sum / count;
}

double block_power(double squares, int count) {
  static const std::array<double, kLoudnessRows + 1> gains = [] {
    std::array<double, kLoudnessRows + 1> each{};
    for (int n = 1; n <= kLoudnessRows; ++n) each[n] = std::exp((1 + 1 / (3.0 * n)) / n) / n;
    return each;
  }();
  return squares > 0 ? squares * gains[count] : kLost;
}

double over_usual(const double* powers, const std::vector<double>& usual) {
  // Eight such ratios have a product in float64, and their mean fits in float32.
  constexpr double kLargest = 1e30;
  double logs = 0, product = 1;
  int count = 0;
  for (size_t c = 0; c < usual.size(); ++c) {
    const double ratio = powers[c] / usual[c];
    if (std::isnan(ratio)) continue;
    product *= std::clamp(ratio, 1 / kLargest, kLargest);
    if (++count % 8 == 0) logs += std::log(std::exchange(product, 1));
  }
  return count ? std::exp((logs + std::log(product)) / count) : kLost;
}

Loudness loudness_from(std::vector<float> blocks, const Fills& fills, const ErrorModel& model,
                       Jobs& jobs) {
  follow_misses(blocks, fills, model, jobs);
  std::vector<float> smooth(blocks.size(), 1);
  size_t done = 0;
  for (size_t block = 0; block < blocks.size(); ++block) {
    if (std::isnan(blocks[block])) continue;
    const double close = smoothed<kNear>(blocks, block), wide = smoothed<kWide>(blocks, block);
    // A loud peak is no chance, so the blocks around it do not level it.
    const double own = close + (close < std::max(wide, kLoud)) * kWideShare * (wide - close);
    // A straight line across those that are unknown.
    const double before = done ? smooth[done - 1] : own, span = block + 1 - done;
    for (; done <= block; ++done) smooth[done] = own + (before - own) * (block - done) / span;
  }
  if (done) std::fill(smooth.begin() + done, smooth.end(), smooth[done - 1]);
  return {std::move(smooth)};
}

}  // namespace shmfast
