#include "linear/level_filler.h"

#include <cmath>
#include <stdexcept>
#include <tuple>

#include "linear/outliers.h"

namespace shmfast {
namespace {

// A longer hop spends less on its margins, and makes a stream wait longer.
constexpr size_t kShortestHop = 512, kKnownHopValues = 1 << 15;
// The rows past a hop that tell an earthquake's onset from a spike, and show a channel's size.
constexpr size_t kGlance = 64;
constexpr size_t kHopsForThread = 3;

}  // namespace

LevelFiller::State::State(const LinearLevel& level)
    : rows(level.channels()),
      baseline(level.usual.offsets, level.spacing),
      proportions(level.usual.scales) {}

LevelFiller::LevelFiller(std::shared_ptr<const LinearLevel> model, double longest_gap,
                         Factors factors)
    : level_(std::move(model)), factors_(factors), state_(*level_) {
  const LinearLevel& level = *level_;
  const size_t reach = std::max({level.longest_gap + 2 * level.order(), 4 * level.order(), 1});
  // A blackout that will be discarded is not solved. Of one that is wanted though it is out of the
  // model's reach, only the ends are, and the baseline serves for its middle.
  blackouts_ = longest_gap < reach ? Blackouts{size_t(longest_gap), 0, reach}
                                   : Blackouts{reach, reach / 2, reach};
  ahead_ = blocks_in(reach, level.spacing) * level.spacing;
  set_hop(kShortestHop);
  channels = level.channels(), usual = level.usual;
  this->longest_gap = longest_gap;
}

void LevelFiller::set_hop(size_t least) {
  hop_ = blocks_in(std::max(least, ahead_), level_->spacing) * level_->spacing;
  delay = hop_ + ahead_;
}

void LevelFiller::know(const Signal& signal, const std::vector<Jump>& jumps, Jobs& jobs) {
  set_hop(std::max(kKnownHopValues / channels, kShortestHop / 2));
  known_ = std::make_shared<Outlook>(signal, jumps, *level_, delay, hop_, jobs);
}

std::unique_ptr<Filler> LevelFiller::fresh() const {
  auto made = std::make_unique<LevelFiller>(level_, longest_gap, factors_);
  made->known_ = known_, made->set_hop(hop_);
  return made;
}

void LevelFiller::restart() {
  state_ = State(*level_);
  running_.clear();
}

// This changes nothing unless such a channel departs from the model's statistics.
void LevelFiller::preview(const Signal& signal) {
  if (known_) return;
  const std::vector<size_t> firsts = signal.first_measured();
  for (int c = 0; c < channels; ++c) {
    const size_t start = firsts[c];
    if (start < delay || start == signal.rows()) continue;
    RowQueue rows(channels);
    const size_t count = std::min(delay, signal.rows() - start);
    signal.read(start, count, rows.extend(count));
    std::vector<uint8_t> stuck(channels);
    remove_spikes(rows[0], count, channels, usual.scales.data(), stuck.data());
    Baseline baseline(usual.offsets, level_->spacing);
    baseline.add(rows.rows());
    const Knots knots = std::move(baseline).knots();
    const double level = knots.values()[0][c];
    double squares = 0, measured = 0;
    for (size_t t = 0; t < std::min<size_t>(count, level_->spacing); ++t) {
      if (!std::isnan(rows[t][c])) squares += std::pow(rows[t][c] - level, 2), ++measured;
    }
    knots.subtract(0, rows.rows(), rows[0]);
    const double scale =
        state_.proportions.preview(rows.rows(), knots.least_sizes().data(), stuck.data(), c);
    // An offset within the vibration's own size, or what few samples can tell, is no change.
    measured = std::max(measured, 1.0);
    const double size = std::max(scale, std::sqrt(squares / measured));
    if (std::abs(level - usual.offsets[c]) > size * (1 + 4 / std::sqrt(measured))) {
      state_.baseline.guess(c, level);
    }
  }
}

bool LevelFiller::prepare(State& state, size_t skipped, size_t count, Hop& hop) const {
  const size_t origin = state.position - state.history;  // in the signal, of the first row here
  const size_t first = state.history + skipped, end = first + count;
  hop.position = origin + first;
  hop.rows.clear(), hop.rows.append(state.rows[first], count);
  hop.marks.resize(count * channels);
  const bool has_lost = signal_kernels().mark_lost(hop.rows[0], hop.marks.size(), hop.marks.data());
  const Rows rows = state.rows.rows().part(
      0, std::min(state.rows.count(), end + (has_lost ? ahead_ : std::min(ahead_, kGlance))));

  double* waiting = state.rows[state.history];
  uint8_t stuck[kMostChannels];
  const std::vector<Sample> spikes =
      remove_spikes(waiting, rows.count - state.history, channels, usual.scales.data(), stuck);
  state.baseline.add(rows.part(state.history, end - state.history));
  hop.before = hop.after = 0;
  if (has_lost && level_->solver) {
    std::tie(hop.before, hop.after) =
        margins(rows, first, end, level_->varying, level_->order(), blackouts_.reach);
  }
  // A signal that the level was fitted on has no channel out of proportion to look for.
  if (has_lost || !known_) {
    Baseline ahead = state.baseline;
    ahead.add(rows.part(end, rows.count - end));
    hop.knots = std::move(ahead).knots(known_ ? known_->at(origin + rows.count) : nullptr);
    const size_t top = std::min(first - hop.before, state.history);
    const size_t bottom = std::min(end + hop.after + kGlance * has_lost, rows.count);
    hop.vibration.clear();
    hop.knots->subtract(origin + top, rows.part(top, bottom - top),
                        hop.vibration.extend(bottom - top));
    const Rows own = hop.vibration.rows().part(state.history - top, bottom - state.history);
    hop.scales = known_ ? usual.scales
                        : state.proportions.scales(own, hop.knots->least_sizes().data(), stuck);
    hop.vibration.drop(first - hop.before - top);
  }
  for (const auto& [place, value] : spikes) {
    if (place >= (end - state.history) * channels)
      waiting[place] = value;  // for its own hop to judge
  }
  return has_lost;
}

void LevelFiller::start_hop(Jobs& jobs, RowQueue& final) {
  if (spare_.empty()) spare_.push_back(std::make_shared<Hop>(channels));
  const std::shared_ptr<Hop> hop = std::move(spare_.back());
  spare_.pop_back();
  const size_t count = std::min(hop_, state_.waiting());
  Jobs::Ticket ticket;
  if (prepare(state_, 0, count, *hop)) {
    if (!workspaces_ || int(workspaces_->size()) < jobs.threads()) {
      workspaces_ = std::make_shared<std::vector<Hop::Workspace>>(
          jobs.threads(), Hop::Workspace(factors_, channels));
    }
    ticket = jobs.add([hop, level = level_, blackouts = blackouts_, work = workspaces_](
                          int thread) { hop->fill(*level, blackouts, (*work)[thread]); });
  }
  running_.emplace_back(hop, std::move(ticket));
  const size_t history = std::min(state_.history + count, blackouts_.reach);
  state_.rows.drop(state_.history + count - history);
  state_.history = history, state_.position += count;
  state_.baseline.forget_before(state_.position - history);
  collect(kHopsForThread * jobs.threads(), jobs, final);
}

void LevelFiller::collect(size_t most_left, Jobs& jobs, RowQueue& final) {
  for (; !running_.empty(); running_.pop_front()) {
    auto& [hop, ticket] = running_.front();
    if (ticket.valid()) {
      if (running_.size() <= most_left && !Jobs::is_done(ticket)) return;
      jobs.wait(ticket);
    }
    final.append(hop->rows.rows());
    spare_.push_back(std::move(hop));
  }
}

void LevelFiller::push(Rows block, Jobs& jobs, RowQueue& final) {
  for (size_t done = 0, count; done < block.count; done += count) {
    count = std::min(block.count - done, delay - state_.waiting());
    state_.rows.append(block.part(done, count));
    if (state_.waiting() == delay) start_hop(jobs, final);
  }
}

void LevelFiller::finish(Jobs& jobs, RowQueue& final) {
  while (state_.waiting()) start_hop(jobs, final);
  wait(jobs, final);
}

void LevelFiller::peek(Rows more, size_t count, RowQueue& filled) const {
  State state = state_;
  state.rows.append(more);
  if (count > state.waiting()) throw std::invalid_argument("the filler does not hold these rows");
  Hop hop(channels);
  if (count && prepare(state, state.waiting() - count, count, hop)) {
    Hop::Workspace work(factors_, channels);
    hop.fill(*level_, blackouts_, work);
  }
  filled.append(hop.rows.rows());
}

}  // namespace shmfast
