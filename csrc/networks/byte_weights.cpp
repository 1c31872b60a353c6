// Rounds a layer's weights to bytes, in the layout that networks/layers.h describes.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "networks/weight_store.h"

namespace shmfast {
namespace {

// The weights that share a scale: one output's in a run, or with short sums one half of those.
struct Group {
  const float* run;
  int length, half;  // a half of -1 is both
  double largest_norm = 32767 / (kActivationNorm + 0.5 * std::sqrt(length / 2));

  // How far round(weight) of each weight goes towards the tightest of its limits, which is at 1.
  template <class Round>
  double fullness(const Round& round) const {
    double most = 0, squares = 0;
    for (int i = half < 0 ? 0 : 2 * half; i < length; i += half < 0 ? 2 : 4) {
      const double a = round(run[i]), b = round(run[i + 1]);
      most = std::max({most, std::abs(a), std::abs(b), half < 0 ? 0 : std::abs(a + b)});
      squares += a * a + b * b;
    }
    return std::max(most / kLargestByte, half < 0 ? 0 : std::sqrt(squares) / largest_norm);
  }
  double least_step() const {
    return std::max(fullness([](double weight) { return weight; }), 1e-30);
  }
  // The step of short sums, in units. Rounding can carry a group a little over its limits.
  double whole_step(double unit) const {
    double step = std::ceil(least_step() / unit);
    while (fullness([&](double weight) { return std::rint(weight / (step * unit)); }) > 1) {
      step = std::ceil(step * 1.005);
    }
    return step;
  }
};

uint32_t bits_of(float x) {
  uint32_t bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

// Fills the words of one output's run.
void quantise_run(const float* run, int length, Bytes bytes, double unit, uint32_t* words) {
  const bool in_halves = bytes == Bytes::kShortSums;
  double steps[2];
  uint32_t sums[2] = {}, &scale = words[1 + length / 4];
  if (in_halves) {
    for (int half : {0, 1}) {
      const double whole = Group{run, length, half}.whole_step(unit);
      steps[half] = whole * unit;
      scale |= (std::lrint(whole) & 0xffff) << 16 * half;
    }
  } else {
    scale = bits_of(steps[0] = steps[1] = Group{run, length, -1}.least_step());
  }
  for (int i = 0; i < length; ++i) {
    const uint32_t byte = std::lrint(run[i] / steps[i / 2 % 2]);
    words[1 + i / 4] |= (byte & 0xff) << i % 4 * 8;
    sums[in_halves ? i / 2 % 2 : 0] -= kByteOffset * byte;
  }
  words[0] = in_halves ? (sums[0] & 0xffff) | sums[1] << 16 : sums[0];
}

}  // namespace

Linear WeightStore::quantised(Layer layer, int run, int panel, Bytes bytes, double gain) {
  const int inputs = layer.inputs, outputs = layer.outputs;
  std::vector<float> runs(inputs * outputs);
  for (int i = 0; i < inputs; ++i) {
    for (int o = 0; o < outputs; ++o) runs[o * inputs + i] = gain * layer.weight[i * outputs + o];
  }
  double unit = 1;
  if (bytes == Bytes::kShortSums) {
    constexpr double kMostUnits = 30000;  // leaves whole_step room below 2^15
    unit = 0;
    for (size_t first = 0; first < runs.size(); first += run) {
      for (int half : {0, 1})
        unit = std::max(unit, Group{&runs[first], run, half}.least_step() / kMostUnits);
    }
  }

  const int depth = inputs / run * weight_words(run);
  std::vector<uint32_t> words(depth * outputs);
  for (size_t n = 0; n < runs.size() / run; ++n) {
    quantise_run(&runs[n * run], run, bytes, unit, &words[n * weight_words(run)]);
  }
  const float* weight = packed(depth, outputs, panel, [&](int k, int o) {
    float word;
    std::memcpy(&word, &words[o * depth + k], sizeof word);
    return word;
  });
  return {weight, nullptr, {}, static_cast<float>(unit)};
}

}  // namespace shmfast
