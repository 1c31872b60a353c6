#include "linear/fallback.h"

#include <array>
#include <cmath>

#include "linear/outliers.h"
#include "signal/kernels.h"

namespace shmfast {
namespace {

// Every so many rows are tried, and so many of those are judged together.
constexpr size_t kEvery = 4, kStretch = 64, kEnoughSamples = 16;
constexpr double kMargin = 1.1;
// A first look takes one in so many of them, and clears the channels that are well ahead there.
constexpr size_t kFirstLook = 4;
constexpr double kWellAhead = 0.5;
// Gaps cost a second solve to check, so that waits for errors of this many times the usual power.
constexpr double kSurprising = 10;
constexpr size_t kShortestGap = 8, kTried = 48;  // rows

// Calls step(start, stop) for each run of a channel's lost rows.
template <class Step>
void for_each_gap(Rows rows, int channel, const Step& step) {
  for (size_t start = 0, stop; start < rows.count; start = stop + 1) {
    for (stop = start; stop < rows.count && std::isnan(rows[stop][channel]);) ++stop;
    if (stop > start) step(start, stop);
  }
}

// At row t of a gap, the straight line across it. It is level if the gap has only one end.
double across(Rows rows, int channel, size_t start, size_t stop, size_t t) {
  const double before = start ? rows[start - 1][channel] : kLost;
  const double after = stop < rows.count ? rows[stop][channel] : kLost;
  if (std::isnan(before) || std::isnan(after)) return std::isnan(before) ? after : before;
  return before + (after - before) * (t + 1 - start) / (stop + 1 - start);
}

// The squares of what each way of filling would have missed of some measured samples.
struct Misses {
  double model = 0, line = 0, level = 0;
  size_t count = 0;

