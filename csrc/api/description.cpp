#include "api/description.h"

#include <algorithm>
#include <cmath>

#include "diagnosis/finding.h"

namespace shmfast {
namespace {

// Several times what a fit gives. They bound the time of the self-test, and the rows that a filler
// holds.
constexpr int kMostLags = 256, kLargestState = 2048, kLongestMean = 1 << 20;
// Sums of the squares of offsets and scales must not overflow.
constexpr double kLargestSize = 1e100;

std::vector<double> finite_values(const NativeFile& file, const std::string& name, size_t count) {
  std::vector<double> values = file.values<double>(name, count);
  if (std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); })) {
    return values;
  }
  throw damaged("'" + name + "' holds numbers that are not finite");
}

WindowScaler scaler_in(const NativeFile& file, size_t channels) {
  const auto offsets = file.values<double>("scaling.offsets", channels);
  const auto scales = file.values<double>("scaling.scales", channels);
  for (size_t c = 0; c < channels; ++c) {
    if (!std::isfinite(offsets[c]) || !std::isfinite(scales[c]) || scales[c] < 0) {
      throw damaged("its scaling is out of range");
    }
  }
  try {
    return {scaling_rule(file.strings("scaling.rule", 1)[0]), offsets, scales};
  } catch (const std::invalid_argument&) {
    throw damaged("its scaling rule is unknown");
  }
}

std::shared_ptr<const LinearSolver> solver_in(const NativeFile& file, const std::string& prefix,
                                              size_t varying, int order) {
  if (varying == 0 && order == 0) return nullptr;
  if (varying == 0 || order < 1 || order > kMostLags || order * varying > kLargestState) {
    throw damaged("its order is out of range");
  }
  const size_t state = order * varying;
  const auto stencil = finite_values(file, prefix + "stencil", varying * (2 * state + varying));
  const auto head = finite_values(file, prefix + "head", state * state);
  const auto tail = finite_values(file, prefix + "tail", state * state);
  return std::make_shared<LinearSolver>(
      InverseCovariance(varying, order, stencil.data(), head.data(), tail.data()));
}

LinearModel levels_in(const NativeFile& file) {
  struct Sizes {
    int32_t order, spacing, longest_gap, factor;
  };
  const std::vector<Sizes> all = file.values<Sizes>("levels");
  const size_t channels = file.values<double>("level.0.offsets").size();
  if (all.empty()) throw damaged("it has no levels");
  LinearModel levels;
  int rows_in_mean = 1;
  for (const auto& [order, spacing, longest_gap, factor] : all) {
    const std::string prefix = "level." + std::to_string(levels.size()) + ".";
    ChannelStatistics usual{file.values<double>(prefix + "offsets", channels),
                            file.values<double>(prefix + "scales", channels),
                            file.values<double>(prefix + "repeats", channels)};
    for (size_t c = 0; c < channels; ++c) {
      if (std::abs(usual.offsets[c]) > kLargestSize || usual.scales[c] > kLargestSize) {
        throw damaged("its offsets or scales are out of range");
      }
    }
    const size_t varying =
        std::count_if(usual.scales.begin(), usual.scales.end(), [](double x) { return x > 0; });
    levels.push_back(std::make_shared<LinearLevel>(std::move(usual), spacing, longest_gap, factor,
                                                   solver_in(file, prefix, varying, order)));
    if ((factor == 1) != (levels.size() == all.size()) || (rows_in_mean *= factor) > kLongestMean) {
      throw damaged("its levels do not fit each other");
    }
  }
  return levels;
}

std::shared_ptr<const CrossSpectra> spectra_in(const NativeFile& file, size_t channels) {
  return std::make_shared<CrossSpectra>(
      file.values<int32_t>("spectra.step", 1)[0], file.values<int32_t>("spectra.bins"),
      file.values<double>("spectra.scales", channels), file.values<float>("spectra.matrices"));
}

}  // namespace

Description::Description(const NativeFile& file) try {
  const std::string name = file.strings("kind", 1)[0];
  if (name == "tfgformer") {
    kind = SHMFAST_TFGFORMER;
    sizes = tfgformer_sizes(file.values<int32_t>("sizes"));
    scaler = scaler_in(file, channels = sizes->sensors);
  } else if (name == "linear") {
    kind = SHMFAST_LINEAR;
    levels = levels_in(file);
    channels = levels[0]->channels();
  } else if (name == "hat") {
    kind = SHMFAST_HAT;
    classes.assign(std::begin(diagnosis::kFaultLabels), std::end(diagnosis::kFaultLabels));
    if (file.has("classes")) classes = file.strings("classes", 2, kMaxClasses);
  } else {
    throw damaged("its kind of model is unknown");
  }
  if ((kind == SHMFAST_LINEAR) != (file.version() == 3)) throw damaged("its version is wrong");
  if (channels && file.has("channels")) channel_names = file.strings("channels", channels);
  if (channels && file.has("units")) units = file.strings("units", channels);
  if (channels && file.has("spectra.step")) {
    spectra = spectra_in(file, channels);
    wander = file.values<double>("spectra.wander", channels);
  }
  rate = file.values<double>("rate", 1)[0];
  if (!std::isfinite(rate) || rate < 0) throw damaged("its rate is out of range");

  pattern = file.values<float>("self_test.pattern");
  indices = file.values<uint32_t>("self_test.indices");
  expected = file.values<float>("self_test.expected", indices.size());
  // A linear model whose channels are all constant, or nearly, has nothing to show.
  const auto is_outside = [&](size_t index) { return index >= probe_outputs(); };
  if (pattern.empty() || (indices.empty() && kind != SHMFAST_LINEAR) ||
      std::any_of(indices.begin(), indices.end(), is_outside)) {
    throw damaged("its self-test does not fit its model");
  }
} catch (const std::invalid_argument& error) {
  throw damaged(error.what());
}

size_t Description::probe_inputs() const {
  if (kind == SHMFAST_LINEAR) return (2 * levels[0]->order() + 8) * levels[0]->varying.size();
  return sizes ? sizes->sensors * sizes->samples : kProbeSegments * kSegment;
}

size_t Description::probe_outputs() const { return channels ? probe_inputs() : classes.size(); }

}  // namespace shmfast
