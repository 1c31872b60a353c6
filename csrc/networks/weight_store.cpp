#include "networks/weight_store.h"

#include <stdexcept>

namespace shmfast {

// Copies are padded with zeros to whole vectors of any instruction set.
constexpr int kWidestVector = 16;

const float* find(const FoldedWeights& weights, const std::string& name, size_t size) {
  const auto found = weights.find(name);
  if (found == weights.end() || found->second.size != size) {
    throw std::invalid_argument("the folded weights need '" + name + "', with " +
                                std::to_string(size) + " elements");
  }
  return found->second.data;
}

const float* WeightStore::copy(const FoldedWeights& weights, const std::string& name, size_t size) {
  const float* data = find(weights, name, size);
  return packed(1, size, kWidestVector, [&](int, int i) { return data[i]; });
}

Linear WeightStore::linear(const FoldedWeights& weights, const std::string& name, int inputs,
                           int outputs, int panel) {
  const float* matrix = find(weights, name + ".weight", inputs * outputs);
  return {packed(inputs, outputs, panel, [&](int i, int o) { return matrix[i * outputs + o]; }),
          copy(weights, name + ".bias", outputs)};
}

Affine WeightStore::affine(const FoldedWeights& weights, const std::string& name, int channels) {
  return {copy(weights, name + ".scale", channels), copy(weights, name + ".shift", channels)};
}

}  // namespace shmfast