  void add(Rows window, int row, int channel, double missed) {
    const double own = window[row][channel];
    const double off = own - (window[row - 1][channel] + window[row + 1][channel]) / 2;
    if (std::isnan(off)) return;
    model += missed * missed, line += off * off, level += own * own, ++count;
  }
  bool is_behind(double margin) const { return model > margin * std::min(line, level); }
};

// Widens each gap into its measured rows, and scales its fill as would have been best there.
void shrink_gaps(const LinearSolver& solver, Rows window, Blackouts blackouts, Factors& recent,
                 double* filled) {
  const int width = window.channels;
  // Blackouts are left alone: here they count as measured.
  RowQueue wider(width), tried(width);
  wider.append(window), tried.append(window);
  for (size_t t = 0; t < window.count; ++t) {
    if (is_dark(window[t], width)) std::fill_n(tried[t], width, 0);
  }
  std::vector<std::array<size_t, 5>> gaps;
  for (int c = 0; c < width; ++c) {
    for_each_gap(tried.rows(), c, [&](size_t start, size_t stop) {
      if (stop - start < kShortestGap || stop - start == window.count) return;
      const size_t extra = std::min(stop - start, kTried), first = start - std::min(start, extra);
      gaps.push_back({size_t(c), first, start, stop, std::min(stop + extra, window.count)});
      for (size_t t = first; t < gaps.back()[4]; ++t) wider[t][c] = kLost;
    });
  }
  if (gaps.empty()) return;
  fill_between_blackouts(solver, wider.rows(), blackouts, recent, tried[0]);
  for (const auto& [c, first, start, stop, end] : gaps) {
    double shared = 0, guessed = 0;
    for (size_t t = first; t < end; ++t) {
      if (std::isnan(window[t][c])) continue;
      shared += window[t][c] * tried[t][c], guessed += tried[t][c] * tried[t][c];
    }
    if (!(guessed > 2 * shared)) continue;  // the guess was better than the baseline
    for (size_t t = start; t < stop; ++t) filled[t * width + c] *= std::max(shared / guessed, 0.0);
  }
}

void fall_back(const LinearSolver& solver, Rows window, Blackouts blackouts, Factors& recent,
               double* filled) {
  const int width = window.channels;
  const size_t edge = solver.inner_margin();
  std::vector<int> rows, some;
  for (size_t t = edge; t + edge < window.count; t += kEvery) rows.push_back(t);
  if (rows.size() < kEnoughSamples) return;
  // Only a channel with both lost and measured samples has anything to check.
  std::vector<double> sums(5 * width), origins(width);
  signal_kernels().moments(window.data, window.count, width, origins.data(), sums.data());
  const auto is_checked = [&](double measured) { return measured && measured < window.count; };
  if (std::none_of(&sums[0], &sums[width], is_checked)) return;

  // Each stretch is judged alone, since an event may begin or end inside the window.
  const size_t stretches = std::max<size_t>(rows.size() / kStretch, 1);
  const auto stretch_of = [&](size_t row) {
    return std::min((std::max(row, edge) - edge) / kEvery * stretches / rows.size(), stretches - 1);
  };
  for (size_t i = 0; i < rows.size(); i += kFirstLook) some.push_back(rows[i]);
  std::vector<double> pulls(some.size() * width), lone(width);
  solver.times(filled, window.count, some, pulls.data());
  std::vector<Misses> first_look(stretches * width);
  double surprise = 0;
  for (int c = 0; c < width; ++c) lone[c] = solver.lone_variance(c);
  for (size_t i = 0; i < some.size(); ++i) {
    Misses* misses = &first_look[stretch_of(some[i]) * width];
    for (int c = 0; c < width; ++c) {
      const double missed = pulls[i * width + c] * lone[c];
      surprise += missed * pulls[i * width + c];
      misses[c].add(window, some[i], c, missed);
    }
  }

  std::vector<std::pair<int, std::vector<Misses>>> suspects;
  for (int c = 0; c < width; ++c) {
    bool is_suspect = false;
    for (size_t n = 0; n < stretches; ++n)
      is_suspect |= first_look[n * width + c].is_behind(kWellAhead);
    if (!is_suspect || !is_checked(sums[c])) continue;
    std::vector<double> own(rows.size());
    solver.times(filled, window.count, rows, own.data(), c);
    std::vector<Misses>& misses = suspects.emplace_back(c, stretches).second;
    for (size_t i = 0; i < rows.size(); ++i) {
      misses[stretch_of(rows[i])].add(window, rows[i], c, own[i] * lone[c]);
    }
  }
  if (surprise > kSurprising * pulls.size()) shrink_gaps(solver, window, blackouts, recent, filled);

  const auto is_beaten = [](const Misses& m) {
    return m.count >= kEnoughSamples && m.is_behind(kMargin);
  };
  for (const auto& suspect : suspects) {
    const int c = suspect.first;
    if (std::none_of(suspect.second.begin(), suspect.second.end(), is_beaten)) continue;
    for_each_gap(window, c, [&](size_t start, size_t stop) {
      // A line's error grows with the square of its span, while the signal is smooth.
      const double growth = std::max(std::pow((stop - start + 1) / 2.0, 4) / 2, 1.0);
      for (size_t t = start; t < stop; ++t) {
        const Misses& misses = suspect.second[stretch_of(t)];
        if (!is_beaten(misses)) continue;
        if (misses.model > kMargin * misses.level) filled[t * width + c] = 0;
        if (misses.line * growth < std::min(misses.model, misses.level)) {
          filled[t * width + c] = across(window, c, start, stop, t);
        }
      }
    });
  }
}

}  // namespace

void checked_fill(const LinearSolver& solver, double* window, size_t rows, Blackouts blackouts,
                  Factors& recent, double* filled) {
  const int width = solver.channels();
  const std::vector<Sample> outlying = remove_excursions(window, rows, width);
  fill_between_blackouts(solver, {window, rows, width}, blackouts, recent, filled);
  fall_back(solver, {window, rows, width}, blackouts, recent, filled);

  // A channel's own lost samples do follow its excursion.
  std::vector<bool> follows(width);
  for (const auto& [place, value] : outlying) window[place] = value, follows[place % width] = true;
  for (int c = 0; c < width; ++c) {
    if (!follows[c]) continue;
    std::vector<double> missed(rows);
    for (size_t t = 0; t < rows; ++t) missed[t] = window[t * width + c] - filled[t * width + c];
    const Rows column{missed.data(), rows, 1};
    for_each_gap(column, 0, [&](size_t start, size_t stop) {
      for (size_t t = start; t < stop; ++t)
        filled[t * width + c] += across(column, 0, start, stop, t);
    });
  }
}

}  // namespace shmfast
