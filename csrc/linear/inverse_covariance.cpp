#include "linear/inverse_covariance.h"

#include <algorithm>
#include <numeric>

namespace shmfast {

InverseCovariance::InverseCovariance(int channels, int order, const double* stencil,
                                     const double* head, const double* tail)
    : channels_(channels),
      order_(order),
      length_(((2 * order + 1) * channels / kSide + 1) * kSide),
      stencil_(size_t(channels) * length_),
      head_(head, head + size_t(state()) * state()),
      tail_(tail, tail + size_t(state()) * state()) {
  const size_t taps = 2 * state() + channels;
  for (size_t c = 0; c < size_t(channels); ++c) {
    std::copy_n(stencil + c * taps, taps, &stencil_[c * length_]);
  }
}

InverseCovariance::Window InverseCovariance::zeros(int rows) const {
  return {rows, state(), std::vector<double>(size_t(rows) * channels_ + length_)};
}

template <class Add>
void InverseCovariance::for_each_corner(int rows, int place, const Add& add) const {
  const int tail = rows * channels_ - state();
  if (place < state()) add(&head_[size_t(place) * state()], 0);
  if (place >= tail) add(&tail_[size_t(place - tail) * state()], tail);
}

double InverseCovariance::from_corners(const Window& x, int place) const {
  double sum = 0;
  for_each_corner(x.rows, place, [&](const double* row, int first) {
    sum += std::transform_reduce(row, row + state(), x.samples() + first, 0.0);
  });
  return sum;
}

std::vector<double> InverseCovariance::times_at(const LinearKernels& kernels, const Team& team,
                                                const Window& x,
                                                const std::vector<int>& places) const {
  // A channel at a time, so that its filter stays in the cache.
  std::vector<int> bounds(channels_ + 1), starts(places.size()), slots(places.size());
  for (int place : places) ++bounds[place % channels_ + 1];
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  std::vector<int> next = bounds;
  for (size_t i = 0; i < places.size(); ++i) {
    const int channel = places[i] % channels_;
    starts[slots[i] = next[channel]++] = places[i] - channel;
  }
  std::vector<double> sorted(places.size()), product(places.size());
  team.for_each(channels_, [&](int channel, ThreadState&) {
    const int begin = bounds[channel], end = bounds[channel + 1];
    kernels.correlate(filter(channel), 1, length_, x.padded.data(), starts.data() + begin,
                      end - begin, sorted.data() + begin, 1);
    for (int i = begin; i < end; ++i) sorted[i] += from_corners(x, starts[i] + channel);
  });
  for (size_t i = 0; i < places.size(); ++i) product[i] = sorted[slots[i]];
  return product;
}

void InverseCovariance::times_in_rows(const LinearKernels& kernels, const Team& team,
                                      const Window& x, const std::vector<int>& rows,
                                      double* product) const {
  constexpr int kRows = 48, kChannels = 32;  // in a task
  const int count = rows.size(), across = (channels_ + kChannels - 1) / kChannels;
  team.for_each((count + kRows - 1) / kRows * across, [&](int task, ThreadState&) {
    const int top = task / across * kRows, height = std::min(kRows, count - top);
    const int left = task % across * kChannels, width = std::min(kChannels, channels_ - left);
    int starts[kRows];
    for (int i = 0; i < height; ++i) starts[i] = rows[top + i] * channels_;
    double* out = product + size_t(top) * channels_ + left;
    kernels.correlate(filter(left), width, length_, x.padded.data(), starts, height, out,
                      channels_);
    for (int i = 0; i < height; ++i) {
      for (int c = 0; c < width; ++c) {
        out[i * channels_ + c] += from_corners(x, starts[i] + left + c);
      }
    }
  });
}

void InverseCovariance::gather(int rows, const int* places, int count, double* tiles) const {
  const int* own = places + count - kSide;
  const double* filters[kSide];
  unsigned firsts[kSide];  // the place that each filter starts at
  for (int r = 0; r < kSide; ++r) {
    const int channel = own[r] == kNoPlace ? 0 : own[r] % channels_;
    filters[r] = filter(channel);
    firsts[r] = own[r] == kNoPlace ? 2u * kNoPlace : own[r] - channel - state();
  }
  const unsigned zero = length_ - 1;  // what lies before a filter wraps round, and finds this too
  for (int c = 0; c < count; ++c) {
    const unsigned place = places[c];
    for (int r = 0; r < kSide; ++r) {
      tiles[c * kSide + r] = filters[r][std::min(place - firsts[r], zero)];
    }
  }
  for (int r = 0; r < kSide; ++r) {
    if (own[r] == kNoPlace) continue;
    for_each_corner(rows, own[r], [&](const double* row, int first) {
      for (int c = 0; c < count; ++c) {
        const int column = places[c] - first;
        if (column >= 0 && column < state()) tiles[c * kSide + r] += row[column];
      }
    });
  }
}

}  // namespace shmfast
