#include "networks/tfgformer.h"

#include <algorithm>
#include <stdexcept>

#include "networks/weight_store.h"

namespace shmfast {
namespace {

bool within(int n, int low, int high) { return n >= low && n <= high; }

bool is_fft_length(int length, int low, int high, int step) {
  return within(length, low, high) && length % step == 0 && is_smooth(length);
}

size_t rounded_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

struct Packer {
  const FoldedWeights& folded;
  Tiling tiling;
  WeightStore& store;
  double gelu_in = kGeluGains[tiling.in_word > 1 || tiling.bytes != Bytes::kNone],
         gelu_out = 2 * gelu_in;
  Gains before_gelu{1, gelu_in}, after_gelu{gelu_out, 1};

  Linear packed(const std::string& name, int inputs, int outputs, Gains gains = {}) const {
    return store.linear(find_layer(folded, name, inputs, outputs), tiling.panel, tiling, gains);
  }
  Linear plain(const std::string& name, int inputs, int outputs) const {
    return store.plain(folded, name, inputs, outputs);
  }

  TransformerWeights transformer(const std::string& block, int layers) const {
    constexpr int kPatch = kPatchRows * kPatchRow;
    TransformerWeights result{};
    const Layer in = find_layer(folded, block + "patch_in", kPatch, kTokenWidth);
    for (int r = 0; r < kPatchRows; ++r) {
      result.patch_in[r] = store.linear(
          {in.weight + r * kPatchRow * kTokenWidth, r ? nullptr : in.bias, kPatchRow, kTokenWidth},
          tiling.panel, tiling);
    }
    for (int n = 0; n < layers; ++n) {
      const std::string layer = block + "layers." + std::to_string(n) + ".";
      result.layers[n] = {plain(layer + "position", 9, kTokenWidth),
                          packed(layer + "qkv", kTokenWidth, 3 * kTokenWidth),
                          packed(layer + "projection", kTokenWidth, kTokenWidth),
                          packed(layer + "mlp_in", kTokenWidth, 4 * kTokenWidth, before_gelu),
                          packed(layer + "mlp_out", 4 * kTokenWidth, kTokenWidth, after_gelu)};
    }
    result.patch_out = packed(block + "patch_out", kTokenWidth, kPatch);
    return result;
  }

  ComplexMatrix complex(const std::string& name, double scale) const {
    const float* real = find(folded, name, 2 * kWidth * kWidth);
    const float* imag = real + kWidth * kWidth;
    if (tiling.bytes != Bytes::kNone) {
      constexpr int kBoth = 2 * kWidth;
      std::vector<float> whole(kBoth * kBoth);
      for (int n = 0; n < kBoth * kBoth; ++n) {
        const int i = n / kBoth, o = n % kBoth, at = i % kWidth * kWidth + o % kWidth;
        whole[n] = i / kWidth == o / kWidth ? real[at] : i < o ? imag[at] : -imag[at];
      }
      const Layer layer{whole.data(), nullptr, kBoth, kBoth};
      return {nullptr, nullptr, nullptr, store.linear(layer, tiling.panel, tiling, {1, scale})};
    }
    const auto mix = [&](double of_real, double of_imag) {
      return store.operand(tiling.in_word, kWidth, kWidth, tiling.panel, [&](int i, int o) {
        return scale * (of_real * real[i * kWidth + o] + of_imag * imag[i * kWidth + o]);
      });
    };
    return {mix(1, 0), mix(-1, -1), mix(-1, 1)};
  }

