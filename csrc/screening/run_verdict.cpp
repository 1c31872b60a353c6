#include "screening/run_verdict.h"

#include "screening/markers.h"

namespace shmfast {
namespace {

using Lost = Verdict::Lost;

// A run is a dropout if the channel would repeat itself so often less than once in 1e12 tries.
constexpr double kLogOdds = 27.631;
// A channel that repeats more of its samples than this is slow, and a run says nothing.
constexpr double kSlow = 0.5;
// One that repeats fewer is plainly vibrating.
constexpr double kLively = 0.3;
// A step is abrupt if it is this many times the recent ones.
constexpr double kAbrupt = 3;

// The run, as far as it is known.
struct Ahead {
  explicit Ahead(const Run& run) : value(run.column[run.row]), stop(run.row) {
    end = std::min(run.row + kRunAhead, run.column.end());
    unseen = run.ended ? 0 : run.row + kRunAhead - end;
    for (; stop < end; ++stop) {
      const double x = run.column[stop];
      if (std::abs(x - value) > 0) break;
      length += x == value;
    }
    longest = length + (stop == end ? unseen : 0);
  }

  double value;
  size_t stop, end, unseen;    // where it ends, where the view does, and the rows still to come
  size_t length = 0, longest;  // in samples: so far, and at most
};

// The measured samples before a run, latest first, read as they are needed. Each earlier run is cut
// short, so that one long one does not make a channel look slow.
class Past {
 public:
  Past(const Run& run, const std::vector<Dropout>& dropouts)
      : column_(run.column),
        dropouts_(dropouts),
        left_(dropouts.size()),
        row_(run.row),
        top_(rows_before(run.row, kRunHistory)) {}

  // Returns how many of that number there are.
  size_t read(size_t wanted) {
    const Column column = column_;
    size_t row = row_, count = count_, repeats = repeats_;
    while (count < wanted && row > top_) {
      const size_t top = left_ ? std::max(top_, dropouts_[left_ - 1].stop) : top_;
      if (top >= row) row = std::min(row, dropouts_[--left_].start);
      for (double last = count ? values_[count - 1] : kLost; count < wanted && row > top;) {
        const double x = column[--row];
        if (std::isnan(x)) continue;
        repeats = (repeats + 1) * (x == last);
        values_[count] = last = x, count += repeats < kEnough;
      }
    }
    row_ = row, count_ = count, repeats_ = repeats;
    return std::min(count, wanted);
  }
  double operator[](size_t i) const { return values_[i]; }

  struct Steps {
    double mean, largest, smallest;  // the last is above zero
    double repeats;                  // the share that are zero
  };
  Steps steps(size_t wanted) {
    const size_t count = read(wanted + 1) - 1;
    Steps found{0, 0, INFINITY, 0};
    size_t repeats = 0;
    for (size_t i = 0; i < count; ++i) {
      const double step = std::abs(values_[i] - values_[i + 1]);
      found.mean += step, repeats += !(step > 0);
      found.largest = std::max(found.largest, step);
      found.smallest = std::min(found.smallest, step > 0 ? step : INFINITY);
    }
    found.mean /= count, found.repeats = double(repeats) / count;
    return found;
  }

  std::pair<double, double> range(size_t wanted) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0, count = read(wanted); i < count; ++i) {
      low = std::min(low, values_[i]), high = std::max(high, values_[i]);
    }
    return {low, high};
  }

  bool has(double value) { return std::count(values_, values_ + read(kRunHistory), value); }

  // The most samples in a row on one side of the mean.
  size_t longest_swing() {
    const size_t count = read(kRunHistory);
    double mean = 0;
    for (size_t i = 0; i < count; ++i) mean += values_[i];
    mean /= count;
    size_t longest = 1;
    for (size_t i = 1, length = 1; i < count; ++i) {
      length = (values_[i] > mean) == (values_[i - 1] > mean) ? length + 1 : 1;
      longest = std::max(longest, length);
    }
    return longest;
  }

