#include "bindings/arrays.h"
#include "screening/dropouts.h"
#include "screening/markers.h"
#include "screening/without_jumps.h"

namespace shmfast {
namespace {

using Statistics = std::array<std::vector<double>, 3>;
using JumpTuple = std::tuple<int, size_t, size_t, double>;

ChannelStatistics checked(const Statistics& usual, size_t channels) {
  for (const auto& part : usual) require(channels && part.size() == channels);
  return {usual[0], usual[1], usual[2]};
}

std::vector<JumpTuple> tuples_of(const std::vector<Jump>& jumps) {
  std::vector<JumpTuple> tuples;
  for (const Jump& one : jumps) tuples.emplace_back(one.channel, one.before, one.after, one.size);
  return tuples;
}

py::array copy_of(const py::array& data) { return data.attr("copy")(); }

py::object without_dropouts(const py::array& data, const std::optional<Statistics>& given,
                            const Runtime& runtime) {
  const Signal signal = signal_of(data);
  std::vector<Dropout> found;
  run_released(runtime, signal, [&](Jobs& jobs) {
    const auto usual = given ? checked(*given, signal.channels()) : at_first_movement(signal);
    found = find_dropouts(signal, usual, jobs);
  });
  if (found.empty()) return py::none();
  py::array copy = copy_of(data);
  Signal result = signal_of(copy);
  for (const Dropout& one : found) {
    for (size_t row = one.start; row < one.stop; ++row) result.write(row, one.channel, kLost);
  }
  return std::move(copy);
}

std::vector<JumpTuple> jumps_of(const py::array& data, const Runtime& runtime) {
  const Signal signal = signal_of(data);
  std::vector<Jump> found;
  run_released(runtime, signal, [&](Jobs& jobs) { found = find_jumps(signal, jobs); });
  return tuples_of(found);
}

py::array without_jumps(const py::array& data, const std::vector<JumpTuple>& jumps, size_t first) {
  const Signal signal = signal_of(data);
  JumpOffsets offsets(signal.channels());
  for (const auto& [channel, before, after, size] : jumps) {
    require(channel >= 0 && channel < signal.channels() && before < after);
    offsets.add({channel, before, after, size});
  }
  py::array level(data.dtype(), shape_of(data));
  Signal result = signal_of(level);
  const py::gil_scoped_release released;
  std::vector<double> rows(kScanRows * signal.channels());
  for (size_t row = 0; row < signal.rows(); row += kScanRows) {
    const size_t count = std::min<size_t>(kScanRows, signal.rows() - row);
    signal.read(row, count, rows.data());
    offsets.shift(first + row, count, -1, rows.data());
    result.write(row, {rows.data(), count, signal.channels()});
  }
  return level;
}

template <class Call>
Array<double> rows_from(const DropoutFinder& finder, const Call& call) {
  RowQueue judged(finder.channels());
  call(judged);
  return array_of(judged.rows());
}

}  // namespace

void bind_screening(py::module_& module) {
  module.def("is_marker", py::vectorize(is_marker));
  module.def("at_first_movement", [](const py::array& data) {
    const ChannelStatistics found = at_first_movement(signal_of(data));
    return Statistics{found.offsets, found.scales, found.repeats};
  });
  module.def("without_dropouts", without_dropouts);
  py::class_<DropoutFinder>(module, "DropoutFinder")
      .def(py::init(
          [](const Statistics& usual) { return DropoutFinder(checked(usual, usual[0].size())); }))
      .def_readonly_static("delay", &DropoutFinder::kDelay)
      .def("push",
           [](DropoutFinder& self, const Array<double>& block) {
             const Rows rows = rows_of(block, self.channels());
             return rows_from(self, [&](RowQueue& judged) { self.push(rows, judged); });
           })
      .def("finish",
           [](DropoutFinder& self) {
             return rows_from(self, [&](RowQueue& judged) { self.finish(judged); });
           })
      .def("peek", [](const DropoutFinder& self) {
        return rows_from(self, [&](RowQueue& judged) { self.peek(judged); });
      });

  module.def("find_jumps", jumps_of);
  module.def("take_out_jumps", without_jumps, "data"_a, "jumps"_a, "first"_a = 0);
  py::class_<WithoutJumps, Filler, std::shared_ptr<WithoutJumps>>(module, "WithoutJumps")
      .def(py::init<std::shared_ptr<Filler>, bool>(), "inner"_a.none(false), "remembers"_a = false)
      .def_property_readonly("found",
                             [](const WithoutJumps& self) { return tuples_of(self.found()); });
}

}  // namespace shmfast
