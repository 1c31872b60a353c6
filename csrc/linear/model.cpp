#include "linear/model.h"

#include <cmath>
#include <stdexcept>

namespace shmfast {

LinearLevel::LinearLevel(ChannelStatistics statistics, int spacing, int longest_gap, int factor,
                         std::shared_ptr<const LinearSolver> solver)
    : usual(std::move(statistics)),
      spacing(spacing),
      longest_gap(longest_gap),
      factor(factor),
      solver(std::move(solver)) {
  const size_t count = usual.offsets.size();
  bool fits = count >= 1 && count <= 512 && usual.scales.size() == count &&
              usual.repeats.size() == count && spacing >= 32 && spacing <= 4096 &&
              longest_gap >= 0 && longest_gap <= 1024 && factor >= 1 && factor <= 32;
  for (size_t c = 0; fits && c < count; ++c) {
    fits =
        std::isfinite(usual.offsets[c]) && std::isfinite(usual.scales[c]) && usual.scales[c] >= 0;
    if (usual.scales[c] > 0) varying.push_back(c);
  }
  if (!fits || int(varying.size()) != (this->solver ? this->solver->channels() : 0)) {
    throw std::invalid_argument("the linear model's numbers do not fit each other");
  }
}

}  // namespace shmfast
