#include "runtime/thread_pool.h"

#include "runtime/flush_denormals.h"
#include "runtime/spin.h"

namespace shmfast {

ThreadPool::ThreadPool(int threads) : shares_(threads) {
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

void ThreadPool::Share::assign(Range range) { packed = uint64_t(range.end) << 32 | range.next; }

int ThreadPool::Share::claim(bool from_front) {
  for (uint64_t seen = packed;;) {
    const Range range{static_cast<int>(seen), static_cast<int>(seen >> 32)};
    if (range.next == range.end) return -1;
    if (packed.compare_exchange_weak(seen, from_front ? seen + 1 : seen - (uint64_t{1} << 32))) {
      return from_front ? range.next : range.end - 1;
    }
  }
}

void ThreadPool::run(int count, Task task, const void* context) {
  task_ = task;
  context_ = context;
  unfinished_ = count;
  const int64_t threads = shares_.size();
  for (int64_t i = 0; i < threads; ++i) {
    shares_[i].assign({int(count * i / threads), int(count * (i + 1) / threads)});
  }
  ++loops_;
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
  for (size_t step = 0; step < shares_.size(); ++step) {
    Share& share = shares_[(thread + step) % shares_.size()];
    int done = 0;
    for (int index; (index = share.claim(step == 0)) >= 0; ++done) task_(context_, index, thread);
    if (done) unfinished_ -= done;
  }
}

bool ThreadPool::wait_for_loop_after(unsigned seen) {
  const auto started = [&] { return loops_ != seen; };
  if (spin_until(started)) return true;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, [&] { return stopping_ || started(); });
  --sleepers_;
  return !stopping_;
}

void ThreadPool::work(int thread) {
  const FlushDenormals flush;
  for (unsigned seen = 0; wait_for_loop_after(seen);) {
    seen = loops_;
    run_unclaimed(thread);
  }
}

}  // namespace shmfast
