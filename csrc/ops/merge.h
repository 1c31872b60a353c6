// The masked merge's rule for one sample, shared by the CPU and CUDA kernels.
#pragma once

#include <cstddef>
#include <cstdint>

// Static, so that each instruction set keeps its own copy.
#ifdef __CUDACC__
#define SHMFAST_ANYWHERE static inline __host__ __device__
#else
#define SHMFAST_ANYWHERE static inline
#endif

namespace shmfast {

// Without a mask, NaN means lost.
SHMFAST_ANYWHERE bool is_measured(const float* x, const uint8_t* mask, size_t index) {
  return mask ? mask[index] != 0 : x[index] == x[index];
}

// A select, so that a measured sample keeps its bits and nothing under the mask can leak.
template <class Predict>
SHMFAST_ANYWHERE float merged(const float* x, const uint8_t* mask, size_t index,
                              const Predict& predict) {
  return is_measured(x, mask, index) ? x[index] : predict();
}

}  // namespace shmfast
