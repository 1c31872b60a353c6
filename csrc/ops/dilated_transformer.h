// MSDF: patches in, dilated transformer layers, patches out.
//
// Only the two ops that read neighbouring tokens need a barrier before them. Everything between
// runs on one span of tokens at a time, so the wide intermediates never leave the core's cache.
//
// The last span of a row is rounded up to whole tiles and vectors. The spare tokens lie in the
// row's padding and may hold anything: no real token reads them, and patch_out drops them.
#pragma once

#include "networks/tfgformer.h"
#include "ops/dilated_attention.h"
#include "ops/linear.h"
#include "ops/position_conv.h"
#include "runtime/team.h"
#include "simd/bytes.h"

namespace shmfast::SHMFAST_TARGET {

// Each weight that is fetched serves this many tokens, whose 24 KB stay in L1.
constexpr int kTokenSpan = kLinearRows;

// Down the columns, so that the rows above are still in L2 however long a row is.
template <class Body>
SHMFAST_INLINE void for_each_token_span(const Team& team, Tokens tokens, const Body& body) {
  for_each_span<Order::kDownColumns>(team, tokens, {kWidestVector, kTokenSpan}, body);
}

SHMFAST_INLINE int matmul_rows(Span span) { return round_up(span.count, kRowStep); }

struct TokenScratch {
  LeftBuffer<kTokenSpan, kPatchRow> patches;
  LeftBuffer<kTokenSpan, kTokenWidth> x;
  LeftBuffer<kTokenSpan, 4 * kTokenWidth> hidden;
};
static_assert(sizeof(TokenScratch) <= kScratchFloats * sizeof(float));

// LayerNorm without its affine part, which is folded into the next matmul.
inline void normalise_tokens(const float* tokens, int count, IntoLeft out) {
  using Token = Pack<kTokenWidth / kLanes>;
  for (int first = 0; first < count; first += kLanes) {
    alignas(64) float means[kLanes], scales[kLanes];
    const auto token = [&](int i)
                           SHMFAST_LAMBDA { return Token::at(tokens + (first + i) * kTokenWidth); };
    const auto centred = [&](int i) SHMFAST_LAMBDA { return token(i) - Token::all(means[i]); };
    const Vec sums = sum_each([&](int i) SHMFAST_LAMBDA { return sum_vectors(token(i)); });
    store(means, sums * (1.0f / kTokenWidth));
    asm volatile("" : "+m"(means), "+r"(tokens));  // reading the tokens again beats spilling them
    const Vec squares =
        sum_each([&](int i) SHMFAST_LAMBDA { return sum_products(centred(i), centred(i)); });
    store(scales, inverse_sqrt(fma(squares, splat(1.0f / kTokenWidth), splat(1e-6f))));
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) {
      put<Token::kSize>(out, first + i, 0, centred(i) * Token::all(scales[i]));
    }
  }
}

// A patch is one run of samples in each of two rows, so it is read in place, a row at a time.
inline void patch_in(const Linear (&rows)[kPatchRows], Map f, Span span, TokenScratch& scratch,
                     float* tokens) {
  const int row = kPatchRows * span.row, column = kPatchSamples * span.column;
  const int count = matmul_rows(span), samples = kPatchSamples * span.count;
  const Rows among{kPatchRows * span.among.first, kPatchRows * span.among.count};
  linear<kPatchRow, kTokenWidth>(count, scratch.patches.of(f.at(row, column), count), rows[0],
                                 Into{tokens, kTokenWidth}, f.ahead(row + 1, column, samples));
  linear<kPatchRow, kTokenWidth>(count, scratch.patches.of(f.at(row + 1, column), count), rows[1],
                                 AddInto{tokens, kTokenWidth},
                                 f.below({row, column, samples, among}, kPatchRows));
}

