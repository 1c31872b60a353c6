// shmfast.extensions._native.
#include "bindings/arrays.h"
#include "runtime/cpus.h"
#include "signal/filler.h"

namespace shmfast {

void bind_engines(py::module_&);
void bind_screening(py::module_&);
void bind_diagnosis(py::module_&);
void bind_linear(py::module_&);
void bind_fitting(py::module_&);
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
      .def_readonly("longest_gap", &Filler::longest_gap)
      .def_property_readonly("usual",
                             [](const Filler& self) {
                               return std::tie(self.usual.offsets, self.usual.scales,
                                               self.usual.repeats);
                             })
      .def("fresh", [](const Filler& self) { return std::shared_ptr<Filler>(self.fresh()); })
      .def("restart", &Filler::restart)
      .def("preview",
           [](Filler& self, const py::array& data, std::vector<int> columns) {
             require(data.ndim() == 2 && data.shape(1) == self.channels);
             self.preview(signal_of(data, columns));
           })
      .def("push",
           [](Filler& self, const Array<double>& block) {
             Jobs jobs;
             RowQueue final(self.channels);
             self.push(rows_of(block, self.channels), jobs, final), self.wait(jobs, final);
             return array_of(final.rows());
           })
      .def("finish",
           [](Filler& self) {
             Jobs jobs;
             RowQueue final(self.channels);
             self.finish(jobs, final);
             return array_of(final.rows());
           })
      .def("peek", [](const Filler& self, const Array<double>& more, size_t count) {
        RowQueue filled(self.channels);
        self.peek(rows_of(more, self.channels), count, filled);
        return array_of(filled.rows());
      });

  bind_engines(module);
  bind_screening(module);
  bind_diagnosis(module);
  bind_linear(module);
  bind_fitting(module);
  bind_windows(module);
  bind_check(module);
  bind_repair(module);
  bind_uncertainty(module);
}

}  // namespace shmfast
