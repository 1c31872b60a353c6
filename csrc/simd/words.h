// The words that a matmul multiplies: one float32, or two bfloat16 that follow each other along the
// sum. A word travels in a float's 32 bits, so the same kernels and layouts serve both.
#pragma once

#include "simd/vec.h"

namespace shmfast::SHMFAST_TARGET {

#ifdef SHMFAST_BFLOAT16
constexpr int kInWord = 2;

// Not splat, whose arithmetic could flush a word that looks like a denormal.
SHMFAST_INLINE Vec splat_word(const float* word) {
  uint32_t bits;
  std::memcpy(&bits, word, sizeof bits);
  return (Vec)(bits + Bits{});
}

// dot(a, b, c) is c + the products of each lane's words. pair_along joins the neighbours among a's
// and then b's lanes, and pair_across each lane of a with the same lane of b. Both round to even.
#if defined(__AVX512BF16__)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}
SHMFAST_INLINE Vec pair_along(Vec a, Vec b) { return (Vec)_mm512_cvtne2ps_pbh(b, a); }
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  const Bits lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (Vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16),
                                       (__m512i)pair_along(a, b));
}
#elif defined(__aarch64__)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  return vbfdotq_f32(c, vreinterpretq_bf16_f32(a), vreinterpretq_bf16_f32(b));
}
SHMFAST_INLINE Vec pair_along(Vec a, Vec b) {
  return vreinterpretq_f32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(a), b));
}
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  return pair_along(vzip1q_f32(a, b), vzip2q_f32(a, b));
}
#elif defined(SHMFAST_EMULATE_AVX512)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  c += (Vec)((Bits)a & 0xffff0000u) * (Vec)((Bits)b & 0xffff0000u);
  return c + (Vec)((Bits)a << 16) * (Vec)((Bits)b << 16);
}
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  const auto rounded = [](Bits x) { return (x + 0x7fffu + (x >> 16 & 1u)) >> 16; };
  return (Vec)(rounded((Bits)a) | rounded((Bits)b) << 16);
}
SHMFAST_INLINE Vec pair_along(Vec a, Vec b) {
  Vec even{}, odd{};
  for (int i = 0; i < kLanes; ++i) {
    const Vec from = i < kLanes / 2 ? a : b;
    even[i] = from[2 * i % kLanes], odd[i] = from[2 * i % kLanes + 1];
  }
  return pair_across(even, odd);
}
#endif

#else
constexpr int kInWord = 1;
#endif

constexpr int words(int values) { return divide_up(values, kInWord); }

// One step of a matmul: sum + the word at `a` times each of b's.
struct Floats {
  static constexpr int kValues = 1;
  static SHMFAST_INLINE Vec broadcast(const float* a) { return splat(*a); }
  static SHMFAST_INLINE Vec step(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }
};
#ifdef SHMFAST_BFLOAT16
struct Words {
  static constexpr int kValues = 2;
  static SHMFAST_INLINE Vec broadcast(const float* a) { return splat_word(a); }
  static SHMFAST_INLINE Vec step(Vec a, Vec b, Vec sum) { return dot(a, b, sum); }
};
#else
using Words = Floats;
#endif

}  // namespace shmfast::SHMFAST_TARGET
