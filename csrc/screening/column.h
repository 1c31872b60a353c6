// Reads single samples of a signal where they lie, by their rows in the whole signal.
#pragma once

#include "signal/signal.h"

namespace shmfast {

// One channel's rows from `first` to `end`.
class Column {
 public:
  Column(const Signal& signal, int channel, size_t end)
      : Column(signal.data(), signal.is_single(), signal.channels(), signal.column(channel), 0,
               end) {}
  Column(Rows rows, int channel, size_t first)
      : Column(rows.data, false, rows.channels, channel, first, first + rows.count) {}

  size_t end() const { return end_; }
  int channels() const { return channels_; }
  // Another of the signal's channels, counted as they lie in memory.
  Column beside(int column) const { return {data_, is_single_, channels_, column, first_, end_}; }

  // NaN for all that is lost.
  double operator[](size_t row) const {
    const size_t i = (row - first_) * channels_ + column_;
    const double value =
        is_single_ ? static_cast<const float*>(data_)[i] : static_cast<const double*>(data_)[i];
    return value + value * 0;
  }

 private:
  Column(const void* data, bool is_single, int channels, int column, size_t first, size_t end)
      : data_(data),
        is_single_(is_single),
        channels_(channels),
        column_(column),
        first_(first),
        end_(end) {}

  const void* data_;
  bool is_single_;
  int channels_, column_;
  size_t first_, end_;
};

// The row `back` rows earlier, or the first.
inline size_t rows_before(size_t row, size_t back) { return row - std::min(row, back); }

}  // namespace shmfast
