// Replaces a network's fills in windows that it cannot follow, such as its first earthquake.
#pragma once

#include <functional>

namespace shmfast {

// Fills the NaNs of scaled (batch, channels, samples), and keeps what is measured.
using WindowNetwork = std::function<void(const float* x, int batch, float* y)>;

// `y` is the network's fill of one window, `x`. If it joins the measured samples badly, and a
// simple fill does better in a trial, that takes its place.
void fall_back_if_better(const WindowNetwork& network, int channels, int samples, const float* x,
                         float* y);

}  // namespace shmfast
