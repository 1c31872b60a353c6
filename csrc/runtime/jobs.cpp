#include "runtime/jobs.h"

#include <utility>

#include "runtime/spin.h"

namespace shmfast {

void Jobs::run(const Runtime& runtime, const std::function<void(Jobs&)>& lead) {
  const Runtime::CallOrAlone call(runtime);
  const Team team = call.team();
  Jobs jobs;
  jobs.threads_ = team.size;
  std::exception_ptr failure;
  // Each other thread stays in one task until the end, so the caller is sure to get one.
  team.for_each(team.size, [&](int, ThreadState& thread) {
    if (&thread != team.threads) return jobs.serve(&thread - team.threads);
    if (jobs.ended_) return;
    try {
      lead(jobs);
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(jobs.mutex_);
    jobs.ended_ = true;
    jobs.wake_.notify_all();
  });
  if (failure) std::rethrow_exception(failure);
}

void Jobs::run(const Runtime& runtime, size_t samples, const std::function<void(Jobs&)>& lead) {
  constexpr size_t kFewSamples = 1 << 14;
  if (samples >= kFewSamples) return run(runtime, lead);
  Jobs alone;
  lead(alone);
}

Jobs::Ticket Jobs::add(std::function<void(int)> job) {
  std::packaged_task<void(int)> task(std::move(job));
  Ticket ticket = task.get_future();
  if (threads_ == 1) {
    task(0);
    return ticket;
  }
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(task));
  ++queued_;
  wake_.notify_one();
  return ticket;
}

bool Jobs::is_done(const Ticket& ticket) {
  return ticket.wait_until(std::chrono::steady_clock::time_point{}) == std::future_status::ready;
}

void Jobs::wait(Ticket& ticket) {
  while (!is_done(ticket) && run_next(0)) {
  }
  spin_until([&] { return is_done(ticket); });
  ticket.get();
}

void Jobs::for_each(size_t count, const std::function<void(size_t, int)>& body) {
  std::atomic<size_t> next{0};
  std::exception_ptr failure;
  std::once_flag failed;
  const auto take = [&](int thread) {
    try {
      for (size_t index; (index = next++) < count;) body(index, thread);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  std::deque<Ticket> others;
  try {
    while (others.size() + 1 < std::min<size_t>(threads_, count)) {
      others.emplace_back() = add(take);
    }
  } catch (const std::bad_alloc&) {  // fewer threads do the same work
  }
  take(0);
  for (Ticket& other : others) {
    if (other.valid()) wait(other);
  }
  if (failure) std::rethrow_exception(failure);
}

bool Jobs::run_next(int thread) {
  std::unique_lock lock(mutex_);
  if (queue_.empty()) return false;
  std::packaged_task<void(int)> task = std::move(queue_.front());
  queue_.pop_front();
  --queued_;
  lock.unlock();
  task(thread);
  return true;
}

void Jobs::serve(int thread) {
  const auto is_wanted = [&] { return queued_ > 0 || ended_; };
  while (!ended_) {
    if (run_next(thread) || spin_until(is_wanted)) continue;
    std::unique_lock lock(mutex_);
    wake_.wait(lock, is_wanted);
  }
}

}  // namespace shmfast
