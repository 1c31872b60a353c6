#include "fitting/gaps.h"

#include <cmath>

#include "screening/column.h"

namespace shmfast {
namespace {

constexpr size_t kJobValues = 1 << 15;

// A long run takes in one of every `longer_than + 1` rows, so the others are seldom read.
template <class IsLost>
void add_runs(const IsLost& is_lost, size_t rows, size_t longer_than, int64_t channel,
              std::vector<Gap>& gaps) {
  for (size_t row = longer_than; row < rows; row += longer_than + 1) {
    if (!is_lost(row)) continue;
    size_t start = row;
    while (start > 0 && is_lost(start - 1)) --start;
    while (row < rows && is_lost(row)) ++row;
    if (row - start > longer_than) gaps.push_back({int64_t(start), int64_t(row), channel});
  }
}

}  // namespace

std::vector<Gap> long_gaps(const Signal& signal, size_t longer_than, Jobs& jobs) {
  const size_t rows = signal.rows();
  std::vector<Column> columns;
  for (int c = 0; c < signal.channels(); ++c) columns.emplace_back(signal, c, rows);
  std::vector<std::vector<Gap>> found(1 + columns.size());
  jobs.for_each(found.size(), [&](size_t job, int) {
    const Column *first = &columns[job ? job - 1 : 0], *last = job ? first : &columns.back();
    const auto is_lost = [&](size_t row) {
      return std::all_of(first, last + 1, [&](const Column& c) { return std::isnan(c[row]); });
    };
    add_runs(is_lost, rows, longer_than, Gap::kBlackout + int64_t(job), found[job]);
  });
  std::vector<Gap> gaps;
  for (const std::vector<Gap>& some : found) gaps.insert(gaps.end(), some.begin(), some.end());
  return gaps;
}

void join_short_gaps(Rows rows, size_t longest, double* joined, Jobs& jobs) {
  const size_t width = rows.channels, size = rows.values(), reach = longest * width;
  const double* x = rows.data;
  const auto between = [&](size_t i) {
    size_t before = width, after = width;  // the distances to the run's measured neighbours
    while (before <= std::min(i, reach) && std::isnan(x[i - before])) before += width;
    while (after <= reach && i + after < size && std::isnan(x[i + after])) after += width;
    const bool has_before = before <= i, has_after = i + after < size;
    if (before + after - width > reach || !(has_before || has_after)) return 0.0;
    const double from = x[has_before ? i - before : i + after];
    const double to = has_after ? x[i + after] : from;
    return from + (to - from) * before / (before + after);
  };
  jobs.for_each((size + kJobValues - 1) / kJobValues, [&](size_t job, int) {
    for (size_t i = job * kJobValues; i < std::min(size, (job + 1) * kJobValues); ++i) {
      joined[i] = std::isnan(x[i]) ? between(i) : x[i];
    }
  });
}

}  // namespace shmfast
