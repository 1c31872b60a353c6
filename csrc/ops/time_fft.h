// The FFT along time of all 32 channels at once.
//
// A point's first 16 channels are taken as real parts and its last 16 as imaginary parts, so two
// real signals ride each complex transform. The bins stay out of order: see FourierTables::bins.
#pragma once

#include "ops/butterflies.h"

namespace shmfast::SHMFAST_TARGET {

using Samples = Points<kWidth>;

// The next window's samples and bins, which the last two stages fetch.
struct NextWindow {
  Ahead samples, bins;
};

template <Pass Does>
void time_stage(const FftStage& stage, Samples in, Samples out, int count, Ahead ahead = {}) {
  with_constant<8, 4, 2, 3, 5>(stage.radix, [&](auto radix) {
    constexpr int kRadix = decltype(radix)::kValue;
    if constexpr (Does != Pass::kJoinAndAdd && kRadix != 2) {
      if (stage.length == kRadix)
        return butterflies<Does, kRadix, false>(stage, in, out, count, ahead);
    }
    butterflies<Does, kRadix, true>(stage, in, out, count, ahead);
  });
}

// The stages from `first` on, in place. Depth first: each part is finished while it is in the
// cache.
template <Pass Does>
__attribute__((noinline)) void later_stages(const FftPlan& plan, int first, Samples bins, int count,
                                            NextWindow& next) {
  if (first == plan.stage_count) return;
  constexpr int kInL1 = 4096 / kWidth;  // 16 KB
  const FftStage& stage = plan.stages[first];
  const int part = larger(1, kInL1 / stage.length) * stage.length, left = plan.stage_count - first;
  for (int done = 0; done < count; done += part) {
    const Samples at = bins.from(done);
    const int in_part = smaller(part, count - done);
    const Ahead ahead =
        left > 2 ? Ahead{} : (left == 2 ? next.samples : next.bins).take(in_part * kWidth);
    if (Does == Pass::kJoin) later_stages<Does>(plan, first + 1, at, in_part, next);
    time_stage<Does>(stage, at, at, in_part, ahead);
    if (Does == Pass::kSplit) later_stages<Does>(plan, first + 1, at, in_part, next);
  }
}

// Transforms each window among `count` samples of one row.
inline void time_fft(const FftPlan& plan, Samples samples, int count, Samples bins,
                     NextWindow& next) {
  time_stage<Pass::kSplit>(plan.stages[0], samples, bins, count);
  later_stages<Pass::kSplit>(plan, 1, bins, count, next);
}

// Adds all but the first `dropped` samples to `sum`. Unscaled; it overwrites `bins`.
inline void add_inverse_time_fft(const FftPlan& plan, Samples bins, int count, int dropped,
                                 Samples sum, NextWindow& next) {
  later_stages<Pass::kJoin>(plan, dropped ? 0 : 1, bins, count, next);
  if (!dropped) return time_stage<Pass::kJoinAndAdd>(plan.stages[0], bins, sum, count);
  for (int i = dropped * kWidth; i < count * kWidth; i += kLanes) {
    store(sum.data + i, load(sum.data + i) + load(bins.data + i));
  }
}

}  // namespace shmfast::SHMFAST_TARGET
