#include "uncertainty/doubts.h"

#include <cmath>

#include "uncertainty/averages.h"

namespace shmfast {
namespace {

// Across a gap, a change of level by this many times the vibration is taken for a jump.
constexpr double kJump = 5;
// The search for jumps sees across narrower gaps by itself.
constexpr size_t kWideGap = 16;
constexpr size_t kSideRows = 32, kValuesInJob = 1 << 18;

// One column of a repaired signal.
class FilledChannel {
 public:
  FilledChannel(const Fills& fills, int channel)
      : fills_(fills), channel_(channel), rows_(fills.rows()), width_(fills.channels()) {}

  // A row before the first wraps round, and is outside too.
  bool is_filled(size_t row) const { return row < rows_ && fills_.filled[row * width_ + channel_]; }

  // The span, with the fills that adjoin it. It stops growing at `longest` rows.
  ChannelSpan widened(size_t start, size_t stop, size_t longest) const {
    while (stop - start < longest && is_filled(start - 1)) --start;
    while (stop - start < longest && is_filled(stop)) ++stop;
    return {channel_, start, stop};
  }

  // Between the medians of the measured samples beside a gap, or 0 if that is clearly below
  // `least`.
  double change_across(const ChannelSpan& gap, double least,
                       std::vector<double> (&sides)[2]) const {
    double means[2];
    for (int side = 0; side < 2; ++side) {
      RunningMean mean;
      sides[side].resize(kSideRows);
      for (size_t n = 0; n < kSideRows; ++n) {
        mean.add(sides[side][n] = measured(side ? gap.stop + n : gap.start - 1 - n));
      }
      means[side] = mean.value();
    }
    if (!(std::abs(means[1] - means[0]) > least / 2)) return 0;
    for (int side = 0; side < 2; ++side) {
      for (const Jump& jump : fills_.jumps) {
        for (size_t n = 0; n < kSideRows && jump.channel == channel_; ++n) {
          if ((side ? gap.stop + n : gap.start - 1 - n) >= jump.after) sides[side][n] -= jump.size;
        }
      }
    }
    return lower_median_of_known(sides[1]) - lower_median_of_known(sides[0]);
  }

 private:
  double measured(size_t row) const {
    if (row >= rows_ || is_filled(row) || fills_.dropouts.contains(row, channel_)) return kLost;
    return fills_.signal.at(row, channel_);
  }

  const Fills& fills_;
  int channel_;
  size_t rows_, width_;
};

// Of the gaps whose first row that is a multiple of kWideGap lies from `first` up to `last`.
std::vector<Doubt> jumps_in_gaps(const Fills& fills, size_t first, size_t last, size_t longest,
                                 const std::vector<double>& powers) {
  const size_t width = fills.channels(), half = kWideGap / 2;
  std::vector<Doubt> found;
  std::vector<double> sides[2];
  std::vector<size_t> done(width);
  for (size_t row = first; row < last; row += kWideGap) {
    const uint8_t* own = fills.filled + row * width;
    const uint8_t* before = own - std::min(row, half) * width;
    const uint8_t* after = own + std::min(fills.rows() - 1 - row, half) * width;
    for (size_t c = 0; c < width; ++c) {
      if (!(own[c] & (before[c] | after[c])) || row < done[c] || !(powers[c] > 0)) continue;
      const FilledChannel channel(fills, c);
      const ChannelSpan gap = channel.widened(row, row + 1, longest);
      const size_t length = gap.stop - gap.start;
      done[c] = length < longest ? gap.stop : row + longest / 2;
      if (length < kWideGap || length >= longest || gap.start + kWideGap <= row) continue;
      const double least = kJump * std::sqrt(powers[c]);
      const double change = channel.change_across(gap, least, sides);
      if (std::abs(change) > least) found.push_back({gap, squared(change), true});
    }
  }
  return found;
}

// The mean square by which a channel's level strays in `reach` stretches: from where it was, or if
// `joined`, from the line to where it will be as much later.
double stray(const LossSurvey& survey, int channel, size_t reach, bool joined) {
  const auto level = [&](size_t stretch) { return double(survey.cell(stretch, channel).level); };
  for (size_t step = reach; step; step -= std::min(step, std::max<size_t>(reach / 16, 1))) {
    RunningMean squares;
    for (size_t n = step; n + joined * step < survey.stretches(); ++n) {
      const double change = level(n) - level(n - step);
      squares.add(squared(joined ? (level(n + step) - level(n) - change) / 2 : change));
    }
    // Beyond what the signal shows, the level is taken to be a random walk.
    if (squares.count()) return squares.value() * reach / step;
  }
  return 0;
}

}  // namespace

std::vector<Doubt> doubts_at_jumps(const Fills& fills, const LossSurvey& survey,
                                   const std::vector<double>& powers, Jobs& jobs) {
  const size_t step = (kValuesInJob / fills.channels() / kWideGap + 1) * kWideGap;
  std::vector<std::vector<Doubt>> parts(blocks_in(fills.rows(), step));
  jobs.for_each(parts.size(), [&](size_t n, int) {
    const size_t last = std::min((n + 1) * step, fills.rows());
    parts[n] = jumps_in_gaps(fills, n * step, last, 2 * survey.step, powers);
  });
  std::vector<Doubt> doubts;
  for (const auto& [channel, before, after, size] : fills.jumps) {
    doubts.push_back({{channel, before + 1, after}, squared(size), true});
  }
  for (const auto& part : parts) doubts.insert(doubts.end(), part.begin(), part.end());
  return doubts;
}

std::vector<Doubt> doubts_from_drift(const Fills& fills, const LossSurvey& survey, int channel,
                                     bool sees_ahead) {
  const size_t stretches = survey.stretches();
  const auto is_dead = [&](size_t n) {
    return n < stretches && survey.cell(n, channel).wanted && !survey.cell(n, channel).measured;
  };
  std::vector<Doubt> doubts;
  double dead = 0, weighted = 0;
  for (size_t first = 0, last; first < stretches; first = last + 1) {
    for (last = first; is_dead(last);) ++last;
    if (last == first) continue;
    const size_t start = first * survey.step, stop = std::min(last * survey.step, survey.rows);
    const size_t longest = stop - start + 2 * survey.step;
    doubts.push_back({FilledChannel(fills, channel).widened(start, stop, longest), 0, false});
    dead += last - first, weighted += squared(last - first);
  }
  if (doubts.empty()) return {};
  const bool joined = sees_ahead && !is_dead(0) && !is_dead(stretches - 1);
  const double square = stray(survey, channel, std::ceil(weighted / dead / 2), joined);
  if (!std::isfinite(square)) return {};
  for (Doubt& doubt : doubts) doubt.square = square;
  return doubts;
}

}  // namespace shmfast
