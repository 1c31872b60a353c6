#include "isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace shmfast {

#define SHMFAST_DECLARE(name) \
  namespace name {            \
  extern const Target target; \
  }
#define SHMFAST_DECLARE_ISA(name)                                                              \
  SHMFAST_DECLARE(name)                                                                        \
  namespace name {                                                                             \
  extern const SignalKernels signal_kernels;                                                   \
  extern const ScreeningKernels screening_kernels;                                             \
  extern const CheckKernels check_kernels;                                                     \
  extern const LinearKernels linear_kernels;                                                   \
  extern const UncertaintyKernels uncertainty_kernels;                                         \
  const RepairKernels repair{signal_kernels, screening_kernels, check_kernels, linear_kernels, \
                             uncertainty_kernels};                                             \
  }
#if defined(__x86_64__)
SHMFAST_DECLARE_ISA(avx512)
SHMFAST_DECLARE_ISA(avx2)
SHMFAST_DECLARE_ISA(baseline)
#else
SHMFAST_DECLARE_ISA(neon)
#endif
#ifdef SHMFAST_HAS_EMULATED512
SHMFAST_DECLARE_ISA(emulated512)
#endif
SHMFAST_DECLARE(paired512)
SHMFAST_DECLARE(emulated_paired512)
SHMFAST_DECLARE(bfloat16)
SHMFAST_DECLARE(emulated_bfloat16)
SHMFAST_DECLARE(avx2_int8)
SHMFAST_DECLARE(avxvnni_int8)
SHMFAST_DECLARE(avx512_int8)
SHMFAST_DECLARE(neon_int8)
SHMFAST_DECLARE(emulated_int8)

namespace {

const Target* bfloat16_if_supported() {
#if !defined(SHMFAST_HAS_BFLOAT16)
  return nullptr;
#elif defined(__x86_64__)
  const bool supported = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw");
  return supported ? &bfloat16::target : nullptr;
#else
  constexpr unsigned long kBf16 = 1 << 14;  // HWCAP2_BF16, which older headers lack
  return getauxval(AT_HWCAP2) & kBf16 ? &bfloat16::target : nullptr;
#endif
}

#if defined(__x86_64__)
// Zen 5's adders have pipes of their own, which paired products need. Intel's share the FMA pipes.
bool is_zen5() {
  constexpr unsigned kFamily = 0x0ff00f00, kFamily26 = 0x00b00f00;
  unsigned signature = 0, unused;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  return __builtin_cpu_is("amd") && (signature & kFamily) == kFamily26;
}

const Target* avx_vnni_if_supported() {
#ifdef SHMFAST_HAS_AVX_VNNI
  constexpr unsigned kAvxVnni = 1 << 4;  // Clang before 19 cannot ask for it by name
  unsigned features = 0, unused;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  if (features & kAvxVnni) return &avxvnni_int8::target;
#endif
  return nullptr;
}

// Without VNNI, float32 on these wider vectors is about as fast as int8 on AVX2's.
const Target* avx512_vnni_if_supported() {
  const bool supported = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw");
  return supported ? &avx512_int8::target : nullptr;
}
#else
const Target* sdot_if_supported() {
#if defined(__linux__)
  constexpr unsigned long kDotProducts = 1 << 20;  // HWCAP_ASIMDDP
  return getauxval(AT_HWCAP) & kDotProducts ? &neon_int8::target : nullptr;
#elif defined(__ARM_FEATURE_DOTPROD)  // as on every Mac
  return &neon_int8::target;
#else
  return nullptr;
#endif
}
#endif

std::vector<Isa> find_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wider registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) {
      const bool paired = is_zen5();
      const Target *bfloat16 = bfloat16_if_supported(), *int8 = avx512_vnni_if_supported();
      if (paired) isas.push_back({"avx512", &paired512::target, &avx512::repair, bfloat16, int8});
      isas.push_back({paired ? "avx512_unpaired" : "avx512", &avx512::target, &avx512::repair,
                      bfloat16, int8});
    }
    const Target* vnni = avx_vnni_if_supported();
    if (vnni) isas.push_back({"avx2", &avx2::target, &avx2::repair, nullptr, vnni});
    isas.push_back({vnni ? "avx2_without_vnni" : "avx2", &avx2::target, &avx2::repair, nullptr,
                    &avx2_int8::target});
  }
  isas.push_back({"baseline", &baseline::target, &baseline::repair});
#else
  isas.push_back(
      {"neon", &neon::target, &neon::repair, bfloat16_if_supported(), sdot_if_supported()});
#endif
#ifdef SHMFAST_HAS_EMULATED512
  isas.push_back({"emulated512", &emulated512::target, &emulated512::repair,
                  &emulated_bfloat16::target, &emulated_int8::target});
  isas.push_back({"emulated_paired512", &emulated_paired512::target, &emulated512::repair});
#endif
  return isas;
}

}  // namespace

const std::vector<Isa>& supported_isas() {
  // Asking the CPU traps in a virtual machine. This is never freed, so it outlives every thread.
  static const auto* const isas = new std::vector<Isa>(find_isas());
  return *isas;
}

const Target* Isa::in(Precision precision) const {
  const Target* const targets[] = {target, bfloat16, int8};
  return targets[static_cast<int>(precision)];
}

const char* name_of(Precision precision) {
  constexpr const char* kNames[] = {"float32", "bfloat16", "int8"};
  return kNames[static_cast<int>(precision)];
}

std::string why_unavailable(Precision precision) {
  const Isa isa = chosen_isa();
  if (isa.in(precision)) return "";
  const char* needs = precision == Precision::kInt8
                          ? "VNNI, AVX2 on a CPU without AVX-512, or Arm's dot products (SDOT)"
                          : "AVX512-BF16 or Arm's BF16";
  return std::string(name_of(precision)) + " is faster than float32 only with " + needs +
         ", and this CPU runs plain " + isa.name + "; use float32";
}

Isa chosen_isa(Precision precision) {
  if (precision != Precision::kFloat32) {
    Isa isa = chosen_isa();
    if ((isa.target = isa.in(precision))) return isa;
    throw std::invalid_argument(why_unavailable(precision));
  }
  const std::vector<Isa>& isas = supported_isas();
  const char* wanted = std::getenv("SHMFAST_ISA");
  if (!wanted || !*wanted) return isas.front();
  std::string names;
  for (const Isa& isa : isas) {
    if (std::string(wanted) == isa.name) return isa;
    names += (names.empty() ? "" : ", ") + std::string(isa.name);
  }
  throw std::invalid_argument("SHMFAST_ISA is '" + std::string(wanted) +
                              "', but this CPU can run only " + names);
}

}  // namespace shmfast
