// Attention in int8, for one head and one tile of queries, a chunk of keys at a time.
//
// Keys and values are bytes from 0 to 127, which every set's products take with no offset. What is
// rounded to that range is the running sum of a chunk's shares, so that many small shares keep
// their weight. Those sums multiply the steps between neighbouring values (summation by parts). The
// result is at most 127 x 127, so it is exact even in sums of 16 bits that wrap on their way.
#pragma once

#include "ops/byte_tile.h"
#include "ops/flash_attention.h"

namespace shmfast::SHMFAST_TARGET {

// Rounds x * scale + offset, from 0 to 255, and makes each lane's four into a word.
SHMFAST_INLINE Bits word_of(const Pack<4>& x, const Pack<4>& scale, float offset = 0) {
  // Adding 2^23 leaves the number in the low bits. The last byte makes up for the first's exponent.
  const float rounder = 0x1p23f + offset;
  const auto whole = fma(
      x, scale, {splat(rounder), splat(rounder), splat(rounder), splat(rounder + (256 - 0x4b))});
  const auto byte = [&](int i) SHMFAST_LAMBDA { return (Bits)whole.v[i] << 8 * i; };
  return byte(0) + byte(1) + (byte(2) + byte(3));
}
SHMFAST_INLINE Pack<4> four_of(Vec x) { return {x, x, x, x}; }

// A head's keys or values, as (16, tokens). A feature is its lowest + its byte * its size.
struct ByteHead {
  float* data;
  int pitch;
  float lowest[kHatHeadWidth], size[kHatHeadWidth];

  // In place. Each word holds four features of a key, and lies in the first one's row.
  void round_keys(float* keys, const Sequence& sequence) {
    const int tokens = measure({keys, sequence.pitch}, keys, sequence);
    for (int f = 0; f < kHatHeadWidth; f += 4) {
      const auto low = Pack<4>::of([&](int i) { return splat(lowest[f + i]); });
      const auto scale = Pack<4>::of([&](int i) { return splat(1 / size[f + i]); });
      for (float *at = data + f * pitch, *end = at + tokens; at < end; at += kLanes) {
        store(at, (Vec)word_of(Pack<4>::at(at, pitch) - low, scale));
      }
    }
  }

  // `room` may be the values' own. Each word holds one feature's steps down from four values to the
  // next, or to zero at the end of a chunk.
  void round_values(From values, float* room, const Sequence& sequence) {
    const int tokens = measure(values, room, sequence), end = round_up(sequence.count, 4);
    alignas(64) uint32_t whole[kMaxTokenPitch + 1];  // the bytes are their lowest
    whole[tokens] = 0;
    for (int f = 0; f < kHatHeadWidth; ++f) {
      const Vec low = splat(lowest[f]), scale = splat(1 / size[f]);
      for (int t = 0; t < tokens; t += kLanes) {
        const Vec rounded = fma(values(f, t) - low, scale, splat(kRounder));
        std::memcpy(whole + t, &rounded, sizeof rounded);
      }
      auto* const steps = reinterpret_cast<uint8_t*>(data + f * pitch);
      for (int t = 0; t < tokens; ++t) steps[t] = whole[t] - whole[t + 1];
      for (int t = kKeyChunk - 1; t < end; t += kKeyChunk) steps[t] = whole[t];
      steps[end - 1] = whole[end - 1];
    }
  }

