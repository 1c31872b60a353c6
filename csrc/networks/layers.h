// Views of packed weights, which a WeightStore owns.
#pragma once

namespace shmfast {

struct Linear {
  const float* weight;
  const float* bias;
};

// x * scale + shift, per channel.
struct Affine {
  const float* scale;
  const float* shift;
};

// The kernels' GELU takes and gives these multiples; the weights on each side make up for them.
constexpr double kGeluIn = 0.185973513, kGeluOut = 2 * kGeluIn;

// How one instruction set's kernels want their weights packed.
struct Tiling {
  int panel;
  int dense_panel;
  int token_tile;
  int in_word;  // 1 for float32 operands, and 2 for bfloat16
};

}  // namespace shmfast
