// An engine with all that surrounds it in the C API: scaling, preparation and the self-test.
#pragma once

#include <optional>

#include "api/native_file.h"
#include "engine.h"
#include "signal/overlap_filler.h"

namespace shmfast {

// The classes of a HAT whose export names none.
constexpr const char* kFaultNames[SHMFAST_FAULT_COUNT] = {"normal", "missing", "minor", "outlier",
                                                          "square", "trend",   "drift"};

// All of a native export but its weights, checked.
struct Description {
  explicit Description(const NativeFile& file);

  std::optional<TFGFormerSizes> sizes;  // none for HAT
  std::optional<WindowScaler> scaler;
  double rate = 0;
  std::vector<std::string> channels, units, classes;

  // As in shmfast/models/self_test.py.
  std::vector<float> pattern;
  std::vector<uint32_t> indices;
  std::vector<float> expected;

  size_t probe_inputs() const;
  size_t probe_outputs() const;
};

class Model {
 public:
  Model(const NativeFile& file, int threads);
  Model(const Model&) = delete;  // `info` points into it

  // Throws unless the engine gives the answer that the export recorded.
  void self_test() const;

  const shmfast_info& info() const { return info_; }
  // Whether it is a HAT whose classes are not those of shmfast_fault.
  bool has_own_classes() const;

  OverlapFiller filler(size_t channels) const;
  void reconstruct(const double* signal, size_t count, size_t channels, double* repaired) const;
  void classify(const double* samples, size_t count, double rate, double* probabilities,
                size_t capacity) const;

 private:
  Description description_;
  std::optional<TFGFormerEngine> tfgformer_;
  std::optional<HatEngine> hat_;
  std::vector<const char*> channel_names_, units_, class_names_;
  shmfast_info info_{};
};

}  // namespace shmfast
