// The threads and working memory of one engine.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "runtime/flush_denormals.h"
#include "runtime/team.h"

namespace shmfast {

// Seconds spent in each op, as a mean over the threads.
using Profile = std::array<double, kOps>;

// All memory is reserved up front. A forked child gets its own threads on first use.
class Runtime {
  struct Resources;

 public:
  // Zero threads means available_cpus().
  Runtime(int threads, size_t workspace_floats);
  ~Runtime();

  int threads() const;
  size_t working_bytes() const;

  // Exclusive use of the runtime for one call. Other callers wait their turn.
  class Call {
   public:
    // If `profile` is given, it is filled when the call ends.
    Call(const Runtime& runtime, Profile* profile);
    ~Call();
    Team team() const;

   private:
    Resources& resources_;
    std::lock_guard<std::mutex> lock_;
    Profile* profile_;
    FlushDenormals flush_;
  };

  // For work that needs none of the runtime's memory: its threads if they are free, and else the
  // caller's alone.
  class CallOrAlone {
   public:
    explicit CallOrAlone(const Runtime& runtime);
    Team team() const;

   private:
    Resources& resources_;
    std::unique_lock<std::mutex> lock_;
    mutable ThreadState alone_{};
  };

 private:
  Resources& resources() const;

  int requested_threads_;
  size_t workspace_floats_;
  mutable std::atomic<Resources*> resources_;
};

}  // namespace shmfast
