// HAT's forward pass, around the local encoder that a variant gives it.
#pragma once

#include "ops/encoder_layer.h"

namespace shmfast::SHMFAST_TARGET {

inline void classify(const Team& team, EncodeSegment encode_segment, const Hat& model,
                     const float* x, int segments, float* logits) {
  float* const workspace = team.threads[0].workspace;
  float* const vectors = workspace + kEncoderFloats;
  team.share(segments, [&](int s, const Team& part) {
    encode_segment(part, model, x + s * kSegment, vectors + s * kHatWidth);
  });

  const Sequence sequence(workspace, segments);
  for (int f = 0; f < kHatWidth; ++f) {
    for (int s = 0; s < round_up(segments, kTokenTile); ++s) {
      const int at = s * kHatWidth + f;
      *sequence.at(f, s) = s < segments ? vectors[at] + model.positions[at] : 0;
    }
  }
  for (const EncoderLayer& layer : model.global) encoder_layer(team, layer, sequence);

  float summary[kHatWidth];
  pool(sequence, summary);
  for (int n = 0; n < model.classes; ++n) {
    float sum = model.classifier.bias[n];
    for (int f = 0; f < kHatWidth; ++f)
      sum += summary[f] * model.classifier.weight[f * model.classes + n];
    logits[n] = sum;
  }
}

}  // namespace shmfast::SHMFAST_TARGET
