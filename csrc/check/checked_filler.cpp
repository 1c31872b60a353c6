#include "check/checked_filler.h"

#include "check/watch.h"
#include "check/withheld.h"

namespace shmfast {
namespace {

using check::Watch;
using check::Withheld;

constexpr int kHopsToRefuse = 4;
// A peek restores a distrusted channel from at least this many rows.
constexpr size_t kPeekedRows = 128;

std::vector<double> offsets_of(const Filler& filler) {
  std::vector<double> offsets = filler.usual.offsets;
  offsets.resize(filler.channels, kLost);
  return offsets;
}

}  // namespace

struct CheckedFiller::Findings {
  explicit Findings(const CheckedFiller& filler)
      : watch(filler.spectra_, filler.keep_, true), withheld(offsets_of(filler)) {}

  Watch watch;
  Withheld withheld;
  Faults faults;  // of the latest hop
  std::deque<Misfit> misfits;
};

CheckedFiller::CheckedFiller(std::shared_ptr<Filler> inner,
                             std::shared_ptr<const CrossSpectra> spectra,
                             std::vector<std::string> names, double rate, bool strict, size_t keep)
    : inner_(std::move(inner)),
      spectra_(std::move(spectra)),
      names_(std::move(names)),
      rate_(rate),
      strict_(strict),
      keep_(keep),
      first_(inner_->channels),
      second_(inner_->channels),
      ready_(inner_->channels) {
  channels = inner_->channels, longest_gap = inner_->longest_gap, usual = inner_->usual;
  if (spectra_->channels() != channels || (!names_.empty() && int(names_.size()) != channels)) {
    throw std::invalid_argument("the model's spectra or names do not fit its channels");
  }
  found_ = std::make_unique<Findings>(*this);
  hop_ = found_->watch.hop(), delay = inner_->delay + 2 * hop_;
}

CheckedFiller::~CheckedFiller() = default;

std::unique_ptr<Filler> CheckedFiller::fresh() const {
  return std::make_unique<CheckedFiller>(inner_->fresh(), spectra_, names_, rate_, strict_, keep_);
}

void CheckedFiller::restart() {
  inner_->restart();
  first_.clear(), second_.clear(), ready_.clear();
  has_begun_ = false, passed_ = released_ = 0;
}

void CheckedFiller::preview(const Signal& signal) { inner_->preview(signal); }

void CheckedFiller::begin() {
  found_ = std::make_unique<Findings>(*this), has_begun_ = true;
  for (RowQueue* queue : {&first_, &second_}) queue->extend(hop_), queue->clear();
}

void CheckedFiller::push(Rows block, Jobs& jobs, RowQueue& final) {
  if (block.count && !has_begun_) begin();
  for (size_t done = 0; done < block.count;) {
    const size_t count = std::min(block.count - done, hop_ - second_.count());
    second_.append(block.part(done, count));
    done += count;
    if (second_.count() == hop_) take_hop(jobs, final);
  }
}

void CheckedFiller::wait(Jobs& jobs, RowQueue& final) {
  collect(final, [&](RowQueue& queue) { inner_->wait(jobs, queue); });
}

void CheckedFiller::finish(Jobs& jobs, RowQueue& final) {
  if (second_.count()) take_hop(jobs, final);
  if (first_.count()) pass_on(jobs, final);
  refuse(1);
  collect(final, [&](RowQueue& queue) { inner_->finish(jobs, queue); });
  release(final, true);
}

void CheckedFiller::take_hop(Jobs& jobs, RowQueue& final) {
  found_->watch.add(second_.rows());
  if (first_.count()) pass_on(jobs, final);
  std::swap(first_, second_);
}

void CheckedFiller::pass_on(Jobs& jobs, RowQueue& final) {
  auto& [watch, withheld, faults, misfits] = *found_;
  faults = watch.advance();
  const int64_t end = passed_ + first_.count();
  if (watch.mismatch()) {
    refuse(kHopsToRefuse);
    if (misfits.empty() || misfits.back().stop != passed_) misfits.push_back({passed_, end, {}});
    misfits.back().stop = end, misfits.back().mismatch = *watch.mismatch();
    if (misfits.size() > keep_) misfits.pop_front();
  }
  withheld.take(std::exchange(passed_, end), first_, faults, !watch.mismatch());
  collect(final, [&](RowQueue& queue) { inner_->push(first_.rows(), jobs, queue); });
  first_.clear();
}

void CheckedFiller::refuse(int64_t hops) const {
  const Watch& watch = found_->watch;
  if (strict_ && passed_ && watch.is_mostly_mismatched() && watch.mismatched_hops() >= hops) {
    throw ModelMismatch(reason(*watch.last_mismatch()));
  }
}

template <class Step>
void CheckedFiller::collect(RowQueue& final, const Step& step) {
  if (has_begun_ && !found_->withheld.is_empty()) return step(ready_), release(final, false);
  const size_t before = final.count();
  step(final);
  released_ += final.count() - before;
}

void CheckedFiller::release(RowQueue& final, bool is_end) {
  Withheld& withheld = found_->withheld;
  while (ready_.count()) {
    size_t count = ready_.count();
    if (!withheld.is_empty() && withheld.start() > released_) {
      count = std::min<size_t>(count, withheld.start() - released_);
    } else if (!withheld.is_empty()) {
      // Pieces end where the inner filler must have got to after a hop, so they add no delay.
      const size_t piece = hop_ - (released_ + inner_->delay) % hop_;
      if (count < piece && !is_end) return;
      withheld.restore(released_, ready_[0], count = std::min(count, piece));
    }
    final.append(ready_[0], count);
    ready_.drop(count), released_ += count;
  }
}

void CheckedFiller::peek(Rows more, size_t count, RowQueue& filled) const {
  RowQueue waiting(channels);
  double* to = waiting.extend(first_.count() + second_.count() + more.count);
  for (Rows rows : {first_.rows(), second_.rows(), more})
    to = std::copy_n(rows.data, rows.values(), to);
  if (!has_begun_ || (found_->withheld.is_empty() && found_->faults.empty() && !mismatch())) {
    return inner_->peek(waiting.rows(), count, filled);
  }

  Withheld withheld = found_->withheld;
  withheld.take(passed_, waiting, found_->faults, !mismatch());
  const size_t end = passed_ + waiting.count(), held = end - released_;
  if (count > held) throw std::invalid_argument("a peek asks for rows that have gone");
  const size_t wanted = std::min(std::max(count, kPeekedRows), held);
  const size_t inside = std::min(wanted, held - ready_.count());
  RowQueue rows(channels);
  rows.append(ready_[ready_.count() - (wanted - inside)], wanted - inside);
  if (inside) inner_->peek(waiting.rows(), inside, rows);
  withheld.restore(end - wanted, rows[0], wanted);
  filled.append(rows[wanted - count], count);
}

std::vector<Episode> CheckedFiller::episodes() const { return found_->watch.episodes(); }
const std::deque<Misfit>& CheckedFiller::misfits() const { return found_->misfits; }
const std::optional<Mismatch>& CheckedFiller::mismatch() const { return found_->watch.mismatch(); }
const std::vector<double>& CheckedFiller::own_sums() const { return found_->withheld.sums(); }

}  // namespace shmfast
