// Chooses the instruction set at run time.
#pragma once

#include <vector>

#include "networks/target.h"

namespace shmfast {

struct Isa {
  const char* name;
  const Target* target;
};

// The sets that this build has and this CPU can run, fastest first.
std::vector<Isa> supported_isas();

// The set that SHMFAST_ISA names, or else the fastest. Throws if the CPU lacks the named one.
Isa chosen_isa();

}  // namespace shmfast
