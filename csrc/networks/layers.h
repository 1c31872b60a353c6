// Views of packed weights, which a WeightStore owns.
#pragma once

namespace shmfast {

// Arrays are padded to whole vectors of any instruction set.
constexpr int kWidestVector = 16;

// Every matmul's row count is a multiple of this, and its depth is at least this.
constexpr int kRowStep = 4;

// For paired products, a weight is stored over its input's and its output's gain.
struct Balance {
  const float *input_gains, *output_gains;
  const float* offsets;  // minus the products of each output's paired weights
};
// A smaller layer spends more on balancing its tokens than pairing saves.
constexpr int kFewestPairedWeights = 64 * 192;

struct Linear {
  const float* weight;
  const float* bias;
  Balance balance = {};
};

// x * scale + shift, per channel.
struct Affine {
  const float* scale;
  const float* shift;
};

// The kernels' GELU takes this multiple, and gives twice it; the weights on each side make up for
// that. The first is for float32, and the second for bfloat16.
constexpr double kGeluGains[] = {0.185973513, 0.16907555};

// How one instruction set's kernels want their weights packed.
struct Tiling {
  int panel, lanes;
  int dense_lanes;  // the lanes that each output of a dense layer takes
  int token_tile;
  int in_word;  // 1 for float32 operands, and 2 for bfloat16
  bool pairs;   // whether linear layers use paired products
};

}  // namespace shmfast
