#include <cstring>
#include <optional>
#include <tuple>

#include "bindings/arrays.h"
#include "uncertainty/sigma.h"
#include "uncertainty/still_lost.h"

namespace shmfast {
namespace {

using Numbers = std::vector<double>;

// From rows of (channel, start, stop).
ChannelSpans spans_in(const Fills& fills, const Array<size_t>& table) {
  require(table.size() % 3 == 0);
  std::vector<ChannelSpan> spans;
  for (const size_t* row = table.data(); row != table.data() + table.size(); row += 3) {
    require(row[0] < size_t(fills.channels()));
    spans.push_back({int(row[0]), row[1], row[2]});
  }
  return spans;
}

Fills fills_of(const py::array& data, const py::array& filled,
               const std::vector<std::tuple<int, size_t, size_t, double>>& jumps,
               const Array<size_t>& distrusted, Numbers own_errors, const Array<size_t>& dropouts,
               const Array<size_t>& refilled) {
  require(Array<bool>::check_(filled) && shape_of(filled) == shape_of(data) && data.size());
  Fills fills(signal_of(data), static_cast<const uint8_t*>(filled.data()));
  for (const auto& [channel, before, after, size] : jumps) {
    require(channel >= 0 && channel < fills.channels() && before < after && after < fills.rows());
    fills.jumps.push_back({channel, before, after, size});
  }
  require(!distrusted.size() || int(own_errors.size()) == fills.channels());
  fills.distrusted = spans_in(fills, distrusted), fills.own_errors = std::move(own_errors);
  fills.dropouts = spans_in(fills, dropouts), fills.refilled = spans_in(fills, refilled);
  return fills;
}

ErrorModel error_model(const std::vector<std::shared_ptr<LinearLevel>>& levels,
                       std::vector<int> columns) {
  Signal(nullptr, false, 0, columns.size(), columns);  // throws unless each is there once
  for (const auto& level : levels) require(level && level->channels() == int(columns.size()));
  return {as_const(levels), std::move(columns)};
}

TrialMethod stored(std::shared_ptr<Filler> filler, ErrorModel model, size_t rows, Numbers wander,
                   std::optional<py::function> unexplained) {
  require(filler && filler->channels == int(model.columns.size()) &&
          (wander.empty() || wander.size() == model.columns.size()));
  TrialMethod method = stored_method(std::move(filler), std::move(model), rows);
  method.wander = std::move(wander);
  if (!unexplained) return method;
  method.unexplained = [call = *unexplained](const std::vector<bool>& dead) {
    const py::gil_scoped_acquire held;
    const auto powers = call(dead).cast<Numbers>();
    require(powers.size() == dead.size());
    return powers;
  };
  return method;
}

TrialMethod refitted(py::function trial, ErrorModel model, size_t rows) {
  require(!model.levels.empty());
  const auto fill = [trial](Signal& part, size_t first) {
    const py::gil_scoped_acquire held;
    const Rows rows{static_cast<double*>(part.data()), part.rows(), part.channels()};
    const auto result =
        trial(array_of(rows), py::slice(first, first + rows.count, 1)).cast<Array<double>>();
    require(size_t(result.size()) == rows.values());
    part.write(0, rows_of(result, rows.channels));
  };
  return refitted_method(fill, std::move(model), rows);
}

ErrorEstimate estimate(const Fills& fills, const TrialMethod& method, const Runtime& runtime) {
  require(int(method.model.columns.size()) == fills.channels());
  ErrorEstimate found(0);
  run_released(runtime, fills.signal,
               [&](Jobs& jobs) { found = estimate_errors(fills, method, jobs); });
  return found;
}

void require_match(const Fills& fills, const ErrorModel& model, const ErrorEstimate& found) {
  const size_t width = fills.channels();
  if (!found.has_fills()) return require(found.doubts.empty());
  require(!model.levels.empty() && model.columns.size() == width && found.wanted.size() == width &&
          found.vibration.size() == width &&
          found.loudness.blocks.size() * kLoudnessRows >= fills.rows());
  for (const Doubt& doubt : found.doubts) {
    require(size_t(doubt.span.channel) < width && doubt.span.stop <= fills.rows());
  }
}

py::array sigma(const Fills& fills, const ErrorModel& model, const ErrorEstimate& found,
                double excess, const Runtime& runtime) {
  require_match(fills, model, found);
  const py::array result(py::dtype(fills.signal.is_single() ? "f" : "d"),
                         std::vector<size_t>{fills.rows(), size_t(fills.channels())});
  Signal out = signal_of(result);
  run_released(runtime, fills.signal,
               [&](Jobs& jobs) { find_sigma(fills, model, found, excess, out, jobs); });
  return result;
}

void draw(Fills& fills, const ErrorModel& model, const ErrorEstimate& found, uint64_t seed,
          const Runtime& runtime) {
  require_match(fills, model, found);
  run_released(runtime, fills.signal,
               [&](Jobs& jobs) { add_draw(fills, model, found, seed, jobs); });
}

// New memory is slow to touch for the first time, so the threads share that.
py::array copied(const py::array& data, const Runtime& runtime) {
  constexpr size_t kBytesInJob = 1 << 21;
  const Signal signal = signal_of(data);
  py::array copy(data.dtype(), shape_of(data));
  const size_t bytes = data.nbytes();
  char* to = static_cast<char*>(copy.mutable_data());
  run_released(runtime, signal, [&](Jobs& jobs) {
    jobs.for_each(blocks_in(bytes, kBytesInJob), [&](size_t n, int) {
      const size_t first = n * kBytesInJob;
      std::memcpy(to + first, static_cast<char*>(signal.data()) + first,
                  std::min(kBytesInJob, bytes - first));
    });
  });
  return copy;
}

py::tuple put_back(const py::array& recorded, const py::array& data, const Array<bool>& filled,
                   const Runtime& runtime) {
  require(shape_of(recorded) == shape_of(data) && shape_of(filled) == shape_of(data));
  const Signal before = signal_of(recorded);
  Signal after = signal_of(data);
  const auto* marks = reinterpret_cast<const uint8_t*>(filled.data());
  DropoutsLeft left;
  run_released(runtime, after,
               [&](Jobs& jobs) { left = put_back_dropouts(before, after, marks, jobs); });
  Array<size_t> spans({left.unfilled.size(), size_t{3}});
  size_t* out = spans.mutable_data();
  for (const auto& [channel, start, stop] : left.unfilled)
    *out++ = channel, *out++ = start, *out++ = stop;
  return py::make_tuple(left.counts, spans);
}

using DoubtFields = std::tuple<int, size_t, size_t, double, bool>;

py::tuple state_of(const ErrorEstimate& self) {
  std::vector<DoubtFields> doubts;
  for (const auto& [span, square, is_jump] : self.doubts) {
    doubts.emplace_back(span.channel, span.start, span.stop, square, is_jump);
  }
  const Array<float> loudness(self.loudness.blocks.size(), self.loudness.blocks.data());
  return py::make_tuple(self.wanted, self.own_fills, self.vibration, self.level, self.power,
                        loudness, doubts);
}

ErrorEstimate from_state(const py::tuple& state) {
  const auto numbers = [&](int n) { return state[n].cast<Numbers>(); };
  const auto loudness = state[5].cast<Array<float>>();
  ErrorEstimate self(0);
  self.wanted = numbers(0), self.own_fills = numbers(1), self.vibration = numbers(2);
  self.level = numbers(3), self.power = numbers(4);
  self.loudness.blocks.assign(loudness.data(), loudness.data() + loudness.size());
  for (const auto& [channel, start, stop, square, is_jump] :
       state[6].cast<std::vector<DoubtFields>>()) {
    self.doubts.push_back({{channel, start, stop}, square, is_jump});
  }
  return self;
}

}  // namespace

void bind_uncertainty(py::module_& module) {
  py::class_<Fills>(module, "Fills")
      .def(py::init(&fills_of), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("measured", [](const Fills& self, size_t first, size_t count) {
        require(first <= self.rows() && count <= self.rows() - first);
        Array<double> rows({count, size_t(self.channels())});
        self.read_measured(first, count, rows.mutable_data());
        return rows;
      });
  py::class_<ErrorModel>(module, "ErrorModel").def(py::init(&error_model));
  py::class_<TrialMethod>(module, "TrialMethod")
      .def_static("stored", stored)
      .def_static("refitted", refitted)
      .def("prepare_for_draw", &TrialMethod::prepare_for_draw);
  py::class_<ErrorEstimate>(module, "ErrorEstimate")
      .def(py::init<int>())
      .def_property_readonly("has_fills", &ErrorEstimate::has_fills)
      .def_readonly("wanted", &ErrorEstimate::wanted)
      .def_readonly("own_fills", &ErrorEstimate::own_fills)
      .def_readonly("vibration", &ErrorEstimate::vibration)
      .def_readonly("level", &ErrorEstimate::level)
      .def_readonly("power", &ErrorEstimate::power)
      .def(py::pickle(&state_of, &from_state));
  module.def("estimate_errors", estimate).def("find_sigma", sigma).def("add_draw", draw);
  module.def("copied", copied).def("put_back_dropouts", put_back);
  module.def("has_lost", [](const py::array& data) { return has_lost(signal_of(data)); });
  module.def("blackouts_in", [](const py::array& data) { return blackouts_in(signal_of(data)); });
}

}  // namespace shmfast
