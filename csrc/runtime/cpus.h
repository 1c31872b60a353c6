// How many threads are worth running.
#pragma once

#include <optional>
#include <string>

namespace shmfast {

// The CPUs in the calling thread's affinity mask, but no more than the process's quota.
int available_cpus();

// The tightest CPU quota of this process's control group and those above it, rounded up to whole
// CPUs. `root` is the folder that holds /proc and /sys: empty, but for tests.
std::optional<int> cpu_quota(const std::string& root);

}  // namespace shmfast
