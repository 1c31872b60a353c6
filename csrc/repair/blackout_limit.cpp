#include "repair/blackout_limit.h"

#include <cmath>

namespace shmfast {

void BlackoutLimit::see(Rows rows) {
  for (size_t t = 0; t < rows.count; ++t, ++seen_) {
    if (is_dark(rows[t], rows.channels)) continue;
    if (seen_ > dark_from_ && seen_ - dark_from_ > longest_gap_)
      long_.emplace_back(dark_from_, seen_);
    dark_from_ = seen_ + 1;
  }
}

size_t BlackoutLimit::decided_until(bool ended) const {
  return ended || std::isinf(longest_gap_) || seen_ - dark_from_ > longest_gap_ ? seen_
                                                                                : dark_from_;
}

void BlackoutLimit::blank(size_t first, size_t count, int channels, bool ended, double* rows) {
  const auto erase = [&](size_t start, size_t stop) {
    const auto at = [&](size_t row) {
      return rows + (std::clamp(row, first, first + count) - first) * channels;
    };
    std::fill(at(start), at(stop), kLost);
  };
  for (const auto& [start, stop] : long_) erase(start, stop);
  while (!long_.empty() && long_.front().second <= first + count) long_.pop_front();
  if (seen_ - dark_from_ > longest_gap_ || (ended && dark_from_ == 0)) erase(dark_from_, seen_);
}

}  // namespace shmfast
