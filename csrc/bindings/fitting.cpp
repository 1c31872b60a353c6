#include "bindings/arrays.h"
#include "fitting/block_moments.h"
#include "fitting/cholesky.h"
#include "fitting/excerpts.h"
#include "fitting/gaps.h"
#include "signal/kernels.h"

namespace shmfast {
namespace {

template <class Work>
void run_sized(const Runtime& runtime, py::ssize_t values, const Work& work) {
  const py::gil_scoped_release released;
  Jobs::run(runtime, values / 4, work);  // these passes are quicker than a repair's
}

void for_each(const Runtime& runtime, size_t count, const py::function& body) {
  run_released(runtime, [&](Jobs& jobs) {
    jobs.for_each(count, [&](size_t index, int) {
      const py::gil_scoped_acquire acquired;
      body(index);
    });
  });
}

Array<double> moments(const py::array& data, size_t length, bool of_steps, const Runtime& runtime) {
  const Signal signal = signal_of(data);
  require(length > 0 && length < 1 << 30);
  Array<double> result({size_t{3}, (signal.rows() + length - 1) / length, size_t(data.shape(1))});
  double* out = result.mutable_data();
  const size_t part = result.size() / 3;
  run_sized(runtime, data.size(), [&](Jobs& jobs) {
    block_moments(signal, length, of_steps, {out, out + part, out + 2 * part}, jobs);
  });
  return result;
}

Array<int64_t> gaps(const py::array& data, uint32_t longer_than, const Runtime& runtime) {
  const Signal signal = signal_of(data);
  std::vector<Gap> found;
  run_sized(runtime, data.size(),
            [&](Jobs& jobs) { found = long_gaps(signal, longer_than, jobs); });
  return Array<int64_t>({found.size(), size_t{3}}, reinterpret_cast<int64_t*>(found.data()));
}

Array<double> joined(const Array<double>& data, uint32_t longest, const Runtime& runtime) {
  require(data.ndim() == 2);
  const Rows rows = rows_of(data, data.shape(1));
  Array<double> result(shape_of(data));
  double* out = result.mutable_data();
  run_sized(runtime, data.size(), [&](Jobs& jobs) { join_short_gaps(rows, longest, out, jobs); });
  return result;
}

using Spans = std::vector<Excerpts::Span>;

// Calls change(excerpts, jobs) on the array itself. `numbers` has one for each channel.
template <class Change>
void in_place(py::array& rows, const Spans& spans, const std::vector<double>& numbers,
              const Runtime& runtime, const Change& change) {
  const Signal signal = signal_of(rows);
  require(!signal.is_single() && signal.channels() <= kMostChannels &&
          signal.channels() == int(numbers.size()));
  size_t done = 0;
  for (const auto& [first, end] : spans) {
    require(std::exchange(done, end) <= first && first < end && end <= signal.rows());
  }
  Excerpts excerpts(static_cast<double*>(rows.mutable_data()), signal.channels(), spans);
  run_sized(runtime, rows.size(), [&](Jobs& jobs) { change(excerpts, jobs); });
}

bool remove_spikes(py::array rows, const Spans& spans, const std::vector<double>& scales,
                   const Runtime& runtime) {
  bool any = false;
  in_place(rows, spans, scales, runtime,
           [&](Excerpts& all, Jobs& jobs) { any = all.remove_spikes(scales.data(), jobs); });
  return any;
}

Array<double> remove_baselines(py::array rows, const Spans& spans,
                               const std::vector<double>& offsets, int spacing,
                               const Runtime& runtime) {
  require(spacing > 0);
  std::vector<double> least;
  in_place(rows, spans, offsets, runtime, [&](Excerpts& all, Jobs& jobs) {
    least = all.remove_baselines(offsets, spacing, jobs);
  });
  return array_of({least.data(), spans.size(), int(offsets.size())});
}

void scale_excerpts(py::array rows, const Spans& spans, const std::vector<double>& scales,
                    py::array out, const Runtime& runtime) {
  const Signal scaled = signal_of(out);
  const auto varies = [](double scale) { return scale > 0; };
  require(!scaled.is_single() && scaled.rows() == signal_of(rows).rows() &&
          scaled.channels() == std::count_if(scales.begin(), scales.end(), varies));
  double* to = static_cast<double*>(out.mutable_data());
  in_place(rows, spans, scales, runtime,
           [&](Excerpts& all, Jobs& jobs) { all.scale(scales.data(), to, jobs); });
}

Cholesky* cholesky(const Array<double>& matrix, const Array<int>& rows,
                   const Array<double>& added) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1) && rows.size() == added.size());
  const std::vector<int> chosen(rows.data(), rows.data() + rows.size());
  const size_t side = matrix.shape(0);
  require(std::all_of(chosen.begin(), chosen.end(), [&](size_t row) { return row < side; }));
  const py::gil_scoped_release released;
  return new Cholesky(matrix.data(), side, chosen, added.data());
}

Array<double> diagonal(const Cholesky& factor) {
  require(factor.is_positive());
  Array<double> result(factor.size());
  factor.diagonal(result.mutable_data());
  return result;
}

Array<double> last_rows(const Cholesky& factor, int count) {
  require(factor.is_positive() && 0 <= count && count <= factor.size());
  Array<double> result({count, factor.size()});
  factor.last_rows(count, result.mutable_data());
  return result;
}

Array<double> inverse(Cholesky& factor, const Runtime& runtime) {
  require(factor.is_positive());
  Array<double> result({factor.size(), factor.size()});
  double* out = result.mutable_data();
  run_sized(runtime, result.size(), [&](Jobs& jobs) { factor.inverse(out, jobs); });
  return result;
}

}  // namespace

void bind_fitting(py::module_& module) {
  module.def("for_each", for_each);
  module.def("block_moments", moments);
  module.def("long_gaps", gaps);
  module.def("join_short_gaps", joined);
  module.def("remove_spikes", remove_spikes);
  module.def("remove_baselines", remove_baselines);
  module.def("scale_excerpts", scale_excerpts);
  py::class_<Cholesky>(module, "Cholesky")
      .def(py::init(&cholesky))
      .def_property_readonly("is_positive", &Cholesky::is_positive)
      .def("diagonal", diagonal)
      .def("last_rows", last_rows)
      .def("inverse", inverse);
}

}  // namespace shmfast
