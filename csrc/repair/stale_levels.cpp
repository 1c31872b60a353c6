#include "repair/stale_levels.h"

#include <cmath>

namespace shmfast {
namespace {

// In the size of a channel's vibration.
constexpr double kFar = 5;

}  // namespace

StaleLevels::StaleLevels(const ChannelStatistics& usual, size_t length) : length_(length) {
  for (size_t c = 0; c < usual.offsets.size(); ++c) {
    channels_.push_back({usual.offsets[c], usual.scales[c]});
    unknown_.push_back(c);
  }
}

void StaleLevels::preview(const Signal& signal) {
  const std::vector<size_t> firsts = signal.first_measured();
  for (int c : std::exchange(unknown_, {})) {
    if (firsts[c] < signal.rows()) {
      channels_[c].known_from = 0;
    } else {
      unknown_.push_back(c);
    }
  }
}

void StaleLevels::see(Rows rows) {
  for (size_t t = 0; t < rows.count && !unknown_.empty(); ++t) {
    const size_t row = seen_ + t;
    for (int c = 0; row < start_ + length_ && c < rows.channels; ++c) {
      if (std::isnan(rows[t][c])) continue;
      Channel& own = channels_[c];
      const double shift = rows[t][c] - own.offset;
      ++own.count, own.sum += shift, own.squares += shift * shift, has_measured_ = true;
    }
    if (row + 1 == start_ + length_ && !has_measured_) start_ = row + 1;
    for (size_t i = unknown_.size(); i--;) {
      if (std::isnan(rows[t][unknown_[i]])) continue;
      channels_[unknown_[i]].known_from = row;
      unknown_.erase(unknown_.begin() + i);
    }
  }
  seen_ += rows.count;
}

size_t StaleLevels::decided_until(bool ended) const {
  const bool is_open = seen_ < start_ + length_;
  return is_open && !ended && !unknown_.empty() ? start_ : seen_;
}

bool StaleLevels::is_stale() const {
  int live = 0, far = 0;
  for (const Channel& own : channels_) {
    if (!own.count) continue;
    const double shift = own.sum / own.count;
    const double size = std::fmax(std::sqrt(own.squares / own.count - shift * shift), own.scale);
    if (size > 0) ++live, far += std::abs(shift) > kFar * size;
  }
  return live && 2 * far >= live;
}

void StaleLevels::blank(size_t first, size_t count, double* rows) const {
  const auto is_doubtful = [&](const Channel& own) { return own.known_from >= start_ + length_; };
  if (std::none_of(channels_.begin(), channels_.end(), is_doubtful) || !is_stale()) return;
  for (size_t c = 0; c < channels_.size(); ++c) {
    if (!is_doubtful(channels_[c])) continue;
    const size_t end = std::min(channels_[c].known_from, first + count);
    for (size_t row = std::max(start_, first); row < end; ++row) {
      rows[(row - first) * channels_.size() + c] = kLost;
    }
  }
}

}  // namespace shmfast
