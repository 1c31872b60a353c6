#include "bindings/arrays.h"
#include "networks/sizes.h"
#include "signal/network_filler.h"
#include "signal/window_scaling.h"

namespace shmfast {
namespace {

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
// Fillers run, are copied and end without the GIL, so only this takes it and touches `network`.
WindowNetwork calling(py::function network, int channels, int window) {
  const auto release = [](py::function* function) {
    const py::gil_scoped_acquire held;
    delete function;
  };
  const std::shared_ptr<py::function> shared(new py::function(std::move(network)), release);
  return [=](const float* x, int batch, float* y) {
    const py::gil_scoped_acquire held;
    const Array<float> windows({batch, 1, channels, window}, x), filled((*shared)(windows));
    require(filled.size() == windows.size());
    std::copy_n(filled.data(), filled.size(), y);
  };
}

std::shared_ptr<NetworkFiller> network_filler(const WindowScaler& scaler, int window,
                                              py::function network,
                                              std::optional<double> longest_gap) {
  return std::make_shared<NetworkFiller>(
      scaler, window, calling(std::move(network), scaler.channels(), window), longest_gap);
}

}  // namespace

void bind_windows(py::module_& module) {
  py::class_<WindowScaler>(module, "WindowScaler")
      .def(py::init(
          [](const std::string& rule, std::vector<double> offsets, std::vector<double> scales) {
            return WindowScaler(scaling_rule(rule), std::move(offsets), std::move(scales));
          }))
      .def("measure", measure)
      .def("apply", convert<double, float, &WindowScaler::apply>)
      .def("undo", convert<float, double, &WindowScaler::undo>);

  py::class_<NetworkFiller, Filler, std::shared_ptr<NetworkFiller>>(module, "NetworkFiller")
      .def(py::init(&network_filler));
}

}  // namespace shmfast
