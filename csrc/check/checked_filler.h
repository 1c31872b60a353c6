// Keeps channels that disagree with a model out of the others' fills.
#pragma once

#include <deque>
#include <optional>

#include "check/cross_spectra.h"
#include "check/faults.h"
#include "signal/filler.h"

namespace shmfast {

// Gives another filler the signal with its distrusted channels lost. Where the model does not fit
// at all, nothing is filled. If that is most of the signal so far, and `strict`, `push` and
// `finish` throw ModelMismatch.
class CheckedFiller : public Filler {
 public:
  // `names` and `rate` are for messages, as in `described`. `keep` limits how many past episodes
  // and misfits are remembered.
  CheckedFiller(std::shared_ptr<Filler> inner, std::shared_ptr<const CrossSpectra> spectra,
                std::vector<std::string> names, double rate, bool strict = true,
                size_t keep = SIZE_MAX);
  ~CheckedFiller() override;

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs& jobs, RowQueue& final) override;
  void wait(Jobs& jobs, RowQueue& final) override;
  void finish(Jobs& jobs, RowQueue& final) override;
  // Leaves out the channels that are distrusted now, and judges nothing.
  void peek(Rows more, size_t count, RowQueue& filled) const override;

  // What was found in a signal stands after `finish` and `restart`, until the next one begins.
  std::vector<Episode> episodes() const;
  const std::deque<Misfit>& misfits() const;
  const std::optional<Mismatch>& mismatch() const;  // of the latest rows
  // (3, channels), over each channel's distrusted samples: their count, the squares of what its own
  // fills would have missed of them, and the squares of their vibration.
  const std::vector<double>& own_sums() const;

  std::string reason(const Fault& fault) const { return described(fault, names_, rate_); }
  std::string reason(const Mismatch& mismatch) const { return explained(mismatch, names_); }

 private:
  struct Findings;

  void begin();
  void take_hop(Jobs& jobs, RowQueue& final);
  void pass_on(Jobs& jobs, RowQueue& final);
  void refuse(int64_t hops) const;
  // Calls step(queue), in which the inner filler appends rows, and passes on what can go.
  template <class Step>
  void collect(RowQueue& final, const Step& step);
  void release(RowQueue& final, bool is_end);

  std::shared_ptr<Filler> inner_;
  std::shared_ptr<const CrossSpectra> spectra_;
  std::vector<std::string> names_;
  double rate_;
  bool strict_;
  size_t keep_, hop_;

  std::unique_ptr<Findings> found_;
  bool has_begun_ = false;
  RowQueue first_, second_;  // the hop whose turn is next, and the one that is arriving
  RowQueue ready_;           // from the inner filler, and still to get back what was withheld
  int64_t passed_ = 0, released_ = 0;  // rows
};

}  // namespace shmfast
