#include "screening/without_jumps.h"

#include <cmath>

#include "screening/column.h"

namespace shmfast {
namespace {

// The row in which the last channel to be measured at all begins.
size_t last_start(const Signal& signal) {
  size_t last = 0;
  for (int c = 0; c < signal.channels(); ++c) {
    const Column column(signal, c, signal.rows());
    size_t row = 0;
    while (row < column.end() && std::isnan(column[row])) ++row;
    if (row < column.end()) last = std::max(last, row);
  }
  return last;
}

}  // namespace

WithoutJumps::WithoutJumps(std::shared_ptr<Filler> inner, bool remembers)
    : inner_(std::move(inner)), remembers_(remembers), state_(inner_->channels) {
  channels = inner_->channels;
  delay = std::max(inner_->delay, JumpFinder::kWidest) + JumpFinder::kDelay;
  longest_gap = inner_->longest_gap, usual = inner_->usual;
}

std::unique_ptr<Filler> WithoutJumps::fresh() const {
  return std::make_unique<WithoutJumps>(inner_->fresh(), remembers_);
}

void WithoutJumps::restart() {
  inner_->restart();
  state_ = State(channels), has_begun_ = false;
}

void WithoutJumps::preview(const Signal& signal) {
  // A filler looks no further than its delay from where a channel begins.
  const size_t start = last_start(signal), count = std::min(signal.rows(), start + delay);
  if (!start) return inner_->preview(signal);
  std::vector<int> columns;
  for (int c = 0; c < channels; ++c) columns.push_back(signal.column(c));
  Jobs alone;
  const std::vector<Jump> jumps =
      find_jumps({signal.data(), signal.is_single(), count, channels, columns}, alone);
  if (jumps.empty()) return inner_->preview(signal);
  RowQueue level(channels);
  signal.read(0, count, level.extend(count));
  take_out_jumps(jumps, 0, count, channels, level[0]);
  inner_->preview(level.rows());
}

void WithoutJumps::push(Rows block, Jobs& jobs, RowQueue& final) {
  inner_->push(take(block, false), jobs, state_.early);
  put_back(final, false);
}

void WithoutJumps::wait(Jobs& jobs, RowQueue& final) {
  inner_->wait(jobs, state_.early);
  put_back(final, false);
}

void WithoutJumps::finish(Jobs& jobs, RowQueue& final) {
  inner_->push(take({nullptr, 0, channels}, true), jobs, state_.early);
  inner_->finish(jobs, state_.early);
  put_back(final, true);
}

void WithoutJumps::peek(Rows more, size_t count, RowQueue& filled) const {
  State state = state_;
  const Rows rest = state.take(more, true);
  const size_t first = filled.count(), end = state.finder.released();
  const size_t early = rows_before(count, end - state.returned - state.early.count());
  filled.append(state.early[state.early.count() - early], early);
  inner_->peek(rest, count - early, filled);
  state.out.shift(end - count, count, 1, filled[first]);
}

Rows WithoutJumps::State::take(Rows block, bool ended) {
  latest.clear(), level.clear();
  const size_t first = finder.released();
  const Rows rows = finder.push(block, ended, latest);
  for (const Jump& jump : latest) in.add(jump), out.add(jump);
  if (in.is_zero()) return rows;
  level.append(rows);
  in.shift(first, rows.count, -1, level[0]);
  return level.rows();
}

Rows WithoutJumps::take(Rows block, bool ended) {
  if (!std::exchange(has_begun_, true)) found_.clear();
  const Rows rows = state_.take(block, ended);
  if (remembers_) found_.insert(found_.end(), state_.latest.begin(), state_.latest.end());
  return rows;
}

void WithoutJumps::put_back(RowQueue& final, bool ended) {
  const size_t certain = rows_before(state_.finder.released(), ended ? 0 : JumpFinder::kWidest);
  const size_t first = final.count();
  const size_t count = std::min(state_.early.count(), certain - state_.returned);
  final.append(state_.early[0], count);
  state_.early.drop(count);
  state_.out.shift(state_.returned, count, 1, final[first]);
  state_.returned += count;
}

}  // namespace shmfast
