// The inner loops of finding dropouts and jumps, which each instruction set provides.
#pragma once

namespace shmfast {

struct ScreeningKernels {};

}  // namespace shmfast
