#include "signal/signal.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "isa.h"

namespace shmfast {

const SignalKernels& signal_kernels() {
  static const SignalKernels& chosen = chosen_isa().repair->signal;
  return chosen;
}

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
  const double value = is_single_ ? static_cast<float*>(data_)[i] : static_cast<double*>(data_)[i];
  return std::isfinite(value) ? value : kLost;
}

std::vector<size_t> Signal::first_measured() const {
  constexpr size_t kRows = 64;  // that stay in the cache for all the channels
  std::vector<size_t> firsts(channels());
  const auto search = [&](const auto* values) {
    const size_t width = channels();
    for (size_t top = 0; top < rows_; top += kRows) {
      const size_t end = std::min(top + kRows, rows_);
      for (size_t c = 0; c < width; ++c) {
        if (firsts[c] < top) continue;
        size_t row = top;
        while (row < end && !std::isfinite(values[row * width + columns_[c]])) ++row;
        firsts[c] = row;
      }
      if (*std::max_element(firsts.begin(), firsts.end()) < end) break;
    }
  };
  is_single_ ? search(static_cast<float*>(data_)) : search(static_cast<double*>(data_));
  return firsts;
}

void Signal::read(size_t first, size_t count, double* rows) const {
  const size_t width = channels(), size = count * width;
  if (is_single_) {
    kernels_->read_singles(static_cast<float*>(data_) + first * width, size, rows);
  } else {
    kernels_->read_doubles(static_cast<double*>(data_) + first * width, size, rows);
  }
  if (is_in_order_) return;
  std::vector<double> row(width);
  for (size_t i = 0; i < size; i += width) {
    std::copy_n(rows + i, width, row.begin());
    for (size_t c = 0; c < width; ++c) rows[i + c] = row[columns_[c]];
  }
}

void Signal::write(size_t first, Rows rows, const uint8_t* marks) {
  const size_t start = first * channels();
  if (!is_in_order_) {
    for (size_t t = 0; t < rows.count; ++t) {
      for (int c = 0; c < channels(); ++c) {
        if (*marks++) write(first + t, c, rows[t][c]);
      }
    }
  } else if (is_single_) {
    kernels_->merge_singles(rows.data, marks, rows.values(), static_cast<float*>(data_) + start);
  } else {
    kernels_->merge_doubles(rows.data, marks, rows.values(), static_cast<double*>(data_) + start);
  }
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
