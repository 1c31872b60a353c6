#include "check/segments.h"

#include <cmath>
#include <numeric>

#include "check/predictor.h"

namespace shmfast::check {
namespace {

constexpr int kBrief = 12;  // rows

float taper_share(int row) { return taper(row) * taper(row) / (kSegment * 3 / 8); }

// The mean over kBrief rows, with the ends mirrored.
void smooth(float* marks, int length) {
  std::vector<float> padded(length + kBrief);
  std::copy_n(marks, length, &padded[kBrief / 2]);
  std::reverse_copy(marks, marks + kBrief / 2, padded.begin());
  std::copy_n(marks + length - kBrief / 2, kBrief / 2, padded.rbegin());
  for (int t = 0; t < length; ++t) {
    float sum = 0;
    for (int near = 0; near < kBrief; ++near) sum += padded[t + near];
    marks[t] = sum * (1.0f / kBrief);
  }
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
  for (int t = 0; t < kSegment; ++t) waves.shares[t] = taper_share(t);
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

  std::vector<float> together(distinct * distinct, 1), smoothed = together;
  if (!is_whole) {
    std::vector<float> shares(length), weighted(length);
    for (int t = 0; t < kSegment; ++t) {
      const float share = taper_share(t) / count;
      for (int s = 0; s < count; ++s) shares[s * kHalfSegment + t] += share;
    }
    const auto add_up = [&](std::vector<float>& sums) {
      for (int i = 0; i < distinct; ++i) {
        for (int t = 0; t < length; ++t) weighted[t] = shares[t] * marks[i][t];
        kernels.dots(marks[0], marks.stride, i + 1, weighted.data(), length, &sums[i * distinct]);
      }
    };
    add_up(together);
    for (int i = 1; i < distinct; ++i) smooth(marks[i], length);
    add_up(smoothed);
  }
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      if (!has(wanted, i) || !has(wanted, j)) continue;
      const auto [low, high] = std::minmax(column_of[i], column_of[j]);
      // Smoothing leaves 1 / kBrief of the scraps.
      const int pair = high * distinct + low;
      scraps[i * n + j] = (together[pair] - smoothed[pair]) * kBrief / (kBrief - 1);
      shared[i * n + j] = together[pair] - scraps[i * n + j];
    }
  }
}

}  // namespace shmfast::check
