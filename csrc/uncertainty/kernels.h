// The inner loops of the error estimate, which each instruction set provides.
#pragma once

namespace shmfast {

struct UncertaintyKernels {};

}  // namespace shmfast
