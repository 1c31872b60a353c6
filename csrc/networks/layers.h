// Views of packed weights, which a WeightStore owns.
#pragma once

#include "networks/sizes.h"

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

// In int8 a layer's inputs are cut into runs, each with its own scales, and a word holds four
// bytes. A token's run is its scale and then its words. An output's run is the word that its sum
// starts from, its words, and then its scale.
enum class Bytes {
  kNone,
  kSigned,  // Arm's SDOT
  kOffset,  // VNNI: activations are unsigned, and a sum starts by taking their offset back
  // Plain AVX2 is like VNNI, but each half of a word has a 16-bit sum and a 16-bit scale. A sum may
  // wrap on its way, and ends in range because both sides' norms are bounded (Cauchy-Schwarz).
  kShortSums
};
constexpr int kLargestByte = 127, kByteOffset = 128;
constexpr int kActivationNorm = 184;  // of half a run, before it is rounded

// These are static, so that each instruction set keeps its own copy.
static constexpr int activation_words(int run) { return 1 + run / 4; }
static constexpr int weight_words(int run) { return 2 + run / 4; }

// A longer run is faster, and a shorter one more accurate. The transformers' and the gate's layers
// bear long ones. Those of the patches and the spectrum move a result furthest.
static constexpr int run_length(Bytes bytes, int inputs, int outputs) {
  constexpr int kShortest = 32;
  if (inputs == kTokenWidth && outputs == kPatchRows * kPatchRow) return kShortest;
  if (inputs % kTokenWidth == 0) return kTokenWidth;
  const bool is_delicate = inputs == kPatchRow || inputs == outputs;
  return inputs == kShortest || (is_delicate && bytes == Bytes::kShortSums) ? kShortest : 64;
}

struct Linear {
  const float* weight;
  const float* bias;
  Balance balance = {};
  float unit = 1;  // in int8, of the weights' scales
};

// x * scale + shift, per channel.
struct Affine {
  const float* scale;
  const float* shift;
};

// The kernels' GELU takes this multiple, and gives twice it; the weights on each side make up for
// that. The first is for float32, and the second for the narrow precisions.
constexpr double kGeluGains[] = {0.185973513, 0.16907555};

// How one instruction set's kernels want their weights packed.
struct Tiling {
  int panel, lanes;
  int dense_lanes;  // the lanes that each output of a dense layer takes
  int token_tile;
  int in_word;  // 1 for float32 operands, and 2 for bfloat16
  bool pairs;   // whether linear layers use paired products
  Bytes bytes;
};

}  // namespace shmfast
