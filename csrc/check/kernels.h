// The inner loops of the check of the channels, which each instruction set provides.
#pragma once

namespace shmfast {

struct CheckKernels {};

}  // namespace shmfast
