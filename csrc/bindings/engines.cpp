#include <climits>
#include <optional>
#include "bindings/arrays.h"
#include "engine.h"
#include "finite.h"

namespace shmfast {
namespace {

using NamedArrays = std::map<std::string, Array<float>>;

FoldedWeights view(const NamedArrays& arrays) {
  FoldedWeights weights;
  for (const auto& [name, array] : arrays) weights[name] = {array.data(), size_t(array.size())};
  return weights;
}

// Calls run(profile) without the GIL. If `seconds` is given, it receives the time of each op.
template <class Run>
void run_profiled(const std::optional<py::dict>& seconds, const Run& run) {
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
  run_profiled(seconds, [&](Profile* profile) { engine.run(windows, batch, profile); });
  return y;
}

Array<float> classify(const HatEngine& engine, const Array<float>& x,
                      const std::optional<py::dict>& seconds) {
  require(x.ndim() == 2 && x.shape(1) % kSegment == 0 &&
          std::max(x.shape(0), x.shape(1)) <= INT_MAX);
  const int batch = x.shape(0), segments = x.shape(1) / kSegment;
  Array<float> logits({batch, engine.classes()});
  float* out = logits.mutable_data();
  run_profiled(seconds,
               [&](Profile* profile) { engine.run(x.data(), batch, segments, out, profile); });
  return logits;
}

}  // namespace

void bind_engines(py::module_& module) {
  py::enum_<Precision>(module, "Precision")
      .value("float32", Precision::kFloat32)
      .value("bfloat16", Precision::kBfloat16)
      .value("int8", Precision::kInt8);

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

  module.def("refuse_non_finite", refuse_non_finite);
  module.def("measure_peak_flops", measure_peak_flops, py::call_guard<py::gil_scoped_release>());
  module.def("why_unavailable", why_unavailable);
  module.def("supported_isas", [] {
    std::vector<std::string> names;
    for (const Isa& isa : supported_isas()) names.push_back(isa.name);
    return names;
  });
}

}  // namespace shmfast
