#include "linear/pieces.h"

#include <cmath>
#include <numeric>

#include "linear/outliers.h"

namespace shmfast {
namespace {

// A lost sample takes some kilobytes while it is solved.
constexpr size_t kPieceValues = 3 << 14;
// Over the loudest measured sample of the window, in any channel.
constexpr double kLoudestFill = 3;

// The measured samples of a channel that screen off what lies beyond them.
size_t enough_samples(int order, size_t channels) {
  return order + std::min<size_t>(16, 2 + 512 / channels);
}

// `edge` is the last row inside, and `step` leads outwards from it.
size_t margin(const double* edge, ptrdiff_t step, size_t inside, size_t outside,
              const std::vector<int>& channels, int order) {
  const auto measured_in = [&](const double* row) {
    size_t count = 0;
    for (int c : channels) count += !std::isnan(row[c]);
    return count;
  };
  // Nothing at all reaches across `order` whole rows.
  int whole = 0;
  while (whole < order && size_t(whole) < inside &&
         measured_in(edge - whole * step) == channels.size()) {
    ++whole;
  }
  // A channel that stays dead is known only through the others, which takes longer.
  const size_t enough = enough_samples(order, channels.size());
  const size_t for_dead = 4 * enough * channels.size();
  std::vector<std::pair<int, size_t>> wanting;  // each channel, with the samples that it lacks
  for (int c : channels) wanting.emplace_back(c, enough);
  size_t rows = 0, total = 0;
  for (size_t n = 1; n <= outside && whole < order && !wanting.empty(); ++n) {
    const double* row = edge + ptrdiff_t(n) * step;
    if (total < for_dead || rows + 1 == n) {
      const size_t measured = measured_in(row);
      if (total < for_dead) rows = n;
      total += measured, whole = measured == channels.size() ? whole + 1 : 0;
    }
    size_t left = 0, seen = 0;
    for (auto [c, lacking] : wanting) {
      const bool is_measured = !std::isnan(row[c]);
      wanting[left] = {c, lacking - is_measured};
      left += lacking > is_measured, seen += is_measured;
    }
    wanting.resize(left);
    if (seen) rows = n;
  }
  return rows;
}

// Calls solve(the piece with its margins, its filled copy), and keeps the piece's own rows.
template <class Solve>
void fill_piece(const LinearSolver& solver, Rows rows, size_t piece, size_t pieces, size_t reach,
                double* filled, const Solve& solve) {
  const size_t first = rows.count * piece / pieces, end = rows.count * (piece + 1) / pieces;
  std::vector<int> channels(rows.channels);
  std::iota(channels.begin(), channels.end(), 0);
  const auto [before, after] = margins(rows, first, end, channels, solver.order(), reach);
  const Rows wider = rows.part(first - before, before + end - first + after);
  RowQueue result(rows.channels);
  solve(wider, result.extend(wider.count));
  std::copy(result[before], result[wider.count - after], filled + first * rows.channels);
}

size_t pieces_in(const LinearSolver& solver, Rows rows, size_t values) {
  const size_t least = 12 * enough_samples(solver.order(), rows.channels);
  return blocks_in(rows.count, std::max(values / rows.channels, least));
}

}  // namespace

std::pair<size_t, size_t> margins(Rows rows, size_t first, size_t end,
                                  const std::vector<int>& channels, int order, size_t reach) {
  const size_t count = end - first, after = std::min(rows.count - end, reach);
  return {margin(rows[first], -rows.channels, count, std::min(first, reach), channels, order),
          margin(rows[end - 1], rows.channels, count, after, channels, order)};
}

void fill_between_blackouts(const LinearSolver& solver, Rows window, Blackouts blackouts,
                            Factors& recent, double* filled) {
  const size_t width = window.channels, ends = blackouts.ends, fading = ends / 2;
  const auto solve = [&](Rows rows, double* out) {
    solver.fill(rows.data, rows.count, nullptr, 0, recent, out);
  };
  const auto fill = [&](size_t first, size_t end) {
    const Rows rows = window.part(first, end - first);
    const size_t pieces = pieces_in(solver, rows, kPieceValues);
    if (pieces == 1) return solve(rows, filled + first * width);
    for (size_t piece = 0; piece < pieces; ++piece) {
      fill_piece(solver, rows, piece, pieces, blackouts.reach, filled + first * width, solve);
    }
  };
  std::vector<std::pair<size_t, size_t>> skipped;
  for (size_t start = 0, stop; start < window.count; start = stop + 1) {
    for (stop = start; stop < window.count && is_dark(window[stop], width);) ++stop;
    if (stop - start > blackouts.longest) skipped.emplace_back(start + ends, stop - ends);
  }
  size_t done = 0;
  for (const auto& [start, stop] : skipped) {
    fill(std::exchange(done, stop), start);
    std::fill(filled + start * width, filled + stop * width, 0);
  }
  fill(done, window.count);
  // The ends fade into the baseline, so that a slow mode leaves no step.
  for (const auto& [start, stop] : skipped) {
    for (size_t t = 0; t < fading; ++t) {
      const double share = std::pow(std::sin(M_PI / 2 * t / fading), 2);
      for (size_t c = 0; c < width; ++c) {
        filled[(start - 1 - t) * width + c] *= share, filled[(stop + t) * width + c] *= share;
      }
    }
  }
  // A model that was fitted on next to nothing can amplify without bound.
  const Rows result{filled, window.count, window.channels};
  const double most = kLoudestFill * std::max(loudest(window), 1.0);
  if (loudest(result) > most) {
    for (size_t i = 0; i < result.values(); ++i) filled[i] = std::clamp(filled[i], -most, most);
  }
}

void refill(const LinearSolver& solver, Rows signal, size_t longest_blackout, Jobs& jobs,
            double* filled) {
  const Blackouts blackouts{longest_blackout, 0, 2 * size_t(solver.order()) + longest_blackout};
  const size_t pieces = pieces_in(solver, signal, kPieceValues / 2);
  std::vector<Factors> recent(jobs.threads(), Factors());
  jobs.for_each(pieces, [&](size_t piece, int thread) {
    fill_piece(solver, signal, piece, pieces, blackouts.reach, filled, [&](Rows rows, double* out) {
      fill_between_blackouts(solver, rows, blackouts, recent[thread], out);
    });
  });
}

}  // namespace shmfast
