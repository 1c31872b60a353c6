// Repair as the C API offers it, on the drivers that Python uses.
#pragma once

#include "api/model.h"
#include "check/checked_filler.h"
#include "repair/stream.h"
#include "screening/without_jumps.h"

namespace shmfast {

// A model's filler, and the stages around it.
struct Chain {
  enum class Use { kWholeSignal, kStream };
  Chain(const Model& model, size_t channels, const shmfast_options& options, Use use);

  std::vector<Episode> episodes() const;
  // Writes the first `capacity`, and returns how many there are.
  size_t list_distrusted(shmfast_distrusted* distrusted, size_t capacity) const;

  std::shared_ptr<Filler> own;
  std::shared_ptr<CheckedFiller> check;  // null for a model with no cross-spectra
  std::shared_ptr<WithoutJumps> whole;
};

void repair_whole(const Model& model, const double* signal, size_t count, size_t channels,
                  const shmfast_options& options, double* repaired, shmfast_details& details);

// A Stream whose rows wait until the caller has room for them.
class BufferedStream {
 public:
  BufferedStream(const Model& model, size_t channels, const shmfast_options& options);

  const Chain& chain() const { return chain_; }
  size_t delay() const { return stream_.delay(); }
  // The rows that have gone in and not come out.
  size_t held() const { return stream_.held() + ready_.count(); }
  // The fewest rows that a push of `count` must write, to keep within the delay.
  size_t due_after(size_t count) const { return std::max(held() + count, delay()) - delay(); }

  void preview(const double* signal, size_t count);
  // Each returns the number of rows that it wrote. After an exception, a new signal starts.
  size_t push(const double* signal, size_t count, double* repaired, size_t capacity);
  size_t finish(double* repaired);
  // Of the rows that the last of those wrote.
  const uint8_t* filled() const { return written_filled_[0]; }

 private:
  template <class Work>
  size_t written_by(size_t rows, const Work& work);
  void hand_over(double* repaired, size_t capacity);

  const Runtime& runtime_;
  Chain chain_;
  Stream stream_;
  RowQueue ready_;
  Queue<uint8_t> ready_filled_, written_filled_;
};

}  // namespace shmfast
