// A whole recording in a caller's memory, and what is known of its channels.
#pragma once

#include <vector>

#include "signal/kernels.h"
#include "signal/rows.h"

namespace shmfast {

// A view of (rows, channels) in float32 or float64. A sample that is not finite is lost.
class Signal {
 public:
  // `columns` says where the memory has each channel; with none, they are in order.
  Signal(void* data, bool is_single, size_t rows, int channels, std::vector<int> columns = {});
  Signal(Rows rows) : Signal(const_cast<double*>(rows.data), false, rows.count, rows.channels) {}

  size_t rows() const { return rows_; }
  int channels() const { return columns_.size(); }
  int column(int channel) const { return columns_[channel]; }
  bool is_in_order() const { return is_in_order_; }
  bool is_single() const { return is_single_; }
  void* data() const { return data_; }

  // Each channel's first measured row, or else the number of rows.
  std::vector<size_t> first_measured() const;

  // Both have the channels in order. What is read has NaN for all that is lost.
  double at(size_t row, int channel) const;
  void read(size_t first, size_t count, double* rows) const;
  void write(size_t first, Rows rows);
  // Only the samples that are marked.
  void write(size_t first, Rows rows, const uint8_t* marks);
  void write(size_t row, int channel, double value);

 private:
  const SignalKernels* kernels_ = &signal_kernels();
  void* data_;
  bool is_single_, is_in_order_;
  size_t rows_;
  std::vector<int> columns_;
};

// How each channel usually behaves, for when it has not been seen yet. NaN is unknown.
struct ChannelStatistics {
  std::vector<double> offsets;
  std::vector<double> scales;   // the size of its vibration
  std::vector<double> repeats;  // the share of its samples that equal the one before
};

}  // namespace shmfast
