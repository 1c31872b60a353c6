// Denormal numbers cost some CPUs a hundred cycles each, and are far below the networks' rounding.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace shmfast {

// Treats denormals as zero on this thread while it lives, then restores the thread's own setting.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) { write(saved_ | kFlags); }
  ~FlushDenormals() { write(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlags = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
#else
  static constexpr uint64_t kFlags = 1 << 24;  // FPCR: flush to zero
  static uint64_t read() {
    uint64_t control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
#endif
  uint64_t saved_;
};

}  // namespace shmfast
