#include "uncertainty/method.h"

#include <algorithm>

#include "repair/whole_signal.h"

namespace shmfast {
namespace {

// Trials take this share of a long signal. Of a shorter one they take about this many values,
// within these numbers of their longest length.
constexpr size_t kTrialShare = 24, kTrialValues = 1 << 16;
constexpr size_t kFewestTrials = 4, kMostTrials = 16;
constexpr size_t kLinearRows = 2048, kFewestNetworkRows = 512;
constexpr size_t kRefits = 8;

// `window` is a network's.
TrialMethod sized_method(ErrorModel model, size_t rows, size_t window) {
  const bool is_linear = !model.levels.empty();
  size_t longest = is_linear ? kLinearRows : std::max(2 * window, kFewestNetworkRows);
  for (const auto& level : model.levels) {
    if (level->factor > 1) longest = longest * level->factor / 4;
  }
  // A network needs whole windows. With a linear model, a wide signal makes up for short trials.
  const size_t shortest = is_linear ? longest / kFewestTrials : longest;
  const size_t least =
      std::clamp(kTrialValues / model.columns.size() / kFewestTrials, shortest, longest);

  TrialMethod method;
  method.longest_rows = longest;
  method.trial_rows = std::clamp(rows / kTrialShare / kFewestTrials, least, longest);
  const size_t fitting = std::max<size_t>(rows / method.trial_rows, 1);
  method.trials = std::clamp(fitting / kTrialShare, std::min(fitting, kFewestTrials), kMostTrials);
  method.side_by_side = is_linear;  // a network's engine has threads of its own
  method.model = std::move(model);
  return method;
}

}  // namespace

TrialMethod refitted_method(decltype(TrialMethod::fill) fill, ErrorModel model, size_t rows) {
  TrialMethod method = sized_method(std::move(model), rows, 0);
  // A trial's rows are left out of its model, so they must be a small part of the signal.
  const size_t most = std::max({rows / kRefits, std::min<size_t>(256, rows / 3), size_t{1}});
  method.trial_rows = std::min(method.trial_rows, most);
  method.longest_rows = std::min(method.longest_rows, most);
  method.trials = std::clamp(rows / method.trial_rows, kFewestTrials, kRefits);
  method.fill = std::move(fill), method.sees_ahead = true;
  return method;
}

TrialMethod stored_method(std::shared_ptr<const Filler> filler, ErrorModel model, size_t rows) {
  TrialMethod method = sized_method(std::move(model), rows, filler->delay);
  method.fill = [filler, columns = method.model.columns](Signal& trial, size_t) {
    Signal ordered(trial.data(), trial.is_single(), trial.rows(), trial.channels(), columns);
    Jobs alone;
    fill_signal(*filler->fresh(), ordered, nullptr, alone);
  };
  return method;
}

}  // namespace shmfast
