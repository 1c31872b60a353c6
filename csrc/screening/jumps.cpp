#include "screening/jumps.h"

#include <cmath>

#include "screening/column.h"

namespace shmfast {
namespace {

// The level on each side comes from this many samples, which lie within kSideRows.
constexpr size_t kSide = 12, kSideRows = 32;
constexpr size_t kWidest = JumpFinder::kWidest;
// Slow motion may cross a gap as a jump does. So the signal must also be level for twice the gap's
// length before it, and for half its length after it.
constexpr size_t kHistory = 3 * kWidest;
// A jump is this many times the steps beside it, and standard deviations of the signal there.
constexpr double kSteps = 3, kDeviations = 10;

// The measured samples from a row on, or back from it.
struct Side {
  // False unless there are `wanted`.
  bool read(const Column& column, size_t row, bool back, size_t wanted) {
    const size_t rows = std::min(kSideRows, back ? row + 1 : column.end() - row);
    for (; count < wanted && seen < rows; ++seen) {
      values[count] = column[back ? row - seen : row + seen];
      count += !std::isnan(values[count]);
    }
    return count == wanted;
  }
  double step(size_t i) const { return std::abs(values[i + 1] - values[i]); }

  void summarise() {
    for (size_t i = 1; i < kSide; ++i) mean += values[i] - values[0], pace += step(i - 1);
    mean /= kSide, pace /= kSide - 1;
    for (const double x : values) spread += (x - values[0] - mean) * (x - values[0] - mean);
    spread = std::sqrt(spread / kSide);
  }

  double values[kSide];
  size_t count = 0, seen = 0;
  double mean = 0, pace = 0, spread = 0;  // the mean is relative to the first value
};

// The standard deviation of the measured samples in those rows, of which `origin` is one.
double spread_in(const Column& column, size_t first, size_t stop, double origin) {
  double count = 0, sum = 0, squares = 0;
  for (size_t row = first; row < std::min(stop, column.end()); ++row) {
    if (const double x = column[row] - origin; x == x) ++count, sum += x, squares += x * x;
  }
  return std::sqrt(std::max(squares - sum * sum / count, 0.0) / count);
}

// The size of the jump from one measured sample to the next, or 0.
double jump_between(const Column& column, size_t before, size_t after) {
  const double step = column[after] - column[before];
  Side sides[2];
  for (const bool back : {false, true}) {
    Side& side = sides[back];
    if (!side.read(column, back ? before : after, back, 3)) return 0;
    if (!(std::abs(step) > kSteps * std::max(side.step(0), side.step(1)))) return 0;
  }
  for (const bool back : {true, false}) {
    Side& side = sides[back];
    if (!side.read(column, back ? before : after, back, kSide)) return 0;
    side.summarise();
    if (!(side.spread > 0 && std::abs(step) > kDeviations * side.spread)) return 0;
  }
  const auto& [later, earlier] = sides;
  const double shift = step + later.mean - earlier.mean;
  double spread = std::max(earlier.spread, later.spread);
  const size_t gap = after - before;
  if (2 * gap > earlier.seen) {
    const size_t first = rows_before(before + 1, 2 * gap);
    spread = std::max(spread, spread_in(column, first, before + 1, column[before]));
  }
  if (gap / 2 > later.seen) {
    spread = std::max(spread, spread_in(column, after, after + gap / 2, column[after]));
  }
  if (!(std::min(std::abs(shift), std::abs(step)) > kDeviations * spread)) return 0;
  // Of a smooth signal the step itself says more than the levels do.
  return earlier.pace + later.pace < 0.5 * (earlier.spread + later.spread) ? step : shift;
}

void scan(const ScreeningKernels& kernels, Rows rows, double* memory, uint64_t* words) {
  kernels.scan_for_jumps(rows.data, rows.count, rows.channels, kSteps, memory, words);
}

void judge(const Column& column, int channel, const Suspects& suspects, std::vector<Jump>& found) {
  for (size_t after = suspects.next(channel, suspects.first()); after < suspects.end();
       after = suspects.next(channel, after + 1)) {
    for (size_t before = after; before > rows_before(after, kWidest);) {
      if (std::isnan(column[--before])) continue;
      const double size = jump_between(column, before, after);
      if (size != 0) found.push_back({channel, before, after, size});
      break;
    }
  }
}

}  // namespace

std::vector<Jump> find_jumps(const Signal& signal, Jobs& jobs) {
  std::vector<std::vector<Jump>> channels(signal.channels());
  for (Suspects suspects(signal.channels()); suspects.scan(signal, jobs, scan);) {
    jobs.for_each(channels.size(), [&](size_t c, int) {
      judge({signal, int(c), signal.rows()}, c, suspects, channels[c]);
    });
  }
  std::vector<Jump> found;
  for (const auto& jumps : channels) found.insert(found.end(), jumps.begin(), jumps.end());
  return found;
}

Rows JumpFinder::push(Rows block, bool ended, std::vector<Jump>& found) {
  rows_.drop(rows_before(rows_.count(), kHistory + kDelay));
  rows_.append(block);
  end_ += block.count;
  const size_t top = end_ - rows_.count(), stop = ended ? end_ : rows_before(end_, kDelay);
  const Rows rows = rows_.rows().part(released() - top, stop - released());
  suspects_.scan(rows, scan);
  for (int c = 0; c < rows_.channels(); ++c) judge({rows_.rows(), c, top}, c, suspects_, found);
  return rows;
}

void JumpOffsets::add(const Jump& jump) {
  const auto is_its = [&](const Channel& one) { return one.channel == jump.channel; };
  const auto one = std::find_if(moved_.begin(), moved_.end(), is_its);
  one == moved_.end() ? moved_.push_back({jump.channel, 0, {jump}}) : one->ahead.push_back(jump);
}

void JumpOffsets::shift(size_t first, size_t count, double sign, double* rows) {
  const size_t stop = first + count;
  for (Channel& one : moved_) {
    size_t row = first;
    const auto add_until = [&](size_t until, const auto& offset) {
      for (until = std::min(until, stop); row < until; ++row) {
        rows[(row - first) * channels_ + one.channel] += sign * offset();
      }
    };
    double level = one.level;
    auto jump = one.ahead.begin();
    for (; jump != one.ahead.end(); level += jump++->size) {
      add_until(jump->before + 1, [&] { return level; });
      add_until(jump->after, [&] {
        return level + jump->size * (row - jump->before) / (jump->after - jump->before);
      });
      if (jump->after > stop) break;
    }
    add_until(stop, [&] { return level; });
    one.level = level, one.ahead.erase(one.ahead.begin(), jump);
  }
}

void take_out_jumps(const std::vector<Jump>& jumps, size_t first, size_t count, int channels,
                    double* rows) {
  JumpOffsets offsets(channels);
  for (const Jump& jump : jumps) {
    if (jump.before < first + count) offsets.add(jump);
  }
  offsets.shift(first, count, -1, rows);
}

}  // namespace shmfast
