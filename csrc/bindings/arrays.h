// What the bindings share. The Python package checks users' input; they only keep memory safe.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runtime/jobs.h"
#include "signal/signal.h"

namespace shmfast {

namespace py = pybind11;
using namespace py::literals;

// Strided, misaligned or differently typed arrays arrive as copies.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

inline void require(bool condition) {
  if (!condition) throw std::invalid_argument("the arrays do not have the expected shapes");
}

inline std::vector<py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

inline Rows rows_of(const Array<double>& block, int channels) {
  require(block.ndim() == 2 && block.shape(1) == channels);
  return {block.data(), size_t(block.shape(0)), channels};
}

inline Array<double> array_of(Rows rows) {
  return Array<double>({rows.count, size_t(rows.channels)}, rows.data);
}

// A view of what `samples.native_samples` returns. `columns` says where the array has each of the
// signal's channels; with none, they are in order.
inline Signal signal_of(const py::array& data, std::vector<int> columns = {}) {
  const bool is_single = Array<float>::check_(data);
  require(data.ndim() == 2 && data.shape(1) > 0 && (is_single || Array<double>::check_(data)));
  return {const_cast<void*>(data.data()), is_single, size_t(data.shape(0)), int(data.shape(1)),
          std::move(columns)};
}

// What Python passes for a linear model: `Level.native` of each level.
template <class Level>
std::vector<std::shared_ptr<const Level>> as_const(const std::vector<std::shared_ptr<Level>>& all) {
  return {all.begin(), all.end()};
}

// Calls work(jobs) without the GIL.
template <class Work>
void run_released(const Runtime& runtime, const Work& work) {
  const py::gil_scoped_release released;
  Jobs::run(runtime, work);
}

template <class Work>
void run_released(const Runtime& runtime, const Signal& signal, const Work& work) {
  const py::gil_scoped_release released;
  Jobs::run(runtime, signal.rows() * signal.channels(), work);
}

}  // namespace shmfast
