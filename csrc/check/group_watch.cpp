#include "check/group_watch.h"

namespace shmfast::check {
namespace {

// A channel is trusted again after agreeing this many times in a row.
constexpr int kProbation = 2;
// Short cuts are checked against a full search every so many hops, and a new fault once sooner.
constexpr int kRefresh = 64, kFirstRefresh = 16;
// A fault is dated back by at most this many hops in which it could not be named.
constexpr int kLongestUnexplained = 16;
// After so many hops the search begins with the same channels, and then with the same faults.
constexpr int kSameChannels = 4, kSameFaults = 12;
constexpr double kDoubt = 0.6;  // an excess that is too near 1 for a short cut

bool has_same_labels(const Verdict& verdict, const Faults& others) {
  return verdict.faults &&
         std::equal(verdict.faults->begin(), verdict.faults->end(), others.begin(), others.end(),
                    [](const auto& a, const auto& b) {
                      return a.first == b.first && a.second.label == b.second.label;
                    });
}

}  // namespace

Channels GroupWatch::distrusted() const {
  Channels channels = 0;
  for (int c = 0; c < group_.channels; ++c) channels |= probation_[c] ? only(c) : 0;
  return channels;
}

Columns GroupWatch::joined(const HopPair& pair) const {
  Columns rows(group_.channels, pair.count());
  const ScaledRows& last = pair.second ? *pair.second : pair.first;
  for (int c = 0; c < rows.channels; ++c) {
    const int channel = group_.first + c, count = pair.first.columns.rows;
    const float rise = (pair.first.levels[channel] - last.levels[channel]) * pair.factors[channel];
    const float* first = pair.first.columns[channel];
    std::transform(first, first + count, rows[c], [&](float x) { return x + rise; });
    std::copy_n(last.columns[channel], rows.rows - count, rows[c] + count);
  }
  return rows;
}

std::optional<float> GroupWatch::glance(const HopPair& pair, CheckRoom& room) {
  if (pair.count() == 2 * kHop) {
    return glance_.at(pair.second->columns[group_.first], pair.second->columns.stride, room);
  }
  const Columns rows = joined(pair);
  return glance_.at(rows[0] + rows.rows - kHop, rows.stride, room);
}

bool GroupWatch::begins_well(const HopPair& pair, CheckRoom& room) {
  const Columns& first = pair.first.columns;
  return first.rows == kHop &&
         glance_.at(first[group_.first], first.stride, room).value_or(1) < kDoubt &&
         glance(pair, room).value_or(1) < kDoubt;
}

Verdict GroupWatch::judge(const HopPair& pair, CheckRoom& room) {
  if (pair.count() < (has_begun_ ? kHop : kHop / 2)) return {};
  ++steady_;
  const bool is_careful = steady_ % kRefresh == 0 || (steady_ == kFirstRefresh && !is_calm_);
  if (!std::exchange(has_begun_, true) && begins_well(pair, room)) {
    is_calm_ = true;
    return {Faults{}, {}};
  }
  if (is_calm_ && !is_careful) {
    const std::optional<float> worst = glance(pair, room);
    if (!worst) return {};
    if (*worst < 1) return {Faults{}, {}};
  }
  return look(joined(pair), is_careful, room);
}

Verdict GroupWatch::look(const Columns& rows, bool is_careful, CheckRoom& room) {
  auto stretch = std::make_unique<Stretch>(rows, 0, rows.rows, group_, room.prediction);
  const bool was_calm = is_calm_;
  // With nothing to judge, a glance will notice when there is again.
  is_calm_ = !distrusted();
  if (size_of(stretch->live()) < 2) return {};
  if (!is_careful && steady_ >= kSameFaults && !last_.empty() && confirms(*stretch, last_)) {
    settle(last_, stretch->agreement(last_).judged);
    return {last_, {}, true};
  }
  Verdict verdict = blame(*stretch, is_careful || steady_ < kSameChannels ? 0 : channels_of(last_));
  began_ = 0;
  int change = 0;
  if (!verdict.is_healthy() && !has_same_labels(verdict, last_)) {
    change = stretch->change(distrusted());
    if (!change && distrusted()) change = stretch->change(0);
  }
  const bool is_changing = change;
  const bool is_blameless = verdict.is_healthy() || !(verdict.faults || verdict.mismatch);
  if (!change && was_calm && is_blameless && stretch->agreement().worst > kDoubt) {
    change = kHop - kHalfSegment;  // the second hop may be worse than the two together
  }
  if (change) {
    // A fault in part of a stretch can pass for another, or for another channel's.
    const bool is_late = change > kHop + kHalfSegment;
    const int first = is_late ? 0 : change + kHalfSegment;
    const int count = is_late ? change - kHalfSegment : rows.rows - first;
    if (count >= kHop / 2) {
      auto part = std::make_unique<Stretch>(rows, first, count, group_, room.prediction);
      if (size_of(part->live()) > 1) {
        stretch = std::move(part), began_ = is_late ? 0 : change;
        verdict = blame(*stretch);
      }
    }
  }

  const Agreement& plain = stretch->agreement();
  if (verdict.faults) {
    settle(*verdict.faults, stretch->agreement(*verdict.faults).judged);
  } else {
    for (int c = 0; c < group_.channels; ++c) {
      unexplained_[c] =
          plain.of[c].excess > 1 ? std::min(unexplained_[c] + 1, kLongestUnexplained) : 0;
    }
  }
  is_calm_ = !is_changing && !distrusted() && (verdict.faults || !plain.judged);
  return verdict;
}

void GroupWatch::settle(const Faults& faults, Channels cleared) {
  int hops = 0;
  for (const auto& [channel, _] : faults) hops = std::max(hops, unexplained_[channel]);
  if (hops > 1) began_ = (1 - hops) * kHop;
  unexplained_.fill(0);
  if (!has_same_labels({faults, {}}, last_)) steady_ = 1;
  last_ = faults;
  for (int c : members(distrusted() & cleared)) --probation_[c];
  for (const auto& [channel, _] : faults) probation_[channel] = kProbation;
}

}  // namespace shmfast::check
