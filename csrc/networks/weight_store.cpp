#include "networks/weight_store.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>

namespace shmfast {

const float* find(const FoldedWeights& weights, const std::string& name, size_t size) {
  const auto found = weights.find(name);
  if (found == weights.end() || found->second.size != size) {
    throw std::invalid_argument("the folded weights need '" + name + "', with " +
                                std::to_string(size) + " elements");
  }
  return found->second.data;
}

Layer find_layer(const FoldedWeights& weights, const std::string& name, int inputs, int outputs) {
  return {find(weights, name + ".weight", inputs * outputs), find(weights, name + ".bias", outputs),
          inputs, outputs};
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

const float* WeightStore::padded(int size, const std::function<double(int)>& value) {
  return packed(1, size, kWidestVector, [&](int, int i) { return value(i); });
}

const float* WeightStore::copy(const FoldedWeights& weights, const std::string& name, size_t size) {
  const float* data = find(weights, name, size);
  return packed(1, size, kWidestVector, [&](int, int i) { return data[i]; });
}

Linear WeightStore::plain(const FoldedWeights& weights, const std::string& name, int inputs,
                          int outputs) {
  return {copy(weights, name + ".weight", inputs * outputs),
          copy(weights, name + ".bias", outputs)};
}

Linear WeightStore::linear(Layer layer, int panel, Tiling tiling, Gains gains) {
  const int inputs = layer.inputs, outputs = layer.outputs;
  const double gain = gains.out / gains.in;
  const float* scaled_bias =
      padded(outputs, [&](int o) { return layer.bias ? gains.out * layer.bias[o] : 0; });
  if (tiling.bytes != Bytes::kNone) {
    Linear result =
        quantised(layer, run_length(tiling.bytes, inputs, outputs), panel, tiling.bytes, gain);
    result.bias = scaled_bias;
    return result;
  }
  if (tiling.pairs && inputs * outputs >= kFewestPairedWeights) {
    return balanced(layer, panel, gain, scaled_bias);
  }
  return {operand(tiling.in_word, inputs, outputs, panel,
                  [&](int i, int o) { return gain * layer.weight[i * outputs + o]; }),
          scaled_bias};
}

Linear WeightStore::balanced(Layer layer, int panel, double gain, const float* bias) {
  const int inputs = layer.inputs, outputs = layer.outputs, third = inputs / 3;
  std::vector<double> by_input(inputs, 1), by_output(outputs, 1);
  const auto value = [&](int i, int o) {
    return layer.weight[i * outputs + o] * by_input[i] * by_output[o];
  };
  const auto inverse = [](double x) { return x > 0 ? 1 / x : 0; };
  // Outputs come first too, so that a few large ones do not set every input's gain.
  for (const bool of_outputs : {true, false, true}) {
    std::vector<double>& factors = of_outputs ? by_output : by_input;
    std::vector<double> squares(factors.size());
    for (int i = 0; i < inputs; ++i) {
      for (int o = 0; o < outputs; ++o) squares[of_outputs ? o : i] += value(i, o) * value(i, o);
    }
    const int count = of_outputs ? inputs : outputs;
    for (size_t n = 0; n < factors.size(); ++n)
      factors[n] *= inverse(std::sqrt(squares[n] / count));
  }
  const auto offset = [&](int o) {
    double sum = 0;
    for (int i = 0; i < third; ++i) sum -= value(i, o) * value(i + third, o);
    return sum;
  };
  return {packed(inputs, outputs, panel, value),
          bias,
          {padded(inputs, [&](int i) { return inverse(by_input[i]); }),
           padded(outputs, [&](int o) { return gain * inverse(by_output[o]); }),
           padded(outputs, offset)}};
}

Affine WeightStore::affine(const FoldedWeights& weights, const std::string& name, int channels) {
  return {copy(weights, name + ".scale", channels), copy(weights, name + ".shift", channels)};
}

}  // namespace shmfast
