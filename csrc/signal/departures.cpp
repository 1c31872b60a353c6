#include "signal/departures.h"

#include <algorithm>
#include <cmath>

namespace shmfast {

Departures::Departures(WindowScaler scaler)
    : scaler_(std::move(scaler)), shifts_(scaler_.channels(), 0), gains_(scaler_.channels(), 1) {}

void Departures::measure(const double* window, int samples, double* offsets, double* scales) {
  const double level = scaler_.measure(window, samples, offsets, scales);
  for (int c = 0; c < scaler_.channels(); ++c) {
    const double* channel = window + c * samples;
    const int count = std::count_if(channel, channel + samples, [](double x) { return x == x; });
    if (count >= std::max(16, samples / 4)) {
      const double shift = offsets[c] - scaler_.offsets()[c];
      const double expected = scaler_.scales()[c] * level;
      // An offset within the vibration's own size is no evidence of a change.
      shifts_[c] = std::abs(shift) > scales[c] ? shift : 0;
      gains_[c] = expected > 0 ? scales[c] / expected : 1;
    }
    if (count == 0) offsets[c] += shifts_[c];
    if (count < 2) scales[c] *= gains_[c];
  }
}

}  // namespace shmfast