  DenseLayer dense(const std::string& name, int inputs) const {
    constexpr double kTransform[kWinogradPoints][3] = {{1. / 4, 0, 0},
                                                       {-1. / 6, -1. / 6, -1. / 6},
                                                       {-1. / 6, 1. / 6, -1. / 6},
                                                       {1. / 24, 1. / 12, 1. / 6},
                                                       {1. / 24, -1. / 12, 1. / 6},
                                                       {0, 0, 1}};
    const float* taps = find(folded, name + ".conv.weight", 9 * inputs * kGrowth);
    DenseLayer result{store.affine(folded, name + ".norm", inputs), {}, nullptr, {}};
    if (tiling.bytes != Bytes::kNone) {
      constexpr int kOutputs = 3 * kGrowth;
      std::vector<float> by_row(3 * inputs * kOutputs);
      for (int n = 0; n < 3 * inputs * kOutputs; ++n) {
        const int sensor_tap = 2 - n % kOutputs / kGrowth;
        by_row[n] = taps[(sensor_tap * 3 * inputs + n / kOutputs) * kGrowth + n % kGrowth];
      }
      const int panel = std::min(3, (kOutputs + tiling.lanes - 1) / tiling.lanes) * tiling.lanes;
      result.taps = store.quantised({by_row.data(), nullptr, 3 * inputs, kOutputs}, inputs, panel,
                                    tiling.bytes);
      result.bias = store.copy(folded, name + ".conv.bias", kGrowth);
      return result;
    }
    // An output's lanes take the words of the depth in turn, and each has a share of its bias.
    const int lanes = tiling.dense_lanes, in_word = tiling.in_word;
    const float* bias = find(folded, name + ".conv.bias", kGrowth);
    result.bias =
        store.table(kGrowth * lanes, [&](int lane) { return bias[lane / lanes] / lanes; });
    for (int point = 0; point < kWinogradPoints; ++point) {
      const auto weight = [&](int i, int sensor_tap, int o) {
        double sum = 0;
        for (int t = 0; t < 3; ++t) {
          sum += kTransform[point][t] * taps[((3 * sensor_tap + t) * inputs + i) * kGrowth + o];
        }
        return sum;
      };
      // Each panel holds one vector of outputs for each of the three taps.
      const int vector = tiling.lanes;
      result.points[point] = store.operand(
          in_word, inputs / lanes, 3 * kGrowth * lanes, 3 * vector, [&](int i, int column) {
            const int lane = column / (3 * vector) * vector + column % vector;
            return weight((i / in_word * lanes + lane % lanes) * in_word + i % in_word,
                          2 - column / vector % 3, lane / lanes);
          });
    }
    return result;
  }

  GateWeights gate(const std::string& name, bool on_time) const {
    GateWeights result{};
    result.dense_in = packed(name + "dense_in", kWidth, kWidth);
    for (int n = 0; n < kDenseLayers; ++n) {
      result.dense[n] = dense(name + "dense." + std::to_string(n), kWidth + n * kGrowth);
    }
    // On channels, the linear path ends in a GELU, whose gain the dense path takes back.
    result.fuse = packed(name + "fuse", kDenseWidth, kWidth, {1, on_time ? 1 : 1 / gelu_out});
    result.squeeze = plain(name + "squeeze", kDenseWidth, kSqueezedWidth);
    result.excite = plain(name + "excite", kSqueezedWidth, kWidth);
    if (on_time) result.linear_in = packed(name + "linear_in", kWidth, kWidth);
    // On time, the perceptron multiplies from the left, so it is stored transposed.
    const int panel = on_time ? 1 : tiling.panel;
    result.mlp_in = store.linear(find_layer(folded, name + "mlp_in", kWidth, 2 * kWidth), panel,
                                 tiling, before_gelu);
    result.mlp_out = store.linear(find_layer(folded, name + "mlp_out", 2 * kWidth, kWidth), panel,
                                  tiling, {gelu_out, on_time ? 1 : gelu_in});
    return result;
  }

  SpectralWeights spectral(const std::string& block, double window_size) const {
    // Separating two real signals from one complex transform doubles them; this takes that back.
    constexpr double kUndoubled = 0.5;
    const auto skip = [&](const char* name) {
      const float* factors = find(folded, block + name, kWidth);
      return store.table(kWidth, [&](int c) { return factors[c] * kUndoubled / window_size; });
    };
    return {complex(block + "spectral.w1", kUndoubled * gelu_in),
            complex(block + "spectral.w2", 1 / gelu_out), skip("global_skip"), skip("local_skip")};
  }

