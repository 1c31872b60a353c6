// Keeps a dead channel where it was last seen, when that is not where the model learned it.
//
// A window says nothing of a channel that it did not measure, so its scaling falls back on the
// stored statistics. Those are wrong for a sensor that has drifted, been remounted or changed unit.
#pragma once

#include <vector>

#include "signal/window_scaling.h"

namespace shmfast {

// Scales windows in order, remembering how each channel last departed from what is stored.
class Departures {
 public:
  explicit Departures(WindowScaler scaler);

  const WindowScaler& scaler() const { return scaler_; }

  // As WindowScaler::measure, for the next window.
  void measure(const double* window, int samples, double* offsets, double* scales);

 private:
  WindowScaler scaler_;
  std::vector<double> shifts_, gains_;
};

}  // namespace shmfast
