// The Cholesky factor of Q's part for one group of lost samples.
#pragma once

#include <optional>
#include <vector>

#include "linear/inverse_covariance.h"
#include "runtime/buffer.h"

namespace shmfast {

// Lost samples that Q joins to no others, in a window that is cut down to what they depend on.
// Equal patterns therefore have equal factors, wherever they lie.
struct Pattern {
  int rows;
  std::vector<int> places;  // rising
  bool operator==(const Pattern& other) const {
    return rows == other.rows && places == other.places;
  }
};

// A large group is eliminated from both ends at once, as two halves that meet in a middle of about
// `order` rows. That takes no more arithmetic, and gives two threads work. Each job below has a
// step for either half and one for the middle. The steps allocate nothing, so a pool can run them.
class Factor {
 public:
  // Takes the memory of `spare`, if there is one and it is large enough.
  Factor(const InverseCovariance& q, Pattern pattern, Factor* spare);

  const Pattern& pattern() const { return pattern_; }
  size_t bytes() const { return capacity_ * kTile * sizeof(double); }
  double operations() const { return operations_; }

  // False if the matrix is not positive definite.
  bool factorise_half(const LinearKernels&, const InverseCovariance& q, int half);
  bool factorise_middle(const LinearKernels&);

  // Solves LL'y = x + L noise in place. `work` has solve_doubles(), and `noise` may be null.
  size_t solve_doubles() const { return 2 * padded(); }
  void forward_half(const LinearKernels&, int half, const double* x, double* work) const;
  void solve_middle(const LinearKernels&, const double* noise, double* work) const;
  void backward_half(const LinearKernels&, int half, double* work, double* x) const;

  // The diagonal of the inverse. `work` has invert_doubles().
  size_t invert_doubles() const { return 2 * (padded() + ring_doubles()); }
  void invert_middle(const LinearKernels&, double* work) const;
  void invert_half(const LinearKernels&, int half, double* work, double* diagonal) const;
  std::vector<double> variances;  // that diagonal, once a caller has found it

 private:
  // Half 0 starts at the group's first sample, and half 1 at its last. Both end with the middle,
  // and half 0 factorises it.
  struct Half {
    std::vector<int> places, first;
    std::vector<ptrdiff_t> origin;
    int own = 0;  // blocks before the middle
  };

  Skyline skyline(int half) const;
  Columns middle(int half) const { return {halves_[half].own, int(halves_[half].first.size())}; }
  size_t padded() const { return size_t(blocks_) * kSide; }
  // Turns an index in one half into that in the other.
  int mirrored(int index) const { return blocks_ * kSide - 1 - index; }
  size_t ring_doubles() const { return size_t(widest_) * (widest_ + 1) * kTile; }
  Ring ring(int half, double* work) const;
  void write_out(int half, const double* values, double* out) const;

  Pattern pattern_;
  int blocks_, widest_ = 0;
  double operations_ = 0;
  Half halves_[2];
  size_t capacity_ = 0;  // in tiles
  std::optional<Buffer> memory_;
};

// Factorising a lost sample that Q joins to `joined` earlier ones takes about this long, counted in
// floating-point operations.
inline double operations_for(double joined) { return (joined + 32) * (joined + 32); }

// Less than this is not worth another thread's time.
constexpr double kOperationsForThread = 1e6;

}  // namespace shmfast
