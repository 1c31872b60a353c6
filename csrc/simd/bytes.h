// The instructions of int8: words of four bytes, their products, and rounding to them.
//
// Like the words of simd/words.h, these travel in a float's 32 bits, and so do their sums.
#pragma once

#include "networks/layers.h"
#include "simd/pack.h"
#include "simd/words.h"

namespace shmfast::SHMFAST_TARGET {

#if !defined(SHMFAST_INT8)
constexpr Bytes kBytes = Bytes::kNone;
#elif defined(__aarch64__)
constexpr Bytes kBytes = Bytes::kSigned;
#elif defined(__AVX512VNNI__) || defined(SHMFAST_AVX_VNNI) || defined(SHMFAST_EMULATE_AVX512)
constexpr Bytes kBytes = Bytes::kOffset;
#else
#define SHMFAST_SHORT_SUMS
constexpr Bytes kBytes = Bytes::kShortSums;
#endif

#ifdef SHMFAST_INT8
typedef int32_t Integers __attribute__((vector_size(sizeof(Vec))));

// dot_bytes is sum + the products of each lane's bytes with those of one word, which spread_word
// has loaded. One side has activations, and the other weights.
//
// These are in assembly because with intrinsics GCC copies each sum, or adds the products up as a
// tree, and then runs out of registers.
#if defined(__aarch64__)
SHMFAST_INLINE float spread_word(const float* word) { return *word; }

template <bool WordHasWeights>
SHMFAST_INLINE Vec dot_bytes(float word, Vec lanes, Vec sum) {
  asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(lanes), "w"(word));
  return sum;
}
#else
SHMFAST_INLINE Vec spread_word(const float* word) { return repeat<uint32_t>(word); }

template <bool WordHasWeights>
SHMFAST_INLINE Vec dot_bytes(Vec word, Vec lanes, Vec sum) {
  const Vec x = WordHasWeights ? lanes : word, w = WordHasWeights ? word : lanes;
#if defined(SHMFAST_SHORT_SUMS)
  asm("vpaddw %1, %0, %0" : "+x"(sum) : "x"(_mm256_maddubs_epi16((__m256i)x, (__m256i)w)));
#elif defined(SHMFAST_AVX_VNNI)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#elif defined(SHMFAST_EMULATE_AVX512)
  for (int shift = 0; shift < 32; shift += 8) {
    const auto byte = (Integers)((Bits)x << shift >> 24);
    sum = (Vec)((Integers)sum + byte * ((Integers)((Bits)w << shift) >> 24));
  }
#else
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#endif
  return sum;
}
#endif

// Sums of dot_bytes as floats, times the word that holds their weights' scale.
SHMFAST_INLINE Vec scaled_sums(Vec sums, Vec scales) {
#if defined(SHMFAST_SHORT_SUMS)
  return _mm256_cvtepi32_ps(_mm256_madd_epi16((__m256i)sums, (__m256i)scales));
#else
  return __builtin_convertvector((Integers)sums, Vec) * scales;
#endif
}

// Compares magnitudes by their bits, so that a NaN is the largest and is not lost.
constexpr auto larger_magnitude = [](Vec a, Vec b) SHMFAST_LAMBDA {
  return (Vec)((Bits)a > (Bits)b ? (Bits)a : (Bits)b);
};

