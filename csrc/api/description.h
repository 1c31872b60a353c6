// All of a native export but a network's weights, checked. docs/native-export.md specifies the
// records.
#pragma once

#include <optional>

#include "api/native_file.h"
#include "check/cross_spectra.h"
#include "linear/model.h"
#include "networks/tfgformer.h"
#include "signal/window_scaling.h"

namespace shmfast {

// Every failure throws Error.
struct Description {
  explicit Description(const NativeFile& file);

  shmfast_kind kind;
  int channels = 0;  // 0 for HAT
  double rate = 0;
  std::vector<std::string> channel_names, units, classes;

  // TFGFormer's.
  std::optional<TFGFormerSizes> sizes;
  std::optional<WindowScaler> scaler;

  LinearModel levels;

  // Of a model that repairs, if it has them.
  std::shared_ptr<const CrossSpectra> spectra;
  std::vector<double> wander;

  // As in shmfast/models/self_test.py.
  static constexpr int kProbeSegments = 3;
  std::vector<float> pattern;
  std::vector<uint32_t> indices;
  std::vector<float> expected;

  size_t probe_inputs() const;
  size_t probe_outputs() const;
};

}  // namespace shmfast
