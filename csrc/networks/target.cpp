// Compiled once for each instruction set or variant, which SHMFAST_TARGET names. A variant's set is
// SHMFAST_SET.
#include "networks/target.h"

#include "ops/dilated_transformer.h"
#include "ops/encoder_layer.h"
#include "ops/gated_unit.h"
#include "ops/spectral_mlp.h"
#include "simd/bytes.h"

#ifdef SHMFAST_SET
namespace shmfast::SHMFAST_SET {
extern const Target target;
}
#else
#include "networks/hat_forward.h"
#include "networks/tfgformer_forward.h"
#endif

namespace shmfast::SHMFAST_TARGET {
namespace {

Map map_at(const TFGFormer& model, float* data) { return {data, model.rows, model.sizes.samples}; }

void transformer(const Team& team, const TFGFormer& model, const TransformerWeights& weights,
                 float* workspace) {
  const auto& at = model.workspace;
  dilated_transformer(team, model, weights, map_at(model, workspace + at.f),
                      map_at(model, workspace + at.g), workspace + at.wide);
}

void add_gate(const Team& team, const TFGFormer& model, const GateWeights& weights,
              float* workspace) {
  const auto& at = model.workspace;
  add_gated_unit(team, weights, model.sizes.gate_on_time, map_at(model, workspace + at.g),
                 map_at(model, workspace + at.f), workspace + at.wide, workspace + at.dense_sums);
}

#ifdef SHMFAST_SET
void reconstruct(const Team& team, const TFGFormerLayers& layers, const TFGFormer& model,
                 Windows window) {
  SHMFAST_SET::target.reconstruct(team, layers, model, window);
}
void classify(const Team& team, EncodeSegment encode, const Hat& model, const float* x,
              int segments, float* logits) {
  SHMFAST_SET::target.classify(team, encode, model, x, segments, logits);
}
#endif

#ifdef SHMFAST_INT8
using Widest = ByteRuns<1, false>;
#else
using Widest = Words;
#endif

double multiply_add(int rounds) {
  using Chains = Pack<kAccumulators>;
  volatile float opaque = 0.5f;
  const float word = opaque;
  Vec half = splat(word);
  auto chains = Chains::of([&](int i) SHMFAST_LAMBDA { return splat(opaque + i); });
  for (int round = 0; round < rounds; ++round) {
    chains = Chains::of([&](int i) SHMFAST_LAMBDA {
#ifdef SHMFAST_SHORT_SUMS
      asm volatile("" : "+x"(half));  // or the product would be worked out only once
#endif
      return Widest::step(Widest::broadcast(&word), half, chains.v[i]);
    });
  }
  opaque = sum_lanes(chains);
  return 2.0 * Widest::kValues * kLanes * kAccumulators * rounds;
}

}  // namespace

extern const Target target{
    {kPanel, kLanes, kOutputLanes, kTokenTile, kInWord, kSpareAdders, kBytes},
    {transformer, mix_channels, add_gate},
    encode_segment,
    reconstruct,
    classify,
    multiply_add};

}  // namespace shmfast::SHMFAST_TARGET
