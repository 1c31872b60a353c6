// What one instruction set provides.
#pragma once

#include "networks/hat.h"
#include "networks/tfgformer.h"
#include "runtime/team.h"

namespace shmfast {

struct Target {
  Tiling tiling;
  void (*reconstruct)(const Team&, const TFGFormer&, Windows one_window);
  void (*classify)(const Team&, const Hat&, const float* x, int segments, float* logits);
  // Keeps the arithmetic units full, and returns the number of operations done.
  double (*multiply_add)(int rounds);
};

}  // namespace shmfast
