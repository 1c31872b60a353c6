// TFGFormer's forward pass, around the layers that a variant gives it.
#pragma once

#include "ops/skips.h"
#include "ops/spectral_gate.h"
#include "ops/stem_and_head.h"

namespace shmfast::SHMFAST_TARGET {

inline void reconstruct(const Team& team, const TFGFormerLayers& layers, const TFGFormer& model,
                        Windows window) {
  const TFGFormerSizes& sizes = model.sizes;
  float* const workspace = team.threads[0].workspace;
  const Map f{workspace + model.workspace.f, model.rows, sizes.samples};
  const Map g{workspace + model.workspace.g, model.rows, sizes.samples};
  float* const wide = workspace + model.workspace.wide;

  stem(team, model, window, f);
  for (int n = 0; n < sizes.blocks; ++n) {
    const BlockWeights& block = model.blocks[n];
    // g = MSDF(f) + alpha f + FM(f), and then f += beta g + FM(g) + GM(g)
    if (sizes.has_transformer) {
      layers.transformer(team, model, block.transformer, workspace);
    } else {
      clear(team, g);
    }
    if (sizes.has_spectral) {
      add_spectral_gates(team, model.fourier, block.spectral, layers.mix_channels, f, g, wide);
    } else {
      add_skips(team, block, f, g);
    }
    if (sizes.has_gate) layers.add_gate(team, model, block.gate, workspace);
  }
  head_and_merge(team, model, f, window);
}

}  // namespace shmfast::SHMFAST_TARGET
