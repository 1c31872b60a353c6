#include "linear/filler.h"

#include <cmath>
#include <stdexcept>

#include "linear/level_filler.h"
#include "linear/slow_filler.h"
#include "linear/slow_modes.h"

namespace shmfast {
namespace {

std::shared_ptr<Filler> from_level(const LinearModel& model, size_t n, double longest_gap,
                                   const Signal* known, const std::vector<Jump>& jumps,
                                   Jobs& jobs) {
  const bool is_last = n + 1 == model.size();
  if (n >= model.size() || (model[n]->factor == 1) != is_last || !(longest_gap >= 0) ||
      model[n]->channels() != (known ? known->channels() : model[0]->channels())) {
    throw std::invalid_argument("the linear model's levels do not fit each other");
  }
  const LinearLevel& level = *model[n];
  const auto fine = std::make_shared<LevelFiller>(model[n], longest_gap);
  if (known) fine->know(*known, jumps, jobs);
  if (is_last) return fine;
  const auto means = known ? block_means(*known, level.factor, jobs, jumps) : std::vector<double>();
  const Signal coarse(Rows{means.data(), means.size() / level.channels(), level.channels()});
  const double in_means = std::ceil(longest_gap / level.factor) + 2;
  return std::make_shared<SlowFiller>(
      fine, from_level(model, n + 1, in_means, known ? &coarse : nullptr, {}, jobs), level.factor);
}

}  // namespace

std::shared_ptr<Filler> linear_filler(const LinearModel& model, double longest_gap) {
  Jobs alone;
  return from_level(model, 0, longest_gap, nullptr, {}, alone);
}

std::shared_ptr<Filler> linear_filler(const LinearModel& model, double longest_gap,
                                      const Signal& known, const std::vector<Jump>& jumps,
                                      Jobs& jobs) {
  return from_level(model, 0, longest_gap, &known, jumps, jobs);
}

double longest_blackout(const LinearModel& model) {
  double longest = 0;
  for (auto level = model.rbegin(); level != model.rend(); ++level) {
    longest = std::max<double>((*level)->longest_gap, (*level)->factor * longest);
  }
  return longest;
}

}  // namespace shmfast
