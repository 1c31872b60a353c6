#include "isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(SHMFAST_HAS_BFLOAT16)
#include <sys/auxv.h>
#endif

namespace shmfast {

#define SHMFAST_DECLARE(name) \
  namespace name {            \
  extern const Target target; \
  }
#define SHMFAST_DECLARE_ISA(name)                                              \
  SHMFAST_DECLARE(name)                                                        \
  namespace name {                                                             \
  extern const ScreeningKernels screening_kernels;                             \
  extern const CheckKernels check_kernels;                                     \
  extern const LinearKernels linear_kernels;                                   \
  extern const UncertaintyKernels uncertainty_kernels;                         \
  const RepairKernels repair{screening_kernels, check_kernels, linear_kernels, \
                             uncertainty_kernels};                             \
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
#endif

}  // namespace

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wider registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) {
      const bool paired = is_zen5();
      if (paired)
        isas.push_back({"avx512", &paired512::target, &avx512::repair, bfloat16_if_supported()});
      isas.push_back({paired ? "avx512_unpaired" : "avx512", &avx512::target, &avx512::repair,
                      bfloat16_if_supported()});
    }
    isas.push_back({"avx2", &avx2::target, &avx2::repair});
  }
  isas.push_back({"baseline", &baseline::target, &baseline::repair});
#else
  isas.push_back({"neon", &neon::target, &neon::repair, bfloat16_if_supported()});
#endif
#ifdef SHMFAST_HAS_EMULATED512
  isas.push_back(
      {"emulated512", &emulated512::target, &emulated512::repair, &emulated_bfloat16::target});
  isas.push_back({"emulated_paired512", &emulated_paired512::target, &emulated512::repair});
#endif
  return isas;
}

Isa chosen_isa(Precision precision) {
  if (precision == Precision::kBfloat16) {
    const Isa isa = chosen_isa();
    if (isa.bfloat16) return {isa.name, isa.bfloat16, isa.repair, isa.bfloat16};
    throw std::invalid_argument(std::string("this CPU has no bfloat16 with ") + isa.name);
  }
  const std::vector<Isa> isas = supported_isas();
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
