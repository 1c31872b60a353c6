// What HAT's preparation hides, looked for in one channel at the recording's own rate.
#pragma once

#include "diagnosis/finding.h"

namespace shmfast::diagnosis {

// What an accelerometer measures. Other quantities, such as "strain", get fewer checks.
constexpr char kVibration[] = "vibration";

// A fault that takes no network to see: no signal, a few levels, rails, or dropouts. `dropouts` is
// empty if there are none.
Finding plain_fault(const Samples& x, const Flags& dropouts, double rate,
                    const std::string& quantity);

// Spikes, or swings between rails, which the low-pass may smooth into ordinary vibration.
Finding hidden_fault(const Samples& x, double rate);

// Whether a channel lacks even a weak sign of the square or outlier that HAT named.
bool rules_out(Fault fault, const Samples& x, double rate);

// What lies above 5 Hz, where HAT does not look.
struct HighBand {
  double share = 0;        // of the energy
  bool has_modes = false;  // a peak there stands well over all that lies below
};
HighBand high_band(const Samples& x, double rate);

}  // namespace shmfast::diagnosis
