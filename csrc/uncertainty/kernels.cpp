// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "uncertainty/kernels.h"

namespace shmfast::SHMFAST_TARGET {

extern const UncertaintyKernels uncertainty_kernels{};

}  // namespace shmfast::SHMFAST_TARGET
