// The most likely values of a window's lost samples, under a vector autoregression.
//
// They minimise x'Qx. Q's part for the lost samples is banded, with a width that follows the loss,
// and one Cholesky factorisation solves it. Neither threads nor kept factors change a result.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "linear/factor.h"
#include "runtime/runtime.h"

namespace shmfast {

// Factors that a caller keeps from one window for the next: a dead sensor gives window after window
// the same one, and so do blackouts of one length.
class Factors {
  friend class LinearSolver;
  struct Kept {
    std::shared_ptr<Factor> factor;
    bool reused;
  };
  std::mutex mutex_;
  std::weak_ptr<const InverseCovariance> q_;  // that they are of
  std::vector<Kept> kept_;                    // the last used first
};

// Windows are (rows, channels). Several threads may call at once: one has the runtime's threads,
// and the others work alone. Bad input throws std::invalid_argument.
class LinearSolver {
 public:
  // `runtime` must outlive the solver.
  LinearSolver(InverseCovariance q, const Runtime& runtime);

  int channels() const { return q_->channels(); }
  int order() const { return q_->order(); }

  // Copies `window` to `filled`, with its NaNs replaced. With white `noise`, they are a random draw
  // and not the likeliest. It has a value for each NaN, and for each sample that the window lacks
  // to `order` rows.
  void fill(const double* window, size_t rows, const double* noise, size_t noise_count,
            Factors& recent, double* filled) const;

  // The variances of the errors of `fill`, and 0 where nothing is lost.
  void variances(const uint8_t* lost, size_t rows, Factors& recent, double* variances) const;

  // Qx in the chosen rows of a window without NaN, which has at least `order` rows.
  void times(const double* x, size_t rows, const std::vector<int>& chosen, double* product) const;

 private:
  struct Group {
    size_t first;  // among the window's lost samples
    std::shared_ptr<Factor> factor;
  };

  int padded_rows(size_t rows) const;
  template <class IsLost>
  std::vector<int> places_of(size_t rows, const IsLost& is_lost) const;
  std::vector<Pattern> patterns(const std::vector<int>& places, int rows) const;
  std::vector<Group> factorise(const Team&, const std::vector<int>& places, int rows,
                               Factors& recent) const;

  std::shared_ptr<const InverseCovariance> q_;
  const LinearKernels& kernels_;
  const Runtime& runtime_;
};

}  // namespace shmfast
