#include "engine.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "ops/merge.h"

namespace shmfast {
namespace {

// The index of the first value that is neither finite nor lost, or `size`.
size_t first_non_finite(const float* x, size_t size, const uint8_t* mask, bool may_be_lost) {
  const auto bad = [&](size_t i) {
    const bool counts = !may_be_lost || is_measured(x, mask, i);
    return counts & !std::isfinite(x[i]);
  };
  // The usual answer is none, and a loop with no early exit vectorises.
  int any = 0;
  for (size_t i = 0; i < size; ++i) any |= bad(i);
  size_t index = any ? 0 : size;
  while (index < size && !bad(index)) ++index;
  return index;
}

template <class... Values>
[[noreturn]] void refuse(const char* format, Values... values) {
  char message[256];
  std::snprintf(message, sizeof message, format, values...);
  throw std::invalid_argument(message);
}

void check_result(const float* y, size_t outputs, const float* x, const uint8_t* mask,
                  size_t inputs) {
  if (first_non_finite(y, outputs, nullptr, false) == outputs) return;
  float peak = 0;
  for (size_t i = 0; i < inputs; ++i) {
    if (is_measured(x, mask, i)) peak = std::max(peak, std::abs(x[i]));
  }
  refuse(
      "the result is not finite: the input's scale (it reaches %.3g) is too large for this "
      "network; scale it as the training data was scaled",
      peak);
}

}  // namespace

TFGFormerEngine::TFGFormerEngine(const TFGFormerSizes& sizes, const FoldedWeights& weights,
                                 int threads)
    : isa_(chosen_isa()),
      model_(pack_tfgformer(sizes, weights, isa_.target->tiling, store_)),
      runtime_(threads, model_.workspace.end) {}

void TFGFormerEngine::run(Windows windows, int batch, Profile* profile) const {
  const size_t samples = sizes().samples, size = sizes().sensors * samples, total = batch * size;
  if (const size_t i = first_non_finite(windows.x, total, windows.mask, true); i < total) {
    refuse("x[%zu, 0, %zu, %zu] counts as measured but is %g in float32; mark it as lost", i / size,
           i % size / samples, i % samples, windows.x[i]);
  }
  const Runtime::Call call(runtime_, profile);
  call.team().share(batch, [&](int index, const Team& team) {
    const size_t first = index * size;
    const Windows window{windows.x + first, windows.mask ? windows.mask + first : nullptr,
                         windows.y + first};
    size_t measured = 0;
    while (measured < size && is_measured(window.x, window.mask, measured)) ++measured;
    if (measured == size) {
      std::copy_n(window.x, size, window.y);
    } else {
      isa_.target->reconstruct(team, model_, window);
    }
  });
  check_result(windows.y, total, windows.x, windows.mask, total);
}

HatEngine::HatEngine(const FoldedWeights& weights, int threads)
    : isa_(chosen_isa()),
      model_(pack_hat(weights, isa_.target->tiling, store_)),
      runtime_(threads, kHatWorkspaceFloats) {}

void HatEngine::run(const float* x, int batch, int segments, float* logits,
                    Profile* profile) const {
  if (segments < 1 || segments > kMaxSegments) {
    refuse("HAT takes 1 to %d segments, not %d", kMaxSegments, segments);
  }
  const size_t size = segments * kSegment, total = batch * size;
  if (const size_t i = first_non_finite(x, total, nullptr, false); i < total) {
    refuse("x[%zu, %zu] is %g in float32; HAT takes finite samples, as prepare_for_hat gives them",
           i / size, i % size, x[i]);
  }
  const Runtime::Call call(runtime_, profile);
  call.team().share(batch, [&](size_t index, const Team& team) {
    isa_.target->classify(team, model_, x + index * size, segments, logits + index * kFaults);
  });
  check_result(logits, size_t{kFaults} * batch, x, nullptr, total);
}

double measure_peak_flops(int threads) {
  const Target& target = *chosen_isa().target;
  const Runtime runtime(threads, 0);
  const Runtime::Call call(runtime, nullptr);
  const Team team = call.team();
  constexpr int kRounds = 200'000, kTasksEach = 16;
  const double operations = target.multiply_add(kRounds) * kTasksEach * team.size;
  double best = 0;
  for (int attempt = 0; attempt < 15; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    team.for_each(kTasksEach * team.size, [&](int, ThreadState&) { target.multiply_add(kRounds); });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, operations / taken.count());
  }
  return best;
}

}  // namespace shmfast
