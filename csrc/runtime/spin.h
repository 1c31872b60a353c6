// Waits for a moment without sleeping.
#pragma once

#include <chrono>
#include <thread>

namespace shmfast {

// Longer than the gap between two loops of a forward pass, and too short to waste real power.
constexpr std::chrono::microseconds kSpinTime{500};

// Spins until `ready` holds or kSpinTime has passed. Yielding lets a thread with real work have
// the core when there are more threads than cores.
template <class Condition>
bool spin_until(Condition ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");
#endif
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace shmfast
