#include "fitting/block_moments.h"

#include <cmath>
#include <vector>

namespace shmfast {
namespace {

constexpr size_t kJobValues = 1 << 16;
// Rows of few channels are laid side by side up to this width, so that the loops are vectors.
constexpr size_t kWidth = 32;

// Every x86-64 and Arm64 CPU has these, and wider ones would mostly wait for memory.
typedef double Pair __attribute__((vector_size(16)));

template <class T>
Pair pair_at(const T* values) {
  const Pair pair{double(values[0]), double(values[1])};
  return pair + pair * 0;  // NaN for all that is lost
}

class Summer {
 public:
  Summer(size_t channels, size_t length) : channels_(channels), width_(channels) {
    while (width_ % 2 || (2 * width_ <= kWidth && 8 * width_ <= length * channels)) width_ *= 2;
    lanes_.resize(2 * width_);
  }

  template <class T>
  void sum(const T* block, size_t size, BlockMoments out) {
    const size_t pairs = width_ / 2;
    Pair *peaks = lanes_.data(), *counts = peaks + pairs, *sums = counts + pairs;
    Pair* squares = sums + pairs;
    std::fill_n(peaks, pairs, -HUGE_VAL - Pair{});
    std::fill_n(counts, 3 * pairs, Pair{});
    const auto lane = [](Pair* all, size_t i) -> double& {
      return reinterpret_cast<double*>(all)[i];
    };
    // The sums are taken about the largest value, so that an offset costs no digits.
    for_each_pair(block, size, [=](size_t i, const Pair* lines) {
      Pair peak = peaks[i];
      for (int n = 0; n < kDepth; ++n) peak = lines[n] > peak ? lines[n] : peak;
      peaks[i] = peak;
    });
    for (size_t i = width_; i-- > channels_;) {
      lane(peaks, i - channels_) = std::max(lane(peaks, i - channels_), lane(peaks, i));
    }
    for (size_t i = channels_; i < width_; ++i) lane(peaks, i) = lane(peaks, i - channels_);
    for_each_pair(block, size, [=](size_t i, const Pair* lines) {
      Pair count = counts[i], sum = sums[i], square = squares[i];
      for (int n = 0; n < kDepth; ++n) {
        const Pair x = lines[n] - peaks[i], measured = x == x ? x : Pair{};
        count += x == x ? Pair{1, 1} : Pair{}, sum += measured, square += measured * measured;
      }
      counts[i] = count, sums[i] = sum, squares[i] = square;
    });
    for (size_t i = width_; i-- > channels_;) {
      for (Pair* all : {counts, sums, squares}) lane(all, i - channels_) += lane(all, i);
    }
    for (size_t c = 0; c < channels_; ++c) {
      const double count = lane(counts, c), mean = lane(sums, c) / count;
      out.counts[c] = count;
      out.means[c] = lane(peaks, c) + mean;
      out.variances[c] = lane(squares, c) / count - mean * mean;
    }
  }

 private:
  static constexpr int kDepth = 4;

  // Calls add(pair, its values in kDepth lines of `width_`). The block goes on with lost samples.
  template <class T, class Add>
  void for_each_pair(const T* block, size_t size, const Add& add) {
    const size_t width = width_, step = kDepth * width;
    const auto add_lines = [&](const auto* first) {
      for (size_t i = 0; i < width; i += 2) {
        Pair lines[kDepth];
        for (int n = 0; n < kDepth; ++n) lines[n] = pair_at(first + n * width + i);
        add(i / 2, lines);
      }
    };
    size_t top = 0;
    for (; top + step <= size; top += step) add_lines(block + top);
    if (top == size) return;
    rest_.assign(block + top, block + size);
    rest_.resize(step, kLost);
    add_lines(rest_.data());
  }

  size_t channels_, width_;
  std::vector<Pair> lanes_;
  std::vector<double> rest_;
};

template <class T>
void sum_blocks(const T* data, size_t rows, size_t channels, size_t length, bool of_steps,
                BlockMoments out, Jobs& jobs) {
  const size_t step = std::max<size_t>(kJobValues / (length * channels), 1) * length;
  jobs.for_each((rows + step - 1) / step, [&](size_t job, int) {
    Summer summer(channels, length);
    std::vector<double> steps;
    for (size_t row = job * step; row < std::min(rows, (job + 1) * step); row += length) {
      const T* block = data + row * channels;
      const size_t size = std::min(length, rows - row) * channels, at = row / length * channels;
      const BlockMoments own{out.counts + at, out.means + at, out.variances + at};
      if (!of_steps) {
        summer.sum(block, size, own);
        continue;
      }
      steps.resize(size - channels);
      for (size_t i = 0; i < steps.size(); ++i) steps[i] = double(block[i + channels]) - block[i];
      summer.sum(steps.data(), steps.size(), own);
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
