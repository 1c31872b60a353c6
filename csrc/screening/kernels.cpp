// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "screening/kernels.h"

namespace shmfast::SHMFAST_TARGET {

extern const ScreeningKernels screening_kernels{};

}  // namespace shmfast::SHMFAST_TARGET