#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(SHMFAST_EMULATE_AVX512)
// Lane i comes from x[i], whose lanes are to be bytes of words. `within` joins those in the same
// half of a word, and then the larger half is taken.
template <class Within>
SHMFAST_INLINE Vec larger_half_of_each(const Vec* x, const Within& within) {
  const auto neighbours = [](const auto& join, Vec a, Vec b) SHMFAST_LAMBDA {
    return join(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
  };
  const auto halves = [&](int i) SHMFAST_LAMBDA {
    const Vec a = neighbours(within, x[i], x[i + 1]), b = neighbours(within, x[i + 4], x[i + 5]);
    return within(_mm256_blend_ps(a, b, 0xf0), _mm256_permute2f128_ps(a, b, 0x21));
  };
  return neighbours(larger_magnitude, halves(0), halves(2));
}

// Lane i is the largest magnitude among the lanes of x[i].
SHMFAST_INLINE Vec largest_of_each(const Vec* x) {
  return larger_half_of_each(x, larger_magnitude);
}
#else
template <int Count = kLanes>
SHMFAST_INLINE Vec largest_of_each(const Vec* x) {
  if constexpr (Count == 1) {
    return *x;
  } else {
    const Vec a = largest_of_each<Count / 2>(x), b = largest_of_each<Count / 2>(x + Count / 2);
#if defined(__aarch64__)
    return (Vec)vpmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
#else
    const auto alternate = [&](uint32_t first) SHMFAST_LAMBDA {
      const Bits at = Bits{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30} + first;
#if defined(__AVX512F__)
      return _mm512_permutex2var_ps(a, (__m512i)at, b);
#else
      Vec taken{};
      for (int i = 0; i < kLanes; ++i) taken[i] = (at[i] < kLanes ? a : b)[at[i] % kLanes];
      return taken;
#endif
    };
    return larger_magnitude(alternate(0), alternate(1));
#endif
  }
}
#endif

// Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
constexpr float kRounder = 12582912.0f;
constexpr uint32_t kRounderBits = 0x4b400000;

// Rounds x * scale to bytes, in the order of the lanes. Up to kLanes words after them are lost.
template <int N>
SHMFAST_INLINE void store_bytes(float* to, const Pack<N>& x, Vec scale) {
#if defined(__AVX512F__) || defined(SHMFAST_EMULATE_AVX512)
  typedef uint8_t Narrow __attribute__((vector_size(kLanes)));
  SHMFAST_UNROLL
  for (int i = 0; i < N; ++i) {
    const Bits whole = (Bits)fma(x.v[i], scale, splat(kRounder + kByteOffset));
    const Narrow bytes = __builtin_convertvector(whole, Narrow);
    std::memcpy(to + i * kLanes / 4, &bytes, sizeof bytes);
  }
#else
  SHMFAST_UNROLL
  for (int i = 0; i < N; i += 4, to += kLanes) {
    const auto plus = [&](int v, float offset) SHMFAST_LAMBDA {
      return fma(x.v[smaller(i + v, N - 1)], scale, splat(offset));
    };
#if defined(__aarch64__)
    const auto shorts = [&](int v) SHMFAST_LAMBDA {
      return (uint8x16_t)vuzp1q_u16((uint16x8_t)plus(v, kRounder),
                                    (uint16x8_t)plus(v + 1, kRounder));
    };
    store(to, (Vec)vuzp1q_u8(shorts(0), shorts(2)));
#else
    const auto shorts = [&](int v) SHMFAST_LAMBDA {
      return _mm256_packs_epi32(_mm256_cvtps_epi32(plus(v, kByteOffset)),
                                _mm256_cvtps_epi32(plus(v + 1, kByteOffset)));
    };
    const __m256i in_halves = _mm256_packus_epi16(shorts(0), shorts(2));
    store(to, (Vec)_mm256_permutevar8x32_epi32(in_halves, (__m256i)Bits{0, 4, 1, 5, 2, 6, 3, 7}));
#endif
  }
#endif
}

// Half a vector, and then zeros.
SHMFAST_INLINE Vec load_half(const float* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(0xff, from);
#else
  Vec half{};
  std::memcpy(&half, from, sizeof half / 2);
  return half;
#endif
}

// Rounds x * scale to bytes, and makes each lane's four into a word.
SHMFAST_INLINE Vec bytes_across(const Pack<4>& x, Vec scale) {
  const auto byte = [&](int i) SHMFAST_LAMBDA {
    return (Bits)fma(x.v[i], scale, splat(kRounder + kByteOffset)) << 8 * i;
  };
  const Bits word = byte(0) + byte(1) + (byte(2) + byte(3)) - kRounderBits * 0x01010101u;
  return (Vec)(kBytes == Bytes::kSigned ? word ^ kByteOffset * 0x01010101u : word);
}
#endif

}  // namespace shmfast::SHMFAST_TARGET
