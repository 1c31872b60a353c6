// The words that a matmul multiplies: one float32, or two bfloat16 that follow each other along the
// sum. A word travels in a float's 32 bits, so the same kernels and layouts serve both.
#pragma once

#include "simd/vec.h"

namespace shmfast::SHMFAST_TARGET {

#ifdef SHMFAST_BFLOAT16
constexpr int kInWord = 2;

// dot(a, b, c) is c + the products of each lane's words. store_words joins neighbouring lanes, and
// pair_across each lane of a with the same lane of b. Both round to even.
#if defined(__AVX512BF16__)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}
SHMFAST_INLINE void store_words(float* to, Vec x) {
  *reinterpret_cast<Lanes<8>::Unaligned*>(to) = (Lanes<8>::Floats)_mm512_cvtneps_pbh(x);
}
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  const Bits lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (Vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16),
                                       (__m512i)_mm512_cvtne2ps_pbh(b, a));
}
#elif defined(__aarch64__)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  return vbfdotq_f32(c, vreinterpretq_bf16_f32(a), vreinterpretq_bf16_f32(b));
}
SHMFAST_INLINE void store_words(float* to, Vec x) {
  vst1_f32(to, vreinterpret_f32_bf16(vcvt_bf16_f32(x)));
}
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  return vreinterpretq_f32_bf16(
      vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(vzip1q_f32(a, b)), vzip2q_f32(a, b)));
}
#elif defined(SHMFAST_EMULATE_AVX512)
SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) {
  c += (Vec)((Bits)a & 0xffff0000u) * (Vec)((Bits)b & 0xffff0000u);
  return c + (Vec)((Bits)a << 16) * (Vec)((Bits)b << 16);
}
SHMFAST_INLINE Bits rounded_bits(Vec x) { return ((Bits)x + 0x7fffu + ((Bits)x >> 16 & 1u)) >> 16; }
SHMFAST_INLINE void store_words(float* to, Vec x) {
  typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
  const Halves halves = __builtin_convertvector(rounded_bits(x), Halves);
  std::memcpy(to, &halves, sizeof halves);
}
SHMFAST_INLINE Vec pair_across(Vec a, Vec b) {
  return (Vec)(rounded_bits(a) | rounded_bits(b) << 16);
}
#endif

#else
constexpr int kInWord = 1;

SHMFAST_INLINE Vec dot(Vec a, Vec b, Vec c) { return fma(a, b, c); }
SHMFAST_INLINE void store_words(float* to, Vec x) { store(to, x); }
#endif

constexpr int words(int values) { return divide_up(values, kInWord); }

// Fills a vector with copies of the words at `from`. Unlike splat, it does no arithmetic, which
// could flush a word that looks like a denormal.
template <class Unit>
SHMFAST_INLINE Vec repeat(const float* from) {
  typedef Unit Units __attribute__((vector_size(sizeof(Vec))));
  Unit bits;
  std::memcpy(&bits, from, sizeof bits);
  return (Vec)(bits + Units{});
}

// One step of a matmul: sum + the word at `a` times each of b's. It takes kValues of the depth.
struct Floats {
  static constexpr int kValues = 1;
  static SHMFAST_INLINE Vec broadcast(const float* a) { return splat(*a); }
  static SHMFAST_INLINE Vec step(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }
};
// An output may have two neighbouring lanes, which take a word each.
template <int LanesOfOutput>
struct WordsFor {
  static constexpr int kValues = LanesOfOutput * kInWord;
  static SHMFAST_INLINE Vec broadcast(const float* a) {
    if constexpr (LanesOfOutput == 2) return repeat<uint64_t>(a);
    return kInWord == 1 ? splat(*a) : repeat<uint32_t>(a);
  }
  static SHMFAST_INLINE Vec step(Vec a, Vec b, Vec sum) { return dot(a, b, sum); }
};
using Words = WordsFor<1>;

}  // namespace shmfast::SHMFAST_TARGET
