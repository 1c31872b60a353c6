#include "check/segments.h"

#include <cmath>
#include <numeric>

#include "check/predictor.h"

namespace shmfast::check {
namespace {

constexpr int kBrief = 4;  // rows

// Adds up `of_row(t)` over half-overlapping segments, so that the whole comes to 1.
template <class OfRow>
std::vector<float> overlapped(int count, int length, const OfRow& of_row) {
  float one[kSegment] = {};
  double total = 0;
  for (int t = 0; t < length; ++t) total += one[t] = of_row(t);
  for (float& share : one) share /= total * count;
  std::vector<float> sums((count + 1) * kHalfSegment);
  for (int s = 0; s < count; ++s) {
    for (int t = 0; t < kSegment; ++t) sums[s * kHalfSegment + t] += one[t];
  }
  return sums;
}

}  // namespace

double taper(int row) {
  static const auto values = [] {
    std::array<double, kSegment> all;
    for (int t = 0; t < kSegment; ++t) all[t] = std::pow(std::sin(kPi * (t + 0.5) / kSegment), 2);
    return all;
  }();
  return values[row];
}

Waves waves_of(const int* bins) {
  Waves waves;
  for (int t = 0; t < kHalfSegment; ++t) {
    for (int i = 0; i < kBins; ++i) {
      const double angle = 2 * kPi * bins[i] * (kHalfSegment - 0.5 - t) / kSegment;
      set_bin(waves.at[t], i, std::complex<float>(std::polar(taper(t), angle)));
    }
  }
  for (int t = 0; t < kSegment; ++t) waves.shares[t] = taper(t) * taper(t) / (kSegment * 3 / 8);
  return waves;
}

ForChannels<float> SegmentTable::ranked(const Kernels& kernels, int rank) const {
  ForChannels<float> chosen{};
  for (size_t i = 0; i < values_.size() / segments_; ++i) {
    Bins some;
    kernels.ranked(&values_[i * segments_], segments_, all_bins(rank), some);
    std::copy_n(some.at, kBins, &chosen[i * kBins]);
  }
  return chosen;
}

void Segments::transform(const Kernels& kernels, const Waves* waves, int bands,
                         const float* columns, int stride, int n, int segments, int apart) {
  channels = n, count = segments;
  spectra.resize(bands * batched(count) * n);
  powers.reset(count, n), lost.reset(count, n);
  for (int band = 0; band < bands; ++band) {
    for (int c = 0; c < n; ++c) {
      kernels.transform(waves[band], columns + c * stride, count, apart,
                        &spectra[band * batched(count) * n + c], n, &powers.at(0, c),
                        &lost.at(0, c));
    }
  }
}

void Segments::weigh(const Kernels& kernels) {
  const ForChannels<float> usual = powers.ranked(kernels, count * 2 / 3);
  weights.assign(count, 1), common_.resize(count), relative_.resize(channels);
  for (int first = 0; first < count; first += kBins) {
    const int some = std::min(kBins, count - first);
    int heard = 0;
    Bins sum{}, middle;
    for (int c = 0; c < channels; ++c) {
      if (!(usual[c] > 0)) continue;
      Bins& relative = relative_[heard++];
      const float over = 1 / usual[c], *power = &powers.at(first, c);
      for (int s = 0; s < some; ++s)
        sum.at[s] += relative.at[s] = std::min(power[s * kBins] * over, 1e30f);
    }
    if (!heard) return;
    kernels.ranked(relative_.data(), heard, all_bins((heard - 1) / 2), middle);
    for (int s = 0; s < some; ++s) {
      common_[first + s] = middle.at[s], weights[first + s] = sum.at[s] / heard;
    }
  }
  // The hush before an earthquake holds only noise, and must stay small beside it.
  // A glitch in every channel takes up two segments, and is no earthquake.
  const int calm = std::max(count - 2, 1);
  for (int left = count; left > calm; --left) {
    *std::max_element(&common_[0], &common_[0] + left) = common_[left - 1];
  }
  const float shaking = std::accumulate(&common_[0], &common_[0] + calm, 0.0f) / calm;
  for (float& weight : weights) weight = std::sqrt(std::min(shaking / (weight + 1e-30f), 1.0f));
}

void Segments::assign(const Kernels& kernels, const Waves* waves, int bands,
                      const Columns& columns) {
  transform(kernels, waves, bands, columns[0], columns.stride, columns.channels,
            columns.rows / kHalfSegment - 1, kHalfSegment);
  weigh(kernels);
  ForChannels<float> factors;
  for (int s = 0; s < count; ++s) {
    factors.fill(weights[s]);
    for (int band = 0; band < bands; ++band) {
      kernels.scale(&spectra[(band * batched(count) + s) * channels], factors.data(), channels);
    }
  }
}

Coverage::Coverage(const Kernels& kernels, const Columns& columns, Channels wanted)
    : shared(columns.channels * columns.channels), scraps(shared.size()) {
  const int n = columns.channels, count = columns.rows / kHalfSegment - 1;
  const int length = (count + 1) * kHalfSegment;
  // 1 where measured. All channels that lost nothing share the first column.
  Columns marks(n + 1, length);
  std::fill_n(marks[0], length, 1.0f);
  ForChannels<int> column_of{};
  int distinct = 1;
  for (int c : members(wanted)) {
    const float* x = columns[c];
    int lost = 0;
    for (int t = 0; t < length; ++t) lost += x[t] != x[t];
    if (!lost) continue;
    float* mark = marks[column_of[c] = distinct++];
    for (int t = 0; t < length; ++t) mark[t] = x[t] == x[t] ? 1.0f : 0.0f;
  }
  is_whole = distinct == 1;

  std::vector<float> together(distinct * distinct, 1), apart = together;
  if (!is_whole) {
    const auto alone = overlapped(count, kSegment, [](int t) { return taper(t) * taper(t); });
    const auto paired =
        overlapped(count, kSegment - kBrief, [](int t) { return taper(t) * taper(t + kBrief); });
    std::vector<float> weighted(length);
    for (int i = 0; i < distinct; ++i) {
      const float* mark = marks[i];
      for (int t = 0; t < length; ++t) weighted[t] = alone[t] * mark[t];
      kernels.dots(marks[0], marks.stride, i + 1, weighted.data(), length, &together[i * distinct]);
      std::fill_n(weighted.begin(), kBrief, 0.0f);
      for (int t = kBrief; t < length; ++t) weighted[t] = paired[t - kBrief] * mark[t - kBrief] / 2;
      for (int t = kBrief; t < length; ++t)
        weighted[t - kBrief] += paired[t - kBrief] * mark[t] / 2;
      kernels.dots(marks[0], marks.stride, i + 1, weighted.data(), length, &apart[i * distinct]);
    }
  }
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      if (!has(wanted, i) || !has(wanted, j)) continue;
      const auto [low, high] = std::minmax(column_of[i], column_of[j]);
      shared[i * n + j] = apart[high * distinct + low];
      scraps[i * n + j] = together[high * distinct + low] - shared[i * n + j];
    }
  }
}

}  // namespace shmfast::check
