// HAT's packed weights: plain data, shared by every instruction set.
//
// Activations are (features, tokens). With a token in each lane, softmax and LayerNorm need no
// sums across lanes, and a head of 16 features fills vectors of any width.
#pragma once

#include <cstddef>

#include "networks/layers.h"
#include "networks/sizes.h"

namespace shmfast {

// Matrices are (outputs, inputs).
struct EncoderLayer {
  Linear qkv, projection;
  Affine attention_norm;
  Linear mlp_in, mlp_out;
  Affine mlp_norm;
};

// Features that are table[feature][position] + slope[feature] * x[position].
struct RankOne {
  const float *table, *slope;
};

// The first layer sees tokens of rank one. With q_i = Q_i + x_i a and k_j = K_j + x_j c, a logit is
// Q_i·K_j + x_i (a·K_j) + x_j (q_i·c): a table entry and two multiply-adds, in place of sixteen.
struct FirstLayer {
  RankOne tokens, values;
  const float* logits;     // Q_i·K_j, as (query tiles, heads, keys, tile)
  const float* key_terms;  // a·K_j, as (heads, keys)
  RankOne query_terms;     // q_i·c, one feature a head
  float largest_logit[kHatHeads], largest_key_term[kHatHeads];  // in magnitude
};

struct Hat {
  int classes;
  int table_pitch;  // a segment, padded to whole tiles
  FirstLayer first;
  EncoderLayer local[kHatLayers], global[kHatLayers];
  const float* positions;  // (segments, features)
  Linear classifier;       // (inputs, outputs)
};

// A workspace holds an encoder's tokens with their q, k and v, then one item's segment vectors.
constexpr int kMaxTokenPitch = kMaxSegments + 64;
constexpr size_t kEncoderFloats = 4 * kHatWidth * kMaxTokenPitch;
constexpr size_t kHatWorkspaceFloats = kEncoderFloats + kMaxSegments * kHatWidth;

// The local encoder differs between the variants of an instruction set. The global one is always in
// plain float32: it is a five-hundredth of the work, and no mean over many tokens hides its errors.
struct Team;
using EncodeSegment = void (*)(const Team&, const Hat&, const float* samples, float* vector);

class WeightStore;
struct FoldedWeights;

// Throws if the number of classes is not accepted, or the weights do not match it.
Hat pack_hat(int classes, const FoldedWeights& folded, Tiling tiling, WeightStore& store);

}  // namespace shmfast
