#include "repair/filling.h"

#include <cmath>
#include <cstring>
#include <stdexcept>

namespace shmfast {
namespace {

constexpr size_t kLevelRows = 1024;  // enough to see where the channels lie

}  // namespace

void require_same_channels(const Filler& filler, const Signal& signal) {
  if (filler.channels != signal.channels()) {
    throw std::invalid_argument("the signal does not have the model's number of channels");
  }
}

Filling::Filling(Filler& filler, std::vector<int> unknown)
    : filler_(filler),
      unknown_(std::move(unknown)),
      limits_{BlackoutLimit(filler.longest_gap),
              {filler.usual, std::min(filler.delay, kLevelRows)}},
      lost_(filler.channels),
      ready_(filler.channels) {
  filler.restart();
}

size_t Filling::delay(const Filler& filler) {
  const double blackout = std::isinf(filler.longest_gap) ? 0 : std::min(filler.longest_gap, 1e15);
  return std::max<size_t>(filler.delay, blackout);
}

void Filling::preview(const Signal& signal) {
  filler_.preview(signal);
  limits_.levels.preview(signal);
}

void Filling::push(Rows block, Jobs& jobs, const Sink& sink) {
  kernels_.mark_lost(block.data, block.values(), lost_.extend(block.count));
  limits_.blackouts.see(block), limits_.levels.see(block);
  filler_.push(block, jobs, ready_);
  release(false, sink);
}

void Filling::wait(Jobs& jobs, const Sink& sink) {
  filler_.wait(jobs, ready_);
  release(false, sink);
}

void Filling::finish(Jobs& jobs, const Sink& sink) {
  filler_.finish(jobs, ready_);
  release(true, sink);
}

void Filling::release(bool ended, const Sink& sink) {
  const size_t end = std::min({sent_ + ready_.count(), limits_.blackouts.decided_until(ended),
                               limits_.levels.decided_until(ended)});
  if (end <= sent_) return;
  const size_t count = end - sent_;
  send(limits_, sent_, count, ended, ready_[0], lost_[0], sink);
  ready_.drop(count), lost_.drop(count), sent_ = end;
}

void Filling::send(Limits& limits, size_t first, size_t count, bool ended, double* rows,
                   uint8_t* lost, const Sink& sink) const {
  const int channels = filler_.channels;
  if (std::memchr(lost, 1, count * channels)) {
    limits.blackouts.blank(first, count, channels, ended, rows);
    limits.levels.blank(first, count, rows);
    for (int c : unknown_) {
      for (size_t t = 0; t < count; ++t) rows[t * channels + c] = kLost;
    }
    kernels_.unmark_lost(rows, count * channels, lost);
  }
  sink(first, {rows, count, channels}, lost);
}

size_t Filling::next_lost(size_t row) const {
  const uint8_t *from = lost_[row - sent_], *end = lost_[lost_.count()];
  return row + (std::find(from, end, 1) - from) / filler_.channels;
}

void Filling::peek(Rows more, size_t first, const Sink& sink) const {
  const size_t skipped = first - sent_, count = lost_.count() + more.count - skipped;
  Limits limits = limits_;
  limits.blackouts.see(more), limits.levels.see(more);
  Queue<uint8_t> lost = lost_;
  kernels_.mark_lost(more.data, more.values(), lost.extend(more.count));
  RowQueue rows(filler_.channels);
  if (skipped < ready_.count()) rows.append(ready_[skipped], ready_.count() - skipped);
  if (count > rows.count()) filler_.peek(more, count - rows.count(), rows);
  send(limits, first, count, true, rows[0], lost[skipped], sink);
}

}  // namespace shmfast
