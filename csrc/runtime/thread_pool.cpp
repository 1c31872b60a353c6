#include "runtime/thread_pool.h"

#include <algorithm>
#include <chrono>

#ifdef __linux__
#include <sched.h>
#endif

#include "runtime/flush_denormals.h"

namespace shmfast {
namespace {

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

}  // namespace

int available_cpus() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back(&ThreadPool::work, this, thread);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int count, Task task, const void* context) {
  task_ = task;
  context_ = context;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  run_unclaimed(0);
  const auto finished = [&] { return unfinished_ == 0; };
  while (!spin_until(finished)) {
  }
}

void ThreadPool::run_unclaimed(int thread) {
  int left = unclaimed_;
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    task_(context_, count_ - left, thread);
    --unfinished_;
    left = unclaimed_;
  }
}

bool ThreadPool::wait_for_tasks() {
  if (spin_until([&] { return unclaimed_ > 0; })) return true;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  // Any wake-up goes back to spinning: if this loop is already over, the next is about to start.
  if (!stopping_ && unclaimed_ == 0) wake_.wait(lock);
  --sleepers_;
  return !stopping_;
}

void ThreadPool::work(int thread) {
  const FlushDenormals flush;
  while (wait_for_tasks()) run_unclaimed(thread);
}

}  // namespace shmfast
