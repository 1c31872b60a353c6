#include "runtime/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cpus.h"
#include "runtime/thread_pool.h"

namespace shmfast {
namespace {

// Threads get a workspace each only while all of them together fit in a typical L3 cache.
constexpr size_t kMaxWorkspacesBytes = 30 << 20;

std::atomic<int> forks{0};

int fork_generation() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace

struct Runtime::Resources {
  Resources(int requested_threads, size_t workspace_floats)
      : threads(requested_threads ? requested_threads : available_cpus()), pool(threads.size()) {
    const bool one_each = threads.size() * workspace_floats * sizeof(float) <= kMaxWorkspacesBytes;
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i].scratch = buffers.emplace_back(kScratchFloats).data();
      if (i == 0 || one_each) threads[i].workspace = buffers.emplace_back(workspace_floats).data();
    }
  }

  Team team() {
    return {threads.size() > 1 ? &pool : nullptr, int(threads.size()), threads.data()};
  }

  const int generation = fork_generation();
  std::mutex mutex;
  std::vector<Buffer> buffers;
  std::vector<ThreadState> threads;
  ThreadPool pool;
};

Runtime::Runtime(int threads, size_t workspace_floats)
    : requested_threads_(threads),
      workspace_floats_(workspace_floats),
      resources_(new Resources(threads, workspace_floats)) {}

// Resources inherited through fork are abandoned, here and below: their threads do not exist in
// this process, and their mutex may be locked for ever.
Runtime::~Runtime() {
  Resources* current = resources_;
  if (current->generation == fork_generation()) delete current;
}

Runtime::Resources& Runtime::resources() const {
  Resources* current = resources_;
  if (current->generation == fork_generation()) return *current;
  auto fresh = std::make_unique<Resources>(requested_threads_, workspace_floats_);
  return resources_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

int Runtime::threads() const { return resources().threads.size(); }

size_t Runtime::working_bytes() const {
  size_t floats = 0;
  for (const ThreadState& thread : resources().threads) {
    floats += kScratchFloats + (thread.workspace ? workspace_floats_ : 0);
  }
  return floats * sizeof(float);
}

Runtime::Call::Call(const Runtime& runtime, Profile* profile)
    : resources_(runtime.resources()), lock_(resources_.mutex), profile_(profile) {
  for (ThreadState& thread : resources_.threads) {
    thread.profiling = profile != nullptr;
    if (profile) std::fill_n(thread.nanoseconds, kOps, 0);
  }
}

Runtime::Call::~Call() {
  if (!profile_) return;
  profile_->fill(0);
  for (const ThreadState& thread : resources_.threads) {
    for (int op = 0; op < kOps; ++op) {
      (*profile_)[op] += 1e-9 * thread.nanoseconds[op] / resources_.threads.size();
    }
  }
}

Team Runtime::Call::team() const { return resources_.team(); }

Runtime::CallOrAlone::CallOrAlone(const Runtime& runtime)
    : resources_(runtime.resources()), lock_(resources_.mutex, std::try_to_lock) {}

Team Runtime::CallOrAlone::team() const {
  return lock_ ? resources_.team() : Team{nullptr, 1, &alone_};
}

}  // namespace shmfast
