#include "check/watch.h"

#include <functional>

#include "runtime/flush_denormals.h"

namespace shmfast::check {
namespace {

// After this many hops in a row, a fault takes another name, or a model is given up.
constexpr int kPersistent = 3;
constexpr size_t kReadings = 64;
constexpr size_t kPutOff = 3;

}  // namespace

Fault Watch::Readings::fault() const {
  Fault usual = faults[0];
  int best = 0;
  for (const Fault& one : faults) {
    if (best && one.is_like(usual)) continue;
    int score = one.label != Fault::kDetached;
    for (const Fault& other : faults) score += 2 * one.is_like(other);
    if (score > best) usual = one, best = score;
  }
  std::vector<double> gains, lags;
  for (const Fault& one : faults) {
    if (one.is_like(usual)) gains.push_back(one.gain), lags.push_back(one.lag);
  }
  return {usual.label, usual.source, median(gains), median(lags)};
}

bool Watch::Readings::is_overruled_by(const Fault& other) const {
  return count > 3 * kPersistent && faults.size() >= kPersistent && !other.is_like(fault()) &&
         std::all_of(faults.end() - (kPersistent - 1), faults.end(),
                     [&](const Fault& earlier) { return earlier.is_like(other); });
}

Episode Watch::Readings::episode(int channel, int64_t stop) const {
  return {start, stop, channel, fault(), count, began, std::min(seen, stop)};
}

Watch::Watch(std::shared_ptr<const CrossSpectra> spectra, size_t keep, bool may_put_off)
    : spectra_(std::move(spectra)), keep_(keep), may_put_off_(may_put_off) {
  for (double scale : spectra_->scales) factors_.push_back(scale > 0 ? 1 / scale : 0);
  groups_.reserve(spectra_->groups.size());
  for (const auto& group : spectra_->groups) groups_.emplace_back(*group);
}

void Watch::add(Rows rows) {
  if (spare_.empty()) spare_.emplace_back(spectra_->channels(), kHop);
  ScaledRows& added = spare_.back();
  if (!hops_.empty()) added.levels = hops_.back().levels;
  added.assign(groups_[0].group().kernels, rows, spectra_->step, factors_.data());
  hops_.push_back(std::move(added));
  spare_.pop_back();
}

HopPair Watch::pair_at(size_t index) const {
  return {hops_[index], index + 1 < hops_.size() ? &hops_[index + 1] : nullptr, factors_.data()};
}

const Faults& Watch::advance() {
  const HopPair pair = pair_at(put_off_);
  const bool can_wait =
      may_put_off_ && pair.second && pair.second->rows == hop() && !pair.first.has_loss &&
      !pair.second->has_loss && !mismatch_ &&
      std::all_of(groups_.begin(), groups_.end(), std::mem_fn(&GroupWatch::is_calm));
  if (can_wait && put_off_ < kPutOff) return ++put_off_, faults_;
  const FlushDenormals flushed;
  bool is_passed_over = false;
  if (put_off_ && pair.count() >= kHop) {
    const std::optional<float> worst = glance(pair);
    is_passed_over = !worst || *worst < 1;
    // A knock is over by the next hop.
    if (!is_passed_over && *worst < kMild && can_wait && put_off_ == kPutOff)
      return ++put_off_, faults_;
    if (worst && is_passed_over) fitted_ += put_off_ + 1;
  }
  for (size_t count = std::exchange(put_off_, 0) + 1; count--;) {
    if (!is_passed_over) judge_first();
    drop_first();
  }
  faults_.clear();
  for (const auto& [channel, readings] : open_) faults_[channel] = readings.fault();
  return faults_;
}

void Watch::follow(const Signal& signal) {
  std::vector<double> rows(std::min(hop(), signal.rows()) * signal.channels());
  for (size_t top = 0; top < signal.rows(); top += hop()) {
    const size_t count = std::min(hop(), signal.rows() - top);
    signal.read(top, count, rows.data());
    add({rows.data(), count, signal.channels()});
    if (top) advance();
  }
  if (signal.rows()) advance();
}

std::optional<float> Watch::glance(const HopPair& pair) {
  std::optional<float> worst;
  for (GroupWatch& group : groups_) worst = std::max(worst, group.glance(pair, room_));
  return worst;
}

void Watch::drop_first() {
  position_ += hops_[0].rows;
  spare_.push_back(std::move(hops_[0]));
  hops_.erase(hops_.begin());
}

void Watch::judge_first() {
  verdicts_.clear();
  for (GroupWatch& group : groups_) verdicts_.push_back(group.judge(pair_at(0), room_));
  count(verdicts_);
  const int step = spectra_->step;
  for (size_t g = 0; g < groups_.size(); ++g) {
    const int first = groups_[g].group().first, end = first + groups_[g].group().channels;
    for (auto it = open_.lower_bound(first); it != open_.end() && it->first < end;) {
      const bool lasts = has(groups_[g].distrusted(), it->first - first);
      if (!lasts) remember(it->second.episode(it->first, position_));
      it = lasts ? std::next(it) : open_.erase(it);
    }
    if (!verdicts_[g].faults) continue;
    for (const auto& [c, fault] : *verdicts_[g].faults) {
      note(first + c, {fault.label, first + fault.source, fault.gain, fault.lag * step},
           position_ + groups_[g].began() * step, verdicts_[g].is_repeated);
    }
  }
}

void Watch::count(const std::vector<Verdict>& verdicts) {
  bool fits = false, misfits = false;
  for (const Verdict& verdict : verdicts) {
    fits |= verdict.faults.has_value(), misfits |= verdict.mismatch.has_value();
  }
  if (misfits) {
    ++mismatched_, ++in_a_row_;
    const Mismatch found = verdicts.size() == 1 ? *verdicts[0].mismatch : Mismatch{};
    // A model that has fitted so far is not given up for one odd stretch.
    if (!found.order.empty() ||
        (!mismatch_ && (is_mostly_mismatched() || in_a_row_ >= kPersistent))) {
      mismatch_ = found;
    }
    if (mismatch_) last_mismatch_ = mismatch_;
  } else if (fits) {
    ++fitted_, in_a_row_ = 0, mismatch_.reset();
  }
}

void Watch::note(int channel, const Fault& fault, int64_t began, bool is_repeated) {
  Readings& readings = open_.try_emplace(channel, position_, began).first->second;
  if (readings.is_overruled_by(fault)) {
    const int64_t change = position_ - (kPersistent - 1) * int64_t(hop());
    remember(readings.episode(channel, change));
    readings = {change, change};
  }
  if (!is_repeated || readings.faults.empty() || !fault.is_like(readings.fault()))
    readings.faults.push_back(fault);
  if (readings.faults.size() > kReadings) readings.faults.pop_front();
  readings.seen = position_ + 2 * hop(), ++readings.count;
}

void Watch::remember(const Episode& episode) {
  past_.push_back(episode);
  if (past_.size() > keep_) past_.pop_front();
}

std::vector<Episode> Watch::episodes() const {
  std::vector<Episode> all(past_.begin(), past_.end());
  for (const auto& [channel, readings] : open_) all.push_back(readings.episode(channel, position_));
  std::sort(all.begin(), all.end(), [](const Episode& a, const Episode& b) {
    return std::tie(a.start, a.channel) < std::tie(b.start, b.channel);
  });
  return all;
}

}  // namespace shmfast::check
