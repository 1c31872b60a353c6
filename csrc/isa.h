// Chooses the instruction set at run time.
#pragma once

#include <vector>

#include "networks/target.h"

namespace shmfast {

enum class Precision { kFloat32, kBfloat16 };

struct ScreeningKernels;
struct CheckKernels;
struct LinearKernels;
struct UncertaintyKernels;

// The inner loops of repair. Each comes from the kernels.cpp of its folder.
struct RepairKernels {
  const ScreeningKernels& screening;
  const CheckKernels& check;
  const LinearKernels& linear;
  const UncertaintyKernels& uncertainty;
};

struct Isa {
  const char* name;
  const Target* target;
  const RepairKernels* repair;
  const Target* bfloat16 = nullptr;  // where the CPU has its dot products
};

// The sets that this build has and this CPU can run, fastest first.
std::vector<Isa> supported_isas();

// The set that SHMFAST_ISA names, or else the fastest. Its `target` has the given precision.
// Throws if the CPU lacks either.
Isa chosen_isa(Precision precision = Precision::kFloat32);

}  // namespace shmfast
