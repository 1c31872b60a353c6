#include <optional>

#include "bindings/arrays.h"
#include "linear/model.h"

namespace shmfast {
namespace {

std::shared_ptr<LinearSolver> linear_solver(const Array<double>& stencil, const Array<double>& head,
                                            const Array<double>& tail) {
  require(stencil.ndim() == 2 && head.ndim() == 2 && stencil.size() && head.size());
  const py::ssize_t channels = stencil.shape(0), state = head.shape(0);
  require(state % channels == 0 && stencil.shape(1) == 2 * state + channels &&
          head.shape(1) == state && shape_of(tail) == shape_of(head));
  return std::make_shared<LinearSolver>(
      InverseCovariance(channels, state / channels, stencil.data(), head.data(), tail.data()));
}

// Calls run(rows, result) without the GIL, for a result of `count` rows or else the window's shape.
template <class Run>
Array<double> solved(const LinearSolver& solver, const py::array& window, const Run& run,
                     std::optional<size_t> count = {}) {
  require(window.ndim() == 2 && window.shape(1) == solver.channels());
  const size_t rows = window.shape(0);
  Array<double> result({count.value_or(rows), size_t(solver.channels())});
  double* out = result.mutable_data();
  const py::gil_scoped_release released;
  run(rows, out);
  return result;
}

// These two work on a copy of `recent`, which Python's threads may share.
Array<double> fill(const LinearSolver& solver, const Array<double>& window, Factors recent,
                   const std::optional<Array<double>>& noise) {
  return solved(solver, window, [&](size_t rows, double* out) {
    solver.fill(window.data(), rows, noise ? noise->data() : nullptr, noise ? noise->size() : 0,
                recent, out);
  });
}

Array<double> variances(const LinearSolver& solver, const Array<bool>& lost, Factors recent) {
  return solved(solver, lost, [&](size_t rows, double* out) {
    solver.variances(reinterpret_cast<const uint8_t*>(lost.data()), rows, recent, out);
  });
}

Array<double> times(const LinearSolver& solver, const Array<double>& x, const Array<int>& rows) {
  const std::vector<int> chosen(rows.data(), rows.data() + rows.size());
  const auto run = [&](size_t count, double* out) { solver.times(x.data(), count, chosen, out); };
  return solved(solver, x, run, chosen.size());
}

using Numbers = std::vector<double>;

std::shared_ptr<LinearLevel> linear_level(Numbers offsets, Numbers scales, Numbers repeats,
                                          int spacing, int longest_gap, int factor,
                                          std::shared_ptr<LinearSolver> solver) {
  return std::make_shared<LinearLevel>(ChannelStatistics{offsets, scales, repeats}, spacing,
                                       longest_gap, factor, std::move(solver));
}

}  // namespace

void bind_linear(py::module_& module) {
  py::class_<Factors>(module, "Factors").def(py::init());
  py::class_<LinearSolver, std::shared_ptr<LinearSolver>>(module, "LinearSolver")
      .def(py::init(&linear_solver))
      .def("fill", fill)
      .def("variances", variances)
      .def("times", times);
  py::class_<LinearLevel, std::shared_ptr<LinearLevel>>(module, "LinearLevel")
      .def(py::init(&linear_level));
}

}  // namespace shmfast