inline void patch_out(Linear layer, const float* tokens, Span span, Map g) {
  const Into patches{g.at(kPatchRows * span.row, kPatchSamples * span.column), kPatchRow};
  const int to_second_row = g.columns * kWidth - kPatchRow;
  const Rows among{kPatchRows * span.among.first, kPatchRows * span.among.count};
  const Ahead next = g.below(
      {kPatchRows * span.row, kPatchSamples * span.column, kPatchSamples * span.count, among},
      kPatchRows);
  linear<kTokenWidth, kPatchRows * kPatchRow>(
      matmul_rows(span), tokens, layer,
      [=, count = span.count](int token, int column, Vec x) SHMFAST_LAMBDA {
        const auto place = [&]() SHMFAST_LAMBDA {
          return column + (column >= kPatchRow) * to_second_row;
        };
        // No hardware prefetcher follows these stores, and int8 leaves no time to wait for them.
        if (kBytes != Bytes::kNone)
          prefetch(next.base, next.offset + token * kPatchRow + place(), kLanes);
        if (token < count) patches(token, place(), x);
      });
}

// g = MSDF(f). `wide` has room for the tokens twice, and for their q, k and v.
inline void dilated_transformer(const Team& team, const TFGFormer& model,
                                const TransformerWeights& weights, Map f, Map g, float* wide) {
  Tokens before{wide, f.rows / kPatchRows, f.columns / kPatchSamples, model.token_pitch};
  Tokens after{before.end(), before.rows, before.columns, before.pitch};
  const QkvGrid qkv(after.end(), before.rows, before.columns, model.qkv_margin);

  for_each_token_span(team, before, [&](Span span, ThreadState& thread) {
    const OpTimer timer(thread, Op::kPatchIn);
    patch_in(weights.patch_in, f, span, *reinterpret_cast<TokenScratch*>(thread.scratch),
             before.at(span.row, span.column));
  });

  for (int n = 0; n < model.sizes.layers; ++n) {
    const TokenLayer& layer = weights.layers[n];
    for_each_token_span(team, before, [&](Span span, ThreadState& thread) {
      auto& scratch = *reinterpret_cast<TokenScratch*>(thread.scratch);
      float* tokens = after.at(span.row, span.column);
      OpTimer timer(thread, Op::kPosition);
      depthwise_conv(layer.position, before, span, tokens);
      timer.switch_to(Op::kQkv);
      normalise_tokens(tokens, span.count, scratch.x.into());
      linear<kTokenWidth, kQkv>(matmul_rows(span), scratch.x.data, layer.qkv, qkv.into(span),
                                before.below(span, 2));
      qkv.clear_margins(span);
    });

    for_each_token_span(team, after, [&](Span span, ThreadState& thread) {
      auto& scratch = *reinterpret_cast<TokenScratch*>(thread.scratch);
      float* tokens = after.at(span.row, span.column);
      const int rows = matmul_rows(span);
      const AddInto residual{tokens, kTokenWidth};
      OpTimer timer(thread, Op::kAttention);
      dilated_attention(qkv, model.sizes.dilations, span, scratch.x.into());
      timer.switch_to(Op::kProjection);
      linear<kTokenWidth, kTokenWidth>(rows, scratch.x.data, layer.projection, residual,
                                       after.below(span, 1));
      timer.switch_to(Op::kMlp);
      normalise_tokens(tokens, span.count, scratch.x.into());
      linear<kTokenWidth, 4 * kTokenWidth, GeluAfter>(rows, scratch.x.data, layer.mlp_in,
                                                      scratch.hidden.into());
      linear<4 * kTokenWidth, kTokenWidth, Identity, GeluBefore>(rows, scratch.hidden.data,
                                                                 layer.mlp_out, residual);
      if (n < model.sizes.layers - 1) return;
      timer.switch_to(Op::kPatchOut);
      normalise_tokens(tokens, span.count, scratch.x.into());
      patch_out(weights.patch_out, scratch.x.data, span, g);
    });

    float* const spare = before.data;
    before.data = after.data;
    after.data = spare;
  }
}

}  // namespace shmfast::SHMFAST_TARGET
