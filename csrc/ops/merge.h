// The masked merge's rule for one sample.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

// Without a mask, NaN means lost. Static, so that each instruction set keeps its own copy.
static inline bool is_measured(const float* x, const uint8_t* mask, size_t index) {
  return mask ? mask[index] != 0 : x[index] == x[index];
}

}  // namespace shmfast
