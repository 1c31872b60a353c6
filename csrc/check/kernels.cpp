// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "check/kernels.h"

namespace shmfast::SHMFAST_TARGET {

extern const CheckKernels check_kernels{};

}  // namespace shmfast::SHMFAST_TARGET
