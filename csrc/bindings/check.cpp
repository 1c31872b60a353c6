#include <pybind11/complex.h>

#include "bindings/arrays.h"
#include "check/checked_filler.h"
#include "check/learning.h"
#include "check/watch.h"

namespace shmfast {
namespace {

using namespace check;
using Names = std::vector<std::string>;
using Spectra = std::shared_ptr<CrossSpectra>;

py::tuple segment_spectra(const Array<double>& block, int step) {
  require(block.ndim() == 2 && block.shape(1) >= 1 && block.shape(1) <= kWidestGroup && step >= 1);
  require(block.shape(0) > py::ssize_t{kSegment - 1} * step && block.shape(0) < 1 << 24);
  const int n = block.shape(1);
  const AllBins all = all_bins_of(rows_of(block, n), step);
  return py::make_tuple(
      Array<std::complex<double>>({kHalfSegment, all.segments, n}, all.spectra.data()),
      Array<float>({n, n}, all.coverage.shared.data()),
      Array<float>({n, n}, all.coverage.scraps.data()));
}

void bind_findings(py::module_& module) {
  py::class_<Fault>(module, "Fault")
      .def_static("swapped", [](int source) { return Fault{Fault::kSwapped, source}; })
      .def_property_readonly("label", &Fault::name)
      .def_readonly("source", &Fault::source)
      .def_readonly("gain", &Fault::gain)
      .def_readonly("lag", &Fault::lag)
      .def("described", described);
  py::class_<Episode>(module, "Episode")
      .def_readonly("start", &Episode::start)
      .def_readonly("stop", &Episode::stop)
      .def_readonly("channel", &Episode::channel)
      .def_readonly("fault", &Episode::fault)
      .def_readonly("hops", &Episode::hops)
      .def_readonly("began", &Episode::began)
      .def_readonly("ended", &Episode::ended);
  py::class_<Mismatch>(module, "Mismatch")
      .def_readonly("order", &Mismatch::order)
      .def("explained", explained);
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ModelMismatch& error) {
      const py::object type = py::module_::import("shmfast.base.errors").attr("ModelMismatchError");
      PyErr_SetString(type.ptr(), error.what());
    }
  });
}

}  // namespace

void bind_check(py::module_& module) {
  bind_findings(module);
  std::vector<double> tapers;
  for (int row = 0; row < kSegment; ++row) tapers.push_back(taper(row));
  module.attr("TAPER") = tapers, module.attr("CHECKED_BINS") = kBins;
  module.attr("NOISE_FLOOR") = kNoiseFloor;
  module.def("group_edges", group_edges);
  module.def("segment_spectra", segment_spectra);
  module.def("block_means", [](const py::array& data, int length) {
    require(length >= 1);
    return array_of(block_means(signal_of(data), length).rows());
  });

  py::class_<CrossSpectra, Spectra>(module, "CrossSpectra")
      .def(py::init([](int step, std::vector<int> bins, std::vector<double> scales,
                       const Array<float>& matrices) {
        const std::vector<float> packed(matrices.data(), matrices.data() + matrices.size());
        return new CrossSpectra(step, std::move(bins), std::move(scales), packed);
      }))
      .def("unexplained", &CrossSpectra::unexplained);

  py::class_<Watch>(module, "Watch")
      .def(py::init([](Spectra spectra, const py::array& data, std::vector<int> columns) {
        const Signal signal = signal_of(data, std::move(columns));
        require(spectra && spectra->channels() == signal.channels());
        auto watch = std::make_unique<Watch>(spectra, SIZE_MAX, false);
        const py::gil_scoped_release released;
        watch->follow(signal);
        return watch;
      }))
      .def_property_readonly("hop", &Watch::hop)
      .def_property_readonly("episodes", [](const Watch& self) { return self.episodes(); })
      .def_property_readonly("last_mismatch",
                             [](const Watch& self) { return self.last_mismatch(); })
      .def_property_readonly("mostly_mismatched", &Watch::is_mostly_mismatched);

  py::class_<CheckedFiller, Filler, std::shared_ptr<CheckedFiller>>(module, "CheckedFiller")
      .def(py::init([](std::shared_ptr<Filler> inner, Spectra spectra, Names names, double rate,
                       bool strict, std::optional<size_t> keep) {
        require(inner && spectra);
        return new CheckedFiller(inner, spectra, std::move(names), rate, strict,
                                 keep.value_or(SIZE_MAX));
      }))
      .def_property_readonly("episodes", [](const CheckedFiller& self) { return self.episodes(); })
      .def_property_readonly("mismatch", [](const CheckedFiller& self) { return self.mismatch(); })
      .def_property_readonly(
          "misfits",
          [](const CheckedFiller& self) {
            py::list misfits;
            for (Misfit part : self.misfits()) {
              misfits.append(py::make_tuple(part.start, part.stop, std::move(part.mismatch)));
            }
            return misfits;
          })
      .def_property_readonly("own_sums", [](const CheckedFiller& self) {
        return array_of({self.own_sums().data(), 3, self.channels});
      });
}

}  // namespace shmfast
