// The most likely values of a window's lost samples, under a vector autoregression.
//
// They minimise x'Qx. Q's part for the lost samples is banded, with a width that follows the loss,
// and one Cholesky factorisation solves it. Kept factors do not change a result.
#pragma once

#include <cstdint>
#include <memory>

#include "linear/factor.h"

namespace shmfast {

// What one thread keeps from one window for the next: working memory, and the factors of dead
// sensors and of blackouts, which come again. Copies share those factors, and may run side by side.
class Factors {
 public:
  Factors();
  Factors(const Factors& other) : kept_(other.kept_) {}
  Factors& operator=(const Factors&) = delete;

 private:
  friend class LinearSolver;
  struct Kept;
  struct Store;
  std::shared_ptr<Store> kept_;
  Factor own_;
  std::vector<int> places_;
  std::vector<double> window_;
};

// Windows are (rows, channels). Bad input throws std::invalid_argument.
class LinearSolver {
 public:
  explicit LinearSolver(InverseCovariance q);

  int channels() const { return q_->channels(); }
  int order() const { return q_->order(); }
  // Of the error of a sample's fill, if it alone is lost.
  double lone_variance(int channel) const { return 1 / q_->diagonal(channel); }

  // Copies `window` to `filled`, which may be itself, with its NaNs replaced. With white `noise`,
  // they are a random draw and not the likeliest. It has a value for each NaN, and for each sample
  // that the window lacks to `order` rows.
  void fill(const double* window, size_t rows, const double* noise, size_t noise_count,
            Factors& recent, double* filled) const;

  // The variances of the errors of `fill`, and 0 where nothing is lost.
  void variances(const uint8_t* lost, size_t rows, Factors& recent, double* variances) const;

  // Qx in the chosen rows of a window without NaN, which has at least `order` rows: for all
  // channels, or only for one. It is quickest for rows that are `inner_margin` from both ends.
  void times(const double* x, size_t rows, const std::vector<int>& chosen, double* product,
             int only_channel = -1) const;
  int inner_margin() const { return order() + (kSide + channels() - 1) / channels(); }

 private:
  int padded_rows(size_t rows) const;
  template <class IsLost>
  size_t find_places(size_t rows, const IsLost& is_lost, std::vector<int>& places) const;
  template <class Step>
  void for_each_group(const int* places, size_t count, int rows, const Step& step) const;
  std::shared_ptr<Factors::Kept> kept_factor(Pattern, bool exactly, Factors& recent) const;

  std::shared_ptr<const InverseCovariance> q_;
  const LinearKernels& kernels_;
};

}  // namespace shmfast