 private:
  // Gives the count of tokens, in whole tiles.
  __attribute__((noinline)) int measure(From features, float* room, const Sequence& sequence) {
    data = room, pitch = sequence.pitch;
    const int tokens = round_up(sequence.count, kTokenTile);
    for (int f = 0; f < kHatHeadWidth; ++f) {
      const float* row = features.data + f * features.pitch;
      TileRow low = TileRow::at(row), high = low;
      for (int t = kTokenTile; t < tokens; t += kTokenTile) {
        low = min(low, TileRow::at(row + t)), high = max(high, TileRow::at(row + t));
      }
      lowest[f] = -max_lane(TileRow{} - low);
      size[f] = (max_lane(high) - lowest[f]) / kLargestByte + 1e-20f;
    }
    return tokens;
  }
};

// The logits of a tile's queries, less a constant for each that centres them.
class ByteLogits {
 public:
  // `queries` is (16, tile).
  ByteLogits(const float* queries, const ByteHead& keys) : keys_(keys.data), pitch_(keys.pitch) {
    // Within this sum of magnitudes, the 16-bit sum of each half of the words stays in range.
    constexpr float kLargestHalf = 2 * kLargestByte;
#pragma GCC unroll 1
    for (int v = 0; v < kTileVectors; ++v) {
      const auto q = Pack<kHatHeadWidth>::of([&](int f) SHMFAST_LAMBDA {
        return From{queries, kTokenTile}(f, v * kLanes) * keys.size[f];
      });
      const auto sizes = abs(q);
      Vec halves[2] = {}, largest{};
      for (int f = 0; f < kHatHeadWidth; ++f) {
        halves[f / 2 % 2] += sizes.v[f], largest = max(largest, sizes.v[f]);
      }
      size_.v[v] = max(largest, max(halves[0], halves[1]) * (kLargestByte / kLargestHalf)) *
                       (1.0f / kLargestByte) +
                   1e-20f;
      const Vec scale = 1 / size_.v[v];
      for (int w = 0; w < kWords; ++w) {
        const auto four = Pack<4>::of([&](int i) SHMFAST_LAMBDA { return q.v[4 * w + i]; });
        words_[w].v[v] = (Vec)(word_of(four, four_of(scale), kByteOffset) ^ 0x80808080u);
      }
      centre_.v[v] = sum_vectors(q) * (-0.5f * kLargestByte);
      // Rounding moves each of the 16 by up to half a step, and a key is at most 127.
      bounds_.v[v] = (halves[0] + halves[1] + size_.v[v] * kHatHeadWidth) * (0.5f * kLargestByte);
    }
  }

  float bound() const { return max_lane(bounds_); }

  SHMFAST_INLINE TileRow operator()(int key, const TileRow& plus) const {
    TileRow sums{};
    SHMFAST_UNROLL
    for (int w = 0; w < kWords; ++w) {
      const auto word = spread_word(keys_ + 4 * w * pitch_ + key);
      sums = TileRow::of(
          [&](int v) SHMFAST_LAMBDA { return dot_bytes<false>(word, words_[w].v[v], sums.v[v]); });
    }
    const Vec one = kBytes == Bytes::kShortSums ? (Vec)(Bits{} + 0x10001) : splat(1);
    return fma(TileRow::of([&](int v) SHMFAST_LAMBDA { return scaled_sums(sums.v[v], one); }),
               size_, centre_ + plus);
  }

 private:
  static constexpr int kWords = kHatHeadWidth / 4;
  const float* keys_;
  ptrdiff_t pitch_;
  TileRow words_[kWords], size_, centre_, bounds_;
};

// A float from 512 to 768 has a whole number of 8 bits and a fraction in its mantissa. Moved up to
// the exponent, they give a power of two, drawn straight between whole powers. That is within 3%
// of a constant multiple of the curve, which the softmax takes out.
constexpr float kExponentBase = 512 + 127;
SHMFAST_INLINE TileRow rough_exp2(const TileRow& plus_base) {
  return TileRow::of([&](int v) SHMFAST_LAMBDA { return (Vec)((Bits)plus_base.v[v] << 9); });
}

// out += values · shares, from the shares' running sums as (count, tile), which it overwrites.
__attribute__((noinline)) inline void add_byte_values(int count, float* sums, Left values,
                                                      float* out, Ahead ahead) {
  const TileRow total = TileRow::at(sums + (count - 1) * kTokenTile);
  for (int key = count; key % 4; ++key) store(sums + key * kTokenTile, total);
  const TileRow scale = TileRow::all(kLargestByte) / total;
  const int steps = divide_up(count, 4);
#pragma GCC unroll 1
  for (int k = 0; k < steps; ++k) {
    store(sums + k * kTokenTile, TileRow::of([&](int v) SHMFAST_LAMBDA {
            const float* four = sums + 4 * k * kTokenTile + v * kLanes;
            return (Vec)word_of(Pack<4>::at(four, kTokenTile), four_of(scale.v[v]));
          }));
  }

  if (ahead.floats == 0) ahead = {sums};  // fetching what is here costs less than a branch
  constexpr int kRows = kTileVectors == 3 ? 2 : kAccumulators >= 8 * kTileVectors ? 8 : 4;
  constexpr int kFetched = round_up(4 * kTokenTile * kRows / kHatHeadWidth, kLineFloats);
#pragma GCC unroll 1
  for (int first = 0; first < kHatHeadWidth; first += kRows) {
    Tile<ByteRuns<1, true>, kRows, kTileVectors> tile{
        {}, values.from_row(first), row_major(sums, kTokenTile)};
#pragma GCC unroll 2
    for (int k = 0; k < steps; ++k, tile.advance()) {
      ahead.fetch(kFetched);
      tile.step_all_rows(0);
    }
    SHMFAST_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* const row = out + (first + r) * kTokenTile;
      store(row, fma(TileRow::of([&](int v) SHMFAST_LAMBDA {
                       Bits sum = (Bits)tile.sums[r].v[v];
                       if (kBytes == Bytes::kShortSums) sum = (sum + (sum << 16)) >> 16;
                       return __builtin_convertvector((Integers)sum, Vec);
                     }),
                     total, TileRow::at(row)));
    }
  }
}

