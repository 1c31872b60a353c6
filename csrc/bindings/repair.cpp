#include "bindings/arrays.h"

namespace shmfast {

void bind_repair(py::module_&) {}

}  // namespace shmfast
