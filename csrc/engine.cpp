#include "engine.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "finite.h"
#include "ops/merge.h"

namespace shmfast {

TFGFormerEngine::TFGFormerEngine(const TFGFormerSizes& sizes, const FoldedWeights& weights,
                                 int threads, Precision precision)
    : isa_(chosen_isa(precision)),
      model_(pack_tfgformer(sizes, weights, isa_.target->tiling, store_)),
      runtime_(threads, model_.workspace.end) {}

void TFGFormerEngine::run(Windows windows, int batch, Profile* profile) const {
  const size_t size = sizes().sensors * sizes().samples, total = batch * size;
  check_windows(windows.x, windows.mask, batch, sizes().sensors, sizes().samples);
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
      isa_.target->reconstruct(team, isa_.target->layers, model_, window);
    }
  });
  if (!all_finite(windows.y, total)) refuse_scale(windows.x, windows.mask, total);
}

HatEngine::HatEngine(int classes, const FoldedWeights& weights, int threads, Precision precision)
    : isa_(chosen_isa(precision)),
      model_(pack_hat(classes, weights, isa_.target->tiling, store_)),
      runtime_(threads, kHatWorkspaceFloats) {}

void HatEngine::run(const float* x, int batch, int segments, float* logits,
                    Profile* profile) const {
  if (segments < 1 || segments > kMaxSegments) {
    throw std::invalid_argument("HAT takes 1 to " + std::to_string(kMaxSegments) + " segments");
  }
  const size_t size = segments * kSegment, total = batch * size;
  check_prepared(x, batch, size);
  const Runtime::Call call(runtime_, profile);
  call.team().share(batch, [&](size_t index, const Team& team) {
    isa_.target->classify(team, isa_.target->encode_segment, model_, x + index * size, segments,
                          logits + index * classes());
  });
  if (!all_finite(logits, static_cast<size_t>(batch) * classes())) refuse_scale(x, nullptr, total);
}

double measure_peak_flops(int threads, Precision precision) {
  const Target& target = *chosen_isa(precision).target;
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
