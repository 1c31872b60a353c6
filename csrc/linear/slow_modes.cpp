#include "linear/slow_modes.h"

#include <cmath>

#include "signal/kernels.h"

namespace shmfast {

std::vector<double> block_means(const Signal& signal, int factor, Jobs& jobs,
                                const std::vector<Jump>& jumps) {
  const int channels = signal.channels();
  const size_t blocks = blocks_in(signal.rows(), factor),
               step = 1 + kBlockValues / channels / factor;
  const SignalKernels& kernels = signal_kernels();
  std::vector<double> means(blocks * channels);
  jobs.for_each(blocks_in(blocks, step), [&](size_t job, int) {
    std::vector<double> rows(factor * channels), sums(5 * channels), origins(channels);
    JumpOffsets offsets(channels);
    for (const Jump& jump : jumps) offsets.add(jump);
    for (size_t block = job * step; block < std::min(blocks, (job + 1) * step); ++block) {
      const size_t count = std::min<size_t>(factor, signal.rows() - block * factor);
      signal.read(block * factor, count, rows.data());
      offsets.shift(block * factor, count, -1, rows.data());
      kernels.moments(rows.data(), count, channels, origins.data(), sums.data());
      for (int c = 0; c < channels; ++c) {
        const double measured = sums[c], off = sums[channels + c] - measured * (factor - 1) / 2;
        const bool is_balanced = measured && std::abs(off) <= measured * factor / 10;
        means[block * channels + c] = is_balanced ? sums[3 * channels + c] / measured : kLost;
      }
    }
  });
  return means;
}

void in_gaps(const uint8_t* lost, size_t rows, int channels, int factor, uint8_t* gaps) {
  const size_t most = factor / 2 + 1;
  for (size_t top = 0; top < rows; top += factor) {
    for (int c = 0; c < channels; ++c) {
      const auto is_lost_from = [&](size_t first) {
        for (size_t row = first; row < first + most; ++row) {
          if (!lost[std::min(row, rows - 1) * channels + c]) return false;
        }
        return true;
      };
      *gaps++ = is_lost_from(top) || is_lost_from(top + factor - most);
    }
  }
}

// Catmull-Rom, through the blocks' middles.
void add_curve(Rows means, int factor, const uint8_t* lost, size_t rows, double* out) {
  constexpr int kMiddles = 2 * kMeansBeside - 1;
  std::vector<double> weights(factor * kMiddles);
  for (int i = 0; i < factor * kMiddles; ++i) {
    const double d = std::abs((i / kMiddles + 0.5) / factor + 1.5 - i % kMiddles);
    weights[i] = d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? (1 - d) * (d - 2) * (d - 2) / 2 : 0;
  }
  for (size_t block = 0; block * factor < rows; ++block) {
    for (int c = 0; c < means.channels; ++c) {
      double middles[kMiddles], size = 0;
      for (int n = 0; n < kMiddles; ++n) {
        // A block's mean is a little flatter than its middle.
        const double own = means[block + n + 1][c];
        middles[n] = own - (means[block + n][c] - 2 * own + means[block + n + 2][c]) / 24;
        size += std::abs(middles[n]);
      }
      for (size_t t = 0; size != 0 && t < std::min<size_t>(factor, rows - block * factor); ++t) {
        const size_t at = (block * factor + t) * means.channels + c;
        for (int n = 0; lost[at] && n < kMiddles; ++n) {
          out[at] += weights[t * kMiddles + n] * middles[n];
        }
      }
    }
  }
}

}  // namespace shmfast
