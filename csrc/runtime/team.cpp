#include "runtime/team.h"

#include <chrono>

#include "runtime/thread_pool.h"

namespace shmfast {
namespace {

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

const char* const kOpNames[kOps] = {"stem",      "patch in",   "position",     "qkv",
                                    "attention", "projection", "mlp",          "patch out",
                                    "time fft",  "sensor dft", "spectral mlp", "dense block",
                                    "gate",      "skips",      "head",         "first attention"};

void Team::run(int count, const void* context, Task task) const {
  if (!pool || count <= 1) {
    for (int index = 0; index < count; ++index) task(context, index, threads[0]);
    return;
  }
  const auto body = [&](int index, int thread) { task(context, index, threads[thread]); };
  pool->run(
      count,
      [](const void* erased, int index, int thread) {
        (*static_cast<decltype(&body)>(erased))(index, thread);
      },
      &body);
}

OpTimer::OpTimer(ThreadState& thread, Op op)
    : thread_(thread), op_(op), start_(thread.profiling ? now() : 0) {}

OpTimer::~OpTimer() { switch_to(op_); }

void OpTimer::switch_to(Op op) {
  if (!thread_.profiling) return;
  const int64_t time = now();
  thread_.nanoseconds[static_cast<int>(op_)] += time - start_;
  op_ = op;
  start_ = time;
}

}  // namespace shmfast
