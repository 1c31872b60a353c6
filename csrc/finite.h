// The errors for samples and results that are not finite, which every back end reports alike.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shmfast {

// Each throws std::invalid_argument with the first bad sample's place.
void check_windows(const float* x, const uint8_t* mask, size_t batch, size_t sensors,
                   size_t samples);
void check_prepared(const float* x, size_t batch, size_t samples);

bool all_finite(const float* values, size_t size);

// For a result that overflowed although its input was finite.
[[noreturn]] void refuse_scale(const float* x, const uint8_t* mask, size_t size);

}  // namespace shmfast
