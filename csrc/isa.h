// Chooses the instruction set at run time.
#pragma once

#include <vector>

#include "linear/kernels.h"
#include "networks/target.h"

namespace shmfast {

enum class Precision { kFloat32, kBfloat16 };

struct Isa {
  const char* name;
  const Target* target;
  const LinearKernels* linear;
  const Target* bfloat16 = nullptr;  // where the CPU has its dot products
};

// The sets that this build has and this CPU can run, fastest first.
std::vector<Isa> supported_isas();

// The set that SHMFAST_ISA names, or else the fastest. Its `target` has the given precision.
// Throws if the CPU lacks either.
Isa chosen_isa(Precision precision = Precision::kFloat32);

}  // namespace shmfast
