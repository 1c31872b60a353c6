// Owned, cache-line-aligned floats.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace shmfast {

// The memory starts uninitialised, so a page that no kernel touches never becomes resident.
class Buffer {
 public:
  explicit Buffer(size_t floats)
      : data_(static_cast<float*>(::operator new(floats * sizeof(float), kCacheLine))) {}

  float* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kCacheLine{64};
  struct Release {
    void operator()(float* data) const { ::operator delete(data, kCacheLine); }
  };
  std::unique_ptr<float, Release> data_;
};

}  // namespace shmfast
