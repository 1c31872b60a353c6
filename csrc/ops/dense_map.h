// The dense block's 64 channels, and the strips that they are worked in.
#pragma once

#include "networks/tfgformer.h"
#include "ops/grid.h"

namespace shmfast::SHMFAST_TARGET {

using DenseMap = Grid<kDenseWidth>;

// A task takes this many samples down all the rows. The last strip may be narrower.
constexpr int kStrip = 32;

SHMFAST_INLINE int strip_width(DenseMap map, int column) {
  return smaller(kStrip, map.columns - column);
}

}  // namespace shmfast::SHMFAST_TARGET
