// A small pool for short parallel loops.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace shmfast {

// The caller of run() is thread 0, and one caller may be inside at a time. Workers inherit its
// creator's affinity, spin for a moment between loops, and then sleep.
class ThreadPool {
 public:
  using Task = void (*)(const void* context, int index, int thread);

  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Calls task(context, index, thread) for each index below count, and returns when all are done.
  void run(int count, Task task, const void* context);

 private:
  // The indices [next, end) that one thread starts with. It takes them from the front, so it meets
  // the same data in loop after loop; a thread that runs out takes others' from the back.
  struct Range {
    int next, end;
  };
  struct alignas(64) Share {
    std::atomic<uint64_t> packed{0};
    void assign(Range range);
    int claim(bool from_front);  // -1 if none is left
  };

  void work(int thread);
  bool wait_for_loop_after(unsigned seen);
  void run_unclaimed(int thread);
  void stop();

  // The current loop. A thread reads it only after claiming an index, and it cannot change until
  // that index is finished, so the caller never waits for a worker that has claimed nothing.
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::vector<Share> shares_;

  alignas(64) std::atomic<unsigned> loops_{0};
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace shmfast
