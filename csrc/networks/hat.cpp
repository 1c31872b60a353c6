#include "networks/hat.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "networks/weight_store.h"

namespace shmfast {
namespace {

constexpr int kQkv = 3 * kHatWidth;

EncoderLayer encoder_layer(const FoldedWeights& folded, const std::string& name, Tiling tiling,
                           WeightStore& store) {
  const auto transposed = [&](const char* part, int inputs, int outputs) {
    return store.linear(find_layer(folded, name + part, inputs, outputs), 1, tiling);
  };
  return {transposed(".qkv", kHatWidth, kQkv),
          transposed(".projection", kHatWidth, kHatWidth),
          store.affine(folded, name + ".attention_norm", kHatWidth),
          transposed(".mlp_in", kHatWidth, 4 * kHatWidth),
          transposed(".mlp_out", 4 * kHatWidth, kHatWidth),
          store.affine(folded, name + ".mlp_norm", kHatWidth)};
}

FirstLayer first_layer(const FoldedWeights& folded, int tile, int pitch, WeightStore& store) {
  const float* tokens = find(folded, "tokens.table", kSegment * kHatWidth);
  const float* qkv = find(folded, "first_qkv.table", kSegment * kQkv);
  const float* slope = find(folded, "first_qkv.slope", kQkv);

  // One head's dot product of the q in one row with the k in another.
  const auto logit = [](int head, const float* of_q, const float* of_k) {
    const float* q = of_q + head * kHatHeadWidth;
    return std::inner_product(q, q + kHatHeadWidth, of_k + kHatWidth + head * kHatHeadWidth, 0.0);
  };
  const auto by_position = [&](int features, const auto& value) {
    return store.packed(features, kSegment, pitch, value);
  };

  const auto noting = [](float& largest, double value) {
    largest = std::max<float>(largest, std::abs(value));
    return value;
  };

  FirstLayer first{};
  first.tokens = {by_position(kHatWidth, [&](int f, int p) { return tokens[p * kHatWidth + f]; }),
                  store.copy(folded, "tokens.slope", kHatWidth)};
  first.values = {
      by_position(kHatWidth, [&](int f, int p) { return qkv[p * kQkv + 2 * kHatWidth + f]; }),
      store.table(kHatWidth, [&](int f) { return slope[2 * kHatWidth + f]; })};
  first.logits = store.packed(kHatHeads * kSegment, kSegment, tile, [&](int key, int query) {
    const int h = key / kSegment;
    return noting(first.largest_logit[h],
                  logit(h, qkv + query * kQkv, qkv + key % kSegment * kQkv));
  });
  first.key_terms = by_position(kHatHeads, [&](int h, int p) {
    return noting(first.largest_key_term[h], logit(h, slope, qkv + p * kQkv));
  });
  first.query_terms = {
      by_position(kHatHeads, [&](int h, int p) { return logit(h, qkv + p * kQkv, slope); }),
      store.table(kHatHeads, [&](int h) { return logit(h, slope, slope); })};
  return first;
}

}  // namespace

Hat pack_hat(int classes, const FoldedWeights& folded, Tiling tiling, WeightStore& store) {
  if (classes < 2 || classes > kMaxClasses) {
    throw std::invalid_argument("HAT has 2 to " + std::to_string(kMaxClasses) + " classes");
  }
  Hat model;
  model.classes = classes;
  model.table_pitch = (kSegment + tiling.token_tile - 1) / tiling.token_tile * tiling.token_tile;
  model.first = first_layer(folded, tiling.token_tile, model.table_pitch, store);
  Tiling plain = tiling;
  plain.in_word = 1, plain.pairs = false, plain.bytes = Bytes::kNone;
  for (int n = 0; n < kHatLayers; ++n) {
    model.local[n] = encoder_layer(folded, "local_encoder." + std::to_string(n), tiling, store);
    model.global[n] = encoder_layer(folded, "global_encoder." + std::to_string(n), plain, store);
  }
  model.positions = store.copy(folded, "positions", kMaxSegments * kHatWidth);
  model.classifier = store.plain(folded, "classifier", kHatWidth, classes);
  return model;
}

}  // namespace shmfast