 private:
  const Column& column_;
  const std::vector<Dropout>& dropouts_;
  size_t left_, row_, top_, count_ = 0, repeats_ = 0;
  double values_[kRunHistory];
};

// Whether the samples just before a zero all lie well away from it.
bool follows_an_offset(const Run& run) {
  double low = INFINITY, high = -INFINITY, last = 0;
  size_t count = 0;
  for (size_t row = run.row; count < kEnough && row > rows_before(run.row, 2 * kRecent);) {
    const double x = run.column[--row];
    if (!(std::abs(x) > 0)) continue;
    last = count++ ? last : x, low = std::min(low, x), high = std::max(high, x);
    if (std::abs(last) <= kFar * (high - low)) return false;
  }
  return count == kEnough && high > low;
}

// The shortest run that stands out from the channel's recent ones.
size_t shortest_notable(const Run& run) {
  int runs = 0;
  double later = kLost;
  bool counted = false;
  for (size_t row = run.row; row > rows_before(run.row, kRecent + 1);) {
    const double x = run.column[--row];
    if (x != x) continue;
    runs += x == later && !counted;
    counted = x == later, later = x;
  }
  return 1 + size_t(kLogOdds / std::log(kRecent / std::max(runs - 3.0, 0.005)));
}

// In a quiet lead-in the other channels are still too, or only flicker.
bool others_vibrate(const Column& column, size_t first, size_t stop) {
  int lively = 0, moving = 0;
  for (int c = 0; c < column.channels(); ++c) {
    const Column other = column.beside(c);
    int steps = 0, repeats = 0;
    for (size_t row = first + 1; row < stop; ++row) {
      const double step = other[row] - other[row - 1];
      steps += step == step, repeats += step == 0;
    }
    lively += steps && repeats <= kLively * steps, moving += repeats < steps;
  }
  return 2 * lively > moving;
}

// For a channel that has shown no movement, so that only its statistics speak for it.
Verdict by_statistics(const Run& run, const Ahead& ahead, const Usual& usual) {
  const double distance = std::abs(ahead.value - usual.offset);
  const bool far = distance > 2 * kFar * usual.scale;
  if (is_marker(ahead.value)) {
    return {far || std::isnan(usual.offset + usual.scale) ? Lost::kAll : Lost::kNone, false};
  }
  if (usual.repeats > kLively) return {Lost::kNone, false};
  // A sensor may start with a zero or two.
  if (ahead.value == 0 && far && ahead.longest >= kEnough) {
    return {Lost::kAll, ahead.length < kEnough};
  }
  const bool held = !run.has_moved && distance <= kFar * usual.scale && usual.repeats <= kLively;
  const double odds = ahead.longest * -std::log(std::fmax(usual.repeats, 0.03));
  if (!(ahead.value == 0 || held) || odds < kLogOdds) return {Lost::kNone, false};
  if (ahead.longest > ahead.length) return {Lost::kAll, true};
  return {others_vibrate(run.column, run.row, ahead.stop) ? Lost::kAll : Lost::kNone, false};
}

// Whether a run is too long for a channel that repeats a sample with this chance.
bool is_unlikely(double value, size_t length, double chance) {
  const size_t repeats = length - (value != 0);
  return repeats && repeats * -std::log(chance) >= kLogOdds;
}

// Clears most runs of a coarse channel, as `by_movement` would, by its last few samples.
bool is_ordinary(double value, size_t length, Past& past) {
  const Past::Steps lately = past.steps(2 * kEnough);
  if (lately.repeats > kSlow && !is_marker(value)) return true;
  return std::abs(value - past[0]) <= kFar * lately.largest &&
         !is_unlikely(value, length, lately.repeats);
}

