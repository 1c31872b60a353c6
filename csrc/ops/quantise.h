// Rounds activations to bytes on their way into a matmul, while they are still in the cache.
//
// Each run of a token's inputs is scaled by its own values alone, so a result never depends on its
// neighbours in a tile. networks/layers.h has the layout.
#pragma once

#include "ops/activations.h"
#include "simd/bytes.h"

namespace shmfast::SHMFAST_TARGET {

// A run's values are gathered into the lanes of a vector, or into kParts vectors, by their place in
// the run. Those give its size: what one step of its bytes is worth.
constexpr int kParts = 8;
// It covers values whose squares underflow, and gives a run of zeros a size.
constexpr float kLeastSize = 1e-20f;

#ifdef SHMFAST_SHORT_SUMS
// Sums of squares bound both a half's norm and, closely enough, the largest value.
SHMFAST_INLINE Vec gathered(Vec x) { return x * x; }
SHMFAST_INLINE Vec gathered(Vec x, Vec before) { return fma(x, x, before); }

SHMFAST_INLINE Vec size_of(Vec largest_part, Vec larger_half) {
  Vec size = larger_magnitude(largest_part * (1.0f / (kLargestByte * kLargestByte)),
                              larger_half * (1.0f / (kActivationNorm * kActivationNorm)));
  for (int i = 0; i < kLanes; ++i) size[i] = __builtin_sqrtf(size[i]);
  return size + kLeastSize;
}
SHMFAST_INLINE Vec size_of_each(const Vec* runs) {
  return size_of(largest_of_each(runs),
                 larger_half_of_each(runs, [](Vec a, Vec b) SHMFAST_LAMBDA { return a + b; }));
}
SHMFAST_INLINE Vec size_of_parts(const Vec* parts, Vec largest) {
  const auto half = [&](int i) SHMFAST_LAMBDA {
    return parts[i] + parts[i + 1] + (parts[i + 4] + parts[i + 5]);
  };
  return size_of(largest, larger_magnitude(half(0), half(2)));
}
#else
SHMFAST_INLINE Vec gathered(Vec x) { return abs(Pack<1>{x}).v[0]; }
SHMFAST_INLINE Vec gathered(Vec x, Vec before) { return larger_magnitude(gathered(x), before); }

SHMFAST_INLINE Vec size_of(Vec largest) { return largest * (1.0f / kLargestByte) + kLeastSize; }
SHMFAST_INLINE Vec size_of_each(const Vec* runs) { return size_of(largest_of_each(runs)); }
SHMFAST_INLINE Vec size_of_parts(const Vec*, Vec largest) { return size_of(largest); }
#endif

template <class Activation>
constexpr bool kIsIdentity = false;
template <>
inline constexpr bool kIsIdentity<Identity> = true;

// Activation(x) for a multiple of four vectors. It is in `room`, unless it is x itself.
template <class Activation>
SHMFAST_INLINE const float* activated(const float* x, int floats, float* room) {
  if constexpr (kIsIdentity<Activation>) return x;
#pragma GCC unroll 1
  for (int i = 0; i < floats; i += 4 * kLanes)
    store(room + i, Activation::apply(Pack<4>::at(x + i)));
  return room;
}

// `count` runs that follow each other, each padded with zeros to whole vectors. It writes up
// to kLanes words beyond the last. `unit` is that of the weights.
template <int Run, class Activation = Identity>
__attribute__((noinline)) void quantise_runs(const float* in, int count, float unit, float* out) {
  constexpr int kVectors = divide_up(Run, kLanes), kPitch = kVectors * kLanes;
  // Enough runs at a time to hide the latency of their square roots and divisions.
  constexpr int kTogether = Run > 64 ? 32 : 64;
  for (; count > 0; count -= kTogether, in += kTogether * kPitch) {
    const int runs = smaller(count, kTogether);
    alignas(64) float room[kTogether * kPitch];
    const float* x = activated<Activation>(in, runs * kPitch, room);
    Vec parts[kTogether + kLanes];
#pragma GCC unroll 2
    for (int i = 0; i < runs; ++i) {
      const auto run = Pack<kVectors>::at(x + i * kPitch);
      parts[i] = gathered(run.v[0]);
      SHMFAST_UNROLL
      for (int v = 1; v < kVectors; ++v) parts[i] = gathered(run.v[v], parts[i]);
    }
    store(reinterpret_cast<float*>(parts + runs), Pack<kLanes>{});

    alignas(64) float sizes[kTogether], scales[kTogether];
#pragma GCC unroll 1
    for (int i = 0; i < runs; i += kLanes) {
      const Vec size = size_of_each(parts + i);
      store(sizes + i, size * unit);
      store(scales + i, 1 / size);
    }

#pragma GCC unroll 1
    for (int i = 0; i < runs; ++i, x += kPitch, out += activation_words(Run)) {
      std::memcpy(out, sizes + i, sizeof(float));
      store_bytes(out + 1, Pack<kVectors>::at(x), splat(scales[i]));
    }
  }
}

// `in` is (runs * Run, Tokens), and each of its columns becomes a column of words.
template <int Run, int Tokens, class Activation = Identity>
__attribute__((noinline)) void quantise_columns(const float* in, int runs, float unit, float* out) {
  using Row = Pack<Tokens / kLanes>;
#pragma GCC unroll 1
  for (; runs > 0; --runs, in += Run * Tokens, out += activation_words(Run) * Tokens) {
    alignas(64) float room[Run * Tokens];
    const float* x = activated<Activation>(in, Run * Tokens, room);
    const Row size = Row::of([&](int v) SHMFAST_LAMBDA {
      Pack<kParts> parts{};
#pragma GCC unroll 1
      for (int k = 0; k < Run; k += kParts) {
        parts = parts.of([&](int i) SHMFAST_LAMBDA {
          return gathered(load(x + (k + i) * Tokens + v * kLanes), parts.v[i]);
        });
      }
      Vec largest = parts.v[0];
      for (int i = 1; i < kParts; ++i) largest = larger_magnitude(largest, parts.v[i]);
      return size_of_parts(parts.v, largest);
    });
    store(out, size * Row::all(unit));

    const Row scale = Row::all(1) / size;
#pragma GCC unroll 1
    for (int word = 0; word < Run / 4; ++word) {
      store(out + (1 + word) * Tokens, Row::of([&](int v) SHMFAST_LAMBDA {
              return bytes_across(Pack<4>::at(x + 4 * word * Tokens + v * kLanes, Tokens),
                                  scale.v[v]);
            }));
    }
  }
}

}  // namespace shmfast::SHMFAST_TARGET
