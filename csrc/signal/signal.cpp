#include "signal/signal.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace shmfast {
namespace {

// Infinity times zero is NaN, and this needs no branch. A zero keeps its sign.
template <class T>
double finite_or_lost(T value) {
  return value + value * 0;
}

}  // namespace

Signal::Signal(void* data, bool is_single, size_t rows, int channels, std::vector<int> columns)
    : data_(data), is_single_(is_single), rows_(rows), columns_(channels) {
  std::iota(columns_.begin(), columns_.end(), 0);
  is_in_order_ = columns.empty() || columns == columns_;
  if (is_in_order_) return;
  if (!std::is_permutation(columns.begin(), columns.end(), columns_.begin(), columns_.end())) {
    throw std::invalid_argument("the columns are not those of the signal");
  }
  columns_ = std::move(columns);
}

double Signal::at(size_t row, int channel) const {
  const size_t i = row * channels() + columns_[channel];
  return finite_or_lost(is_single_ ? static_cast<float*>(data_)[i]
                                   : static_cast<double*>(data_)[i]);
}

void Signal::read(size_t first, size_t count, double* rows) const {
  const size_t width = channels(), size = count * width;
  const auto from = [&](const auto* values) {
    values += first * width;
    if (is_in_order_) {
      for (size_t i = 0; i < size; ++i) rows[i] = finite_or_lost(values[i]);
      return;
    }
    for (size_t i = 0; i < size; i += width) {
      for (size_t c = 0; c < width; ++c) rows[i + c] = finite_or_lost(values[i + columns_[c]]);
    }
  };
  is_single_ ? from(static_cast<float*>(data_)) : from(static_cast<double*>(data_));
}

void Signal::write(size_t first, Rows rows) {
  const size_t width = channels(), size = rows.values();
  const auto to = [&](auto* values) {
    values += first * width;
    if (is_in_order_) return void(std::copy_n(rows.data, size, values));
    for (size_t i = 0; i < size; i += width) {
      for (size_t c = 0; c < width; ++c) values[i + columns_[c]] = rows.data[i + c];
    }
  };
  is_single_ ? to(static_cast<float*>(data_)) : to(static_cast<double*>(data_));
}

void Signal::write(size_t row, int channel, double value) {
  const size_t i = row * channels() + columns_[channel];
  if (is_single_) {
    static_cast<float*>(data_)[i] = value;
  } else {
    static_cast<double*>(data_)[i] = value;
  }
}

}  // namespace shmfast
