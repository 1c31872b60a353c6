// What stands in for the parts that a block leaves out.
#pragma once

#include "networks/tfgformer.h"
#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

constexpr SpanLengths kSkipSpans{64, 1024};

// With no transformer, g starts from zero.
inline void clear(const Team& team, Map g) {
  for_each_span(team, g, kSkipSpans, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kSkips);
    std::memset(g.at(span.row, span.column), 0, span.count * kWidth * sizeof(float));
  });
}

// g += global_skip * f, and then f += local_skip * g. The spectral gates otherwise do this.
inline void add_skips(const Team& team, const BlockWeights& block, Map f, Map g) {
  for_each_span(team, f, kSkipSpans, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kSkips);
    const auto global = Channels::at(block.global_skip), local = Channels::at(block.local_skip);
    float *in_f = f.at(span.row, span.column), *in_g = g.at(span.row, span.column);
    for (int i = 0; i < span.count; ++i, in_f += kWidth, in_g += kWidth) {
      const Channels before = Channels::at(in_f), sum = fma(global, before, Channels::at(in_g));
      store(in_g, sum);
      store(in_f, fma(local, sum, before));
    }
  });
}

}  // namespace shmfast::SHMFAST_TARGET
