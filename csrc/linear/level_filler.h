// Fills a signal with one level of a linear model.
#pragma once

#include <deque>

#include "linear/baseline.h"
#include "linear/hop.h"
#include "linear/model.h"
#include "linear/outlook.h"
#include "linear/pieces.h"
#include "signal/filler.h"
#include "signal/proportions.h"

namespace shmfast {

// The calling thread cuts the signal into hops, and takes their baselines out. Each is then solved
// as a job of its own, with the margins that its losses need.
class LevelFiller : public Filler {
 public:
  LevelFiller(std::shared_ptr<const LinearLevel> level, double longest_gap, Factors factors = {});

  // Before any block: the signal to fill is this one, which the level was fitted on.
  void know(const Signal& signal, const std::vector<Jump>& jumps, Jobs& jobs);

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs& jobs, RowQueue& final) override;
  void wait(Jobs& jobs, RowQueue& final) override { collect(0, jobs, final); }
  void finish(Jobs& jobs, RowQueue& final) override;
  void peek(Rows more, size_t count, RowQueue& filled) const override;

 private:
  // All that the next hop depends on.
  struct State {
    explicit State(const LinearLevel& level);
    RowQueue rows;  // the `history` before the hop, without spikes, and then those that wait
    size_t history = 0, position = 0;
    Baseline baseline;
    Proportions proportions;
    size_t waiting() const { return rows.count() - history; }
  };

  // For `count` of the waiting rows, after `skipped`. False if none of their samples is lost.
  bool prepare(State& state, size_t skipped, size_t count, Hop& hop) const;
  void set_hop(size_t least);
  void start_hop(Jobs& jobs, RowQueue& final);
  void collect(size_t most_left, Jobs& jobs, RowQueue& final);

  std::shared_ptr<const LinearLevel> level_;
  std::shared_ptr<const Outlook> known_;
  Factors factors_;
  Blackouts blackouts_;
  size_t hop_, ahead_;

  State state_;
  std::deque<std::pair<std::shared_ptr<Hop>, Jobs::Ticket>> running_;
  std::vector<std::shared_ptr<Hop>> spare_;
  std::shared_ptr<std::vector<Hop::Workspace>> workspaces_;  // one for each thread
};

}  // namespace shmfast