// For a run of this length, by that many samples before it.
Lost by_samples(double value, size_t length, bool resumes, Past& past, size_t samples) {
  const double jump = std::abs(value - past[0]);
  const auto [low, high] = past.range(kRecent);
  const bool far = jump > kFar * (high - low) && resumes;
  if (far && is_marker(value)) return Lost::kAll;
  const Past::Steps steps = past.steps(samples);
  const double repeats = std::max(steps.repeats, past.steps(2 * kEnough).repeats);
  const bool is_all = samples == kRunHistory;
  if (repeats > (is_all ? kSlow : 0)) return Lost::kNone;
  if (far && (value == 0 || (repeats <= kLively && length >= kEnough))) return Lost::kAll;

  // Where a channel moves by little more than its resolution, as at a smooth peak, it may stay.
  const double pace = std::max(std::min(steps.mean, past.steps(kEnough).mean), steps.smallest);
  if (!is_unlikely(value, length, std::max(repeats, 0.8 * steps.smallest / pace))) {
    return Lost::kNone;
  }
  const bool abrupt = jump > kAbrupt * past.steps(kRecent).largest;
  if (const auto [least, most] = past.range(samples); value <= least || value >= most) {
    // A clipped peak lasts about as long as the channel's other swings.
    if (!is_all || !(abrupt ? resumes : length > 3 * past.longest_swing() && !past.has(value))) {
      return Lost::kNone;
    }
  }
  return value == 0 || abrupt || is_marker(value) ? Lost::kAll : Lost::kRepeats;
}

// More is lost with a longer run, and if the channel resumes. Where the channel never repeats
// itself, a short look back settles most dropouts.
Lost by_movement(double value, size_t length, bool resumes, Past& past) {
  const Lost lost = by_samples(value, length, resumes, past, 2 * kRecent);
  return lost ? lost : by_samples(value, length, resumes, past, kRunHistory);
}

}  // namespace

Verdict judge_run(const Run& run, const Usual& usual, const std::vector<Dropout>& earlier) {
  const Ahead ahead(run);
  if (!run.has_moved) return by_statistics(run, ahead, usual);
  const double value = ahead.value;
  const bool is_odd =
      value == 0 ? usual.is_far_from_zero() || follows_an_offset(run) : is_marker(value);
  if (!is_odd && ahead.longest < 3) return {Lost::kNone, false};

  Past past(run, earlier);
  const bool has_past = past.read(kEnough) == kEnough;
  const double jump = has_past ? std::abs(value - past[0]) : kLost;
  // A stream's last sample is nearly always one like this.
  if (!is_odd && value != 0 && ahead.length == 1 && has_past &&
      jump <= kAbrupt * past.steps(kEnough - 1).largest) {
    return {Lost::kRepeats, true};
  }
  if (has_past && is_ordinary(value, ahead.longest, past)) return {Lost::kNone, false};
  const size_t shortest = is_odd ? 1 : shortest_notable(run);
  if (ahead.longest < shortest) return {Lost::kNone, false};
  if (!has_past) {
    const Verdict verdict = by_statistics(run, ahead, usual);
    return {verdict.lost, verdict.is_open || (verdict.lost && ahead.length < shortest)};
  }

  // After an impact that was clipped the channel rings, and after a dropout it goes on as before.
  bool resumes = true;
  size_t others = 0;
  for (size_t row = ahead.stop; row < ahead.end && others < kEnough; ++row) {
    const double x = run.column[row];
    if (std::abs(x - value) > 0) ++others, resumes &= std::abs(x - past[0]) < jump / 3;
  }
  const Lost most = by_movement(value, ahead.longest, resumes, past);
  const bool may_ring = resumes && others < kEnough && ahead.unseen;
  if (!most || (ahead.length == ahead.longest && !may_ring)) return {most, false};
  const bool is_certain = ahead.length >= shortest &&
                          by_movement(value, ahead.length, resumes && !may_ring, past) == most;
  return {most, !is_certain};
}

}  // namespace shmfast
