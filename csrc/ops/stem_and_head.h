// The two ends of TFGFormer: from samples to a map, and from a map to merged samples.
#pragma once

#include "networks/tfgformer.h"
#include "ops/activations.h"
#include "ops/grid.h"
#include "ops/merge.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

// Long enough to outweigh claiming a task, and short enough to share a small map among threads.
constexpr int kEndSpan = 256;

// f = LeakyReLU(conv3x3(x with its lost samples at zero))
inline void stem(const Team& team, const TFGFormer& model, Windows window, Map f) {
  for_each_span(team, f, {16, kEndSpan}, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kStem);
    float known[3][kEndSpan + 2] = {};
    const int first = span.column == 0, end = smaller(span.count + 2, f.columns - span.column + 1);
    for (int r = 0; r < 3; ++r) {
      const int row = span.row + r - 1;
      if (row < 0 || row >= model.sizes.sensors) continue;
      const ptrdiff_t start = row * f.columns + span.column - 1;
      // A select in whole vectors, since a branch on scattered losses is often guessed wrong.
      for (int i = first; i < end; ++i) {
        const float sample = window.x[start + i];
        known[r][i] = is_measured(window.x, window.mask, start + i) ? sample : 0;
      }
    }
    const Linear conv = model.stem;
    for (int i = 0; i < span.count; ++i) {
      auto sum = Channels::at(conv.bias);
      SHMFAST_UNROLL
      for (int tap = 0; tap < 9; ++tap) {
        const auto sample = Channels::all(known[tap / 3][i + tap % 3]);
        sum = fma(sample, Channels::at(conv.weight + tap * kWidth), sum);
      }
      store(f.at(span.row, span.column + i),
            Channels::of([&](int v) SHMFAST_LAMBDA { return leaky_relu(sum.v[v]); }));
    }
  });
}

SHMFAST_INLINE float predict(const TFGFormer& model, Map f, int row, int column) {
  const auto scale = Channels::at(model.head_norm.scale),
             shift = Channels::at(model.head_norm.shift);
  auto sum = Channels::all(0);
  SHMFAST_UNROLL
  for (int tap = 0; tap < 9; ++tap) {
    const int r = row + tap / 3 - 1, c = column + tap % 3 - 1;
    if (!f.contains(r, c)) continue;
    const Channels normal = fma(Channels::at(f.at(r, c)), scale, shift);
    const auto active = Channels::of([&](int v) SHMFAST_LAMBDA { return leaky_relu(normal.v[v]); });
    sum = fma(active, Channels::at(model.head.weight + tap * kWidth), sum);
  }
  return sum_lanes(sum) + model.head.bias[0];
}

// y = x where measured, and conv3x3(LeakyReLU(BatchNorm(f))), computed only there, where lost.
inline void head_and_merge(const Team& team, const TFGFormer& model, Map f, Windows window) {
  const Map sensors{f.data, model.sizes.sensors, f.columns};
  for_each_span<Order::kDownColumns>(
      team, sensors, {16, kEndSpan}, [&](Span span, ThreadState& thread) {
        const OpTimer timer(thread, Op::kHead);
        const int first = span.row * f.columns + span.column;
        for (int i = 0; i < span.count; ++i) {
          f.ahead(span.row + 2, span.column + i, 1).fetch(kWidth);
          window.y[first + i] = merged(window.x, window.mask, first + i, [&]() SHMFAST_LAMBDA {
            return predict(model, f, span.row, span.column + i);
          });
        }
      });
}

}  // namespace shmfast::SHMFAST_TARGET
