// The Python module shmfast.extensions._cuda. It takes raw pointers, so it needs no libtorch.
#include <pybind11/pybind11.h>

#include "cuda/merge.h"

PYBIND11_MODULE(_cuda, module) {
  module.def("merge", [](uintptr_t x, uintptr_t mask, uintptr_t prediction, uintptr_t y,
                         size_t count, int device, uintptr_t stream) {
    shmfast::merge_on_gpu(reinterpret_cast<const float*>(x), reinterpret_cast<const uint8_t*>(mask),
                          reinterpret_cast<const float*>(prediction), reinterpret_cast<float*>(y),
                          count, device, reinterpret_cast<void*>(stream));
  });
}
