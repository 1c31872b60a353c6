// Repairs a signal as it arrives.
#pragma once

#include <memory>
#include <optional>

#include "repair/filling.h"
#include "screening/dropouts.h"

namespace shmfast {

struct StreamOptions {
  bool keep_flat = false;
  // The most rows that are held after a push. Rows that the filler would keep for longer are filled
  // as if the signal ended there, the older half of them at a time.
  size_t delay_rows = SIZE_MAX;
};

// Rows with nothing lost before them go straight through. The result does not depend on how the
// signal is cut into blocks. After `finish` or an exception, a new signal begins.
class Stream {
 public:
  Stream(std::shared_ptr<Filler> filler, StreamOptions options = {});

  int channels() const { return filler_->channels; }
  size_t delay() const;
  size_t held() const { return recorded_.count(); }

  // Before any block, sees where channels that are dead at the start will first be found.
  void preview(const Signal& signal);
  // Both append the rows that are now final. What is not filled keeps its value, and what is not
  // finite becomes NaN.
  void push(Rows block, Jobs& jobs, RowQueue& data, Queue<uint8_t>& filled);
  void finish(Jobs& jobs, RowQueue& data, Queue<uint8_t>& filled);

  void restart();

 private:
  Filling::Sink sink(RowQueue& data, Queue<uint8_t>& filled, size_t end = SIZE_MAX);
  void pass_on_whole_rows(RowQueue& data, Queue<uint8_t>& filled);
  void hurry(RowQueue& data, Queue<uint8_t>& filled);

  std::shared_ptr<Filler> filler_;
  StreamOptions options_;
  const SignalKernels& kernels_ = signal_kernels();
  std::optional<DropoutFinder> finder_;
  std::optional<Filling> filling_;
  RowQueue recorded_;            // the rows that are held, as they came
  RowQueue judged_;              // the latest from the finder
  size_t sent_ = 0, given_ = 0;  // to the caller, and to `filling_`
};

}  // namespace shmfast
