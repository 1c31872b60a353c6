// Linear layers: finish(Activation(x · weight + bias)), with tokens as x's rows or as its columns.
//
// x is contiguous, and holds words: a WordBuffer's own, or those that it makes of an array.
#pragma once

#include "networks/layers.h"
#include "ops/matmul.h"
#include "ops/paired_products.h"
#ifdef SHMFAST_INT8
#include "ops/byte_tile.h"
#include "ops/quantise.h"
#endif

namespace shmfast::SHMFAST_TARGET {

// The most rows that `linear` takes.
constexpr int kLinearRows = 64;

// The GELU between two layers, as the first one's Activation and the second one's Before. Beside
// FMAs it hides in the first one's tiles. In int8 it takes half as long in a loop of its own.
#ifdef SHMFAST_INT8
using GeluAfter = Identity;
using GeluBefore = Gelu;
#else
using GeluAfter = Gelu;
using GeluBefore = Identity;
#endif

template <int Inputs, int Outputs>
constexpr bool kPairs = kSpareAdders && Inputs * Outputs >= kFewestPairedWeights;

// x is (rows, Inputs), and the weights are in panels.
template <int Inputs, int Outputs, class Activation = Identity, class Before = Identity,
          class Finish>
__attribute__((noinline)) void linear(int rows, const float* x, Linear layer, Finish finish,
                                      Ahead ahead = {}) {
#ifdef SHMFAST_INT8
  constexpr int kRun = run_length(kBytes, Inputs, Outputs), kRuns = Inputs / kRun;
  alignas(64) float bytes[kLinearRows * kRuns * activation_words(kRun) + kLanes];
  quantise_runs<kRun, Before>(x, rows * kRuns, layer.unit, bytes);
  multiply<Activation, kPanelVectors, ByteRuns<kRuns, false>>(
      rows, Outputs, kRun, {bytes, kRuns * activation_words(kRun)},
      packed(layer.weight, kRuns * weight_words(kRun)), ByColumn{layer.bias}, finish, ahead);
#else
  const Right weights = packed(layer.weight, Inputs);
  if constexpr (kPairs<Inputs, Outputs>) {
    BalancedTokens<kLinearRows, Inputs> in;
    in.from_rows(x, rows, layer.balance.input_gains);
    multiply<Activation, kPanelVectors, Paired>(
        rows, Outputs, Inputs, {in.values, Inputs}, weights,
        Unbalance<ByRow, ByColumn>{in.sizes, in.offsets, layer}, finish, ahead);
  } else {
    multiply<Activation>(rows, Outputs, Inputs, {x, words(Inputs)}, weights, ByColumn{layer.bias},
                         finish, ahead);
  }
#endif
}

// x is (Inputs, Tokens), the result is (Outputs, Tokens), and the weights are transposed.
template <int Inputs, int Outputs, int Tokens, class Activation = Identity, class Before = Identity,
          class Finish>
__attribute__((noinline)) void linear_on_columns(const float* x, Linear layer, Finish finish,
                                                 Ahead ahead = {}) {
  constexpr int kVectors = Tokens % kPanel ? Tokens / kLanes : kPanelVectors;
#ifdef SHMFAST_INT8
  constexpr int kRun = run_length(kBytes, Inputs, Outputs), kRuns = Inputs / kRun;
  alignas(64) float bytes[kRuns * activation_words(kRun) * Tokens];
  quantise_columns<kRun, Tokens, Before>(x, kRuns, layer.unit, bytes);
  multiply<Activation, kVectors, ByteRuns<kRuns, true>>(
      Outputs, Tokens, kRun, transposed(layer.weight, kRuns * weight_words(kRun)),
      row_major(bytes, Tokens), ByRow{layer.bias}, finish, ahead);
#else
  const Left weights = transposed(layer.weight, Inputs);
  if constexpr (kPairs<Inputs, Outputs>) {
    BalancedTokens<Tokens, Inputs> in;
    in.from_columns(x, layer.balance.input_gains);
    multiply<Activation, kVectors, Paired>(
        Outputs, Tokens, Inputs, weights, row_major(in.values, Tokens),
        Unbalance<ByColumn, ByRow>{in.sizes, in.offsets, layer}, finish, ahead);
  } else {
    multiply<Activation, kVectors>(Outputs, Tokens, Inputs, weights, row_major(x, Tokens),
                                   ByRow{layer.bias}, finish, ahead);
  }
#endif
}

}  // namespace shmfast::SHMFAST_TARGET
