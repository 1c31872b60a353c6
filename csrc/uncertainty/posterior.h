// What a linear model's fill misses: its variance at each sample, and a random instance of it.
//
// Both depend only on which samples are lost. They are for vibration as loud as the model's own, in
// units of each channel's scale. A channel that the model holds constant gets white noise of 1.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/jobs.h"
#include "uncertainty/error_model.h"
#include "uncertainty/fills.h"
#include "uncertainty/random.h"

namespace shmfast {

class Posterior {
 public:
  // Writes those rows' states. Several threads may call it at once.
  using ReadStates = std::function<void(size_t first, size_t count, uint8_t* states)>;
  // Takes some rows from `first` on, and may add to a total for each channel.
  using Visit = std::function<void(size_t first, Rows part, double* totals)>;

  // `model` must outlive it.
  Posterior(const ErrorModel& model, size_t rows, ReadStates read, size_t level = 0);
  Posterior(const Posterior&) = delete;

  // Visits parts that add up to the wanted samples' variances, and are 0 at all others. No two
  // threads visit one row at once. Returns the totals, which do not depend on the threads.
  std::vector<double> variances(Jobs&, const Visit&, const Factors& shared = {}) const;

  // A signal that is 0 where measured, and at the wanted samples moves as the errors do.
  class Draw {
   public:
    Draw(const Posterior& of, uint64_t seed) : Draw(of, seed, false) {}
    // The next rows, which last until the next call.
    Rows next(size_t count);

   private:
    friend class Posterior;
    // With `quick`: only around long gaps, and without what the next level draws there.
    Draw(const Posterior& of, uint64_t seed, bool quick);
    void draw_piece();
    void add_slow_part(const std::vector<uint8_t>& gaps, Rows piece);

    const Posterior& of_;
    bool quick_;
    RandomNumbers random_;
    Factors recent_;
    std::unique_ptr<Draw> slow_;
    size_t drawn_ = 0, taken_ = 0;
    RowQueue last_;           // the solver's latest rows, which the next piece goes on from
    RowQueue ready_;          // of which the last wait for the curve through `corrections_`
    Queue<uint8_t> waiting_;  // the states of those
    RowQueue corrections_;
  };

 private:
  // Rows that a piece answers for, and the states of a window around them.
  struct Piece {
    size_t first, count, before;
    std::vector<uint8_t> states;
  };
  Piece piece_at(size_t first, size_t before) const;
  // Calls solve(start, stop) for the parts of the window that its own wanted samples depend on.
  void for_each_part(const Piece&, const std::function<void(size_t, size_t)>& solve) const;
  std::vector<uint8_t> states_of_means(const uint8_t* states, size_t count) const;
  std::vector<double> quick_variances() const;
  void visit_piece(size_t first, const std::vector<double>& quick, Factors&, const Visit&,
                   double* totals) const;

  const LinearLevel& level_;
  size_t rows_, width_, factor_, margin_, step_;
  ReadStates read_;
  std::vector<int> solved_, constant_;  // columns
  std::vector<double> units_;           // this level's scales over the first's, for `solved_`
  std::unique_ptr<Posterior> means_;    // the next level
};

}  // namespace shmfast
