#include "fitting/block_moments.h"

#include <limits>
#include <vector>

namespace shmfast {
namespace {

constexpr size_t kJobValues = 1 << 16;
// Rows of few channels are laid side by side up to this width, so that the loops are vectors.
constexpr size_t kWidth = 32;

class Summer {
 public:
  Summer(size_t channels, size_t length) : channels_(channels), width_(channels) {
    while (2 * width_ <= kWidth && 8 * width_ <= length * channels) width_ *= 2;
    lanes_.resize(4 * width_);
  }

  // `value(i)` is sample i of a flattened block.
  template <class Value>
  void sum(const Value& value, size_t size, BlockMoments out) {
    double* __restrict peaks = lanes_.data();
    double* __restrict counts = peaks + width_;
    double* __restrict sums = counts + width_;
    double* __restrict squares = sums + width_;
    std::fill_n(peaks, width_, -std::numeric_limits<double>::infinity());
    std::fill_n(counts, 3 * width_, 0);
    // The sums are taken about the largest value, so that an offset costs no digits.
    for (size_t top = 0; top < size; top += width_) {
      for (size_t i = 0, end = std::min(width_, size - top); i < end; ++i) {
        const double x = value(top + i);
        peaks[i] = x > peaks[i] ? x : peaks[i];
      }
    }
    for (size_t i = width_; i-- > channels_;) {
      peaks[i - channels_] = std::max(peaks[i - channels_], peaks[i]);
    }
    for (size_t i = channels_; i < width_; ++i) peaks[i] = peaks[i - channels_];
    for (size_t top = 0; top < size; top += width_) {
      for (size_t i = 0, end = std::min(width_, size - top); i < end; ++i) {
        const double x = value(top + i) - peaks[i], measured = x == x ? x : 0;
        counts[i] += x == x ? 1 : 0;
        sums[i] += measured;
        squares[i] += measured * measured;
      }
    }
    for (size_t i = width_; i-- > channels_;) {
      const size_t to = i - channels_;
      counts[to] += counts[i], sums[to] += sums[i], squares[to] += squares[i];
    }
    for (size_t c = 0; c < channels_; ++c) {
      const double mean = sums[c] / counts[c];
      out.counts[c] = counts[c];
      out.means[c] = peaks[c] + mean;
      out.variances[c] = squares[c] / counts[c] - mean * mean;
    }
  }

 private:
  size_t channels_, width_;
  std::vector<double> lanes_;
};

template <class T>
void sum_blocks(const T* data, size_t rows, size_t channels, size_t length, bool of_steps,
                BlockMoments out, Jobs& jobs) {
  const size_t step = std::max<size_t>(kJobValues / (length * channels), 1) * length;
  jobs.for_each((rows + step - 1) / step, [&](size_t job, int) {
    Summer summer(channels, length);
    for (size_t row = job * step; row < std::min(rows, (job + 1) * step); row += length) {
      const T* block = data + row * channels;
      const size_t size = std::min(length, rows - row) * channels, at = row / length * channels;
      const BlockMoments own{out.counts + at, out.means + at, out.variances + at};
      const auto value = [=](size_t i) -> double { return block[i] + block[i] * 0; };
      if (of_steps) {
        summer.sum([=](size_t i) { return value(i + channels) - value(i); }, size - channels, own);
      } else {
        summer.sum(value, size, own);
      }
    }
  });
}

}  // namespace

void block_moments(const Signal& signal, size_t length, bool of_steps, BlockMoments out,
                   Jobs& jobs) {
  const auto sum = [&](const auto* data) {
    sum_blocks(data, signal.rows(), signal.channels(), length, of_steps, out, jobs);
  };
  signal.is_single() ? sum(static_cast<float*>(signal.data()))
                     : sum(static_cast<double*>(signal.data()));
}

}  // namespace shmfast
