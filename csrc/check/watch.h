// Follows which channels of a signal disagree with its model, hop by hop.
#pragma once

#include <deque>

#include "check/cross_spectra.h"
#include "check/group_watch.h"
#include "signal/signal.h"

namespace shmfast::check {

// Channels are in the model's order. Each hop is judged together with the next, and no later one.
class Watch {
 public:
  // `keep` limits how many past episodes are remembered. With `may_put_off`, a few hops with
  // nothing lost in them or in the next are judged only if a later one disagrees.
  Watch(std::shared_ptr<const CrossSpectra> spectra, size_t keep, bool may_put_off);

  size_t hop() const { return size_t{kHop} * spectra_->step; }

  // Takes the next hop, which only the last may be shorter than `hop()`.
  void add(Rows rows);
  // The faults in the first hop that has not had its turn. The next must have been added, unless
  // the signal ends.
  const Faults& advance();
  // Both, for all of a signal.
  void follow(const Signal& signal);

  std::vector<Episode> episodes() const;
  const std::optional<Mismatch>& mismatch() const { return mismatch_; }  // of the latest hop
  const std::optional<Mismatch>& last_mismatch() const { return last_mismatch_; }
  int64_t mismatched_hops() const { return mismatched_; }
  bool is_mostly_mismatched() const { return mismatched_ > fitted_; }

 private:
  // What the latest hops made of one channel's fault.
  struct Readings {
    Readings(int64_t start, int64_t began) : start(start), began(began), seen(began) {}
    // The most frequent, at its median size. A fault that has a correction wins a tie.
    Fault fault() const;
    bool is_overruled_by(const Fault& other) const;
    Episode episode(int channel, int64_t stop) const;

    int64_t start, began, seen, count = 0;
    std::deque<Fault> faults;
  };

  HopPair pair_at(size_t index) const;
  std::optional<float> glance(const HopPair& pair);
  void judge_first();
  void count(const std::vector<Verdict>& verdicts);
  void note(int channel, const Fault& fault, int64_t began, bool is_repeated);
  void remember(const Episode& episode);
  void drop_first();

  std::shared_ptr<const CrossSpectra> spectra_;
  size_t keep_;
  bool may_put_off_;
  std::vector<double> factors_;
  std::vector<GroupWatch> groups_;
  std::vector<Verdict> verdicts_;
  CheckRoom room_;

  std::vector<ScaledRows> hops_, spare_;  // `hops_` begin at `position_`
  size_t put_off_ = 0;
  int64_t position_ = 0;
  std::map<int, Readings> open_;
  std::deque<Episode> past_;
  Faults faults_;
  std::optional<Mismatch> mismatch_, last_mismatch_;
  int64_t mismatched_ = 0, fitted_ = 0, in_a_row_ = 0;  // counts of hops
};

}  // namespace shmfast::check
