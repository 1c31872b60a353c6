#include "bindings/arrays.h"
#include "signal/hat_preparation.h"

namespace shmfast {
namespace {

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

}  // namespace

void bind_screening(py::module_& module) { module.def("prepare_for_hat", prepare); }

}  // namespace shmfast
