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
  explicit WithoutJumps(std::shared_ptr<Filler> inner);

  std::unique_ptr<Filler> fresh() const override;
  void restart() override;
  void preview(const Signal& signal) override;
  void push(Rows block, Jobs& jobs, RowQueue& final) override;
  void wait(Jobs& jobs, RowQueue& final) override;
  void finish(Jobs& jobs, RowQueue& final) override;
  void peek(Rows more, size_t count, RowQueue& filled) const override;

 private:
  std::shared_ptr<Filler> inner_;
};

}  // namespace shmfast
