#include "repair/stream.h"

#include <stdexcept>

namespace shmfast {

Stream::Stream(std::shared_ptr<Filler> filler, StreamOptions options)
    : filler_(std::move(filler)), options_(options), recorded_(channels()), judged_(channels()) {
  restart();
}

size_t Stream::delay() const {
  const size_t own = Filling::delay(*filler_) + (options_.keep_flat ? 0 : DropoutFinder::kDelay);
  return std::min(own, options_.delay_rows);
}

void Stream::restart() {
  recorded_.clear();
  sent_ = given_ = 0;
  if (!options_.keep_flat) finder_.emplace(filler_->usual);
  filling_.emplace(*filler_);
}

void Stream::preview(const Signal& signal) {
  if (sent_ + held()) throw std::invalid_argument("a preview must come before the first block");
  require_same_channels(*filler_, signal);
  RowQueue rows(channels());
  signal.read(0, signal.rows(), rows.extend(signal.rows()));
  Jobs alone;
  for (const Dropout& one :
       finder_ ? find_dropouts(signal, filler_->usual, alone) : std::vector<Dropout>()) {
    for (size_t row = one.start; row < one.stop; ++row) rows[row][one.channel] = kLost;
  }
  filling_->preview(rows.rows());
}

// It sends the rows before `end` that have not gone out yet.
Filling::Sink Stream::sink(RowQueue& data, Queue<uint8_t>& filled, size_t end) {
  return [&, end](size_t first, Rows rows, const uint8_t* marks) {
    const size_t stop = std::min(first + rows.count, end);
    if (stop <= sent_) return;
    const size_t count = stop - sent_, skipped = sent_ - first;
    marks += skipped * channels();
    kernels_.merge_doubles(rows[skipped], marks, count * channels(), recorded_[0]);
    data.append(recorded_[0], count), filled.append(marks, count);
    recorded_.drop(count), sent_ = stop;
  };
}

void Stream::pass_on_whole_rows(RowQueue& data, Queue<uint8_t>& filled) {
  if (sent_ >= given_) return;
  const size_t count = filling_->next_lost(sent_) - sent_;
  data.append(recorded_[0], count);
  std::fill_n(filled.extend(count), count * channels(), 0);
  recorded_.drop(count), sent_ += count;
}

// The newer half of the rows stays, so that each fill sees some way ahead.
void Stream::hurry(RowQueue& data, Queue<uint8_t>& filled) {
  judged_.clear();
  if (finder_) finder_->peek(judged_);
  filling_->peek(judged_.rows(), sent_,
                 sink(data, filled, sent_ + held() - options_.delay_rows / 2));
  pass_on_whole_rows(data, filled);
}

void Stream::push(Rows block, Jobs& jobs, RowQueue& data, Queue<uint8_t>& filled) try {
  const Filling::Sink send = sink(data, filled);
  for (size_t done = 0, count; done < block.count; done += count) {
    // Up to the row that makes the oldest one due, whatever the blocks are.
    const size_t room = options_.delay_rows - held();
    count = 1 + std::min({block.count - done - 1, kBlockValues / channels(), room});
    double* rows = recorded_.extend(count);
    kernels_.read_doubles(block[done], count * channels(), rows);
    Rows judged{rows, count, channels()};
    if (finder_) {
      judged_.clear();
      finder_->push(judged, judged_);
      judged = judged_.rows();
    }
    given_ += judged.count;
    filling_->push(judged, jobs, send);
    if (held() > options_.delay_rows || done + count == block.count) filling_->wait(jobs, send);
    pass_on_whole_rows(data, filled);
    if (held() > options_.delay_rows) hurry(data, filled);
  }
} catch (...) {
  restart();
  throw;
}

void Stream::finish(Jobs& jobs, RowQueue& data, Queue<uint8_t>& filled) try {
  judged_.clear();
  if (finder_) finder_->finish(judged_);
  filling_->push(judged_.rows(), jobs, sink(data, filled));
  filling_->finish(jobs, sink(data, filled));
  restart();
} catch (...) {
  restart();
  throw;
}

}  // namespace shmfast
