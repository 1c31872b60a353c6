#include "linear/solver.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "isa.h"

namespace shmfast {
namespace {

constexpr size_t kMostSamples = 1 << 29;
// Factors that have served twice are kept through windows that do not need them, up to this size.
constexpr size_t kIdleBytes = 32 << 20;

Team team_for(const Team& team, double operations) {
  return operations < 2 * kOperationsForThread ? Team{nullptr, 1, team.threads} : team;
}

// Calls step(index, half). All first halves come first, so that two threads start on one each.
template <class Step>
void for_each_half(const Team& team, int count, const Step& step) {
  team.for_each(2 * count, [&](int task, ThreadState&) { step(task % count, task / count); });
}

// Working memory for each group of a window, and the threads that they are worth.
struct Work {
  template <class Groups>
  Work(const Team& all, const Groups& groups, size_t (Factor::*doubles)() const) {
    double operations = 0;
    for (const auto& group : groups) {
      starts.push_back(starts.back() + (*group.factor.*doubles)());
      operations += group.factor->operations();
    }
    memory.emplace(starts.back() * sizeof(double) / sizeof(float));
    team = team_for(all, operations);
  }
  double* of(int group) const { return reinterpret_cast<double*>(memory->data()) + starts[group]; }

  std::vector<size_t> starts{0};
  std::optional<Buffer> memory;
  Team team;
};

}  // namespace

LinearSolver::LinearSolver(InverseCovariance q, const Runtime& runtime)
    : q_(std::make_shared<InverseCovariance>(std::move(q))),
      kernels_(chosen_isa().repair->linear),
      runtime_(runtime) {}

int LinearSolver::padded_rows(size_t rows) const {
  if (rows > kMostSamples / channels()) throw std::invalid_argument("the window is too long");
  return std::max<int>(rows, q_->order());
}

// A window that is shorter than `order` goes on with lost rows.
template <class IsLost>
std::vector<int> LinearSolver::places_of(size_t rows, const IsLost& is_lost) const {
  const int padded = padded_rows(rows) * channels(), size = rows * channels();
  std::vector<int> places(padded);
  int count = 0;
  for (int place = 0; place < padded; ++place) {
    places[count] = place;  // with no branch, which scattered loss would defeat
    count += place >= size || is_lost(place);
  }
  places.resize(count);
  return places;
}

// Clusters more than `order` rows apart are independent. A large one is a group by itself, and
// small ones are put together.
std::vector<Pattern> LinearSolver::patterns(const std::vector<int>& places, int rows) const {
  const int order = q_->order(), width = channels();
  std::vector<Pattern> found;
  size_t group = 0;
  const auto end_group = [&](size_t end) {
    if (end == group) return;
    const int top = std::max(places[group] / width - order, 0);
    const int bottom = std::min(places[end - 1] / width + order + 1, rows);
    found.push_back({bottom - top, {places.begin() + group, places.begin() + end}});
    for (int& place : found.back().places) place -= top * width;
    group = end;
  };
  double operations = 0;
  for (size_t begin = 0, end; begin < places.size(); begin = end) {
    for (end = begin + 1; end < places.size(); ++end) {
      const int step = places[end] - places[end - 1];
      if (step > order * width && places[end] / width - places[end - 1] / width > order) break;
    }
    const double count = end - begin, span = places[end - 1] / width - places[begin] / width + 1;
    const double own = count * operations_for(count * std::min(0.5, order / span));
    if (own >= kOperationsForThread) end_group(begin);
    if ((operations += own) >= kOperationsForThread) end_group(end), operations = 0;
  }
  end_group(places.size());
  return found;
}

std::vector<LinearSolver::Group> LinearSolver::factorise(const Team& all,
                                                         const std::vector<int>& places, int rows,
                                                         Factors& recent) const {
  // Nothing goes back into `recent` until all is factorised, in case that fails.
  std::vector<Factors::Kept> old = std::exchange(recent.kept_, {}), used, idle;
  if (recent.q_.lock() != q_) old.clear(), recent.q_ = q_;
  const auto find = [](std::vector<Factors::Kept>& among, const Pattern& pattern) {
    return std::find_if(among.begin(), among.end(),
                        [&](const auto& kept) { return kept.factor->pattern() == pattern; });
  };

  std::vector<Pattern> wanted = patterns(places, rows);
  for (const Pattern& pattern : wanted) {
    if (const auto kept = find(old, pattern); kept != old.end()) {
      used.push_back(*kept);
      old.erase(kept);
    }
  }
  std::vector<std::shared_ptr<Factor>> spare;
  size_t idle_bytes = 0;
  for (Factors::Kept& kept : old) {
    if (kept.reused && (idle_bytes += kept.factor->bytes()) <= kIdleBytes) {
      idle.push_back(std::move(kept));
    } else {
      spare.push_back(std::move(kept.factor));
    }
  }
  std::reverse(spare.begin(), spare.end());

  std::vector<Group> groups;
  std::vector<Factor*> fresh;
  double operations = 0;
  size_t first = 0;
  for (Pattern& pattern : wanted) {
    if (const auto kept = find(used, pattern); kept != used.end()) {
      kept->reused = true;
      groups.push_back({first, kept->factor});
    } else {
      Factor* donor = spare.empty() ? nullptr : spare.back().get();
      groups.push_back({first, std::make_shared<Factor>(*q_, std::move(pattern), donor)});
      if (donor) spare.pop_back();
      used.push_back({groups.back().factor, false});
      operations += fresh.emplace_back(groups.back().factor.get())->operations();
    }
    first += groups.back().factor->pattern().places.size();
  }
  spare.clear();

  const Team team = team_for(all, operations);
  std::atomic<bool> failed{false};
  for_each_half(team, fresh.size(), [&](int i, int half) {
    if (!fresh[i]->factorise_half(kernels_, *q_, half)) failed = true;
  });
  team.for_each(failed ? 0 : fresh.size(), [&](int i, ThreadState&) {
    if (!fresh[i]->factorise_middle(kernels_)) failed = true;
  });
  if (failed) {
    throw std::invalid_argument("the linear model is too ill-conditioned to fill these samples");
  }
  used.insert(used.end(), idle.begin(), idle.end());
  recent.kept_ = std::move(used);
  return groups;
}

void LinearSolver::fill(const double* window, size_t rows, const double* noise, size_t noise_count,
                        Factors& recent, double* filled) const {
  const std::vector<int> places = places_of(rows, [&](int i) { return std::isnan(window[i]); });
  if (noise && noise_count != places.size()) {
    throw std::invalid_argument("the noise does not have a value for each lost sample");
  }
  const size_t size = rows * channels();
  InverseCovariance::Window x = q_->zeros(padded_rows(rows));
  double* samples = x.samples();
  std::copy_n(window, size, samples);
  for (int place : places) samples[place] = 0;

  if (!places.empty() && (noise || places.size() < size_t(x.rows) * channels())) {
    const std::lock_guard lock(recent.mutex_);
    const Runtime::CallOrAlone call(runtime_);
    const double products = places.size() * q_->operations_per_product();
    std::vector<double> y = q_->times_at(kernels_, team_for(call.team(), products), x, places);
    for (double& pull : y) pull = -pull;

    const std::vector<Group> groups = factorise(call.team(), places, x.rows, recent);
    const Work work(call.team(), groups, &Factor::solve_doubles);
    for_each_half(work.team, groups.size(), [&](int g, int half) {
      groups[g].factor->forward_half(kernels_, half, &y[groups[g].first], work.of(g));
    });
    work.team.for_each(groups.size(), [&](int g, ThreadState&) {
      groups[g].factor->solve_middle(kernels_, noise ? noise + groups[g].first : nullptr,
                                     work.of(g));
    });
    for_each_half(work.team, groups.size(), [&](int g, int half) {
      groups[g].factor->backward_half(kernels_, half, work.of(g), &y[groups[g].first]);
    });
    for (size_t i = 0; i < places.size(); ++i) samples[places[i]] = y[i];
  }
  std::copy_n(samples, size, filled);
}

void LinearSolver::variances(const uint8_t* lost, size_t rows, Factors& recent,
                             double* variances) const {
  const std::vector<int> places = places_of(rows, [&](int i) { return lost[i] != 0; });
  const int size = rows * channels();
  std::fill_n(variances, size, 0);
  if (places.empty()) return;

  const std::lock_guard lock(recent.mutex_);
  const Runtime::CallOrAlone call(runtime_);
  const std::vector<Group> groups = factorise(call.team(), places, padded_rows(rows), recent);
  std::vector<Group> fresh;  // a factor's variances are found once, and stay with it
  for (const Group& group : groups) {
    std::vector<double>& diagonal = group.factor->variances;
    const auto same = [&](const Group& other) { return other.factor == group.factor; };
    if (diagonal.empty() && std::none_of(fresh.begin(), fresh.end(), same)) fresh.push_back(group);
  }
  const Work work(call.team(), fresh, &Factor::invert_doubles);
  std::vector<std::vector<double>> found;
  for (const Group& group : fresh) found.emplace_back(group.factor->pattern().places.size());
  work.team.for_each(fresh.size(), [&](int g, ThreadState&) {
    fresh[g].factor->invert_middle(kernels_, work.of(g));
  });
  for_each_half(work.team, fresh.size(), [&](int g, int half) {
    fresh[g].factor->invert_half(kernels_, half, work.of(g), found[g].data());
  });
  for (size_t g = 0; g < fresh.size(); ++g) fresh[g].factor->variances = std::move(found[g]);

  auto place = places.begin();
  for (const Group& group : groups) {
    for (double variance : group.factor->variances) {
      if (*place < size) variances[*place++] = variance;
    }
  }
}

void LinearSolver::times(const double* x, size_t rows, const std::vector<int>& chosen,
                         double* product) const {
  const auto outside = [&](int row) { return size_t(row) >= rows; };
  if (size_t(padded_rows(rows)) > rows || std::any_of(chosen.begin(), chosen.end(), outside)) {
    throw std::invalid_argument("the window does not have these rows");
  }
  InverseCovariance::Window window = q_->zeros(rows);
  std::copy_n(x, rows * channels(), window.samples());
  const Runtime::CallOrAlone call(runtime_);
  const double operations = chosen.size() * channels() * q_->operations_per_product();
  q_->times_in_rows(kernels_, team_for(call.team(), operations), window, chosen, product);
}

}  // namespace shmfast
