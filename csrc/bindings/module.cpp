// shmfast.extensions._native.
#include "bindings/arrays.h"
#include "runtime/cpus.h"
#include "signal/filler.h"

namespace shmfast {

void bind_engines(py::module_&);
void bind_screening(py::module_&);
void bind_linear(py::module_&);
void bind_windows(py::module_&);
void bind_check(py::module_&);
void bind_repair(py::module_&);
void bind_uncertainty(py::module_&);

PYBIND11_MODULE(_native, module) {
  py::class_<Runtime>(module, "Runtime").def(py::init<int, size_t>());
  module.def("available_cpus", available_cpus);
  module.def("cpu_quota", cpu_quota);
  py::class_<Filler, std::shared_ptr<Filler>>(module, "Filler")
      .def_readonly("channels", &Filler::channels)
      .def_readonly("delay", &Filler::delay)
      .def_readonly("longest_gap", &Filler::longest_gap);

  bind_engines(module);
  bind_screening(module);
  bind_linear(module);
  bind_windows(module);
  bind_check(module);
  bind_repair(module);
  bind_uncertainty(module);
}

}  // namespace shmfast
