#include "bindings/arrays.h"
#include "networks/sizes.h"
#include "signal/overlap_filler.h"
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

size_t count_of(const OverlapFiller& filler, const Array<double>& block) {
  require(block.ndim() == 2 && block.shape(1) == filler.channels());
  return block.shape(0);
}

void preview(OverlapFiller& filler, const Array<double>& signal) {
  filler.preview(signal.data(), std::min<size_t>(count_of(filler, signal), filler.window()));
}

Array<double> push(OverlapFiller& filler, const Array<double>& block) {
  const size_t count = count_of(filler, block);
  Array<double> out({filler.final_after(count), size_t(filler.channels())});
  filler.push(block.data(), count, out.mutable_data());
  return out;
}

Array<double> finish(OverlapFiller& filler) {
  Array<double> out({filler.waiting(), size_t(filler.channels())});
  filler.finish(out.mutable_data());
  return out;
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

  py::class_<OverlapFiller>(module, "OverlapFiller")
      .def(py::init(&overlap_filler))
      .def("preview", preview)
      .def("push", push)
      .def("finish", finish);
}

}  // namespace shmfast
