// The masked merge on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

// Queues y = mask ? x : prediction on `stream`. The pointers are on `device`. Throws on an error.
void merge_on_gpu(const float* x, const uint8_t* mask, const float* prediction, float* y,
                  size_t count, int device, void* stream);

}  // namespace shmfast
