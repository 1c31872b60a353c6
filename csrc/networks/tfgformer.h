// TFGFormer's sizes and packed weights: plain data, shared by every instruction set.
//
// Maps are (rows, samples, channels) and tokens (rows / 2, samples / 4, 96). With channels
// innermost, every op works on whole vectors at any accepted size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "networks/fourier_tables.h"
#include "networks/layers.h"
#include "networks/sizes.h"

namespace shmfast {

struct TFGFormerSizes {
  int sensors, samples, blocks;
  bool gate_on_time;
  int window_rows, window_samples;
  int dilations[kHeads], layers;
  bool has_spectral, has_gate, has_transformer;
};

// From the members as numbers, in order. The first six alone mean the published network's others.
// Throws if the sizes are not accepted.
TFGFormerSizes tfgformer_sizes(std::vector<int32_t> numbers);

struct TokenLayer {
  Linear position;  // (9 taps, 96), with the identity in the centre tap
  Linear qkv, projection, mlp_in, mlp_out;
};

struct TransformerWeights {
  Linear patch_in[kPatchRows];  // the first has the bias
  TokenLayer layers[kMaxTokenLayers];
  Linear patch_out;
};

// (a + ib)(W + iV) in three real products: (a + b) W, then -b (W + V) for the real part and
// a (V - W) for the imaginary part.
struct ComplexMatrix {
  const float *shared, *real, *imag;
  Linear whole = {};  // in int8, in their place: one real matrix of twice the size
};

struct SpectralWeights {
  ComplexMatrix w1, w2;
  const float *global_skip, *local_skip;  // as factors of the spectrum
};

// Winograd's F(4, 3) along time: four outputs from six products.
constexpr int kWinogradOutputs = 4;
constexpr int kWinogradPoints = 6;

struct DenseLayer {
  Affine norm;
  const float* points[kWinogradPoints];  // each has 3 sensor taps of 8 outputs, the last tap first
  const float* bias;
  Linear taps;  // in int8, in their place: from 3 time taps of the inputs to those same outputs
};

struct GateWeights {
  Linear dense_in;
  DenseLayer dense[kDenseLayers];
  Linear fuse, squeeze, excite;
  Linear linear_in;  // only for the gate on time; otherwise it is folded into mlp_in
  Linear mlp_in, mlp_out;
};

struct BlockWeights {
  TransformerWeights transformer;
  SpectralWeights spectral;
  GateWeights gate;
  const float *global_skip, *local_skip;
};

struct TFGFormer {
  TFGFormerSizes sizes;
  int rows;         // sensors, made even
  int token_pitch;  // a row of tokens, padded to whole vectors
  int qkv_margin;   // the tokens of zeros around each row of q, k and v
  FourierTables fourier;
  Linear stem;
  BlockWeights blocks[kMaxBlocks];
  Affine head_norm;
  Linear head;

  // Where each array starts in a workspace, in floats. `wide` serves in turn as the tokens with
  // their q, k and v, as the spectrum, and as the dense block's 64 channels.
  struct {
    size_t f, g, wide, dense_sums, end;
  } workspace;
};

// One window, or a batch of them. Without a mask, NaN means lost.
struct Windows {
  const float* x;
  const uint8_t* mask;
  float* y;
};

// The parts of a block that have matmuls, and so differ between the variants of an instruction set.
struct Team;
using MixChannels = void (*)(const SpectralWeights&, const float* skip, int rows, float* z);
struct TFGFormerLayers {
  void (*transformer)(const Team&, const TFGFormer&, const TransformerWeights&, float* workspace);
  MixChannels mix_channels;
  void (*add_gate)(const Team&, const TFGFormer&, const GateWeights&, float* workspace);
};

class WeightStore;
struct FoldedWeights;

// Throws if the weights do not match the sizes.
TFGFormer pack_tfgformer(const TFGFormerSizes& sizes, const FoldedWeights& folded, Tiling tiling,
                         WeightStore& store);

}  // namespace shmfast
