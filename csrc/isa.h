// Chooses the instruction set at run time.
#pragma once

#include <string>
#include <vector>

#include "networks/target.h"

namespace shmfast {

enum class Precision { kFloat32, kBfloat16, kInt8 };

struct SignalKernels;
struct ScreeningKernels;
struct CheckKernels;
struct LinearKernels;
struct UncertaintyKernels;

// The inner loops of repair. Each comes from the kernels.cpp of its folder.
struct RepairKernels {
  const SignalKernels& signal;
  const ScreeningKernels& screening;
  const CheckKernels& check;
  const LinearKernels& linear;
  const UncertaintyKernels& uncertainty;
};

struct Isa {
  const char* name;
  const Target* target;
  const RepairKernels* repair;
  // Only where the CPU has instructions that make them faster than float32.
  const Target *bfloat16 = nullptr, *int8 = nullptr;

  const Target* in(Precision precision) const;  // null if it has none
};

// The sets that this build has and this CPU can run, fastest first.
const std::vector<Isa>& supported_isas();

// "float32", "bfloat16" or "int8".
const char* name_of(Precision precision);

// A message for the user if the chosen set lacks this precision, and otherwise nothing.
std::string why_unavailable(Precision precision);

// The set that SHMFAST_ISA names, or else the fastest. Its `target` has the given precision.
// Throws std::invalid_argument if the CPU lacks either.
Isa chosen_isa(Precision precision = Precision::kFloat32);

}  // namespace shmfast
