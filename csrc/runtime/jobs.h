// Work that one thread hands to the others while it goes on.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>

#include "runtime/runtime.h"

namespace shmfast {

// Unlike the loops of a Team, jobs may allocate and throw. Only the thread that has a Jobs calls
// it; a job that needs one makes its own. `thread` is below threads(), and picks working memory.
class Jobs {
 public:
  using Ticket = std::future<void>;

  // With no other threads, each job runs at once.
  Jobs() = default;
  // Calls lead(jobs) with the runtime's threads, or alone if they are busy. Jobs that have not
  // begun when it ends are dropped, and the others end before this does. So a job that may be left
  // behind by an exception must own its data.
  static void run(const Runtime& runtime, const std::function<void(Jobs&)>& lead);
  // The same for work on so many samples. A few are done sooner than a sleeping thread wakes.
  static void run(const Runtime& runtime, size_t samples, const std::function<void(Jobs&)>& lead);

  int threads() const { return threads_; }

  Ticket add(std::function<void(int thread)> job);
  static bool is_done(const Ticket& ticket);
  // Runs other jobs meanwhile, and throws what the job threw.
  void wait(Ticket& ticket);

  // Calls body(index, thread) for each index below count. No call outlasts this one.
  void for_each(size_t count, const std::function<void(size_t index, int thread)>& body);

 private:
  bool run_next(int thread);
  void serve(int thread);

  FlushDenormals flush_;  // as the other threads do, so that it does not matter which runs a job
  int threads_ = 1;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<void(int)>> queue_;
  std::atomic<int> queued_{0};
  std::atomic<bool> ended_{false};
};

}  // namespace shmfast
