// Readies activations for a matmul with paired products, which ops/matmul.h explains.
//
// Pairing adds an activation to a weight, so the smaller would lose its digits. Each input
// therefore takes the size of its weights as a gain, and then each token is scaled to unit size,
// as each output's weights are. The error is then a few roundings of a token's own result.
#pragma once

#include "networks/layers.h"
#include "ops/operands.h"

namespace shmfast::SHMFAST_TARGET {

#ifdef SHMFAST_SPARE_ADDERS
constexpr bool kSpareAdders = true;
#else
constexpr bool kSpareAdders = false;
#endif

// What was done to each of up to `Tokens` tokens, and their values after it.
template <int Tokens, int Inputs>
struct BalancedTokens {
  static constexpr int kThird = Inputs / 3;
  alignas(64) float values[Tokens * Inputs], sizes[Tokens], offsets[Tokens];

  // x is (count, Inputs), and is read up to a whole number of vectors of tokens.
  SHMFAST_INLINE void from_rows(const float* x, int count, const float* gains) {
    Vec in_last_pairs;
    for (int i = 0; i < kLanes; ++i) in_last_pairs[i] = i < kThird % kLanes;
    for (int first = 0; first < count; first += kLanes) {
      const auto input = [&](int token, int k) SHMFAST_LAMBDA {
        return load(x + (first + token) * Inputs + k) * load(gains + k);
      };
      alignas(64) float squares[kLanes][kLanes], pairs[kLanes][kLanes], scales[kLanes];
      for (int token = 0; token < kLanes; ++token) {
        Vec square[2] = {}, pair{};
        SHMFAST_UNROLL
        for (int k = 0; k < Inputs; k += kLanes) {
          const Vec value = input(token, k);
          square[k / kLanes % 2] = fma(value, value, square[k / kLanes % 2]);
          if (k >= kThird) continue;
          const Vec paired = k + kLanes > kThird ? value * in_last_pairs : value;
          pair = fma(paired, input(token, k + kThird), pair);
        }
        store(squares[token], square[0] + square[1]);
        store(pairs[token], pair);
      }
      store(scales, note(first, sum_each([&](int i) SHMFAST_LAMBDA { return load(squares[i]); }),
                         sum_each([&](int i) SHMFAST_LAMBDA { return load(pairs[i]); })));
      copy<Inputs>(
          kLanes, [&](int token, int k) SHMFAST_LAMBDA { return input(token, k) * scales[token]; },
          Into{values + first * Inputs, Inputs});
    }
  }

  // x is (Inputs, Tokens).
  SHMFAST_INLINE void from_columns(const float* x, const float* gains) {
    using Row = Pack<Tokens / kLanes>;
    const auto input = [&](int k)
                           SHMFAST_LAMBDA { return Row::at(x + k * Tokens) * Row::all(gains[k]); };
    Row squares[3] = {}, pairs{};
    const auto add_square = [&](int chain, const Row& value) SHMFAST_LAMBDA {
      squares[chain] = fma(value, value, squares[chain]);
    };
    for (int k = 0; k < kThird; ++k) {
      SHMFAST_UNROLL
      for (int part = 0; part < 3; ++part) add_square(part, input(k + part * kThird));
      pairs = fma(input(k), input(k + kThird), pairs);
    }
    for (int k = 3 * kThird; k < Inputs; ++k) add_square(0, input(k));
    const Row total = squares[0] + squares[1] + squares[2];
    const Row scales =
        Row::of([&](int v) SHMFAST_LAMBDA { return note(v * kLanes, total.v[v], pairs.v[v]); });
    for (int k = 0; k < Inputs; ++k) store(values + k * Tokens, input(k) * scales);
  }

 private:
  // Gives the scale for a vector of tokens.
  SHMFAST_INLINE Vec note(int first, Vec squares, Vec pairs) {
    const Vec mean_square = fma(squares, splat(1.0f / Inputs), splat(__FLT_MIN__));
    const Vec scale = inverse_sqrt(mean_square);
    store(sizes + first, 1 / scale);
    store(offsets + first, -pairs * scale);
    return scale;
  }
};

// The start of a paired matmul. One of its two kinds of index is ByRow, and the other ByColumn.
template <class ByToken, class ByOutput>
struct Unbalance {
  const float *token_sizes, *token_offsets;
  Linear layer;

  SHMFAST_INLINE Vec operator()(int row, int column) const {
    return ByOutput{layer.balance.offsets}(row, column);
  }
  SHMFAST_INLINE Vec complete(int row, int column, Vec sum) const {
    sum = fma(sum, ByToken{token_sizes}(row, column), ByToken{token_offsets}(row, column));
    return fma(sum, ByOutput{layer.balance.output_gains}(row, column),
               ByOutput{layer.bias}(row, column));
  }
};

}  // namespace shmfast::SHMFAST_TARGET
