// A loaded export: its engine or its linear levels, its threads, and its self-test.
#pragma once

#include <optional>

#include "api/description.h"
#include "engine.h"
#include "signal/filler.h"

namespace shmfast {

class Model {
 public:
  Model(const NativeFile& file, int threads, Precision precision);
  Model(const Model&) = delete;  // `info` points into it

  // Throws unless it gives the answer that the export recorded.
  void self_test() const;

  const shmfast_info& info() const { return info_; }
  const Description& description() const { return description_; }

  // The model's own, with nothing around it. `longest_gap` defaults to the model's.
  std::shared_ptr<Filler> filler(std::optional<double> longest_gap) const;
  // For a filler's jobs. A network's has one thread, since its engine brings the others.
  const Runtime& runtime() const { return runtime_; }

  // Whether it is a HAT whose classes are not those of shmfast_fault.
  bool has_own_classes() const;
  // HAT's own view, and the verdict of `diagnose`.
  void class_probabilities(const double* samples, size_t count, double rate, double* probabilities,
                           size_t capacity) const;
  void classify(const double* samples, size_t count, double rate, double* probabilities) const;

 private:
  std::vector<float> run_probe(std::vector<float> x) const;
  size_t hat_segments(size_t count, double rate) const;

  Description description_;
  Precision precision_;
  Runtime runtime_;
  std::optional<TFGFormerEngine> tfgformer_;
  std::optional<HatEngine> hat_;
  std::vector<const char*> channel_names_, units_, class_names_;
  shmfast_info info_{};
};

}  // namespace shmfast
