#include "isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace shmfast {

#define SHMFAST_DECLARE(name) \
  namespace name {            \
  extern const Target target; \
  }
SHMFAST_DECLARE(avx512)
SHMFAST_DECLARE(avx2)
SHMFAST_DECLARE(baseline)
SHMFAST_DECLARE(neon)
SHMFAST_DECLARE(emulated512)

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also ask whether the operating system saves the wider registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) {
      isas.push_back({"avx512", &avx512::target});
    }
    isas.push_back({"avx2", &avx2::target});
  }
  isas.push_back({"baseline", &baseline::target});
#else
  isas.push_back({"neon", &neon::target});
#endif
#ifdef SHMFAST_HAS_EMULATED512
  isas.push_back({"emulated512", &emulated512::target});
#endif
  return isas;
}

Isa chosen_isa() {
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
