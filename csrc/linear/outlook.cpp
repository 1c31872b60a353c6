#include "linear/outlook.h"

#include "linear/baseline.h"
#include "linear/outliers.h"

namespace shmfast {
namespace {

// Baseline::sums, as they would be if time ran backwards.
std::vector<double> reversed(const std::vector<double>& sums, int channels, double spacing) {
  std::vector<double> result(sums.size());
  for (size_t at = 0; at < sums.size(); at += 5 * channels) {
    for (int c = 0; c < channels; ++c) {
      const double* from = &sums[at + c];
      double* to = &result[sums.size() - at - 5 * channels + c];
      const double count = from[0], t = from[channels], x = from[3 * channels];
      to[0] = count, to[channels] = spacing * count - t;
      to[2 * channels] = spacing * (spacing * count - 2 * t) + from[2 * channels];
      to[3 * channels] = x, to[4 * channels] = spacing * x - from[4 * channels];
    }
  }
  return result;
}

}  // namespace

Outlook::Outlook(const Signal& signal, const std::vector<Jump>& jumps, const LinearLevel& level,
                 size_t first, size_t step, Jobs& jobs)
    : first_(first), step_(step), beliefs_(2 * signal.channels()) {
  const int channels = signal.channels();
  beliefs_.extend(blocks_in(signal.rows() - std::min(first, signal.rows()), step));
  Baseline backwards(level.usual.offsets, level.spacing);
  std::vector<RowQueue> memory(jobs.threads(), RowQueue(channels));
  std::vector<std::vector<double>> sums(32 * jobs.threads());  // a batch, so that they stay small
  for (size_t left = beliefs_.count(), knots = 0; left;) {
    const size_t pieces = std::min(sums.size(), left);
    jobs.for_each(pieces, [&](size_t piece, int thread) {
      const size_t top = first + (left - 1 - piece) * step;
      const size_t count = std::min(step, signal.rows() - top);
      RowQueue& rows = memory[thread];
      rows.clear();
      signal.read(top, count, rows.extend(count));
      take_out_jumps(jumps, top, count, channels, rows[0]);
      remove_spikes(rows[0], count, channels, level.usual.scales.data());
      sums[piece] = reversed(backwards.sums(rows.rows()), channels, level.spacing);
    });
    for (size_t piece = 0; piece < pieces; ++piece) {
      backwards.add(sums[piece]);
      backwards.write_belief(beliefs_[--left]);
      backwards.forget_before((knots += sums[piece].size() / (5 * channels)) * level.spacing);
    }
  }
}

const double* Outlook::at(size_t row) const {
  const size_t index = (row - first_) / step_;
  return row == first_ + index * step_ && index < beliefs_.count() ? beliefs_[index] : nullptr;
}

}  // namespace shmfast
