#include "signal/network_filler.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "networks/sizes.h"

namespace shmfast {
namespace {

// New values in one batch: enough windows for every thread, in a few megabytes.
constexpr int kBatchValues = 1 << 17;

bool is_lost(double sample) { return std::isnan(sample); }

bool has_lost(Rows rows) { return std::any_of(rows.data, rows.data + rows.values(), is_lost); }

// To (channels, samples), continued with lost samples.
void transpose(Rows rows, size_t samples, double* window) {
  for (int c = 0; c < rows.channels; ++c) {
    for (size_t t = 0; t < samples; ++t) *window++ = t < rows.count ? rows[t][c] : kLost;
  }
}

std::vector<double> fade_in(int window) {
  if (window < 2 || window > kMaxSamples || window % 2) {
    throw std::invalid_argument("a window needs an even length of up to 4096");
  }
  std::vector<double> fade;
  for (int t = 0; t < window / 2; ++t) {
    fade.push_back(std::pow(std::sin(M_PI * (t + 0.5) / window), 2));
  }
  return fade;
}

// Offsets of 0 and scales of 1 stand for a model that was saved with none.
ChannelStatistics statistics_of(const WindowScaler& scaler) {
  const std::vector<double> zeros(scaler.channels(), 0), ones(zeros.size(), 1);
  if (scaler.offsets() == zeros && scaler.scales() == ones) {
    const std::vector<double> unknown(zeros.size(), kLost);
    return {unknown, unknown, unknown};
  }
  ChannelStatistics usual{scaler.offsets(), scaler.scales(), {}};
  for (const double scale : usual.scales) usual.repeats.push_back(scale == 0);
  return usual;
}

}  // namespace

// Both ends of a blackout of over half a window are not always in one window.
NetworkFiller::NetworkFiller(WindowScaler scaler, int window, WindowNetwork network,
                             std::optional<double> longest_gap)
    : NetworkFiller(scaler, window,
                    std::make_shared<Network>(Network{std::move(network), fade_in(window)}),
                    longest_gap.value_or(window / 2)) {}

NetworkFiller::NetworkFiller(const WindowScaler& scaler, int window,
                             std::shared_ptr<const Network> network, double longest_gap)
    : window_(window),
      hop_(window / 2),
      network_(std::move(network)),
      departures_(scaler),
      rows_(scaler.channels()),
      fading_(scaler.channels() * hop_, kLost),
      recent_(scaler.channels()) {
  if (scaler.channels() < 1) throw std::invalid_argument("a window needs channels");
  channels = scaler.channels(), delay = window, usual = statistics_of(scaler);
  this->longest_gap = longest_gap;
}

NetworkFiller NetworkFiller::unstarted() const {
  return {departures_.scaler(), window_, network_, longest_gap};
}

std::unique_ptr<Filler> NetworkFiller::fresh() const {
  return std::make_unique<NetworkFiller>(unstarted());
}

void NetworkFiller::restart() {
  departures_ = Departures(departures_.scaler());
  rows_.clear(), recent_.clear();
  sent_ = 0;
  std::fill(fading_.begin(), fading_.end(), kLost);
}

// This changes nothing unless a channel departs from the model's statistics.
void NetworkFiller::preview(const Signal& signal) {
  // The latest start first, so that each channel is left as it was first found.
  std::set<size_t, std::greater<>> starts;
  for (int c = 0; c < channels; ++c) {
    size_t start = 0;
    while (start < signal.rows() && is_lost(signal.at(start, c))) ++start;
    if (start > 0 && start < signal.rows()) starts.insert(start);
  }
  for (const size_t start : starts) {
    const size_t count = std::min<size_t>(signal.rows() - start, window_);
    std::vector<double> rows(count * channels), window(rows.size());
    signal.read(start, count, rows.data());
    transpose({rows.data(), count, channels}, count, window.data());
    double offsets[kMaxSensors], scales[kMaxSensors];
    departures_.measure(window.data(), count, offsets, scales);
  }
}

void NetworkFiller::push(Rows block, Jobs&, RowQueue& final) {
  const size_t batch = std::max(kBatchValues / channels / hop_, 1);
  const size_t batch_rows = (batch + 1) * hop_;
  for (size_t first = 0, count; first < block.count; first += count) {
    count = std::min(block.count - first, sent_ + batch_rows - rows_.count());
    rows_.append(block.part(first, count));
    if (whole_windows() == batch) send_whole_windows(final);
  }
}

void NetworkFiller::wait(Jobs&, RowQueue& final) { send_whole_windows(final); }

void NetworkFiller::finish(Jobs&, RowQueue& final) {
  send_whole_windows(final);
  // The last window ends where the signal does; a shorter signal is continued with lost samples.
  const size_t count = rows_.count() - sent_;
  const size_t first = rows_.count() - std::min<size_t>(rows_.count(), window_);
  const bool already_estimated = sent_ > 0 && first == 0;
  if (already_estimated || !has_lost(rows_.rows().part(sent_, count))) {
    estimates_.assign(channels * window_, kLost);
  } else {
    estimate(first, 1);
  }
  send(sent_, count, &estimates_[sent_ - first], final);
}

// The latest window is a short signal of its own, so the network runs once unless more is wanted.
void NetworkFiller::peek(Rows more, size_t count, RowQueue& filled) const {
  const size_t wanted = std::max<size_t>(count, window_);
  const size_t from_more = std::min(wanted, more.count);
  const size_t from_held = std::min(wanted - from_more, rows_.count());
  if (count > from_held + from_more) throw std::invalid_argument("those rows are no longer held");
  RowQueue latest(channels), result(channels);
  latest.append(rows_.rows().part(rows_.count() - from_held, from_held));
  latest.append(more.part(more.count - from_more, from_more));
  const Rows last = latest.rows().part(latest.count() - count, count);
  if (!has_lost(last)) return filled.append(last);

  NetworkFiller ending = unstarted();
  ending.departures_ = departures_;
  ending.recent_ = recent_;
  Jobs alone;
  ending.push(latest.rows(), alone, result);
  ending.finish(alone, result);
  filled.append(result.rows().part(result.count() - count, count));
}

size_t NetworkFiller::whole_windows() const {
  return std::max<size_t>((rows_.count() - sent_) / hop_, 1) - 1;
}

void NetworkFiller::send_whole_windows(RowQueue& final) {
  const int windows = whole_windows();
  if (windows == 0) return;
  estimate(sent_, windows);
  for (int w = 0; w < windows; ++w) {
    const double* window = &estimates_[w * channels * window_];
    send(sent_ + w * hop_, hop_, window, final);
    for (int c = 0; c < channels; ++c) {
      std::copy_n(window + c * window_ + hop_, hop_, &fading_[c * hop_]);
    }
  }
  // The last half window that went out stays, for `finish` and `peek` to look back on.
  rows_.drop(sent_ + (windows - 1) * hop_);
  sent_ = hop_;
}

// Sets estimates_ to the network's view of `count` consecutive windows, from the row `first`.
void NetworkFiller::estimate(size_t first, int count) {
  const WindowScaler& scaler = departures_.scaler();
  const int size = channels * window_;
  estimates_.resize(count * size);
  scaled_.resize(count * size);
  filled_.resize(count * size);
  struct Needed {
    double* window;
    double offsets[kMaxSensors], scales[kMaxSensors];
  };
  std::vector<Needed> needed;

  for (int w = 0; w < count; ++w, first += hop_) {
    Needed next{&estimates_[w * size], {}, {}};
    transpose(rows_.rows().part(first, rows_.count() - first), window_, next.window);
    departures_.measure(next.window, window_, next.offsets, next.scales);
    const int lost = std::count_if(next.window, next.window + size, is_lost);
    if (lost == 0 || lost == size) {
      std::fill_n(next.window, size, kLost);
      continue;
    }
    scaler.apply(next.window, window_, next.offsets, next.scales, &scaled_[needed.size() * size]);
    needed.push_back(next);
  }

  if (needed.empty()) return;
  network_->run(scaled_.data(), needed.size(), filled_.data());
  for (size_t n = 0; n < needed.size(); ++n) {
    // Under the other rules a network gives just what it gives outside shmfast.
    if (scaler.rule() == ScalingRule::kWindow) {
      fall_back_if_better(network_->run, channels, window_, &scaled_[n * size], &filled_[n * size]);
    }
    scaler.undo(&filled_[n * size], window_, needed[n].offsets, needed[n].scales, needed[n].window);
  }
}

// Sends `count` rows from `first`, fading their lost samples from the last window to `later`.
void NetworkFiller::send(size_t first, int count, const double* later, RowQueue& final) {
  const double* rows = rows_[first];
  double* out = final.extend(count);
  for (int t = 0, i = 0; t < count; ++t) {
    for (int c = 0; c < channels; ++c, ++i) {
      if (!is_lost(rows[i])) {
        out[i] = rows[i];
        continue;
      }
      const double from = t < hop_ ? fading_[c * hop_ + t] : kLost, to = later[c * window_ + t];
      out[i] = is_lost(from) ? to : is_lost(to) ? from : from + network_->fade_in[t] * (to - from);
    }
  }
  hold_level(out, count);
}

void NetworkFiller::hold_level(double* rows, size_t count) {
  std::vector<double> level;
  for (double* row = rows; row < rows + count * channels; row += channels) {
    if (!std::all_of(row, row + channels, is_lost)) {
      recent_.append(row, 1);
      if (recent_.count() > size_t(window_)) recent_.drop(1);
      level.clear();
      continue;
    }
    if (level.empty()) {
      level.resize(channels);
      for (size_t t = 0; t < recent_.count(); ++t) {
        for (int c = 0; c < channels; ++c) level[c] += recent_[t][c];
      }
      for (double& sum : level) sum /= recent_.count();
    }
    std::copy(level.begin(), level.end(), row);
  }
}

}  // namespace shmfast
