#include "runtime/cpus.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace shmfast {
namespace {

// Version 2 writes "max" for no limit, and version 1 writes -1.
std::optional<int> quota_in(const std::string& folder) {
  double time = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> time >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (time <= 0 || period <= 0) return {};
  return int(std::min<double>(std::ceil(time / period), INT_MAX));
}

int cpus_in_mask() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see its own group as the mount's top, whatever the path says.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      const std::optional<int> quota = quota_in(mount + path);
      if (quota) tightest = std::min(*quota, tightest.value_or(INT_MAX));
    }
  }
  return tightest;
}

int available_cpus() {
  static const int quota = cpu_quota("").value_or(INT_MAX);  // its files are slow to read
  return std::min(cpus_in_mask(), quota);
}

}  // namespace shmfast