// A part of the values that is slopes[feature] * samples[key]. It stays in float32, because one
// outlier among the samples would leave the others no bits.
struct ExactPart {
  const float *slopes, *samples;
};

// logits(key, plus) gives that key's base-2 logits + `plus`. No logit's magnitude exceeds `bound`.
// The result is (16, tile). Each chunk fetches as many floats from `ahead` as it has logits.
template <bool HasExact, class Logits>
SHMFAST_INLINE void byte_attention(int keys, const Logits& logits, float bound,
                                   const ByteHead& values, float* result, ExactPart exact = {},
                                   Ahead ahead = {}) {
  alignas(64) float sums[kKeyChunk * kTokenTile];
  std::memset(result, 0, kHatHeadWidth * kTokenTile * sizeof(float));
  // Without a safe bound, logits are shifted to keep the largest so far near zero.
  TileRow total{}, weighted{}, shift{}, largest = TileRow::all(-__FLT_MAX__);

  for (int first = 0; first < keys; first += kKeyChunk) {
    const int count = smaller(kKeyChunk, keys - first);
    TileRow with_chunk;
    const auto add_up = [&](const auto& exponent) SHMFAST_LAMBDA {
      TileRow sum{};
      with_chunk = weighted;
#pragma GCC unroll 1
      for (int key = 0; key < count; ++key) {
        const TileRow share = rough_exp2(exponent(first + key));
        if (HasExact) with_chunk = fma(share, TileRow::all(exact.samples[first + key]), with_chunk);
        sum = sum + share;
        store(sums + key * kTokenTile, sum);
      }
    };
    if (bound <= kSafeLogit) {
      add_up([&](int key) SHMFAST_LAMBDA { return logits(key, TileRow::all(kExponentBase)); });
    } else {
      // A chunk that turns out of range is done again. A huge logit's shift can take two tries.
#pragma GCC unroll 1
      for (int tries = 0; tries < 3; ++tries) {
        add_up([&](int key) SHMFAST_LAMBDA {
          const TileRow logit = logits(key, shift);
          largest = max(largest, logit);
          return max(TileRow::all(-kSafeLogit - 20), logit) + TileRow::all(kExponentBase);
        });
        if (max_lane(abs(largest)) <= kSafeLogit) break;
        const TileRow decay = exp2(min(TileRow::all(kSafeLogit), TileRow{} - largest));
        for (float* row = result; row < result + kHatHeadWidth * kTokenTile; row += kTokenTile) {
          store(row, TileRow::at(row) * decay);
        }
        total = total * decay, weighted = weighted * decay;
        shift = shift - largest, largest = TileRow{};
      }
    }
    weighted = with_chunk;
    total = total + TileRow::at(sums + (count - 1) * kTokenTile);
    add_byte_values(count, sums, {values.data + first / 4, values.pitch}, result,
                    ahead.take(count * kTokenTile));
  }

  const TileRow inverse = TileRow::all(1.0f / kLargestByte) / total, mean = weighted / total;
#pragma GCC unroll 1
  for (int f = 0; f < kHatHeadWidth; ++f, result += kTokenTile) {
    const TileRow rounded = fma(TileRow::at(result) * inverse, TileRow::all(values.size[f]),
                                TileRow::all(values.lowest[f]));
    store(result, HasExact ? fma(mean, TileRow::all(exact.slopes[f]), rounded) : rounded);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
