// Consecutive rows of a signal, as (rows, channels) in float64. NaN is a lost sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <utility>

namespace shmfast {

constexpr double kLost = std::numeric_limits<double>::quiet_NaN();

// Values that a stage takes at once, so that they stay in its cache.
constexpr size_t kBlockValues = 1 << 14;

inline size_t blocks_in(size_t rows, size_t length) { return (rows + length - 1) / length; }

// Whether every channel of a row is lost.
inline bool is_dark(const double* row, size_t channels) {
  return std::all_of(row, row + channels, [](double x) { return x != x; });
}

// A view.
struct Rows {
  const double* data;
  size_t count;
  int channels;

  size_t values() const { return count * channels; }
  const double* operator[](size_t row) const { return data + row * channels; }
  Rows part(size_t first, size_t rows) const { return {(*this)[first], rows, channels}; }
};

// Rows that come in at the back and leave at the front. They lie in one piece, which `extend` and
// `append` may move.
template <class T>
class Queue {
 public:
  explicit Queue(int channels) : channels_(channels) {}
  Queue(const Queue& other) : channels_(other.channels_) { append(other[0], other.count_); }
  Queue(Queue&& other) noexcept : channels_(other.channels_) { *this = std::move(other); }
  Queue& operator=(const Queue& other) { return *this = Queue(other); }
  Queue& operator=(Queue&& other) noexcept {
    std::swap(channels_, other.channels_), std::swap(memory_, other.memory_);
    std::swap(first_, other.first_), std::swap(count_, other.count_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }

  int channels() const { return channels_; }
  size_t count() const { return count_; }
  T* operator[](size_t row) { return memory_.get() + (first_ + row) * channels_; }
  const T* operator[](size_t row) const { return memory_.get() + (first_ + row) * channels_; }
  Rows rows() const { return {(*this)[0], count_, channels_}; }

  // Adds rows at the back, for the caller to write.
  T* extend(size_t rows) {
    if (first_ + count_ + rows > capacity_) {
      // Room for as many again as stay, so that a row is moved about once.
      if (const size_t wanted = 2 * count_ + rows; wanted > capacity_) {
        std::unique_ptr<T[]> larger(new T[(capacity_ = wanted + wanted / 4) * channels_]);
        std::copy_n((*this)[0], count_ * channels_, larger.get());
        memory_ = std::move(larger);
      } else {
        std::copy_n((*this)[0], count_ * channels_, memory_.get());
      }
      first_ = 0;
    }
    return (*this)[std::exchange(count_, count_ + rows)];
  }
  void append(const T* values, size_t rows) { std::copy_n(values, rows * channels_, extend(rows)); }
  void append(Rows more) { append(more.data, more.count); }
  void drop(size_t rows) { first_ = (count_ -= rows) ? first_ + rows : 0; }
  void clear() { drop(count_); }

 private:
  int channels_;
  std::unique_ptr<T[]> memory_;
  size_t first_ = 0, count_ = 0, capacity_ = 0;
};

using RowQueue = Queue<double>;

}  // namespace shmfast
