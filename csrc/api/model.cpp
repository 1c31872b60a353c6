#include "api/model.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "api/repair.h"
#include "diagnosis/classify.h"
#include "diagnosis/finding.h"
#include "linear/filler.h"
#include "signal/hat_preparation.h"
#include "signal/network_filler.h"

namespace shmfast {
namespace {

// As in shmfast/models/self_test.py.
double tolerance_of(Precision precision) {
  return precision == Precision::kInt8 ? 8e-2 : precision == Precision::kBfloat16 ? 5e-2 : 2e-4;
}

// For `info`: null if there are none.
const char* const* pointers_to(const std::vector<std::string>& strings,
                               std::vector<const char*>& pointers) {
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers.empty() ? nullptr : pointers.data();
}

}  // namespace

Model::Model(const NativeFile& file, int threads, Precision precision)
    : description_(file),
      precision_(precision),
      runtime_(description_.kind == SHMFAST_LINEAR ? threads : 1, 0) {
  const shmfast_kind kind = description_.kind;
  if (kind == SHMFAST_LINEAR && precision != Precision::kFloat32) {
    throw std::invalid_argument("a linear model works in doubles, and takes no other precision");
  }
  // Its error is the caller's, and any later one the file's.
  info_.instruction_set = chosen_isa(precision).name;
  try {
    if (kind == SHMFAST_TFGFORMER) {
      tfgformer_.emplace(*description_.sizes, file.weights(), threads, precision);
    } else if (kind == SHMFAST_HAT) {
      hat_.emplace(description_.classes.size(), file.weights(), threads, precision);
    }
  } catch (const std::invalid_argument& error) {
    throw damaged(error.what());
  }
  info_.kind = kind;
  info_.channels = description_.channels;
  info_.rate = description_.rate;
  info_.channel_names = pointers_to(description_.channel_names, channel_names_);
  info_.units = pointers_to(description_.units, units_);
  info_.threads = hat_ ? hat_->threads() : tfgformer_ ? tfgformer_->threads() : runtime_.threads();
  info_.classes = description_.classes.size();
  info_.class_names = pointers_to(description_.classes, class_names_);
  if (tfgformer_) info_.window = tfgformer_->sizes().samples;
  if (kind == SHMFAST_LINEAR) {
    info_.window = BufferedStream(*this, info_.channels, SHMFAST_DEFAULT_OPTIONS).delay() + 1;
  }
}

std::vector<float> Model::run_probe(std::vector<float> x) const {
  std::vector<float> y(description_.probe_outputs());
  if (hat_) {
    hat_->run(x.data(), 1, Description::kProbeSegments, y.data());
  } else if (tfgformer_) {
    tfgformer_->run({x.data(), nullptr, y.data()}, 1);
  } else if (const auto& solver = description_.levels[0]->solver) {
    std::vector<double> window(x.begin(), x.end());
    Factors factors;
    solver->fill(window.data(), x.size() / solver->channels(), nullptr, 0, factors, window.data());
    std::copy(window.begin(), window.end(), y.begin());
  }
  return y;
}

void Model::self_test() const {
  const Description& test = description_;
  std::vector<float> x(test.probe_inputs()), y;
  for (size_t i = 0; i < x.size(); ++i) x[i] = test.pattern[i % test.pattern.size()];
  try {
    y = run_probe(std::move(x));
  } catch (const std::invalid_argument&) {
    throw Error(SHMFAST_ERROR_SELF_TEST, "on the export's probe input the result is not finite");
  }
  double error = 0, size = 0;
  for (size_t i = 0; i < test.indices.size(); ++i) {
    const double expected = test.expected[i], difference = y[test.indices[i]] - expected;
    error += difference * difference, size += expected * expected;
  }
  const double tolerance = tolerance_of(precision_);
  if (std::isfinite(size) && error <= tolerance * tolerance * size) return;
  char message[200];
  std::snprintf(message, sizeof message,
                "on the export's probe input the %s engine is off by %.1e, and %.0e is allowed%s",
                info_.instruction_set, std::sqrt(error / size), tolerance,
                precision_ == Precision::kFloat32 ? "" : "; use float32 for these weights");
  throw Error(SHMFAST_ERROR_SELF_TEST, message);
}

std::shared_ptr<Filler> Model::filler(std::optional<double> longest_gap) const {
  if (hat_) {
    throw std::invalid_argument(
        "this model is a HAT; filling samples needs a TFGFormer or a linear model");
  }
  if (!tfgformer_) {
    const LinearModel& levels = description_.levels;
    return linear_filler(levels, longest_gap.value_or(longest_blackout(levels)));
  }
  const auto run = [this](const float* x, int batch, float* y) {
    tfgformer_->run({x, nullptr, y}, batch);
  };
  return std::make_shared<NetworkFiller>(*description_.scaler, info_.window, run, longest_gap);
}

bool Model::has_own_classes() const {
  const std::vector<std::string>& names = description_.classes;
  const auto& faults = diagnosis::kFaultLabels;
  return hat_ && !std::equal(names.begin(), names.end(), std::begin(faults), std::end(faults));
}

size_t Model::hat_segments(size_t count, double rate) const {
  if (!hat_) throw std::invalid_argument("this model fills samples; naming faults needs a HAT");
  const size_t segments = prepared_length(count, rate) / kSegment;
  if (segments < 1 || segments > kMaxSegments) {
    throw std::invalid_argument("HAT takes 50 s to 14 hours, not " +
                                std::to_string(static_cast<size_t>(count / rate)) + " s");
  }
  return segments;
}

void Model::class_probabilities(const double* samples, size_t count, double rate,
                                double* probabilities, size_t capacity) const {
  const size_t segments = hat_segments(count, rate), classes = info_.classes;
  if (capacity < classes) {
    throw std::invalid_argument("probabilities has room for " + std::to_string(capacity) +
                                " classes, and needs " + std::to_string(classes));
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

void Model::classify(const double* samples, size_t count, double rate,
                     double* probabilities) const {
  hat_segments(count, rate);
  const auto run = [this](const float* prepared, size_t segments, float* logits) {
    hat_->run(prepared, 1, segments, logits);
  };
  diagnosis::classify(samples, count, rate, description_.classes, run, probabilities);
}

}  // namespace shmfast
