#include "check/stretch.h"

#include <cmath>
#include <numeric>

namespace shmfast::check {
namespace {

// A channel with less of the stretch than this, or a gap over this share of it, counts as lost.
constexpr double kLeastMeasured = 0.4, kLongestGap = 0.25;
// A fault that begins or ends changes the residuals by this factor.
constexpr double kChange = 3;
constexpr float kGlitch = 20;
constexpr float kLargest = 1e12f;  // in scales; its powers still fit float32

// Half segments in which a channel is stuck, or it alone is far too loud, count as lost.
void remove_glitches(const Kernels& kernels, Columns& rows) {
  const int n = rows.channels, halves = (rows.rows + kHalfSegment - 1) / kHalfSegment;
  std::vector<float> sizes(n * halves);  // over the channel's usual range; negative if unknown
  std::vector<double> some;
  const auto lose = [&](int c, int half) {
    std::fill_n(rows[c] + half * kHalfSegment, kHalfSegment, float(kLost));
  };
  for (int c = 0; c < n; ++c) {
    float* own = &sizes[c * halves];
    std::fill(rows[c] + rows.rows, rows[c] + halves * kHalfSegment, float(kLost));
    kernels.ranges(rows[c], halves, own);
    some.clear();
    for (int half = 0; half < halves; ++half) {
      if (own[half] > 0) some.push_back(own[half]);
      if (own[half] == 0) lose(c, half);
    }
    const float usual = some.empty() ? 0 : lower_median(some);
    for (int half = 0; half < halves; ++half) own[half] = usual ? own[half] / usual : -1;
  }
  for (int half = 0; half < halves; ++half) {
    for (int c = 0; c < n; ++c) {
      if (sizes[c * halves + half] <= kGlitch) continue;
      some.clear();
      for (int other = 0; other < n; ++other) {
        if (const float size = sizes[other * halves + half]; size >= 0) some.push_back(size);
      }
      if (sizes[c * halves + half] > kGlitch * lower_median(some)) lose(c, half);
    }
  }
}

int longest_gap(const float* column, int rows) {
  int longest = 0;
  for (int t = 0, run = 0; t < rows; ++t) {
    longest = std::max(longest, run = (run + 1) * std::isnan(column[t]));
  }
  return longest;
}

}  // namespace

Stretch::Version::Version(const Group& group, const Columns& rows) {
  segments.assign(group.kernels, &group.waves, 1, rows);
}

Stretch::Stretch(const Columns& columns, int first, int count, const Group& group,
                 PredictionRoom& room)
    : group_(group), room_(room), rows_(group.channels, count), in_order_(group.channels) {
  const int n = channels();
  std::iota(in_order_.begin(), in_order_.end(), 0);
  for (int c = 0; c < n; ++c) {
    std::transform(columns[c] + first, columns[c] + first + count, rows_[c], [](float x) {
      x = kLargest < x ? kLargest : x;
      return -kLargest > x ? -kLargest : x;
    });
  }
  remove_glitches(group.kernels, rows_);
  plain_ = &versions_.try_emplace(std::vector<int>(n), group, rows_).first->second;

  const Segments& segments = plain_->segments;
  for (int c = 0; c < n; ++c) {
    const float* x = rows_[c];
    int lost = 0;
    for (int t = 0; t < count; ++t) lost += x[t] != x[t];
    double power = 0;
    for (int s = 0; s < segments.count; ++s) {
      power += segments.powers.at(s, c) * segments.weights[s] * segments.weights[s];
    }
    // What rounding leaves of a constant is no signal.
    const bool varies = has(group.varying, c) && power > 1e-12 * kBins * segments.count;
    if (varies && count - lost > kLeastMeasured * count &&
        (lost <= kLongestGap * count || longest_gap(x, count) <= kLongestGap * count)) {
      live_ |= only(c);
    }
  }
  plain_->coverage.emplace(group.kernels, rows_, live_);
}

Stretch::Version& Stretch::version(const std::vector<int>& lags) {
  if (const auto known = versions_.find(lags); known != versions_.end()) return known->second;
  Columns moved(channels(), rows_.rows);
  for (int c = 0; c < channels(); ++c) {
    for (int t = 0; t < rows_.rows; ++t) {
      const int from = t + lags[c];
      moved[c][t] = from >= 0 && from < rows_.rows ? rows_[c][from] : float(kLost);
    }
  }
  Version& added = versions_.try_emplace(lags, group_, moved).first->second;
  added.coverage.emplace(group_.kernels, moved, live_);
  return added;
}

std::vector<Spectrum> Stretch::expected(const Coverage& coverage, const std::vector<int>& holders,
                                        Channels used) const {
  const int n = channels();
  std::vector<Spectrum> matrix(n * n);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) {
      if (!has(used, i) || !has(used, j)) continue;
      const int pair = holders[i] * n + holders[j];
      matrix[i * n + j] = group_.expected(i, j, coverage.shared[pair], coverage.scraps[pair]);
    }
  }
  return matrix;
}

