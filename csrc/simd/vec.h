// The one header that knows about instruction sets.
//
// Everything in ops/ and each *_forward.cpp is compiled once per set, inside the namespace that
// SHMFAST_TARGET names. That code uses nothing from the standard library but memcpy and
// memset: the linker keeps one copy of an inline function, and it could be the AVX-512 copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "shmfast supports x86-64 and Arm64"
#endif

#ifdef SHMFAST_SANITIZED  // instrumenting unrolled tiles takes minutes
#define SHMFAST_INLINE inline
#define SHMFAST_LAMBDA
#define SHMFAST_UNROLL
#else
#define SHMFAST_INLINE inline __attribute__((always_inline))
#define SHMFAST_LAMBDA __attribute__((always_inline))
#define SHMFAST_UNROLL _Pragma("GCC unroll 32")
#endif

namespace shmfast::SHMFAST_TARGET {

// A matmul tile keeps kAccumulators vectors in registers: enough to cover the latency of every
// FMA pipe, while leaving registers for the operands. kPanelVectors of them lie side by side.
#if defined(__AVX512F__) || defined(SHMFAST_EMULATE_AVX512)
constexpr int kLanes = 16, kAccumulators = 24, kPanelVectors = 2;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kAccumulators = 12, kPanelVectors = 2;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kAccumulators = 16, kPanelVectors = 4;
#else
constexpr int kLanes = 4, kAccumulators = 12, kPanelVectors = 2;
#endif

template <int N>
struct Lanes {
  typedef float Floats __attribute__((vector_size(4 * N)));
  typedef float Unaligned __attribute__((vector_size(4 * N), aligned(4)));
  typedef uint32_t Bits __attribute__((vector_size(4 * N)));
};
using Vec = Lanes<kLanes>::Floats;
using Bits = Lanes<kLanes>::Bits;

constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a > b ? a : b; }
constexpr int divide_up(int n, int step) { return (n + step - 1) / step; }
constexpr int round_up(int n, int step) { return divide_up(n, step) * step; }

// The same pointer, of which the compiler knows nothing. It then reaches the vectors nearby through
// constants, where it would keep a pointer or an offset for each on the stack.
template <class Float>
SHMFAST_INLINE Float* untracked(Float* place) {
  asm("" : "+r"(place));
  return place;
}

SHMFAST_INLINE Vec splat(float x) { return x - Vec{}; }
SHMFAST_INLINE Vec load(const float* from) {
  return *reinterpret_cast<const Lanes<kLanes>::Unaligned*>(from);
}
SHMFAST_INLINE void store(float* to, Vec x) {
  *reinterpret_cast<Lanes<kLanes>::Unaligned*>(to) = x;
}

SHMFAST_INLINE void store_halves(float* low, float* high, Vec x) {
#if defined(__AVX512F__)  // GCC would take memcpy's halves through the stack
  _mm256_storeu_ps(low, (__m256)_mm512_maskz_extractf64x4_pd(0xf, (__m512d)x, 0));
  _mm256_storeu_ps(high, (__m256)_mm512_maskz_extractf64x4_pd(0xf, (__m512d)x, 1));
#else
  std::memcpy(low, &x, sizeof x / 2);
  std::memcpy(high, reinterpret_cast<const char*>(&x) + sizeof x / 2, sizeof x / 2);
#endif
}

// fma(a, b, c) is a * b + c. max and min give NaN when their second argument is NaN.
#if defined(__AVX512F__)
SHMFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
// The unmasked forms start from an undefined register, which GCC 12 warns about.
SHMFAST_INLINE Vec max(Vec a, Vec b) { return _mm512_maskz_max_ps(0xffff, a, b); }
SHMFAST_INLINE Vec min(Vec a, Vec b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(SHMFAST_EMULATE_AVX512)
SHMFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
SHMFAST_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
SHMFAST_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
#elif defined(__AVX2__)
SHMFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
SHMFAST_INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
SHMFAST_INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
#elif defined(__aarch64__)
SHMFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
SHMFAST_INLINE Vec max(Vec a, Vec b) { return vmaxq_f32(a, b); }
SHMFAST_INLINE Vec min(Vec a, Vec b) { return vminq_f32(a, b); }
#else
SHMFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
SHMFAST_INLINE Vec max(Vec a, Vec b) { return _mm_max_ps(a, b); }
SHMFAST_INLINE Vec min(Vec a, Vec b) { return _mm_min_ps(a, b); }
#endif

// The sums of neighbouring lanes: first a's, then b's.
SHMFAST_INLINE Vec add_neighbours(Vec a, Vec b) {
#if defined(__AVX512F__)
  const Bits even{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return _mm512_permutex2var_ps(a, (__m512i)even, b) +
         _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
#elif defined(SHMFAST_EMULATE_AVX512)
  Vec sums{};
  for (int i = 0; i < kLanes; i += 2) {
    sums[i / 2] = a[i] + a[i + 1], sums[(kLanes + i) / 2] = b[i] + b[i + 1];
  }
  return sums;
#elif defined(__AVX2__)
  const Vec in_halves = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
  return (Vec)_mm256_permute4x64_pd((__m256d)in_halves, 0xd8);
#elif defined(__aarch64__)
  return vpaddq_f32(a, b);
#else
  return _mm_shuffle_ps(a, b, 0x88) + _mm_shuffle_ps(a, b, 0xdd);
#endif
}

// A step of `sum_each`: Count sums, from the partial sums of their first and of their second half.
template <int Count>
SHMFAST_INLINE Vec join_sums(Vec a, Vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(SHMFAST_EMULATE_AVX512)
  // Shuffles between the halves of a vector are slow, so they are left to the last step.
  if (Count == kLanes) return _mm256_blend_ps(a, b, 0xf0) + _mm256_permute2f128_ps(a, b, 0x21);
  return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
#else
  return add_neighbours(a, b);
#endif
}

// Lane i is the sum of the lanes of make(i): far fewer shuffles than summing each alone. If `make`
// gives a pack, so does this.
template <int First = 0, int Count = kLanes, class Make>
SHMFAST_INLINE auto sum_each(const Make& make) {
  if constexpr (Count == 1) {
    return make(First);
  } else {
    const auto low = sum_each<First, Count / 2>(make);
    return join_sums<Count>(low, sum_each<First + Count / 2, Count / 2>(make));
  }
}

// One over the square root. Infinity gives NaN, so that an overflow cannot pass for a result.
SHMFAST_INLINE Vec inverse_sqrt(Vec x) {
  Vec root;
  for (int i = 0; i < kLanes; ++i) root[i] = __builtin_sqrtf(x[i]);
  return root / x;
}

template <int N = kLanes>
SHMFAST_INLINE float sum_lanes(typename Lanes<N>::Floats x) {
  if constexpr (N == 4) {
    x += typename Lanes<4>::Floats{x[2], x[3], x[2], x[3]};
    return x[0] + x[1];
  } else {
    typename Lanes<N / 2>::Floats halves[2];
    std::memcpy(halves, &x, sizeof x);
    return sum_lanes<N / 2>(halves[0] + halves[1]);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
