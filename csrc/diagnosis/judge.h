// Judges each channel of one stretch by its own signal, with the checks and with HAT.
#pragma once

#include <optional>

#include "diagnosis/baseline.h"
#include "diagnosis/noise.h"
#include "runtime/jobs.h"
#include "signal/signal.h"

namespace shmfast::diagnosis {

// Why HAT cannot judge so many samples at this rate, or nothing if it can.
std::string out_of_reach(size_t samples, double rate);

struct Setting {
  double rate;
  std::vector<std::string> classes;     // HAT's
  std::vector<std::string> quantities;  // what each channel measures
  std::vector<double> wander;           // each baseline's, over the reference's; or NaN
  std::string without_hat;              // why only the checks can run, if so
};

// The caller runs HAT, on as many channels at a time as suits it: `prepare`, HAT, `weigh`.
class Judge {
 public:
  // `measured` is the signal with its dropouts lost. The signal must outlast the judge.
  Judge(const Signal& signal, const Signal& measured, Setting setting, Jobs& jobs);

  // Returns those of the channels that are left to HAT, and sets its input for each.
  std::vector<int> prepare(int first, int count, Jobs& jobs, std::vector<float>& inputs);
  // `logits` is (those channels, classes).
  void weigh(const float* logits, Jobs& jobs);

  size_t cases() const { return cases_.size(); }
  const Setting& setting() const { return setting_; }
  // By channel. One that is still to be weighed has no label.
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  // What other channels are compared with.
  struct Survey {
    Baseline baseline;
    Minutes minutes;
  };
  // A channel that is left to HAT.
  struct Case {
    int channel;
    Samples x = {};
    bool may_drift = false;      // its baseline wanders, and more than is usual
    const char* note = nullptr;  // on a baseline that wanders as usual
  };

  Finding first_look(int channel, const Signal& measured);
  Finding second_look(Case& one) const;
  Finding weighed(const Case& one, std::vector<double> logits) const;
  Finding most_likely(std::vector<double> logits) const;

  Signal signal_;
  Setting setting_;
  bool has_own_classes_;
  std::vector<std::optional<Survey>> surveys_;
  std::vector<Finding> findings_;
  std::vector<Case> cases_;
};

}  // namespace shmfast::diagnosis
