#include "linear/hop.h"

#include <cmath>

#include "linear/fallback.h"

namespace shmfast {
namespace {

// Leaves the varying channels, over their scales, in `work.scaled`, and filled in `filled`.
void solve(const LinearLevel& level, Rows vibration, const std::vector<double>& scales,
           Blackouts blackouts, Hop::Workspace& work, RowQueue& filled) {
  const size_t width = vibration.channels, count = vibration.count;
  // A stuck channel counts as lost.
  std::vector<double> zeros(width), factors(width);
  for (size_t c = 0; c < width; ++c) factors[c] = scales[c] > 0 ? 1 / scales[c] : kLost;
  work.scaled.clear(), filled.clear();
  double *window = work.scaled.extend(count), *packed = window;
  signal_kernels().subtract_lines(vibration.data, count, width, zeros.data(), zeros.data(),
                                  factors.data(), window);
  for (size_t t = 0; level.varying.size() < width && t < count; ++t) {
    for (int c : level.varying) *packed++ = window[t * width + c];
  }
  filled.extend(count);
  if (level.solver) checked_fill(*level.solver, window, count, blackouts, work.factors, filled[0]);
}

// The squares of what that fill would have missed of measured samples, over the stored scales.
double missed(const LinearLevel& level, const std::vector<double>& scales, const RowQueue& scaled,
              const RowQueue& filled) {
  const LinearSolver& solver = *level.solver;
  const size_t width = solver.channels(), edge = solver.inner_margin();
  std::vector<int> rows;
  for (size_t t = edge; t + edge < scaled.count(); t += 3) rows.push_back(t);
  if (rows.empty()) return 0;
  std::vector<double> pulls(rows.size() * width);
  solver.times(filled[0], scaled.count(), rows, pulls.data());
  double sum = 0;
  for (size_t n = 0; n < width; ++n) {
    const int c = level.varying[n];
    const double size = solver.lone_variance(n) * scales[c] / level.usual.scales[c];
    for (size_t i = 0; i < rows.size(); ++i) {
      if (!std::isnan(scaled[0][rows[i] * width + n]))
        sum += std::pow(size * pulls[i * width + n], 2);
    }
  }
  return sum;
}

// The scales, had no channel that is measured here changed its gain.
std::vector<double> unchanged(const LinearLevel& level, Rows vibration,
                              std::vector<double> scales) {
  for (int c : level.varying) {
    for (size_t t = 0; scales[c] > 0 && scales[c] != level.usual.scales[c] && t < vibration.count;
         ++t) {
      if (!std::isnan(vibration[t][c])) scales[c] = level.usual.scales[c];
    }
  }
  return scales;
}

}  // namespace

void Hop::fill(const LinearLevel& level, Blackouts blackouts, Workspace& work) {
  const Rows window = vibration.rows().part(0, before + rows.count() + after);
  solve(level, window, scales, blackouts, work, work.filled);
  // An earthquake can put a sound channel far out of proportion, so the model has the last word.
  if (const auto stored = unchanged(level, window, scales); stored != scales) {
    const double if_changed = missed(level, scales, work.scaled, work.filled);
    solve(level, window, stored, blackouts, work, work.other);
    if (missed(level, stored, work.scaled, work.other) < if_changed) {
      std::swap(work.filled, work.other), scales = stored;
    }
  }

  const size_t width = window.channels;
  const double* own = work.filled[0] + before * level.varying.size();
  if (level.varying.size() < width) {
    std::fill_n(work.scaled[0], rows.count() * width, 0);
    for (size_t t = 0; t < rows.count(); ++t) {
      for (int c : level.varying) work.scaled[t][c] = *own++;
    }
    own = work.scaled[0];
  }
  knots->fill_around(position, {own, rows.count(), int(width)}, scales.data(), rows[0]);
}

}  // namespace shmfast
