// Q, the inverse covariance of a window's samples under a vector autoregression.
#pragma once

#include <vector>

#include "linear/kernels.h"

namespace shmfast {

// A place is a sample's index in a flattened window of (rows, channels), which has at least `order`
// rows. Q joins only rows within `order` of each other, and is the same everywhere but in the
// window's first and last `order` rows.
class InverseCovariance {
 public:
  static constexpr int kNoPlace = -(1 << 30);  // pads a block, and is joined to nothing

  // `stencil` is (channels, (2 * order + 1) * channels): the rows of Q for one row of samples.
  // `head` and `tail` are square, of side order * channels, and are added to Q's two corners.
  InverseCovariance(int channels, int order, const double* stencil, const double* head,
                    const double* tail);

  int channels() const { return channels_; }
  int order() const { return order_; }

  // Q's own entry for a sample that is far from both ends.
  double diagonal(int channel) const { return filter(channel)[state() + channel]; }

  // The products read up to `order` rows and a tile's side beyond the places that they are for.
  struct Window {
    const double* samples;
    int rows;
  };
  // A copy in `memory`, which goes on with zeros to `padded_rows` and has enough more around it.
  Window pad(const double* samples, int rows, int padded_rows, std::vector<double>& memory) const;

  // Qx at the given places, where x is 0; and at `count` neighbouring channels of the given rows.
  void times_at(const LinearKernels&, Window x, const int* places, size_t count,
                double* product) const;
  void times_in_rows(const LinearKernels&, Window x, const std::vector<int>& rows, int channel,
                     int count, double* product) const;

  // Writes `count` columns of the block row whose own places are the last kSide of `places`.
  void gather(int rows, const int* places, int count, double* tiles) const;

 private:
  int state() const { return order_ * channels_; }
  const double* filter(int channel) const { return &stencil_[size_t(channel) * length_]; }
  double from_corners(Window x, int place) const;
  // Calls add(the corner's row for this place, the corner's first place) for each that has one.
  template <class Add>
  void for_each_corner(int rows, int place, const Add& add) const;

  int channels_, order_;
  int length_;  // of a row of the stencil, which ends in at least one zero
  std::vector<double> stencil_, head_, tail_;
};

}  // namespace shmfast
