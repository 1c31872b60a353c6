#include "bindings/arrays.h"

namespace shmfast {

void bind_check(py::module_&) {}

}  // namespace shmfast
