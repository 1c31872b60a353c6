// Random numbers that a seed fixes, which those of <random> are not across standard libraries.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace shmfast {

// SplitMix64. Different `stream`s of one seed are unrelated.
class RandomNumbers {
 public:
  explicit RandomNumbers(uint64_t seed, uint64_t stream = 0)
      : state_(mixed(mixed(seed) + stream)) {}

  uint64_t bits() { return mixed(state_ += 0x9e3779b97f4a7c15); }
  double uniform() { return (bits() >> 11) * 0x1p-53; }

  // An index, with chances in proportion to `weights`.
  size_t choice(const std::vector<double>& weights) {
    double left = 0;
    for (double weight : weights) left += weight;
    left *= uniform();
    size_t last = 0;
    for (size_t i = 0; i < weights.size() && left >= 0; ++i) {
      if (weights[i] > 0) left -= weights[last = i];
    }
    return last;
  }

  // Marsaglia's polar method, which gives two at a time.
  double normal() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    double x, y, square;
    do {
      x = 2 * uniform() - 1, y = 2 * uniform() - 1, square = x * x + y * y;
    } while (square >= 1 || square == 0);
    const double stretch = std::sqrt(-2 * std::log(square) / square);
    spare_ = y * stretch;
    return x * stretch;
  }

 private:
  static uint64_t mixed(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace shmfast
