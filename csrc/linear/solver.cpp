#include "linear/solver.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "isa.h"

namespace shmfast {
namespace {

constexpr size_t kMostSamples = 1 << 29;
// Besides the latest, factors are kept up to this size and number.
constexpr size_t kKeptBytes = 32 << 20, kKeptCount = 64;
// A factor of fewer operations is quicker to make again than to find.
constexpr double kWorthKeeping = 3e5;

}  // namespace

struct Factors::Kept {
  std::shared_ptr<const InverseCovariance> q;
  Pattern pattern;
  Factor factor;
  std::mutex mutex;  // for the variances, which are found when they are first wanted
  std::vector<double> variances;
};

struct Factors::Store {
  std::mutex mutex;
  std::list<std::shared_ptr<Kept>> factors;  // the last used first
};

Factors::Factors() : kept_(std::make_shared<Store>()) {}

LinearSolver::LinearSolver(InverseCovariance q)
    : q_(std::make_shared<InverseCovariance>(std::move(q))),
      kernels_(chosen_isa().repair->linear) {}

int LinearSolver::padded_rows(size_t rows) const {
  if (rows > kMostSamples / channels()) throw std::invalid_argument("the window is too long");
  return std::max<int>(rows, order());
}

// Returns their number. A window that is shorter than `order` goes on with lost rows.
template <class IsLost>
size_t LinearSolver::find_places(size_t rows, const IsLost& is_lost,
                                 std::vector<int>& places) const {
  const int padded = padded_rows(rows) * channels(), size = rows * channels();
  places.resize(std::max<size_t>(places.size(), padded + 1));
  int* next = places.data();
  for (int place = 0; place < size; ++place) {
    *next = place;  // with no branch, which scattered loss would defeat
    next += is_lost(place);
  }
  for (int place = size; place < padded; ++place) *next++ = place;
  return next - places.data();
}

// Clusters more than `order` rows apart are independent. A large one that loses the same channels
// in every row may come again, and is a group by itself. Those between are put together.
// Calls step(index of the group's first sample, its pattern, whether it may come again).
template <class Step>
void LinearSolver::for_each_group(const int* places, size_t count, int rows,
                                  const Step& step) const {
  const int width = channels();
  size_t done = 0;
  const auto end_group = [&](size_t end, bool is_regular) {
    if (end == done) return;
    // Cut down to the rows that it depends on, a pattern is the same wherever it lies.
    const int top = std::max(places[done] / width - order(), 0);
    const int bottom = std::min(places[end - 1] / width + order() + 1, rows);
    Pattern pattern{bottom - top, {places + done, places + end}};
    for (int& place : pattern.places) place -= top * width;
    step(std::exchange(done, end), std::move(pattern), is_regular);
  };
  for (size_t begin = 0, end; begin < count; begin = end) {
    for (end = begin + 1; end < count; ++end) {
      const int apart = places[end] - places[end - 1];
      if (apart > order() * width && places[end] / width - places[end - 1] / width > order()) break;
    }
    const int *first = places + begin, *last = places + end;
    const int* second_row = std::lower_bound(first, last, (*first / width + 1) * width);
    const double joined = std::min<double>((second_row - first) * order(), (end - begin) / 2) + 32;
    if ((end - begin) * joined * joined >= kWorthKeeping &&
        std::equal(second_row, last, first, [&](int a, int b) { return a == b + width; })) {
      end_group(begin, false), end_group(end, true);
    }
  }
  end_group(count, false);
}

// The factor of a blackout begins with that of any shorter one, so unless `exactly` that serves.
std::shared_ptr<Factors::Kept> LinearSolver::kept_factor(Pattern wanted, bool exactly,
                                                         Factors& recent) const {
  const auto is_inside = [&](const Pattern& pattern) {
    return pattern.places.back() / channels() + order() < pattern.rows;
  };
  const auto serves = [&](const std::shared_ptr<Factors::Kept>& kept) {
    const Pattern& own = kept->pattern;
    const bool fits = own.places.size() == wanted.places.size()
                          ? own.rows == wanted.rows
                          : !exactly && own.places.size() > wanted.places.size() &&
                                is_inside(own) && is_inside(wanted);
    return kept->q == q_ && fits &&
           std::equal(wanted.places.begin(), wanted.places.end(), own.places.begin());
  };
  auto& [mutex, factors] = *recent.kept_;
  std::unique_lock lock(mutex);
  if (const auto at = std::find_if(factors.begin(), factors.end(), serves); at != factors.end()) {
    factors.splice(factors.begin(), factors, at);
    return factors.front();
  }
  lock.unlock();
  const auto made = std::make_shared<Factors::Kept>();
  made->q = q_, made->pattern = std::move(wanted);
  made->factor.factorise(kernels_, *q_, made->pattern, nullptr);
  lock.lock();
  size_t bytes = 0, count = 0;
  factors.remove_if([&](const auto& kept) {
    return (bytes += kept->factor.bytes()) > kKeptBytes || ++count > kKeptCount;
  });
  factors.push_front(made);
  return made;
}

void LinearSolver::fill(const double* window, size_t rows, const double* noise, size_t noise_count,
                        Factors& recent, double* filled) const {
  const auto is_lost = [&](int i) { return std::isnan(window[i]); };
  const size_t count = find_places(rows, is_lost, recent.places_), size = rows * channels();
  if (noise && noise_count != count) {
    throw std::invalid_argument("the noise does not have a value for each lost sample");
  }
  const int* places = recent.places_.data();
  if (filled != window) std::copy_n(window, size, filled);
  if (!count) return;
  const InverseCovariance::Window x = q_->pad(window, rows, padded_rows(rows), recent.window_);
  double* samples = &recent.window_[x.samples - recent.window_.data()];
  for (size_t i = 0; i < count; ++i) samples[places[i]] = 0;

  std::vector<double> pulls(count), y;
  if (noise || count < size_t(x.rows) * channels()) {
    q_->times_at(kernels_, x, places, count, pulls.data());
    for_each_group(places, count, x.rows, [&](size_t first, Pattern pattern, bool is_regular) {
      const size_t own = pattern.places.size();
      y.assign(Factor::padded(own), 0);
      for (size_t i = 0; i < own; ++i) y[i] = -pulls[first + i];
      const auto kept = is_regular ? kept_factor(std::move(pattern), false, recent) : nullptr;
      if (kept) {
        kept->factor.forward(kernels_, own, y.data());
      } else {
        recent.own_.factorise(kernels_, *q_, pattern, y.data());
      }
      for (size_t i = 0; noise && i < own; ++i) y[i] += noise[first + i];
      (kept ? kept->factor : recent.own_).backward(kernels_, own, y.data());
      std::copy_n(y.begin(), own, &pulls[first]);
    });
  }
  for (size_t i = 0; i < count && size_t(places[i]) < size; ++i) filled[places[i]] = pulls[i];
}

void LinearSolver::variances(const uint8_t* lost, size_t rows, Factors& recent,
                             double* variances) const {
  const size_t count = find_places(rows, [&](int i) { return lost[i] != 0; }, recent.places_);
  const int *places = recent.places_.data(), size = rows * channels();
  std::fill_n(variances, size, 0);
  for_each_group(
      places, count, padded_rows(rows), [&](size_t first, Pattern pattern, bool is_regular) {
        const auto write = [&, own = pattern.places.size()](const std::vector<double>& found) {
          for (size_t i = 0; i < own && places[first + i] < size; ++i) {
            variances[places[first + i]] = found[i];
          }
        };
        if (is_regular) {
          const auto kept = kept_factor(std::move(pattern), true, recent);
          const std::lock_guard lock(kept->mutex);
          if (kept->variances.empty()) kept->variances = kept->factor.variances(kernels_);
          write(kept->variances);
        } else {
          recent.own_.factorise(kernels_, *q_, pattern, nullptr);
          write(recent.own_.variances(kernels_));
        }
      });
}

void LinearSolver::times(const double* x, size_t rows, const std::vector<int>& chosen,
                         double* product, int only_channel) const {
  const auto is_within = [&](int margin) {
    return std::all_of(chosen.begin(), chosen.end(),
                       [&](int row) { return row >= margin && size_t(row) + margin < rows; });
  };
  if (size_t(padded_rows(rows)) > rows || !is_within(0)) {
    throw std::invalid_argument("the window does not have these rows");
  }
  std::vector<double> memory;
  const InverseCovariance::Window window = is_within(inner_margin())
                                               ? InverseCovariance::Window{x, int(rows)}
                                               : q_->pad(x, rows, rows, memory);
  q_->times_in_rows(kernels_, window, chosen, std::max(only_channel, 0),
                    only_channel < 0 ? channels() : 1, product);
}

}  // namespace shmfast
