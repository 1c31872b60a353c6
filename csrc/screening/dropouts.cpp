#include "screening/dropouts.h"

#include <stdexcept>

#include "screening/markers.h"
#include "screening/quantiles.h"

namespace shmfast {
namespace {

std::vector<ChannelDropouts> channels_of(const ChannelStatistics& usual) {
  std::vector<ChannelDropouts> channels;
  for (size_t c = 0; c < usual.offsets.size(); ++c) channels.emplace_back(c, usual);
  return channels;
}

Suspects::Scan dropout_scan(const std::vector<ChannelDropouts>& channels) {
  std::vector<double> streaks;
  for (const ChannelDropouts& channel : channels) {
    streaks.push_back(channel.usual().is_far_from_zero() ? 0 : kEnough - 1);
  }
  return [streaks](const ScreeningKernels& kernels, Rows rows, double* memory, uint64_t* words) {
    uint64_t* large = words + rows.channels;
    kernels.scan_for_dropouts(rows.data, rows.count, rows.channels, streaks.data(), kLeastMarker,
                              memory, words, large);
    for (int c = 0; c < rows.channels; ++c) {
      if (large[c]) words[c] |= markers_among(rows.data + c, rows.channels, large[c]);
    }
  };
}

}  // namespace

DropoutFinder::DropoutFinder(ChannelStatistics usual)
    : usual_(std::move(usual)),
      channels_(channels_of(usual_)),
      scan_(dropout_scan(channels_)),
      suspects_(channels_.size()),
      rows_(channels_.size()) {}

void DropoutFinder::push(Rows block, RowQueue& judged) {
  const size_t kept = std::min(rows_.count(), kRunHistory + kRunAhead);
  rows_.drop(rows_.count() - kept);
  rows_.append(block);
  suspects_.scan(block, scan_);
  size_t held = suspects_.end();
  for (size_t c = 0; c < channels_.size(); ++c) {
    channels_[c].forget_before(suspects_.first() - kept);
    held = channels_[c].advance(column(c), suspects_, held, false);
  }
  if (held <= released_) return;
  copy_out(channels_, held, judged);
  released_ = held;
}

void DropoutFinder::finish(RowQueue& judged) {
  peek(judged);
  *this = DropoutFinder(usual_);
}

void DropoutFinder::peek(RowQueue& judged) const {
  if (released_ == suspects_.end()) return;
  std::vector<ChannelDropouts> channels = channels_;
  for (size_t c = 0; c < channels.size(); ++c) channels[c].advance(column(c), suspects_, 0, true);
  copy_out(channels, suspects_.end(), judged);
}

Column DropoutFinder::column(int channel) const {
  return {rows_.rows(), channel, suspects_.end() - rows_.count()};
}

void DropoutFinder::copy_out(const std::vector<ChannelDropouts>& channels, size_t stop,
                             RowQueue& judged) const {
  const size_t first = judged.count();
  judged.append(rows_[rows_.count() - (suspects_.end() - released_)], stop - released_);
  for (const ChannelDropouts& channel : channels) {
    const std::vector<Dropout>& found = channel.found();
    for (auto one = found.rbegin(); one != found.rend() && one->stop > released_; ++one) {
      for (size_t row = std::max(one->start, released_); row < std::min(one->stop, stop); ++row) {
        judged[first + row - released_][one->channel] = kLost;
      }
    }
  }
}

std::vector<Dropout> find_dropouts(const Signal& signal, const ChannelStatistics& usual,
                                   Jobs& jobs) {
  std::vector<ChannelDropouts> channels = channels_of(usual);
  if (int(channels.size()) != signal.channels()) {
    throw std::invalid_argument("the statistics are not those of the signal's channels");
  }
  const Suspects::Scan scan = dropout_scan(channels);
  for (Suspects suspects(signal.channels()); suspects.scan(signal, jobs, scan);) {
    jobs.for_each(channels.size(), [&](size_t c, int) {
      const size_t end = suspects.end();
      channels[c].advance({signal, int(c), end}, suspects, 0, end == signal.rows());
    });
  }
  std::vector<Dropout> found;
  for (const ChannelDropouts& channel : channels) {
    found.insert(found.end(), channel.found().begin(), channel.found().end());
  }
  return found;
}

ChannelStatistics at_first_movement(const Signal& signal) {
  const std::vector<double> unknown(signal.channels(), kLost);
  ChannelStatistics found{unknown, unknown, unknown};
  std::vector<double> values;
  for (int c = 0; c < signal.channels(); ++c) {
    const Column column(signal, c, signal.rows());
    size_t row = 0;
    while (row < column.end() && std::isnan(column[row])) ++row;
    for (const size_t first = row; row < column.end(); ++row) {
      if (std::abs(column[row] - column[first]) > 0) break;
    }
    values.clear();
    size_t repeats = 0, in_a_row = 0;
    for (const size_t stop = std::min(row + kRunHistory, column.end());
         row < stop && values.size() < kRunAhead; ++row) {
      const double x = column[row];
      if (std::isnan(x) || is_marker(x)) continue;
      in_a_row = !values.empty() && x == values.back() ? in_a_row + 1 : 0;
      if (in_a_row < kEnough) values.push_back(x), repeats += in_a_row > 0;
    }
    if (values.size() < 2) continue;
    found.repeats[c] = double(repeats) / (values.size() - 1);
    found.offsets[c] = median_of(values);
    for (double& x : values) x = std::abs(x - found.offsets[c]);
    found.scales[c] = 1.5 * median_of(values);
  }
  return found;
}

}  // namespace shmfast
