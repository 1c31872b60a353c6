// Keeps jumps of an offset from a filler.
#pragma once

#include <memory>

#include "screening/jumps.h"
#include "signal/filler.h"

namespace shmfast {

// The inner filler sees each channel stay at its first level, and the jumps are added to its fills.
// After a jump, measured samples come back with the rounding of that.
class WithoutJumps : public Filler {
 public:
  explicit WithoutJumps(std::shared_ptr<Filler> inner, bool remembers = false);

  // If it remembers: the latest signal's jumps, each channel's in order. They outlast `restart`.
  const std::vector<Jump>& found() const { return found_; }

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs& jobs, RowQueue& final) override;
  void wait(Jobs& jobs, RowQueue& final) override;
  void finish(Jobs& jobs, RowQueue& final) override;
  void peek(Rows more, size_t count, RowQueue& filled) const override;

 private:
  struct State {
    explicit State(int channels)
        : finder(channels), in(channels), out(channels), level(channels), early(channels) {}
    // The rows that the inner filler may now have.
    Rows take(Rows block, bool ended);

    JumpFinder finder;
    std::vector<Jump> latest;
    JumpOffsets in, out;
    RowQueue level;
    RowQueue early;  // from the inner filler, while a jump may still ramp through them
    size_t returned = 0;
  };

  Rows take(Rows block, bool ended);
  void put_back(RowQueue& final, bool ended);

  std::shared_ptr<Filler> inner_;
  bool remembers_, has_begun_ = false;
  std::vector<Jump> found_;
  State state_;
};

}  // namespace shmfast
