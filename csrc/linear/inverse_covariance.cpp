#include "linear/inverse_covariance.h"

#include <algorithm>
#include <numeric>

#include "signal/sum_of.h"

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

InverseCovariance::Window InverseCovariance::pad(const double* samples, int rows, int padded_rows,
                                                 std::vector<double>& memory) const {
  const size_t size = size_t(padded_rows) * channels_ + length_;
  memory.resize(std::max(memory.size(), size));
  double* first = std::fill_n(memory.data(), state(), 0);
  std::fill(std::copy_n(samples, size_t(rows) * channels_, first), memory.data() + size, 0);
  return {first, padded_rows};
}

template <class Add>
void InverseCovariance::for_each_corner(int rows, int place, const Add& add) const {
  const int tail = rows * channels_ - state();
  if (place < state()) add(&head_[size_t(place) * state()], 0);
  if (place >= tail) add(&tail_[size_t(place - tail) * state()], tail);
}

double InverseCovariance::from_corners(Window x, int place) const {
  double sum = 0;
  for_each_corner(x.rows, place, [&](const double* row, int first) {
    sum += sum_of(state(), [&](size_t i) { return row[i] * x.samples[first + i]; });
  });
  return sum;
}

void InverseCovariance::times_at(const LinearKernels& kernels, Window x, const int* places,
                                 size_t count, double* product) const {
  // A channel at a time, so that its filter stays in the cache. The samples that are lost count as
  // zeros, so the middle of a blackout needs no product.
  const size_t reach = state() + channels_;
  std::vector<int> bounds(channels_ + 1), starts(count), slots(count, -1);
  for (size_t i = 0; i < count; ++i) {
    if (i >= reach && i + reach < count &&
        size_t(places[i + reach] - places[i - reach]) == 2 * reach)
      continue;
    ++bounds[(slots[i] = places[i] % channels_) + 1];
  }
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  std::vector<int> next = bounds;
  for (size_t i = 0; i < count; ++i) {
    if (const int c = slots[i]; c >= 0) starts[slots[i] = next[c]++] = places[i] - c - state();
  }
  // Two that lost the same rows share the loads of the signal.
  std::vector<double> sorted(count), pairs;
  for (int c = 0, other; c < channels_; c = other) {
    int *own = starts.data() + bounds[c], rows = bounds[c + 1] - bounds[c];
    for (other = c + 1; other < channels_ && bounds[other] == bounds[other + 1];) ++other;
    if (other == channels_ ||
        !std::equal(own, own + rows, own + rows, starts.data() + bounds[other + 1])) {
      kernels.correlate(filter(c), 1, 0, length_, x.samples, own, rows, sorted.data() + bounds[c],
                        1);
      continue;
    }
    pairs.resize(2 * rows);
    kernels.correlate(filter(c), 2, (other - c) * length_, length_, x.samples, own, rows,
                      pairs.data(), 2);
    for (int i = 0; i < 2 * rows; ++i) sorted[bounds[c] + i % 2 * rows + i / 2] = pairs[i];
    ++other;
  }
  for (size_t i = 0; i < count; ++i) {
    product[i] = slots[i] < 0 ? 0 : sorted[slots[i]] + from_corners(x, places[i]);
  }
}

void InverseCovariance::times_in_rows(const LinearKernels& kernels, Window x,
                                      const std::vector<int>& rows, int channel, int count,
                                      double* product) const {
  constexpr size_t kRows = 24;  // whose surroundings stay in the cache for all the channels
  for (size_t top = 0; top < rows.size(); top += kRows) {
    const int height = std::min(kRows, rows.size() - top);
    int starts[kRows];
    for (int i = 0; i < height; ++i) starts[i] = rows[top + i] * channels_ - state();
    double* out = product + top * count;
    kernels.correlate(filter(channel), count, length_, length_, x.samples, starts, height, out,
                      count);
    for (int i = 0; i < height; ++i) {
      if (rows[top + i] >= order_ && rows[top + i] < x.rows - order_) continue;
      for (int c = 0; c < count; ++c) {
        out[i * count + c] += from_corners(x, rows[top + i] * channels_ + channel + c);
      }
    }
  }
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
