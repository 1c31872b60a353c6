#include "finite.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "ops/merge.h"

namespace shmfast {
namespace {

// The first index at which `holds` does, or `size`.
template <class Condition>
size_t first(size_t size, const Condition& holds) {
  // The usual answer is none, and a loop with no early exit vectorises.
  int any = 0;
  for (size_t i = 0; i < size; ++i) any |= holds(i);
  size_t index = any ? 0 : size;
  while (index < size && !holds(index)) ++index;
  return index;
}

size_t first_non_finite(const float* values, size_t size) {
  return first(size, [&](size_t i) { return !std::isfinite(values[i]); });
}

template <class... Values>
[[noreturn]] void refuse(const char* format, Values... values) {
  char message[256];
  std::snprintf(message, sizeof message, format, values...);
  throw std::invalid_argument(message);
}

}  // namespace

void check_windows(const float* x, const uint8_t* mask, size_t batch, size_t sensors,
                   size_t samples) {
  const size_t size = batch * sensors * samples;
  const size_t i = first(
      size, [&](size_t n) { return !std::isfinite(merged(x, mask, n, [] { return 0.0f; })); });
  if (i == size) return;
  refuse("x[%zu, 0, %zu, %zu] counts as measured but is %g in float32; mark it as lost",
         i / samples / sensors, i / samples % sensors, i % samples, x[i]);
}

void check_prepared(const float* x, size_t batch, size_t samples) {
  const size_t i = first_non_finite(x, batch * samples);
  if (i == batch * samples) return;
  refuse("x[%zu, %zu] is %g in float32; HAT takes finite samples, as prepare_for_hat gives them",
         i / samples, i % samples, x[i]);
}

bool all_finite(const float* values, size_t size) { return first_non_finite(values, size) == size; }

void refuse_scale(const float* x, const uint8_t* mask, size_t size) {
  float peak = 0;
  for (size_t i = 0; i < size; ++i) {
    if (is_measured(x, mask, i)) peak = std::max(peak, std::abs(x[i]));
  }
  refuse(
      "the result is not finite: the input's scale (it reaches %.3g) is too large for this "
      "network; scale it as the training data was scaled",
      peak);
}

}  // namespace shmfast
