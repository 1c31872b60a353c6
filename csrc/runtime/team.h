// What a kernel sees of the threads and memory that run it.
//
// Every instruction set's kernels include this header, so it holds only plain data, declarations
// and templates on the kernels' own lambdas: nothing that two sets could both emit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

class ThreadPool;

// The rows of the profile; kOpNames has their names.
enum class Op {
  kStem,
  kPatchIn,
  kPosition,
  kQkv,
  kAttention,
  kProjection,
  kMlp,
  kPatchOut,
  kTimeFft,
  kSensorDft,
  kSpectralMlp,
  kDense,
  kGate,
  kSkips,
  kHead,
  kFirstAttention,
  kCount
};
constexpr int kOps = static_cast<int>(Op::kCount);
extern const char* const kOpNames[kOps];

// Room for the tiles of one task. Each op asserts that its own fit.
constexpr size_t kScratchFloats = 64 * 1024;

struct alignas(64) ThreadState {
  float* scratch;
  float* workspace;  // for a whole window or segment; null if threads never work alone
  bool profiling;
  int64_t nanoseconds[kOps];
};

// Either all the threads of a pool, or one thread working alone.
struct Team {
  ThreadPool* pool;  // null when alone
  int size;
  ThreadState* threads;

  // Calls body(index, thread) for each index below count, spread over the team.
  template <class Body>
  void for_each(int count, const Body& body) const {
    run(count, &body, [](const void* context, int index, ThreadState& thread) {
      (*static_cast<const Body*>(context))(index, thread);
    });
  }

  // Calls body(index, team) for each of `count` large items. While there is an item for every
  // thread, each works alone, with no barriers; the whole team then takes the rest in turn.
  template <class Body>
  void share(int count, const Body& body) const {
    const int alone = threads[size - 1].workspace ? count - count % size : 0;
    for_each(alone,
             [&](int index, ThreadState& thread) { body(index, Team{nullptr, 1, &thread}); });
    for (int index = alone; index < count; ++index) body(index, *this);
  }

  using Task = void (*)(const void* context, int index, ThreadState& thread);
  void run(int count, const void* context, Task task) const;
};

// Adds the time of each op in a task to the thread's profile, if one is being taken.
class OpTimer {
 public:
  OpTimer(ThreadState& thread, Op op);
  ~OpTimer();
  void switch_to(Op op);

 private:
  ThreadState& thread_;
  Op op_;
  int64_t start_;
};

}  // namespace shmfast
