// shmfast.extensions._native. The Python package checks users' input; this only keeps memory safe.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <climits>
#include <optional>

#include "engine.h"
#include "finite.h"
#include "linear/solver.h"
#include "runtime/cpus.h"
#include "signal/hat_preparation.h"
#include "signal/overlap_filler.h"
#include "signal/window_scaling.h"

namespace py = pybind11;
using namespace py::literals;

namespace shmfast {
namespace {

// Strided, misaligned or differently typed arrays arrive as copies.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;
using NamedArrays = std::map<std::string, Array<float>>;

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the arrays do not have the expected shapes");
}

std::vector<py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

FoldedWeights view(const NamedArrays& arrays) {
  FoldedWeights weights;
  for (const auto& [name, array] : arrays) weights[name] = {array.data(), size_t(array.size())};
  return weights;
}

// Calls run(profile) without the GIL. If `seconds` is given, it receives the time of each op.
template <class Run>
void run_released(const std::optional<py::dict>& seconds, const Run& run) {
  Profile profile{};
  {
    const py::gil_scoped_release released;
    run(seconds ? &profile : nullptr);
  }
  for (int op = 0; op < kOps; ++op) {
    if (profile[op] > 0) (*seconds)[kOpNames[op]] = profile[op];
  }
}

const uint8_t* bytes_of(const std::optional<Array<bool>>& mask, const Array<float>& x) {
  require(!mask || mask->size() == x.size());
  return mask ? reinterpret_cast<const uint8_t*>(mask->data()) : nullptr;
}

void refuse_non_finite(const Array<float>& x, const std::optional<Array<bool>>& mask) {
  if (x.ndim() == 2) {
    check_prepared(x.data(), x.shape(0), x.shape(1));
  } else {
    check_windows(x.data(), bytes_of(mask, x), x.shape(0) * x.shape(1), x.shape(2), x.shape(3));
  }
  refuse_scale(x.data(), bytes_of(mask, x), x.size());
}

Array<float> reconstruct(const TFGFormerEngine& engine, const Array<float>& x,
                         const std::optional<Array<bool>>& mask,
                         const std::optional<py::dict>& seconds) {
  const py::ssize_t window = engine.sizes().sensors * engine.sizes().samples;
  require(x.size() % window == 0 && x.size() / window <= INT_MAX);
  Array<float> y(shape_of(x));
  const Windows windows{x.data(), bytes_of(mask, x), y.mutable_data()};
  const int batch = x.size() / window;
  run_released(seconds, [&](Profile* profile) { engine.run(windows, batch, profile); });
  return y;
}

Array<float> classify(const HatEngine& engine, const Array<float>& x,
                      const std::optional<py::dict>& seconds) {
  require(x.ndim() == 2 && x.shape(1) % kSegment == 0 &&
          std::max(x.shape(0), x.shape(1)) <= INT_MAX);
  const int batch = x.shape(0), segments = x.shape(1) / kSegment;
  Array<float> logits({batch, engine.classes()});
  float* out = logits.mutable_data();
  run_released(seconds,
               [&](Profile* profile) { engine.run(x.data(), batch, segments, out, profile); });
  return logits;
}

// Calls step(window's first sample, samples, window's first channel) for (windows, channels,
// samples).
template <class Step>
void for_each_window(const WindowScaler& scaler, const py::array& windows,
                     const Array<double>& offsets, const Array<double>& scales, const Step& step) {
  require(windows.ndim() == 3 && windows.shape(1) == scaler.channels() &&
          windows.shape(2) <= kMaxSamples);
  const py::ssize_t rows = windows.shape(0) * windows.shape(1), samples = windows.shape(2);
  require(offsets.size() == rows && scales.size() == rows);
  for (py::ssize_t row = 0; row < rows; row += scaler.channels()) step(row * samples, samples, row);
}

py::tuple measure(const WindowScaler& scaler, const Array<double>& windows) {
  Array<double> offsets({windows.shape(0), windows.shape(1)}), scales(shape_of(offsets));
  Array<double> levels(windows.shape(0));
  for_each_window(scaler, windows, offsets, scales, [&](size_t at, int samples, size_t row) {
    levels.mutable_at(row / scaler.channels()) = scaler.measure(
        windows.data() + at, samples, offsets.mutable_data() + row, scales.mutable_data() + row);
  });
  return py::make_tuple(offsets, scales, levels);
}

template <class In, class Out, auto Method>
Array<Out> convert(const WindowScaler& scaler, const Array<In>& windows,
                   const Array<double>& offsets, const Array<double>& scales) {
  Array<Out> result(shape_of(windows));
  for_each_window(scaler, windows, offsets, scales, [&](size_t at, int samples, size_t row) {
    (scaler.*Method)(windows.data() + at, samples, offsets.data() + row, scales.data() + row,
                     result.mutable_data() + at);
  });
  return result;
}

// `network` maps (batch, 1, channels, window) to the same, and may be any back end's engine.
OverlapFiller* overlap_filler(const WindowScaler& scaler, int window, py::function network) {
  const int channels = scaler.channels();
  const auto run = [=](const float* x, int batch, float* y) {
    const Array<float> windows({batch, 1, channels, window}, x), filled(network(windows));
    require(filled.size() == windows.size());
    std::copy_n(filled.data(), filled.size(), y);
  };
  // The package has its own limit on blackouts, which users set and the linear method shares.
  return new OverlapFiller(scaler, window, run, OverlapFiller::Blackouts::kFill);
}

size_t rows_of(const OverlapFiller& filler, const Array<double>& block) {
  require(block.ndim() == 2 && block.shape(1) == filler.channels());
  return block.shape(0);
}

void preview(OverlapFiller& filler, const Array<double>& signal) {
  filler.preview(signal.data(), std::min<size_t>(rows_of(filler, signal), filler.window()));
}

Array<double> push(OverlapFiller& filler, const Array<double>& block) {
  const size_t count = rows_of(filler, block);
  Array<double> out({filler.final_after(count), size_t(filler.channels())});
  filler.push(block.data(), count, out.mutable_data());
  return out;
}

Array<double> finish(OverlapFiller& filler) {
  Array<double> out({filler.waiting(), size_t(filler.channels())});
  filler.finish(out.mutable_data());
  return out;
}

Array<float> prepare(const Array<double>& channels, double rate) {
  require(channels.ndim() == 2);
  const size_t count = channels.shape(0), samples = channels.shape(1);
  const size_t length = prepared_length(samples, rate);
  Array<float> prepared({count, length});
  float* out = prepared.mutable_data();
  run_released({}, [&](Profile*) {
    for (size_t c = 0; c < count; ++c) {
      prepare_for_hat(channels.data() + c * samples, samples, rate, out + c * length);
    }
  });
  return prepared;
}

LinearSolver* linear_solver(const Array<double>& stencil, const Array<double>& head,
                            const Array<double>& tail, const Runtime& runtime) {
  require(stencil.ndim() == 2 && head.ndim() == 2 && stencil.size() && head.size());
  const py::ssize_t channels = stencil.shape(0), state = head.shape(0);
  require(state % channels == 0 && stencil.shape(1) == 2 * state + channels &&
          head.shape(1) == state && shape_of(tail) == shape_of(head));
  return new LinearSolver(
      {int(channels), int(state / channels), stencil.data(), head.data(), tail.data()}, runtime);
}

// Calls run(rows, result) without the GIL, for a result of `count` rows or else the window's shape.
template <class Run>
Array<double> solved(const LinearSolver& solver, const py::array& window, const Run& run,
                     std::optional<size_t> count = {}) {
  require(window.ndim() == 2 && window.shape(1) == solver.channels());
  const size_t rows = window.shape(0);
  Array<double> result({count.value_or(rows), size_t(solver.channels())});
  double* out = result.mutable_data();
  run_released({}, [&](Profile*) { run(rows, out); });
  return result;
}

Array<double> fill(const LinearSolver& solver, const Array<double>& window, Factors& recent,
                   const std::optional<Array<double>>& noise) {
  return solved(solver, window, [&](size_t rows, double* out) {
    solver.fill(window.data(), rows, noise ? noise->data() : nullptr, noise ? noise->size() : 0,
                recent, out);
  });
}

Array<double> variances(const LinearSolver& solver, const Array<bool>& lost, Factors& recent) {
  return solved(solver, lost, [&](size_t rows, double* out) {
    solver.variances(reinterpret_cast<const uint8_t*>(lost.data()), rows, recent, out);
  });
}

Array<double> times(const LinearSolver& solver, const Array<double>& x, const Array<int>& rows) {
  const std::vector<int> chosen(rows.data(), rows.data() + rows.size());
  const auto run = [&](size_t count, double* out) { solver.times(x.data(), count, chosen, out); };
  return solved(solver, x, run, chosen.size());
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::enum_<Precision>(module, "Precision")
      .value("float32", Precision::kFloat32)
      .value("bfloat16", Precision::kBfloat16);

  py::class_<TFGFormerEngine>(module, "TFGFormer")
      .def(py::init([](const std::vector<int32_t>& sizes, const NamedArrays& weights, int threads,
                       Precision precision) {
        return new TFGFormerEngine(tfgformer_sizes(sizes), view(weights), threads, precision);
      }))
      .def("run", reconstruct, "x"_a, "mask"_a = py::none(), "seconds"_a = py::none())
      .def_property_readonly("isa", &TFGFormerEngine::isa)
      .def_property_readonly("working_bytes", &TFGFormerEngine::working_bytes)
      .def_property_readonly("threads", &TFGFormerEngine::threads);

  py::class_<HatEngine>(module, "Hat")
      .def(py::init([](int classes, const NamedArrays& weights, int threads, Precision precision) {
        return new HatEngine(classes, view(weights), threads, precision);
      }))
      .def("run", classify, "x"_a, "seconds"_a = py::none())
      .def_property_readonly("isa", &HatEngine::isa)
      .def_property_readonly("working_bytes", &HatEngine::working_bytes)
      .def_property_readonly("threads", &HatEngine::threads);

  py::class_<WindowScaler>(module, "WindowScaler")
      .def(py::init(
          [](const std::string& rule, std::vector<double> offsets, std::vector<double> scales) {
            return WindowScaler(scaling_rule(rule), std::move(offsets), std::move(scales));
          }))
      .def("measure", measure)
      .def("apply", convert<double, float, &WindowScaler::apply>)
      .def("undo", convert<float, double, &WindowScaler::undo>);

  py::class_<OverlapFiller>(module, "OverlapFiller")
      .def(py::init(&overlap_filler))
      .def("preview", preview)
      .def("push", push)
      .def("finish", finish);

  py::class_<Runtime>(module, "Runtime").def(py::init<int, size_t>());
  py::class_<Factors>(module, "Factors").def(py::init());
  py::class_<LinearSolver>(module, "LinearSolver")
      .def(py::init(&linear_solver), py::keep_alive<1, 5>())
      .def("fill", fill)
      .def("variances", variances)
      .def("times", times);

  module.def("refuse_non_finite", refuse_non_finite);
  module.def("prepare_for_hat", prepare);
  module.def("available_cpus", available_cpus);
  module.def("cpu_quota", cpu_quota);
  module.def("measure_peak_flops", measure_peak_flops, py::call_guard<py::gil_scoped_release>());
  module.def("has_bfloat16", [] { return chosen_isa().bfloat16 != nullptr; });
  module.def("supported_isas", [] {
    std::vector<std::string> names;
    for (const Isa& isa : supported_isas()) names.push_back(isa.name);
    return names;
  });
}

}  // namespace shmfast
