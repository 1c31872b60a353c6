#include "linear/slow_filler.h"

#include <stdexcept>

#include "linear/slow_modes.h"

namespace shmfast {
namespace {

void add_zeros(RowQueue& rows, size_t count) {
  std::fill_n(rows.extend(count), count * rows.channels(), 0);
}

}  // namespace

SlowFiller::State::State(int channels, int factor)
    : factor(factor),
      lost(channels),
      rows(channels),
      means(channels),
      refilled(channels),
      corrections(channels),
      handed(channels) {
  add_zeros(corrections, kMeansBeside);
}

Rows SlowFiller::State::next_means(bool ended) {
  const int channels = rows.channels();
  handed.clear();
  for (size_t count; (count = std::min<size_t>(rows.count() - averaged, factor));
       averaged += count) {
    if (count < size_t(factor) && !ended) break;
    add_zeros(means, 1);
    double *mean = means[means.count() - 1], *out = handed.extend(1);
    for (size_t t = averaged; t < averaged + count; ++t) {
      for (int c = 0; c < channels; ++c) mean[c] += rows[t][c];
    }
    uint8_t gaps[kMostChannels];
    in_gaps(lost[averaged], count, channels, factor, gaps);
    for (int c = 0; c < channels; ++c) mean[c] /= count, out[c] = gaps[c] ? kLost : mean[c];
  }
  return handed.rows();
}

void SlowFiller::State::correct(bool ended, RowQueue& final) {
  double* changes = corrections.extend(refilled.count());
  for (size_t i = 0; i < refilled.rows().values(); ++i) changes[i] = refilled[0][i] - means[0][i];
  means.drop(refilled.count()), refilled.clear();
  if (ended) add_zeros(corrections, kMeansBeside);
  if (corrections.count() <= 2 * kMeansBeside) return;
  const size_t blocks = corrections.count() - 2 * kMeansBeside;
  const size_t count = std::min(blocks * factor, rows.count());
  add_curve(corrections.rows(), factor, lost[0], count, rows[0]);
  final.append(rows[0], count);
  rows.drop(count), lost.drop(count), corrections.drop(blocks), averaged -= count;
}

SlowFiller::SlowFiller(std::shared_ptr<Filler> fine, std::shared_ptr<Filler> coarse, int factor)
    : fine_(std::move(fine)), coarse_(std::move(coarse)), state_(fine_->channels, factor) {
  channels = fine_->channels, longest_gap = fine_->longest_gap, usual = fine_->usual;
  delay = fine_->delay + (coarse_->delay + kMeansBeside + 1) * factor;
}

std::unique_ptr<Filler> SlowFiller::fresh() const {
  return std::make_unique<SlowFiller>(fine_->fresh(), coarse_->fresh(), state_.factor);
}

void SlowFiller::restart() {
  fine_->restart(), coarse_->restart();
  state_ = State(channels, state_.factor);
}

void SlowFiller::preview(const Signal& signal) {
  fine_->preview(signal);
  for (size_t start : signal.first_measured()) {
    if (start < (coarse_->delay - 1) * state_.factor || start == signal.rows()) continue;
    Jobs alone;
    const std::vector<double> means = block_means(signal, state_.factor, alone);
    return coarse_->preview(Rows{means.data(), means.size() / channels, channels});
  }
}

void SlowFiller::push(Rows block, Jobs& jobs, RowQueue& final) {
  signal_kernels().mark_lost(block.data, block.values(), state_.lost.extend(block.count));
  fine_->push(block, jobs, state_.rows);
  coarse_->push(state_.next_means(false), jobs, state_.refilled);
  state_.correct(false, final);
}

void SlowFiller::wait(Jobs& jobs, RowQueue& final) {
  fine_->wait(jobs, state_.rows);
  coarse_->push(state_.next_means(false), jobs, state_.refilled);
  coarse_->wait(jobs, state_.refilled);
  state_.correct(false, final);
}

void SlowFiller::finish(Jobs& jobs, RowQueue& final) {
  fine_->finish(jobs, state_.rows);
  coarse_->push(state_.next_means(true), jobs, state_.refilled);
  coarse_->finish(jobs, state_.refilled);
  state_.correct(true, final);
}

void SlowFiller::peek(Rows more, size_t count, RowQueue& filled) const {
  const size_t in_fine = state_.lost.count() - state_.rows.count() + more.count;
  Queue<uint8_t> lost = state_.lost;
  signal_kernels().mark_lost(more.data, more.values(), lost.extend(more.count));
  if (count > lost.count()) throw std::invalid_argument("the filler does not hold these rows");
  // Only rows near a gap are corrected.
  const size_t factor = state_.factor, block = (lost.count() - count) / factor;
  const size_t first = (block - std::min(block, kMeansBeside)) * factor;
  std::vector<uint8_t> gaps(blocks_in(lost.count() - first, factor) * channels);
  in_gaps(lost[first], lost.count() - first, channels, factor, gaps.data());
  if (count <= in_fine && !std::count(gaps.begin(), gaps.end(), 1)) {
    return fine_->peek(more, count, filled);
  }
  State state = state_;
  state.lost = std::move(lost);
  fine_->peek(more, in_fine, state.rows);
  const Rows means = state.next_means(true);
  coarse_->peek(means, state.means.count(), state.refilled);
  RowQueue all(channels);
  state.correct(true, all);
  filled.append(all[all.count() - count], count);
}

}  // namespace shmfast
