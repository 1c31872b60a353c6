#include "screening/channel_dropouts.h"

namespace shmfast {

ChannelDropouts::ChannelDropouts(int channel, const ChannelStatistics& usual)
    : channel_(channel),
      usual_{usual.offsets.at(channel), usual.scales.at(channel), usual.repeats.at(channel)} {}

size_t ChannelDropouts::advance(const Column& column, const Suspects& suspects, size_t held,
                                bool ended) {
  const size_t end = column.end();
  for (;;) {
    if (!std::isnan(running_)) next_ = extend(column, next_);
    size_t row = has_moved_ ? next_run(column, suspects) : next_unmoved(column, suspects);
    if ((next_ = row) == end) return held;
    if (!ended && row >= held && row + kRunAhead > end) return held;

    const Verdict verdict = judge_run({column, row, has_moved_, ended}, usual_, found_);
    if (verdict.lost == Verdict::kRepeats) {
      while (++row < end && std::isnan(column[row])) continue;
    }
    if (verdict.is_open) return std::min(row, held);
    if (verdict.lost) running_ = column[next_];
    due_ = next_ + kRecent - next_ % kRecent;
    next_ = verdict.lost ? row : next_ + 1;
  }
}

void ChannelDropouts::forget_before(size_t row) {
  const auto is_kept = [&](const Dropout& dropout) { return dropout.stop > row; };
  found_.erase(found_.begin(), std::find_if(found_.begin(), found_.end(), is_kept));
}

// Follows the running dropout until another value comes.
size_t ChannelDropouts::extend(const Column& column, size_t row) {
  while (row < column.end()) {
    const size_t start = row;
    while (row < column.end() && column[row] == running_) ++row;
    if (row == start) {
      if (!std::isnan(column[row])) return running_ = kLost, row;
      ++row;
    } else if (!found_.empty() && found_.back().stop == start && found_.back().value == running_) {
      found_.back().stop = row;
    } else {
      found_.push_back({channel_, start, row, running_});
    }
  }
  return row;
}

// The start of the next run that has a suspect, or that may go on past the end.
size_t ChannelDropouts::next_run(const Column& column, const Suspects& suspects) const {
  const size_t end = column.end();
  for (size_t from = next_; from < end;) {
    size_t row = suspects.next(channel_, from);
    if (row == end) {
      const size_t top = std::max(from, rows_before(end, kRunAhead));
      while (row > top && std::isnan(column[row - 1])) --row;
      if (row-- == top) break;
    }
    size_t start = row;
    if (const double value = column[row]; !std::isnan(value)) {
      for (size_t back = row; start >= from && back > rows_before(start, kRecent);) {
        const double x = column[--back];
        if (std::abs(x - value) > 0) break;
        if (x == value) start = back;
      }
      if (start >= from) return start;
    }
    from = row + 1;
  }
  return end;
}

// A channel that has never moved is judged again and again, as the others may have begun to.
size_t ChannelDropouts::next_unmoved(const Column& column, const Suspects& suspects) {
  size_t row = std::isnan(first_) ? suspects.next(channel_, next_) : next_;
  for (; row < column.end(); ++row) {
    const double x = column[row];
    if (std::isnan(x)) continue;
    if (std::isnan(first_)) first_ = x;
    if ((has_moved_ = x != first_) || row >= due_) break;
  }
  return row;
}

}  // namespace shmfast
