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

// The panel widths that one instruction set's kernels want their weights packed in.
struct Tiling {
  int panel;
  int dense_panel;
  int token_tile;
};

}  // namespace shmfast
