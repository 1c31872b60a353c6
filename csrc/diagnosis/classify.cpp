#include "diagnosis/classify.h"

#include "diagnosis/checks.h"
#include "diagnosis/judge.h"
#include "networks/sizes.h"
#include "screening/dropouts.h"

namespace shmfast::diagnosis {

void classify(const double* samples, size_t count, double rate,
              const std::vector<std::string>& classes, const RunHat& run_hat,
              double* probabilities) {
  Jobs alone;
  const Signal signal(Rows{samples, count, 1});
  Samples copy;
  for (const Dropout& one : find_dropouts(signal, at_first_movement(signal), alone)) {
    if (copy.empty()) copy.assign(samples, samples + count);
    std::fill(copy.begin() + one.start, copy.begin() + one.stop, kLost);
  }
  const Signal measured(Rows{copy.empty() ? samples : copy.data(), count, 1});

  const auto judged = [&](const std::string& without_hat) {
    Judge judge(signal, measured, {rate, classes, {kVibration}, {kLost}, without_hat}, alone);
    std::vector<float> input, logits(classes.size());
    if (!judge.prepare(0, 1, alone, input).empty()) {
      run_hat(input.data(), input.size() / kSegment, logits.data());
      judge.weigh(logits.data(), alone);
    }
    return judge.findings()[0];
  };
  const auto place_of = [&](const Finding& found) -> size_t {
    return std::find(classes.begin(), classes.end(), found.label) - classes.begin();
  };
  const std::string too_short = out_of_reach(count, rate);
  Finding found = judged(too_short);
  if (!too_short.empty() && place_of(found) == classes.size()) found = judged("");

  if (found.probabilities.empty()) {
    const size_t place = place_of(found);
    found.probabilities.assign(classes.size(), place < classes.size() ? 0 : 1.0 / classes.size());
    if (place < classes.size()) found.probabilities[place] = 1;
  }
  std::copy(found.probabilities.begin(), found.probabilities.end(), probabilities);
}

}  // namespace shmfast::diagnosis
