// Copies folded weights into aligned memory, in the layouts that the kernels read.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "networks/layers.h"
#include "runtime/buffer.h"

namespace shmfast {

struct Tensor {
  const float* data;
  size_t size;
};

// Named as shmfast/networks/folding.py names them. Matrices are (inputs, outputs).
struct FoldedWeights : std::map<std::string, Tensor> {};

// Throws unless the tensor exists and has `size` elements.
const float* find(const FoldedWeights& weights, const std::string& name, size_t size);

// A folded layer, or some of its inputs. No bias means zeros.
struct Layer {
  const float *weight, *bias;
  int inputs, outputs;
};
Layer find_layer(const FoldedWeights& weights, const std::string& name, int inputs, int outputs);

// Both, rounded to bfloat16, in the bits of one float.
float bfloat16_pair(float first, float second);

// For a layer whose input arrives times `in`, and whose output is wanted times `out`.
struct Gains {
  double in = 1, out = 1;
};

class WeightStore {
 public:
  // An array whose element i is value(i).
  template <class Value>
  const float* table(size_t size, const Value& value) {
    float* data = buffers_.emplace_back(size).data();
    for (size_t i = 0; i < size; ++i) data[i] = static_cast<float>(value(static_cast<int>(i)));
    return data;
  }

  // The matrix value(input, output) as (panels, inputs, panel), its last panel padded with zeros.
  // A panel of 1 is the transpose, and a panel of `outputs` is the matrix as it is.
  template <class Value>
  const float* packed(int inputs, int outputs, int panel, const Value& value) {
    float* const start =
        buffers_.emplace_back((outputs + panel - 1) / panel * panel * inputs).data();
    float* to = start;
    for (int first = 0; first < outputs; first += panel) {
      for (int input = 0; input < inputs; ++input) {
        for (int output = first; output < first + panel; ++output) {
          *to++ = output < outputs ? static_cast<float>(value(input, output)) : 0;
        }
      }
    }
    return start;
  }

  // A matmul's weights: `packed`, in words of `in_word` inputs.
  template <class Value>
  const float* operand(int in_word, int inputs, int outputs, int panel, const Value& value) {
    if (in_word == 1) return packed(inputs, outputs, panel, value);
    return packed(inputs / 2, outputs, panel, [&](int i, int o) {
      return bfloat16_pair(value(2 * i, o), value(2 * i + 1, o));
    });
  }

  const float* copy(const FoldedWeights& weights, const std::string& name, size_t size);
  // A layer that is no matmul's operand, as it is.
  Linear plain(const FoldedWeights& weights, const std::string& name, int inputs, int outputs);
  // A layer for ops/linear.h, in panels of `panel` outputs.
  Linear linear(Layer layer, int panel, Tiling tiling, Gains gains = {});
  // The weights alone, times `gain`, as bytes in runs of `run` inputs.
  Linear quantised(Layer layer, int run, int panel, Bytes bytes, double gain = 1);
  Affine affine(const FoldedWeights& weights, const std::string& name, int channels);

 private:
  const float* padded(int size, const std::function<double(int)>& value);
  Linear balanced(Layer layer, int panel, double gain, const float* bias);

  std::vector<Buffer> buffers_;
};

}  // namespace shmfast
