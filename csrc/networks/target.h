// What one instruction set, or one variant of it, provides.
#pragma once

#include "networks/hat.h"
#include "networks/tfgformer.h"
#include "runtime/team.h"

namespace shmfast {

struct Target {
  Tiling tiling;
  TFGFormerLayers layers;
  EncodeSegment encode_segment;
  // These take the two above. All else in them is the same for every variant of a set.
  void (*reconstruct)(const Team&, const TFGFormerLayers&, const TFGFormer&, Windows one_window);
  void (*classify)(const Team&, EncodeSegment, const Hat&, const float* x, int segments,
                   float* logits);
  // Keeps the arithmetic units full, and returns the number of operations done.
  double (*multiply_add)(int rounds);
};

}  // namespace shmfast
