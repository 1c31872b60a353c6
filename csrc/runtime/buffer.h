// Owned, aligned floats.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

namespace shmfast {

// The memory starts uninitialised, so a page that no kernel touches never becomes resident.
class Buffer {
 public:
  explicit Buffer(size_t floats) {
    constexpr size_t kCacheLine = 64, kHugePage = 2 << 20;
    const size_t bytes = floats * sizeof(float);
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes < kHugePage ? kCacheLine : kHugePage, bytes))
      throw std::bad_alloc();
    data_.reset(static_cast<float*>(memory));
#ifdef MADV_HUGEPAGE
    // Kernels stride across maps of many megabytes, which small pages would make miss the TLB.
    if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  }

  float* data() const { return data_.get(); }

 private:
  struct Release {
    void operator()(float* data) const { std::free(data); }
  };
  std::unique_ptr<float, Release> data_;
};

}  // namespace shmfast
