// Corrects the slow part of long gaps, for modes that lie far below the rate.
//
// An autoregression over a few dozen rows cannot see a period of thousands, and a baseline takes it
// for drift. In block means the same mode is quick. So the means inside each gap are filled again
// by a model of their own, and the first fill is bent to follow them.
#pragma once

#include "signal/filler.h"

namespace shmfast {

// `fine` fills the rows, and `coarse` then their means of `factor` rows.
class SlowFiller : public Filler {
 public:
  SlowFiller(std::shared_ptr<Filler> fine, std::shared_ptr<Filler> coarse, int factor);

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs& jobs, RowQueue& final) override;
  void wait(Jobs& jobs, RowQueue& final) override;
  void finish(Jobs& jobs, RowQueue& final) override;
  void peek(Rows more, size_t count, RowQueue& filled) const override;

 private:
  // The rows that are not yet returned.
  struct State {
    State(int channels, int factor);
    // The means of the next rows for the coarse filler, with NaN for those in gaps.
    Rows next_means(bool ended);
    // Appends the rows whose correction is known to `final`.
    void correct(bool ended, RowQueue& final);

    int factor;
    Queue<uint8_t> lost;
    RowQueue rows;             // the fine fill, as far as it has come
    size_t averaged = 0;       // of those
    RowQueue means, refilled;  // that the coarse filler was given, and has returned
    RowQueue corrections;      // from a few blocks before the first row on
    RowQueue handed;
  };

  std::shared_ptr<Filler> fine_, coarse_;
  State state_;
};

}  // namespace shmfast
