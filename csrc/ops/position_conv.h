// The depthwise 3x3 conv that tells each token of its neighbours.
#pragma once

#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

// One vector of channels at a time, with its taps in registers. Each column of three tokens is read
// once, and adds to the three outputs beside it.
inline void depthwise_conv(Linear conv, Tokens in, Span span, float* out) {
  for (int c = 0; c < kTokenWidth; c += kLanes) {
    Vec taps[9];
    const float* rows[3];
    SHMFAST_UNROLL
    for (int n = 0; n < 9; ++n) {
      const bool exists = in.contains(span.row + n / 3 - 1, 0);
      rows[n / 3] = in.at(exists ? span.row + n / 3 - 1 : span.row, span.column) + c;
      taps[n] = exists ? load(conv.weight + n * kTokenWidth + c) : Vec{};
    }
    const auto plus_column = [&](Vec sum, int i, int tap) SHMFAST_LAMBDA {
      SHMFAST_UNROLL
      for (int r = 0; r < 3; ++r)
        sum = fma(load(rows[r] + i * kTokenWidth), taps[3 * r + tap], sum);
      return sum;
    };
    const Vec bias = load(conv.bias + c);
    Vec here = plus_column(span.column > 0 ? plus_column(bias, -1, 0) : bias, 0, 1);
    Vec next = plus_column(bias, 0, 0);
    for (int i = 1; i < span.count; ++i) {
      const Vec done = plus_column(here, i, 2);
      here = plus_column(next, i, 1), next = plus_column(bias, i, 0);
      store(out + (i - 1) * kTokenWidth + c, done);
    }
    if (span.column + span.count < in.columns) here = plus_column(here, span.count, 2);
    store(out + (span.count - 1) * kTokenWidth + c, here);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
