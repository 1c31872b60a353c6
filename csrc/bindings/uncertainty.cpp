#include "bindings/arrays.h"

namespace shmfast {

void bind_uncertainty(py::module_&) {}

}  // namespace shmfast
