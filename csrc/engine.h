// The CPU engine: the two networks, ready to run.
//
// An engine copies its weights and reserves its memory when it is made; a call allocates nothing.
// Calls from several threads are safe, and take turns. Bad input throws std::invalid_argument.
#pragma once

#include "isa.h"
#include "networks/weight_store.h"
#include "runtime/runtime.h"

namespace shmfast {

// In each of these, zero threads means one for each CPU that the caller may use.
class TFGFormerEngine {
 public:
  // `sizes` are from tfgformer_sizes, which checks them.
  TFGFormerEngine(const TFGFormerSizes& sizes, const FoldedWeights& weights, int threads,
                  Precision precision = Precision::kFloat32);

  // Each array is (batch, sensors, samples), and y does not overlap x.
  void run(Windows windows, int batch, Profile* profile = nullptr) const;

  const TFGFormerSizes& sizes() const { return model_.sizes; }
  const char* isa() const { return isa_.name; }
  int threads() const { return runtime_.threads(); }
  size_t working_bytes() const { return runtime_.working_bytes(); }

 private:
  Isa isa_;
  WeightStore store_;
  TFGFormer model_;
  Runtime runtime_;
};

class HatEngine {
 public:
  HatEngine(int classes, const FoldedWeights& weights, int threads,
            Precision precision = Precision::kFloat32);

  // x is (batch, 500 * segments), already prepared, and logits is (batch, classes).
  void run(const float* x, int batch, int segments, float* logits,
           Profile* profile = nullptr) const;

  int classes() const { return model_.classes; }
  const char* isa() const { return isa_.name; }
  int threads() const { return runtime_.threads(); }
  size_t working_bytes() const { return runtime_.working_bytes(); }

 private:
  Isa isa_;
  WeightStore store_;
  Hat model_;
  Runtime runtime_;
};

// The most operations a second that the chosen instruction set reaches here.
double measure_peak_flops(int threads, Precision precision);

}  // namespace shmfast
