#include "signal/overlap_filler.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "networks/sizes.h"

namespace shmfast {
namespace {

// New values in one batch: enough windows for every thread, in a few megabytes.
constexpr int kBatchValues = 1 << 17;

bool is_lost(double sample) { return !std::isfinite(sample); }

// From `count` rows of (samples, channels) to (channels, samples), with NaN where lost or absent.
void transpose(const double* rows, int count, int channels, int samples, double* window) {
  for (int c = 0; c < channels; ++c) {
    for (int t = 0; t < samples; ++t) {
      const double sample = t < count ? rows[t * channels + c] : NAN;
      window[c * samples + t] = is_lost(sample) ? NAN : sample;
    }
  }
}

}  // namespace

OverlapFiller::OverlapFiller(WindowScaler scaler, int window, Network network, Blackouts blackouts)
    : channels_(scaler.channels()),
      window_(window),
      hop_(window / 2),
      departures_(std::move(scaler)),
      network_(std::move(network)),
      blackouts_(blackouts) {
  if (channels_ < 1 || window < 2 || window > kMaxSamples || window % 2) {
    throw std::invalid_argument("a window needs channels, and an even length of up to 4096");
  }
  for (int t = 0; t < hop_; ++t) {
    fade_in_.push_back(std::pow(std::sin(M_PI * (t + 0.5) / window), 2));
  }
  restart();
}

void OverlapFiller::restart() {
  departures_ = Departures(departures_.scaler());
  rows_.clear();
  sent_ = dark_rows_ = 0;
  fading_.assign(channels_ * hop_, NAN);
}

void OverlapFiller::preview(const double* signal, int count) {
  count = std::min(count, window_);
  std::vector<double> window(channels_ * count);
  transpose(signal, count, channels_, count, window.data());
  double offsets[kMaxSensors], scales[kMaxSensors];
  departures_.measure(window.data(), count, offsets, scales);
}

size_t OverlapFiller::final_after(size_t count) const {
  return std::max<size_t>((waiting() + count) / hop_, 1) * hop_ - hop_;
}

size_t OverlapFiller::push(const double* block, size_t count, double* out) try {
  const size_t step = std::max(kBatchValues / channels_ / hop_, 1) * hop_;
  size_t written = 0;
  for (size_t first = 0; first < count; first += step) {
    const size_t end = std::min(first + step, count);
    rows_.insert(rows_.end(), block + first * channels_, block + end * channels_);
    written += send_whole_windows(out + written * channels_);
  }
  return written;
} catch (...) {
  restart();
  throw;
}

size_t OverlapFiller::send_whole_windows(double* out) {
  const int windows = final_after(0) / hop_;
  if (windows == 0) return 0;
  estimate(sent_, windows);
  for (int w = 0; w < windows; ++w) {
    const double* window = &estimates_[w * channels_ * window_];
    send(sent_ + w * hop_, hop_, window, out + w * hop_ * channels_);
    for (int c = 0; c < channels_; ++c) {
      std::copy_n(window + c * window_ + hop_, hop_, &fading_[c * hop_]);
    }
  }
  // The last half window that went out stays, for `finish` to look back on.
  rows_.erase(rows_.begin(), rows_.begin() + (sent_ + (windows - 1) * hop_) * channels_);
  sent_ = hop_;
  return windows * hop_;
}

size_t OverlapFiller::finish(double* out) try {
  // The last window ends where the signal does; a shorter signal is continued with lost samples.
  const size_t count = waiting(), first = held() - std::min<size_t>(held(), window_);
  const bool already_estimated = sent_ > 0 && first == 0;
  if (already_estimated || std::none_of(rows_.begin() + sent_ * channels_, rows_.end(), is_lost)) {
    estimates_.assign(channels_ * window_, NAN);
  } else {
    estimate(first, 1);
  }
  send(sent_, count, &estimates_[sent_ - first], out);
  restart();
  return count;
} catch (...) {
  restart();
  throw;
}

// Sets estimates_ to the network's view of `count` consecutive windows, from the row `first`.
void OverlapFiller::estimate(size_t first, int count) {
  const WindowScaler& scaler = departures_.scaler();
  const int size = channels_ * window_;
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
    transpose(&rows_[first * channels_], held() - first, channels_, window_, next.window);
    departures_.measure(next.window, window_, next.offsets, next.scales);
    const int lost = std::count_if(next.window, next.window + size, is_lost);
    if (lost == 0 || lost == size) {
      std::fill_n(next.window, size, NAN);
      continue;
    }
    scaler.apply(next.window, window_, next.offsets, next.scales, &scaled_[needed.size() * size]);
    needed.push_back(next);
  }

  if (needed.empty()) return;
  network_(scaled_.data(), needed.size(), filled_.data());
  for (size_t n = 0; n < needed.size(); ++n) {
    scaler.undo(&filled_[n * size], window_, needed[n].offsets, needed[n].scales, needed[n].window);
  }
}

// Writes `count` rows from `first`, fading their lost samples from the last window to `later`.
void OverlapFiller::send(size_t first, int count, const double* later, double* out) {
  const double* rows = rows_.data() + first * channels_;
  for (int t = 0, i = 0; t < count; ++t) {
    for (int c = 0; c < channels_; ++c, ++i) {
      if (!is_lost(rows[i])) {
        out[i] = rows[i];
        continue;
      }
      const double from = t < hop_ ? fading_[c * hop_ + t] : NAN, to = later[c * window_ + t];
      out[i] = std::isnan(from) ? to : std::isnan(to) ? from : from + fade_in_[t] * (to - from);
    }
  }
  if (blackouts_ == Blackouts::kKeepLost) erase_blackouts(first, first + count, out);
}

// Half a window is held beyond every row that is sent, which is enough to judge its blackout.
void OverlapFiller::erase_blackouts(size_t first, size_t end, double* out) {
  for (size_t row = first; row < end;) {
    const auto start = rows_.begin() + row * channels_;
    const size_t dark = (std::find_if_not(start, rows_.end(), is_lost) - start) / channels_;
    const size_t sent = std::min(dark, end - row);
    if (dark_rows_ + dark > static_cast<size_t>(hop_)) {
      std::fill_n(out + (row - first) * channels_, sent * channels_, NAN);
    }
    dark_rows_ = dark ? dark_rows_ + sent : 0;
    row += std::max<size_t>(sent, 1);
  }
}

}  // namespace shmfast
