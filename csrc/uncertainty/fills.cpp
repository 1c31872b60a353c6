#include "uncertainty/fills.h"

#include <algorithm>
#include <tuple>

namespace shmfast {
namespace {

constexpr size_t kValuesAtOnce = 1 << 12;

// Calls change(value) for the spans' samples among `count` rows from `first` on.
template <class T, class Change>
void change_in(const ChannelSpans& spans, size_t first, size_t count, size_t channels, T* rows,
               const Change& change) {
  for (const auto& [channel, start, stop] : spans.within(first, first + count)) {
    for (size_t row = start; row < stop; ++row) change(rows[(row - first) * channels + channel]);
  }
}

}  // namespace

ChannelSpans::ChannelSpans(std::vector<ChannelSpan> spans) {
  std::sort(spans.begin(), spans.end(), [](const ChannelSpan& a, const ChannelSpan& b) {
    return std::tie(a.channel, a.start) < std::tie(b.channel, b.start);
  });
  for (const ChannelSpan& span : spans) {
    if (!spans_.empty() && spans_.back().channel == span.channel &&
        spans_.back().stop >= span.start) {
      spans_.back().stop = std::max(spans_.back().stop, span.stop);
    } else if (span.start < span.stop) {
      spans_.push_back(span);
    }
  }
}

ChannelSpans::Place ChannelSpans::first_past(int channel, size_t row) const {
  return std::partition_point(spans_.begin(), spans_.end(), [&](const ChannelSpan& span) {
    return std::tie(span.channel, span.stop) <= std::tie(channel, row);
  });
}

bool ChannelSpans::contains(size_t row, int channel) const {
  const Place span = first_past(channel, row);
  return span != spans_.end() && span->channel == channel && span->start <= row;
}

std::vector<ChannelSpan> ChannelSpans::within(size_t start, size_t stop) const {
  std::vector<ChannelSpan> parts;
  for (Place span = spans_.begin(); span != spans_.end();) {
    const int channel = span->channel;
    const Place end = first_past(channel + 1, 0);
    for (span = first_past(channel, start); span != end && span->start < stop; ++span) {
      parts.push_back({channel, std::max(span->start, start), std::min(span->stop, stop)});
    }
    span = end;
  }
  return parts;
}

bool Fills::is_wanted(size_t row, int channel) const {
  return filled[row * channels() + channel] && !distrusted.contains(row, channel) &&
         !refilled.contains(row, channel);
}

void Fills::read_repaired(size_t first, size_t count, double* rows) const {
  signal.read(first, count, rows);
  change_in(dropouts, first, count, channels(), rows, [](double& value) { value = kLost; });
  if (!jumps.empty()) take_out_jumps(jumps, first, count, channels(), rows);
}

void Fills::read_measured(size_t first, size_t count, double* rows) const {
  std::vector<uint8_t> states(count * channels());
  read_fill_states(first, count, states.data());
  read_repaired(first, count, rows);
  const double marks[] = {0, kLost};  // a branch would be mispredicted at each scattered loss
  for (size_t i = 0; i < states.size(); ++i) rows[i] += marks[states[i] != kMeasured];
}

void Fills::read_states(size_t first, size_t count, uint8_t* states) const {
  read_fill_states(first, count, states);
  const size_t width = channels(), step = std::min(kValuesAtOnce / width + 1, count);
  std::vector<double> rows(step * width);
  std::vector<uint8_t> lost(rows.size());
  const SignalKernels& kernels = signal_kernels();
  for (size_t done = 0; done < count; done += step, states += rows.size()) {
    const size_t some = std::min(step, count - done);
    signal.read(first + done, some, rows.data());
    if (!kernels.mark_lost(rows.data(), some * width, lost.data())) continue;
    for (size_t i = 0; i < some * width; ++i) states[i] = lost[i] ? kUnwanted : states[i];
  }
}

void Fills::read_fill_states(size_t first, size_t count, uint8_t* states) const {
  const size_t width = channels();
  std::copy_n(filled + first * width, count * width, states);
  change_in(distrusted, first, count, width, states,
            [](uint8_t& state) { state = state ? kOwnFill : kUnwanted; });
  change_in(refilled, first, count, width, states,
            [](uint8_t& state) { state = state ? kUnwanted : kMeasured; });
  change_in(dropouts, first, count, width, states, [](uint8_t& state) { state = kUnwanted; });
}

}  // namespace shmfast
