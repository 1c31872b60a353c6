#include "networks/weight_store.h"

#include <cstdint>
#include <cstring>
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

float bfloat16_pair(float first, float second) {
  const auto rounded = [](float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  const uint32_t word = rounded(first) | rounded(second) << 16;
  std::memcpy(&first, &word, sizeof word);
  return first;
}

const float* WeightStore::copy(const FoldedWeights& weights, const std::string& name, size_t size) {
  const float* data = find(weights, name, size);
  return packed(1, size, kWidestVector, [&](int, int i) { return data[i]; });
}

Linear WeightStore::linear(const FoldedWeights& weights, const std::string& name, int inputs,
                           int outputs, int panel, int in_word, Gains gains) {
  const float* matrix = find(weights, name + ".weight", inputs * outputs);
  const float* bias = find(weights, name + ".bias", outputs);
  const double gain = gains.out / gains.in;
  return {operand(in_word, inputs, outputs, panel,
                  [&](int i, int o) { return gain * matrix[i * outputs + o]; }),
          packed(1, outputs, kWidestVector, [&](int, int o) { return gains.out * bias[o]; })};
}

Affine WeightStore::affine(const FoldedWeights& weights, const std::string& name, int channels) {
  return {copy(weights, name + ".scale", channels), copy(weights, name + ".shift", channels)};
}

}  // namespace shmfast
