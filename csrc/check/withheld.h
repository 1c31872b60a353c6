// What the check kept from a filler, and how it goes back into the filled rows.
#pragma once

#include <deque>
#include <optional>

#include "check/faults.h"
#include "signal/rows.h"

namespace shmfast::check {

// A distrusted channel keeps its samples, and its gaps get what it would have read. Rows that the
// model does not fit stay as they came.
class Withheld {
 public:
  // `offsets` are the channels' usual levels.
  explicit Withheld(std::vector<double> offsets);

  // Keeps rows from `start` on, if anything in them is to be put back, and takes it out of `rows`.
  void take(int64_t start, RowQueue& rows, const Faults& faults, bool fits);
  bool is_empty() const { return parts_.empty(); }
  int64_t start() const { return parts_.front().start; }

  // Puts back what belongs in `count` rows from `first` on, and forgets all before their end.
  void restore(int64_t first, double* rows, size_t count);

  // As CheckedFiller::own_sums.
  const std::vector<double>& sums() const { return sums_; }

 private:
  struct Part {
    int64_t start, stop;
    Faults faults;
    bool fits;
    RowQueue rows;
  };
  // Turns an estimate into a channel's own samples.
  struct Line {
    double level, gain;
  };

  Line fitted(int channel, const std::vector<double>& own, const std::vector<double>& estimate,
              double gain);

  std::vector<double> offsets_, sums_;
  std::vector<std::optional<Line>> lines_;
  std::deque<Part> parts_;
};

}  // namespace shmfast::check
