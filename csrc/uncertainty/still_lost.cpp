#include "uncertainty/still_lost.h"

#include <cmath>

namespace shmfast {
namespace {

constexpr size_t kBlocksInJob = 16;

// The marks of some rows' lost samples.
class LostMarks {
 public:
  explicit LostMarks(const Signal& signal)
      : step(blocks_in(kBlockValues, signal.channels())),
        marks(std::min(step, signal.rows()) * signal.channels()),
        values(marks.size()),
        signal_(signal) {}

  // Reads up to `step` rows, and returns whether any sample is lost.
  bool read(size_t first) {
    const size_t count = std::min(step, signal_.rows() - first);
    signal_.read(first, count, values.data());
    return signal_kernels().mark_lost(values.data(), count * signal_.channels(), marks.data());
  }

  const size_t step;
  std::vector<uint8_t> marks;
  std::vector<double> values;

 private:
  const Signal& signal_;
};

DropoutsLeft put_back_in(const Signal& recorded, Signal& repaired, const uint8_t* filled,
                         size_t first, size_t last) {
  const size_t width = recorded.channels();
  DropoutsLeft left{std::vector<size_t>(width), {}};
  std::vector<size_t> latest(width, SIZE_MAX);  // each channel's span
  LostMarks before(recorded), after(repaired);
  std::vector<uint8_t> sums(before.marks.size());  // over the blocks, at each place
  for (size_t top = first; top < last; top += before.step) {
    const size_t size = std::min(before.step, last - top) * width;
    const bool is_any_lost = (before.read(top), after.read(top));
    const uint8_t *was_lost = before.marks.data(), *is_lost = after.marks.data();
    const uint8_t* own = filled + top * width;
    uint8_t* sum = sums.data();
    for (size_t i = 0; i < size; ++i) sum[i] += (own[i] | is_lost[i]) & ~was_lost[i];
    for (size_t i = 0; i < size && is_any_lost; ++i) {
      if (is_lost[i] <= was_lost[i]) continue;
      const size_t row = top + i / width, c = i % width;
      repaired.write(row, c, before.values[i]);
      if (latest[c] == SIZE_MAX || left.unfilled[latest[c]].stop != row) {
        latest[c] = left.unfilled.size(), left.unfilled.push_back({int(c), row, row});
      }
      ++left.unfilled[latest[c]].stop;
    }
  }
  for (size_t i = 0; i < sums.size(); i += width) {
    for (size_t c = 0; c < width; ++c) left.counts[c] += sums[i + c];
  }
  return left;
}

}  // namespace

bool has_lost(const Signal& signal) {
  LostMarks lost(signal);
  for (size_t first = 0; first < signal.rows(); first += lost.step) {
    if (lost.read(first)) return true;
  }
  return false;
}

std::vector<std::pair<size_t, size_t>> blackouts_in(const Signal& signal) {
  std::vector<std::pair<size_t, size_t>> runs;
  const size_t width = signal.channels();
  const auto search = [&](const auto* values) {
    size_t live = 0;  // the channel that was last seen measured, which mostly still is
    for (size_t row = 0; row < signal.rows(); ++row, values += width) {
      if (std::isfinite(values[live])) continue;
      const auto* found =
          std::find_if(values, values + width, [](auto value) { return std::isfinite(value); });
      if (found != values + width) {
        live = found - values;
      } else if (!runs.empty() && runs.back().second == row) {
        ++runs.back().second;
      } else {
        runs.emplace_back(row, row + 1);
      }
    }
  };
  signal.is_single() ? search(static_cast<const float*>(signal.data()))
                     : search(static_cast<const double*>(signal.data()));
  return runs;
}

DropoutsLeft put_back_dropouts(const Signal& recorded, Signal& repaired, const uint8_t* filled,
                               Jobs& jobs) {
  const size_t step = kBlocksInJob * blocks_in(kBlockValues, recorded.channels());
  std::vector<DropoutsLeft> parts(blocks_in(recorded.rows(), step));
  jobs.for_each(parts.size(), [&](size_t n, int) {
    parts[n] = put_back_in(recorded, repaired, filled, n * step,
                           std::min((n + 1) * step, recorded.rows()));
  });
  DropoutsLeft all{std::vector<size_t>(recorded.channels()), {}};
  for (const auto& [counts, unfilled] : parts) {
    for (size_t c = 0; c < counts.size(); ++c) all.counts[c] += counts[c];
    all.unfilled.insert(all.unfilled.end(), unfilled.begin(), unfilled.end());
  }
  return all;
}

}  // namespace shmfast
