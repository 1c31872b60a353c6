// MSDF: patches in, two dilated transformer layers, patches out.
//
// Only the two ops that read neighbouring tokens need a barrier before them. Everything between
// runs on one span of tokens at a time, so the wide intermediates never leave the core's cache.
#pragma once

#include "networks/tfgformer.h"
#include "ops/dilated_attention.h"
#include "ops/matmul.h"
#include "runtime/team.h"

namespace shmfast::SHMFAST_TARGET {

using Tokens = Grid<kTokenWidth>;

// Each weight that is fetched serves this many tokens, whose 24 KB stay in L1.
constexpr int kTokenSpan = kLinearRows;
constexpr SpanLengths kTokenSpans{16, kTokenSpan};  // 16 tokens fill the widest vector
constexpr int kPatchRow = kPatchSamples * kWidth;

struct TokenScratch {
  float x[kTokenSpan * kTokenWidth];
  float hidden[kTokenSpan * 4 * kTokenWidth];
};
static_assert(sizeof(TokenScratch) <= kScratchFloats * sizeof(float));

// LayerNorm without its affine part, which is folded into the next matmul.
inline void normalise_tokens(const float* tokens, int count, float* out) {
  using Token = Pack<kTokenWidth / kLanes>;
  for (int first = 0; first < count; first += kLanes) {
    alignas(64) float means[kLanes], scales[kLanes];
    const auto token = [&](int i)
                           SHMFAST_LAMBDA { return Token::at(tokens + (first + i) * kTokenWidth); };
    // Separate loops keep each dependency chain short enough for the CPU to overlap tokens.
    for (int i = 0; i < kLanes; ++i) means[i] = sum_lanes(token(i)) * (1.0f / kTokenWidth);
    for (int i = 0; i < kLanes; ++i) {
      const Token centred = token(i) - Token::all(means[i]);
      scales[i] = sum_lanes(centred * centred);
    }
    store(scales, inverse_sqrt(fma(load(scales), splat(1.0f / kTokenWidth), splat(1e-6f))));
    for (int i = 0; i < kLanes; ++i) {
      store(out + (first + i) * kTokenWidth,
            (token(i) - Token::all(means[i])) * Token::all(scales[i]));
    }
  }
}

inline void depthwise_conv(Linear conv, Tokens in, Span span, float* out) {
  for (int i = 0; i < span.count; ++i) {
    const float* neighbours[9];
    SHMFAST_UNROLL
    for (int n = 0; n < 9; ++n) {
      neighbours[n] = in.at_or_zeros(span.row + n / 3 - 1, span.column + i + n % 3 - 1);
    }
    for (int c = 0; c < kTokenWidth; c += kWidth) {
      auto sum = Channels::at(conv.bias + c);
      SHMFAST_UNROLL
      for (int n = 0; n < 9; ++n) {
        sum = fma(Channels::at(neighbours[n] + c), Channels::at(conv.weight + n * kTokenWidth + c),
                  sum);
      }
      store(out + i * kTokenWidth + c, sum);
    }
  }
}

// A patch is one run of samples in each of two rows, so it is read in place, a row at a time.
inline void patch_in(Linear layer, Map f, Span span, float* tokens) {
  const int row = kPatchRows * span.row, column = kPatchSamples * span.column;
  const int samples = kPatchSamples * span.count;
  Operand<kTokenSpan, kPatchRow> in;
  const auto patches = [&](int r) {
    return in.left(f.at(row + r, column), span.count, kPatchRow, kPatchRow);
  };
  const auto weights = [&](int r) {
    return packed(layer.weight + r * words(kPatchRow) * kPanel, kPatchRows * kPatchRow);
  };
  multiply(span.count, kTokenWidth, kPatchRow, patches(0), weights(0), ColumnBias{layer.bias},
           Into{tokens, kTokenWidth}, f.ahead(row + 1, column, samples));
  multiply(span.count, kTokenWidth, kPatchRow, patches(1), weights(1), FromZero{},
           AddInto{tokens, kTokenWidth}, f.ahead(row, column + samples, samples));
}

inline void patch_out(Linear layer, const float* tokens, Span span, Map g) {
  for (int r = 0; r < kPatchRows; ++r) {
    const Linear row{layer.weight + r * kPatchRow * words(kTokenWidth), layer.bias + r * kPatchRow};
    float* patches = g.at(kPatchRows * span.row + r, kPatchSamples * span.column);
    linear<kTokenWidth, kPatchRow>(span.count, tokens, row, Into{patches, kPatchRow});
  }
}

// g = MSDF(f). `wide` has room for 60 floats a position.
inline void dilated_transformer(const Team& team, const TransformerWeights& weights, Map f, Map g,
                                float* wide) {
  Tokens before{wide, f.rows / kPatchRows, f.columns / kPatchSamples};
  Tokens after{before.end(), before.rows, before.columns};
  const Grid<3 * kTokenWidth> qkv{after.end(), before.rows, before.columns};

  for_each_span(team, before, kTokenSpans, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kPatchIn);
    patch_in(weights.patch_in, f, span, before.at(span.row, span.column));
  });

  for (const TokenLayer& layer : weights.layers) {
    for_each_span(team, before, kTokenSpans, [&](Span span, ThreadState& thread) {
      auto& scratch = *reinterpret_cast<TokenScratch*>(thread.scratch);
      float* tokens = after.at(span.row, span.column);
      OpTimer timer(thread, Op::kPosition);
      depthwise_conv(layer.position, before, span, tokens);
      timer.switch_to(Op::kQkv);
      normalise_tokens(tokens, span.count, scratch.x);
      linear<kTokenWidth, 3 * kTokenWidth>(
          span.count, scratch.x, layer.qkv, Into{qkv.at(span.row, span.column), 3 * kTokenWidth},
          before.ahead(span.row + 1, span.column + span.count, span.count));
    });

    for_each_span(team, after, kTokenSpans, [&](Span span, ThreadState& thread) {
      auto& scratch = *reinterpret_cast<TokenScratch*>(thread.scratch);
      float* tokens = after.at(span.row, span.column);
      const AddInto residual{tokens, kTokenWidth};
      OpTimer timer(thread, Op::kAttention);
      dilated_attention(qkv, span, scratch.x);
      timer.switch_to(Op::kProjection);
      linear<kTokenWidth, kTokenWidth>(span.count, scratch.x, layer.projection, residual,
                                       after.ahead(span.row, span.column, span.count));
      timer.switch_to(Op::kMlp);
      normalise_tokens(tokens, span.count, scratch.x);
      linear<kTokenWidth, 4 * kTokenWidth, Gelu>(
          span.count, scratch.x, layer.mlp_in, Into{scratch.hidden, 4 * kTokenWidth},
          qkv.ahead(span.row + kHeads, span.column + span.count, span.count));
      linear<4 * kTokenWidth, kTokenWidth>(
          span.count, scratch.hidden, layer.mlp_out, residual,
          qkv.ahead(span.row, span.column + span.count, span.count));
      if (&layer != &weights.layers[kTokenLayers - 1]) return;
      timer.switch_to(Op::kPatchOut);
      normalise_tokens(tokens, span.count, scratch.x);
      patch_out(weights.patch_out, scratch.x, span, g);
    });

    float* const spare = before.data;
    before.data = after.data;
    after.data = spare;
  }
}

}  // namespace shmfast::SHMFAST_TARGET
