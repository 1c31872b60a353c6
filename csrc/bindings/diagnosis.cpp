#include "bindings/arrays.h"
#include "diagnosis/judge.h"
#include "signal/hat_preparation.h"

namespace shmfast {
namespace {

using namespace diagnosis;
using Texts = std::vector<std::string>;

Array<float> prepare(const Array<double>& channels, double rate) {
  require(channels.ndim() == 2);
  const size_t count = channels.shape(0), samples = channels.shape(1);
  const size_t length = prepared_length(samples, rate);
  Array<float> prepared({count, length});
  float* out = prepared.mutable_data();
  {
    const py::gil_scoped_release released;
    for (size_t c = 0; c < count; ++c) {
      prepare_for_hat(channels.data() + c * samples, samples, rate, out + c * length);
    }
  }
  return prepared;
}

std::unique_ptr<Judge> judge_of(const py::array& data, const py::array& measured, double rate,
                                Texts classes, Texts quantities, std::vector<double> wander,
                                const Runtime& runtime) {
  const Signal signal = signal_of(data), without_dropouts = signal_of(measured);
  const size_t channels = signal.channels();
  require(shape_of(data) == shape_of(measured) && signal.rows() && rate > 0 && !classes.empty());
  require(quantities.size() == channels && wander.size() == channels);
  const Setting setting{rate, classes, quantities, wander, out_of_reach(signal.rows(), rate)};
  std::unique_ptr<Judge> judge;
  run_released(runtime, [&](Jobs& jobs) {
    judge = std::make_unique<Judge>(signal, without_dropouts, setting, jobs);
  });
  return judge;
}

py::tuple prepare_cases(Judge& judge, int first, int count, const Runtime& runtime) {
  require(first >= 0 && count >= 0 && size_t(first) + count <= judge.findings().size());
  std::vector<int> channels;
  std::vector<float> inputs;
  run_released(runtime, [&](Jobs& jobs) { channels = judge.prepare(first, count, jobs, inputs); });
  const size_t length = channels.empty() ? 0 : inputs.size() / channels.size();
  return py::make_tuple(channels, Array<float>({channels.size(), length}, inputs.data()));
}

void weigh(Judge& judge, const Array<float>& logits, const Runtime& runtime) {
  require(size_t(logits.size()) == judge.cases() * judge.setting().classes.size());
  run_released(runtime, [&](Jobs& jobs) { judge.weigh(logits.data(), jobs); });
}

py::list findings_of(const Judge& judge) {
  py::list all;
  for (const Finding& one : judge.findings()) {
    py::object marks = py::none();
    if (!one.marks.empty()) marks = py::array(py::dtype("?"), one.marks.size(), one.marks.data());
    const std::vector<double>& shares = one.probabilities;
    const double probability = shares.empty() ? 1 : *std::max_element(shares.begin(), shares.end());
    all.append(py::make_tuple(one.label, one.reason, marks, probability));
  }
  return all;
}

}  // namespace

void bind_diagnosis(py::module_& module) {
  module.attr("SHORTEST_STRETCH") = kShortestStretch;
  module.attr("CLOCK_SLACK") = kClockSlack;
  module.def("duration", duration);
  module.def("out_of_reach", out_of_reach);
  module.def("prepare_for_hat", prepare);
  module.def("prepare_stretch", [](const Array<double>& x, double rate) {
    const std::vector<float> prepared = prepare_stretch(x.data(), x.size(), rate);
    return Array<float>(prepared.size(), prepared.data());
  });
  py::class_<Judge>(module, "Judge")
      .def(py::init(&judge_of), py::keep_alive<1, 2>())
      .def("prepare", prepare_cases)
      .def("weigh", weigh)
      .def("findings", findings_of);
}

}  // namespace shmfast