  BlockWeights block(const std::string& name, const TFGFormerSizes& sizes) const {
    BlockWeights result{};
    if (sizes.has_transformer) result.transformer = transformer(name, sizes.layers);
    if (sizes.has_spectral) {
      result.spectral = spectral(name, sizes.window_rows * sizes.window_samples);
    }
    if (sizes.has_gate) result.gate = gate(name + "gate.", sizes.gate_on_time);
    result.global_skip = store.copy(folded, name + "global_skip", kWidth);
    result.local_skip = store.copy(folded, name + "local_skip", kWidth);
    return result;
  }
};

// The most room that a block's parts need, one after another.
size_t wide_floats(const TFGFormer& model) {
  const TFGFormerSizes& sizes = model.sizes;
  const size_t token_rows = model.rows / kPatchRows, margin = model.qkv_margin;
  const size_t tokens = token_rows * model.token_pitch;
  const size_t qkv = tokens + (token_rows + 1) * margin;
  const size_t spectrum = rounded_up(model.rows, sizes.window_rows) *
                          (rounded_up(sizes.samples, sizes.window_samples) + kSpareBins);
  const size_t positions = static_cast<size_t>(model.rows) * sizes.samples;
  return std::max(
      {(2 * tokens + 3 * qkv) * kTokenWidth, spectrum * kWidth, positions * kDenseWidth});
}

}  // namespace

TFGFormerSizes tfgformer_sizes(std::vector<int32_t> n) {
  if (n.size() == 6) n.insert(n.end(), {1, 2, 3, 2, true, true, true});
  if (n.size() == 13) {
    const TFGFormerSizes sizes{
        n[0], n[1],       n[2],       n[3] != 0, n[4], n[5], {n[6], n[7], n[8]},
        n[9], n[10] != 0, n[11] != 0, n[12] != 0};
    const auto is_dilation = [](int dilation) { return within(dilation, 1, kMaxDilation); };
    if (within(sizes.sensors, 2, kMaxSensors) && within(sizes.blocks, 1, kMaxBlocks) &&
        is_fft_length(sizes.samples, 64, kMaxSamples, kPatchSamples) &&
        is_fft_length(sizes.window_samples, 8, sizes.samples, 2) &&
        within(sizes.window_rows, 1, rounded_up(sizes.sensors, kPatchRows)) &&
        within(sizes.layers, 1, kMaxTokenLayers) &&
        std::all_of(sizes.dilations, sizes.dilations + kHeads, is_dilation)) {
      return sizes;
    }
  }
  throw std::invalid_argument("TFGFormer's sizes are outside the accepted limits");
}

TFGFormer pack_tfgformer(const TFGFormerSizes& sizes, const FoldedWeights& folded, Tiling tiling,
                         WeightStore& store) {
  const Packer packer{folded, tiling, store};
  TFGFormer model{};
  model.sizes = sizes;
  model.rows = rounded_up(sizes.sensors, kPatchRows);
  model.token_pitch = rounded_up(sizes.samples / kPatchSamples, kWidestVector);
  // As far as the widest head looks, and as far as a matmul's last rows reach past the tokens.
  model.qkv_margin =
      std::max(*std::max_element(sizes.dilations, sizes.dilations + kHeads), kRowStep - 1);
  model.fourier = fourier_tables(sizes.window_rows, sizes.window_samples, store);
  model.stem = packer.plain("stem", 9, kWidth);
  for (int n = 0; n < sizes.blocks; ++n) {
    model.blocks[n] = packer.block("blocks." + std::to_string(n) + ".", sizes);
  }
  model.head_norm = store.affine(folded, "head.norm", kWidth);
  model.head = packer.plain("head.conv", 9 * kWidth, 1);

  // Where maps are powers of two long, this keeps the same place in each out of one cache set.
  constexpr size_t kStagger = 21 * 16;
  const size_t positions = static_cast<size_t>(model.rows) * sizes.samples;
  auto& at = model.workspace;
  at.g = at.f + positions * kWidth + kStagger;
  at.wide = at.g + positions * kWidth + kStagger;
  at.dense_sums = at.wide + wide_floats(model);
  at.end = at.dense_sums + sizes.samples / kWinogradOutputs * kDenseWidth;
  return model;
}

}  // namespace shmfast
