#include "diagnosis/judge.h"

#include <cmath>
#include <numeric>

#include "diagnosis/checks.h"
#include "screening/column.h"
#include "signal/hat_preparation.h"

namespace shmfast::diagnosis {
namespace {

constexpr double kHighShare = 0.95;

Samples samples_of(const Signal& signal, int channel) {
  const Column column(signal, channel, signal.rows());
  Samples x(signal.rows());
  for (size_t row = 0; row < x.size(); ++row) x[row] = column[row];
  return x;
}

// Empty if there are none.
Flags dropouts_in(const Samples& x, const Signal& measured, int channel) {
  const Column column(measured, channel, x.size());
  Flags dropouts(x.size());
  for (size_t row = 0; row < x.size(); ++row) {
    dropouts[row] = std::isnan(column[row]) > std::isnan(x[row]);
  }
  return std::count(dropouts.begin(), dropouts.end(), 1) ? dropouts : Flags{};
}

// Scales by a power of two to about 1 at most, so that no marker's square overflows. Returns the
// new unit.
double scale_down(Samples& x) {
  double largest = 0;
  for (const double value : x) {
    if (std::abs(value) > largest) largest = std::abs(value);
  }
  int exponent;
  std::frexp(largest, &exponent);
  const double factor = std::ldexp(1.0, -std::clamp(exponent, -1000, 1000));
  for (double& value : x) value *= factor;
  return 1 / factor;
}

size_t highest(const std::vector<double>& values) {
  return std::max_element(values.begin(), values.end()) - values.begin();
}

}  // namespace

std::string out_of_reach(size_t samples, double rate) {
  if (rate * kClockSlack < kHatRate) {
    return formatted("HAT needs %g Hz or more, and the recording is at %g Hz", kHatRate, rate);
  }
  if (samples / rate * kClockSlack < kShortestStretch) {
    return formatted("HAT needs 10 minutes or more, and the recording has %g s", samples / rate);
  }
  return {};
}

Judge::Judge(const Signal& signal, const Signal& measured, Setting setting, Jobs& jobs)
    : signal_(signal),
      setting_(std::move(setting)),
      has_own_classes_(setting_.without_hat.empty() &&
                       !std::equal(setting_.classes.begin(), setting_.classes.end(), kFaultLabels,
                                   kFaultLabels + kFaults)),
      surveys_(signal.channels()),
      findings_(signal.channels()) {
  jobs.for_each(findings_.size(), [&](size_t c, int) { findings_[c] = first_look(c, measured); });
}

Finding Judge::first_look(int channel, const Signal& measured) {
  const double rate = setting_.rate;
  const std::string& quantity = setting_.quantities[channel];
  Samples x = samples_of(signal_, channel);
  const bool is_same = measured.data() == signal_.data();
  Finding plain =
      plain_fault(x, is_same ? Flags{} : dropouts_in(x, measured, channel), rate, quantity);
  if (has_own_classes_) {
    const std::vector<std::string>& classes = setting_.classes;
    return std::count(classes.begin(), classes.end(), plain.label) ? plain : Finding{};
  }
  if (plain) return plain;
  if (quantity != kVibration) {
    return {kNormal, "a " + quantity + " channel is checked only for dropouts and clipping"};
  }
  const double unit = scale_down(x);
  if (!setting_.without_hat.empty()) {
    const Finding hidden = hidden_fault(x, rate);
    return hidden ? hidden : Finding{kUnknown, setting_.without_hat};
  }
  Baseline baseline(x, rate, unit);
  surveys_[channel] = Survey{std::move(baseline), Minutes(x, rate)};
  return {};
}

Finding Judge::second_look(Case& one) const {
  const std::optional<Survey>& own = surveys_[one.channel];
  std::vector<const Baseline*> baselines;
  std::vector<const Minutes*> minutes;
  for (const std::optional<Survey>& other : surveys_) {
    if (!other || &other == &own) continue;
    baselines.push_back(&other->baseline), minutes.push_back(&other->minutes);
  }
  if (Finding noise = own ? own->minutes.partly_noise(minutes, setting_.rate) : Finding{}) {
    return noise;
  }
  one.x = samples_of(signal_, one.channel);
  scale_down(one.x);
  if (own && own->baseline.wanders()) {
    one.note = own->baseline.excuse(baselines, setting_.wander[one.channel]);
    one.may_drift = !one.note;
    // HAT then sees whether the vibration under the baseline is intact.
    if (one.note) own->baseline.remove_from(one.x);
  }
  return {};
}

std::vector<int> Judge::prepare(int first, int count, Jobs& jobs, std::vector<float>& inputs) {
  cases_.clear();
  for (int c = first; c < first + count; ++c) {
    if (!findings_[c]) cases_.push_back({c});
  }
  std::vector<std::vector<float>> prepared(cases_.size());
  jobs.for_each(cases_.size(), [&](size_t i, int) {
    Case& one = cases_[i];
    if ((findings_[one.channel] = second_look(one))) return;
    prepared[i] = prepare_stretch(one.x.data(), one.x.size(), setting_.rate);
  });
  const auto is_settled = [&](const Case& one) { return bool(findings_[one.channel]); };
  cases_.erase(std::remove_if(cases_.begin(), cases_.end(), is_settled), cases_.end());
  inputs.clear();
  for (const std::vector<float>& one : prepared)
    inputs.insert(inputs.end(), one.begin(), one.end());
  std::vector<int> channels;
  for (const Case& one : cases_) channels.push_back(one.channel);
  return channels;
}

void Judge::weigh(const float* logits, Jobs& jobs) {
  const size_t classes = setting_.classes.size();
  jobs.for_each(cases_.size(), [&](size_t i, int) {
    const std::vector<double> own(logits + i * classes, logits + (i + 1) * classes);
    findings_[cases_[i].channel] = has_own_classes_ ? most_likely(own) : weighed(cases_[i], own);
  });
  cases_.clear();
}

Finding Judge::most_likely(std::vector<double> logits) const {
  const size_t best = highest(logits);
  Finding found{setting_.classes[best], ""};
  for (const double logit : logits) found.probabilities.push_back(std::exp(logit - logits[best]));
  const double sum = std::reduce(found.probabilities.begin(), found.probabilities.end());
  for (double& probability : found.probabilities) probability /= sum;
  return found;
}

// HAT's verdict, unless the samples at their own rate refute it or show what it missed.
Finding Judge::weighed(const Case& one, std::vector<double> logits) const {
  // The checks have counted the silent samples. To HAT, the calm around an earthquake looks alike.
  logits[kMissing] = -INFINITY;
  if (!one.may_drift) logits[kTrend] = logits[kDrift] = -INFINITY;
  Fault said;
  while (rules_out(said = Fault(highest(logits)), one.x, setting_.rate)) logits[said] = -INFINITY;
  Finding hat = most_likely(logits);
  const HighBand high = high_band(one.x, setting_.rate);
  // Modes above 5 Hz leave only the noise floor below, which looks like a dead sensor.
  const bool is_blind = high.has_modes && (high.share > kHighShare || said == kMinor);
  if ((said == kTrend || said == kDrift) && !is_blind) return hat;
  Finding hidden = hidden_fault(one.x, setting_.rate);
  // A dead sensor's ticks are spikes too.
  const bool are_ticks = !is_blind && said == kMinor && hidden.label == kFaultLabels[kOutlier];
  if (hidden && !are_ticks) return hidden;
  if (is_blind) {
    return {kUnknown, formatted("%d%% of the energy lies above 5 Hz, where HAT does not look",
                                int(100 * high.share))};
  }
  if (one.note && said == kNormal) hat.reason = std::string("its baseline wanders, ") + one.note;
  return hat;
}

}  // namespace shmfast::diagnosis
