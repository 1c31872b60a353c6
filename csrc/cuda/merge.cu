#include "cuda/merge.h"

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "ops/merge.h"

namespace shmfast {
namespace {

constexpr int kThreads = 256;

__global__ void merge_kernel(const float* x, const uint8_t* mask, const float* prediction, float* y,
                             size_t count) {
  const size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) y[i] = merged(x, mask, i, [&] { return prediction[i]; });
}

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("the CUDA merge failed: ") + cudaGetErrorString(status));
  }
}

}  // namespace

void merge_on_gpu(const float* x, const uint8_t* mask, const float* prediction, float* y,
                  size_t count, int device, void* stream) {
  if (count == 0) return;
  check(cudaSetDevice(device));
  const unsigned blocks = (count + kThreads - 1) / kThreads;
  merge_kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(x, mask, prediction, y,
                                                                           count);
  check(cudaGetLastError());
}

}  // namespace shmfast
