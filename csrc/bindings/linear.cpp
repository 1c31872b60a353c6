#include <optional>

#include "bindings/arrays.h"
#include "linear/filler.h"
#include "linear/pieces.h"
#include "linear/slow_modes.h"
#include "signal/kernels.h"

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

using Levels = std::vector<std::shared_ptr<LinearLevel>>;

std::shared_ptr<Filler> filler(
    const Levels& levels, double longest_gap, const std::optional<py::array>& known,
    const Runtime& runtime,
    const std::vector<std::tuple<int, size_t, size_t, double>>& known_jumps) {
  if (!known) return linear_filler(as_const(levels), longest_gap);
  const Signal signal = signal_of(*known);
  std::vector<Jump> jumps;
  for (const auto& [channel, before, after, size] : known_jumps) {
    require(channel >= 0 && channel < signal.channels() && before < after);
    jumps.push_back({channel, before, after, size});
  }
  std::shared_ptr<Filler> made;
  run_released(runtime, signal, [&](Jobs& jobs) {
    made = linear_filler(as_const(levels), longest_gap, signal, jumps, jobs);
  });
  return made;
}

// The rest serves the fit.

Array<double> refilled(const LinearSolver& solver, const Array<double>& damaged, size_t bridged,
                       const Runtime& runtime) {
  return solved(solver, damaged, [&](size_t rows, double* out) {
    Jobs::run(runtime, [&](Jobs& jobs) {
      refill(solver, {damaged.data(), rows, solver.channels()}, bridged, jobs, out);
    });
  });
}

Array<double> means(const py::array& data, int factor, const Runtime& runtime) {
  const Signal signal = signal_of(data);
  require(factor > 0 && signal.channels() <= kMostChannels);
  Numbers found;
  run_released(runtime, signal, [&](Jobs& jobs) { found = block_means(signal, factor, jobs); });
  return array_of({found.data(), found.size() / signal.channels(), signal.channels()});
}

}  // namespace

void bind_linear(py::module_& module) {
  py::class_<Factors>(module, "Factors").def(py::init());
  py::class_<LinearSolver, std::shared_ptr<LinearSolver>>(module, "LinearSolver")
      .def(py::init(&linear_solver))
      .def("fill", fill)
      .def("variances", variances)
      .def("times", times)
      .def("refilled", refilled);
  py::class_<LinearLevel, std::shared_ptr<LinearLevel>>(module, "LinearLevel")
      .def(py::init(&linear_level));
  module.def("linear_filler", filler, "levels"_a, "longest_gap"_a, "known"_a, "runtime"_a,
             "jumps"_a = py::tuple());
  module.def("longest_blackout", [](const Levels& all) { return longest_blackout(as_const(all)); });
  module.def("balanced_means", means);
}

}  // namespace shmfast
