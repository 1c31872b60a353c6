#include "api/model.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>

#include "signal/hat_preparation.h"

namespace shmfast {
namespace {

// The format fixes both.
constexpr int kProbeSegments = 3;
constexpr double kTolerance = 2e-4;

TFGFormerSizes sizes_in(const NativeFile& file) try {
  return tfgformer_sizes(file.values<int32_t>("sizes"));
} catch (const std::invalid_argument& error) {
  throw damaged(error.what());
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

// For `info`: null if there are none.
const char* const* pointers_to(const std::vector<std::string>& strings,
                               std::vector<const char*>& pointers) {
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers.empty() ? nullptr : pointers.data();
}

}  // namespace

Description::Description(const NativeFile& file) {
  const std::string kind = file.strings("kind", 1)[0];
  if (kind == "tfgformer") {
    sizes = sizes_in(file);
    scaler = scaler_in(file, sizes->sensors);
    if (file.has("channels")) channels = file.strings("channels", sizes->sensors);
    if (file.has("units")) units = file.strings("units", sizes->sensors);
  } else if (kind == "hat") {
    classes.assign(std::begin(kFaultNames), std::end(kFaultNames));
    if (file.has("classes")) classes = file.strings("classes", 2, kMaxClasses);
  } else {
    throw damaged("its kind of network is unknown");
  }
  rate = file.values<double>("rate", 1)[0];
  if (!std::isfinite(rate) || rate < 0) throw damaged("its rate is out of range");

  pattern = file.values<float>("self_test.pattern");
  indices = file.values<uint32_t>("self_test.indices");
  expected = file.values<float>("self_test.expected", indices.size());
  if (pattern.empty() || indices.empty() ||
      *std::max_element(indices.begin(), indices.end()) >= probe_outputs()) {
    throw damaged("its self-test does not fit its network");
  }
}

size_t Description::probe_inputs() const {
  return sizes ? sizes->sensors * sizes->samples : kProbeSegments * kSegment;
}

size_t Description::probe_outputs() const { return sizes ? probe_inputs() : classes.size(); }

Model::Model(const NativeFile& file, int threads) : description_(file) {
  chosen_isa();  // its error is the caller's, and any later one the file's
  try {
    if (description_.sizes) {
      tfgformer_.emplace(*description_.sizes, file.weights(), threads);
    } else {
      hat_.emplace(description_.classes.size(), file.weights(), threads);
    }
  } catch (const std::invalid_argument& error) {
    throw damaged(error.what());
  }
  info_.kind = hat_ ? SHMFAST_HAT : SHMFAST_TFGFORMER;
  info_.channels = hat_ ? 0 : tfgformer_->sizes().sensors;
  info_.window = hat_ ? 0 : tfgformer_->sizes().samples;
  info_.rate = description_.rate;
  info_.channel_names = pointers_to(description_.channels, channel_names_);
  info_.units = pointers_to(description_.units, units_);
  info_.instruction_set = hat_ ? hat_->isa() : tfgformer_->isa();
  info_.threads = hat_ ? hat_->threads() : tfgformer_->threads();
  info_.classes = description_.classes.size();
  info_.class_names = pointers_to(description_.classes, class_names_);
}

void Model::self_test() const {
  const Description& test = description_;
  std::vector<float> x(test.probe_inputs()), y(test.probe_outputs());
  for (size_t i = 0; i < x.size(); ++i) x[i] = test.pattern[i % test.pattern.size()];
  try {
    if (hat_) {
      hat_->run(x.data(), 1, kProbeSegments, y.data());
    } else {
      tfgformer_->run({x.data(), nullptr, y.data()}, 1);
    }
  } catch (const std::invalid_argument&) {
    throw Error(SHMFAST_ERROR_SELF_TEST, "on the export's probe input the result is not finite");
  }
  double error = 0, size = 0;
  for (size_t i = 0; i < test.indices.size(); ++i) {
    const double expected = test.expected[i], difference = y[test.indices[i]] - expected;
    error += difference * difference, size += expected * expected;
  }
  if (std::isfinite(size) && error <= kTolerance * kTolerance * size) return;
  char message[160];
  std::snprintf(message, sizeof message,
                "on the export's probe input the %s engine is off by %.1e, and %.0e is allowed",
                info_.instruction_set, std::sqrt(error / size), kTolerance);
  throw Error(SHMFAST_ERROR_SELF_TEST, message);
}

OverlapFiller Model::filler(size_t channels) const {
  if (hat_) throw std::invalid_argument("this model is a HAT; filling samples needs a TFGFormer");
  if (channels != info_.channels) {
    throw std::invalid_argument("the signal has " + std::to_string(channels) +
                                " channels, but the model has " + std::to_string(info_.channels));
  }
  const auto run = [this](const float* x, int batch, float* y) {
    tfgformer_->run({x, nullptr, y}, batch);
  };
  return OverlapFiller(*description_.scaler, info_.window, run,
                       OverlapFiller::Blackouts::kKeepLost);
}

void Model::reconstruct(const double* signal, size_t count, size_t channels,
                        double* repaired) const {
  OverlapFiller filler = this->filler(channels);
  // The latest start first, so that each channel is left as it was first found.
  std::set<size_t, std::greater<>> starts;
  for (size_t c = 0; c < channels; ++c) {
    size_t start = 0;
    while (start < count && !std::isfinite(signal[start * channels + c])) ++start;
    if (start > 0 && start < count) starts.insert(start);
  }
  for (size_t start : starts) {
    filler.preview(signal + start * channels, std::min(count - start, info_.window));
  }
  const size_t written = filler.push(signal, count, repaired);
  filler.finish(repaired + written * channels);
}

bool Model::has_own_classes() const {
  const std::vector<std::string>& names = description_.classes;
  return hat_ &&
         !std::equal(names.begin(), names.end(), std::begin(kFaultNames), std::end(kFaultNames));
}

void Model::classify(const double* samples, size_t count, double rate, double* probabilities,
                     size_t capacity) const {
  if (!hat_) throw std::invalid_argument("this model is a TFGFormer; naming faults needs a HAT");
  const size_t classes = info_.classes;
  if (capacity < classes) {
    throw std::invalid_argument("probabilities has room for " + std::to_string(capacity) +
                                " classes, and needs " + std::to_string(classes));
  }
  const size_t segments = prepared_length(count, rate) / kSegment;
  if (segments < 1 || segments > kMaxSegments) {
    throw std::invalid_argument("HAT takes 50 s to 14 hours, not " +
                                std::to_string(static_cast<size_t>(count / rate)) + " s");
  }
  std::vector<float> prepared(segments * kSegment);
  prepare_for_hat(samples, count, rate, prepared.data());
  float logits[kMaxClasses];
  hat_->run(prepared.data(), 1, segments, logits);

  const double largest = *std::max_element(logits, logits + classes);
  double sum = 0;
  for (size_t i = 0; i < classes; ++i) sum += probabilities[i] = std::exp(logits[i] - largest);
  for (size_t i = 0; i < classes; ++i) probabilities[i] /= sum;
}

}  // namespace shmfast
