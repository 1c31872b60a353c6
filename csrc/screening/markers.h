// The numbers that loggers write in place of a sample.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

// Nothing smaller is a marker, even when rounded to float32.
constexpr double kLeastMarker = 998.99;

// Rows of nines, the ends of an integer's range, and the huge numbers that instruments use.
bool is_marker(double value);

// Those of the set bits i for which values[i * stride] is one.
uint64_t markers_among(const double* values, size_t stride, uint64_t places);

}  // namespace shmfast
