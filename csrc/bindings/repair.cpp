#include <chrono>
#include <mutex>
#include <optional>

#include "bindings/arrays.h"
#include "repair/stream.h"
#include "repair/whole_signal.h"

namespace shmfast {
namespace {

constexpr std::chrono::milliseconds kBetweenReports{100};

Array<bool> fill(Filler& filler, py::array data, std::vector<int> columns,
                 const std::vector<int>& unknown, const Runtime& runtime,
                 const py::function& advance) {
  Signal signal = signal_of(data, std::move(columns));
  for (int channel : unknown) require(channel >= 0 && channel < filler.channels);
  require(data.writeable());
  Array<bool> filled(shape_of(data));
  auto* marks = reinterpret_cast<uint8_t*>(filled.mutable_data());
  auto due = std::chrono::steady_clock::now() + kBetweenReports;
  const auto report = [&](size_t rows) {
    if (std::chrono::steady_clock::now() < due) return;
    const py::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals()) throw py::error_already_set();
    advance(rows, signal.rows());
    due = std::chrono::steady_clock::now() + kBetweenReports;
  };
  run_released(runtime, signal,
               [&](Jobs& jobs) { fill_signal(filler, signal, marks, jobs, {unknown, report}); });
  return filled;
}

// Calls release the GIL, and a second caller must not move the stream's memory then.
struct SharedStream {
  SharedStream(std::shared_ptr<Filler> filler, bool keep_flat, std::optional<size_t> delay_rows)
      : stream(std::move(filler), {keep_flat, delay_rows.value_or(SIZE_MAX)}) {}

  // Calls step(jobs, data, filled), and returns those two.
  template <class Step>
  py::tuple run(size_t rows, const Runtime& runtime, const Step& step) {
    const size_t channels = stream.channels();
    RowQueue data(channels);
    Queue<uint8_t> filled(channels);
    {
      const py::gil_scoped_release released;
      const std::lock_guard lock(mutex);
      Jobs::run(runtime, rows * channels, [&](Jobs& jobs) { step(jobs, data, filled); });
    }
    const auto* marks = reinterpret_cast<const bool*>(filled[0]);
    return py::make_tuple(array_of(data.rows()), Array<bool>({data.count(), channels}, marks));
  }

  Stream stream;
  std::mutex mutex;
};

void preview(SharedStream& self, const py::array& data, std::vector<int> columns) {
  const Signal signal = signal_of(data, std::move(columns));
  const py::gil_scoped_release released;
  const std::lock_guard lock(self.mutex);
  self.stream.preview(signal);
}

py::tuple push(SharedStream& self, const Array<double>& block, const Runtime& runtime) {
  const Rows rows = rows_of(block, self.stream.channels());
  return self.run(rows.count, runtime, [&](auto&... more) { self.stream.push(rows, more...); });
}

py::tuple finish(SharedStream& self, const Runtime& runtime) {
  return self.run(0, runtime, [&](auto&... more) { self.stream.finish(more...); });
}

}  // namespace

void bind_repair(py::module_& module) {
  module.def("fill_signal", fill);
  py::class_<SharedStream>(module, "Stream")
      .def(py::init<std::shared_ptr<Filler>, bool, std::optional<size_t>>(), "filler"_a.none(false),
           "keep_flat"_a, "delay_rows"_a)
      .def_property_readonly("delay", [](const SharedStream& self) { return self.stream.delay(); })
      .def("preview", preview)
      .def("push", push)
      .def("finish", finish);
}

}  // namespace shmfast