const Predictor& Stretch::predictor(const Version& version, const std::vector<int>& holders,
                                    Channels used, std::optional<Predictor>& own) {
  if (version.coverage->is_whole) return *group_.whole;
  const bool is_plain = &version == plain_ && holders == in_order_;
  std::optional<Predictor>& kept = is_plain ? predictor_ : own;
  if (!kept) {
    kept.emplace(group_.kernels, channels(),
                 expected(*version.coverage, holders, is_plain ? live_ : used));
  }
  return *kept;
}

const Agreement& Stretch::agreement(const Faults& faults) {
  auto known = agreements_.find(faults);
  if (known == agreements_.end()) known = agreements_.emplace(faults, corrected(faults)).first;
  return known->second;
}

Agreement Stretch::corrected(const Faults& faults) {
  const int n = channels();
  Channels used = live_;
  for (const auto& [channel, fault] : faults) used &= ~only(channel);
  std::vector<int> holders = in_order_, lags(n);
  for (const auto& [channel, fault] : faults) {
    if (!fault.gain) continue;
    used |= only(fault.source), holders[fault.source] = channel;
    lags[channel] = std::lrint(fault.lag);
  }
  const Version& moved = version(lags);
  const Segments& segments = moved.segments;

  std::vector<Spectrum> undone;
  for (const auto& [channel, fault] : faults) {
    if (!fault.gain) continue;
    if (undone.empty()) undone = segments.spectra;
    const double size = group_.scales[channel] / group_.scales[fault.source] / fault.gain;
    Spectrum factor;
    for (int i = 0; i < kBins; ++i) {
      const double turn = 2 * kPi * (fault.lag - lags[channel]) * group_.bins[i] / kSegment;
      set_bin(factor, i, std::complex<float>(std::polar(1.0, turn) * size));
    }
    for (int s = 0; s < segments.count; ++s) {
      add_product(undone[s * n + fault.source] = {}, segments.spectra[s * n + channel], factor,
                  false);
    }
  }
  std::optional<Predictor> own;
  return predictor(moved, holders, used, own)
      .agreement((undone.empty() ? segments.spectra : undone).data(), segments.count, used, room_);
}

std::vector<double> Stretch::misses(Channels without) {
  const Segments& segments = plain_->segments;
  std::vector<double>& known = misses_[without];
  if (known.empty()) {
    known = predictor(*plain_, in_order_, live_, predictor_)
                .misses(segments.spectra.data(), segments.count, live_ & ~without, room_);
  }
  return known;
}

bool Stretch::misses_briefly() {
  std::vector<double> sizes = misses(0);
  const auto largest = sizes.end() - (sizes.size() + 3) / 4;
  std::nth_element(sizes.begin(), largest, sizes.end());
  return std::accumulate(largest, sizes.end(), 0.0) >
         0.55 * std::accumulate(sizes.begin(), sizes.end(), 0.0);
}

int Stretch::change(Channels without) {
  if (size_of(live_) - size_of(without) < 2) return 0;
  std::vector<double> sizes = misses(without);
  const int count = sizes.size();
  double mean = 0;
  for (double& size : sizes) mean += (size = std::log(size)) / count;
  int best = 0;
  double sum = 0, clearest = 0, step = 0;
  for (int before = 1; before < count; ++before) {
    sum += sizes[before - 1] - mean;
    const double weight = double(before) * (count - before) / count;
    if (sum * sum / weight > clearest)
      best = before, clearest = sum * sum / weight, step = sum / weight;
  }
  return std::abs(step) > std::log(kChange) ? best * kHalfSegment + kHalfSegment / 2 : 0;
}

}  // namespace shmfast::check
