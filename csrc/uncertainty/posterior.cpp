#include "uncertainty/posterior.h"

#include <algorithm>
#include <cmath>

#include "linear/slow_modes.h"
#include "uncertainty/averages.h"

namespace shmfast {
namespace {

constexpr size_t kPieceValues = 1 << 15;
constexpr int kMostAhead = 256;  // rows of a blackout that a piece sees beyond its own

bool has_wanted(const uint8_t* states, size_t count) {
  return std::find(states, states + count, kWanted) != states + count;
}

}  // namespace

Posterior::Posterior(const ErrorModel& model, size_t rows, ReadStates read, size_t level)
    : level_(*model.levels[level]),
      rows_(rows),
      width_(model.columns.size()),
      factor_(level + 1 < model.levels.size() ? level_.factor : 1),
      margin_(2 * level_.order() + std::min(level_.longest_gap, kMostAhead)),
      step_((std::max(kPieceValues / width_, 4 * margin_) / factor_ + 1) * factor_),
      read_(std::move(read)),
      solved_(model.solved_columns(level)) {
  const std::vector<double> own = model.scales(level), first = model.scales();
  for (int c : solved_) units_.push_back(first[c] > 0 ? own[c] / first[c] : 0);
  for (size_t c = 0; c < width_ && level == 0; ++c) {
    if (!(own[c] > 0)) constant_.push_back(c);
  }
  if (factor_ == 1) return;
  const auto read_means = [this](size_t first, size_t count, uint8_t* means) {
    const size_t stop = std::min((first + count) * factor_, rows_);
    std::vector<uint8_t> states(step_ * width_);
    for (size_t top = first * factor_; top < stop; top += step_) {
      const size_t some = std::min(step_, stop - top);
      read_(top, some, states.data());
      const std::vector<uint8_t> part = states_of_means(states.data(), some);
      means = std::copy(part.begin(), part.end(), means);
    }
  };
  means_ = std::make_unique<Posterior>(model, blocks_in(rows, factor_), read_means, level + 1);
}

std::vector<uint8_t> Posterior::states_of_means(const uint8_t* states, size_t count) const {
  std::vector<uint8_t> means(blocks_in(count, factor_) * width_);
  in_gaps(states, count, width_, factor_, means.data());
  for (uint8_t& mean : means) mean = mean ? kUnwanted : kMeasured;
  for (size_t row = 0; row < count; ++row, states += width_) {
    uint8_t* own = &means[row / factor_ * width_];
    for (size_t c = 0; c < width_; ++c) own[c] = own[c] && states[c] == kWanted ? kWanted : own[c];
  }
  return means;
}

Posterior::Piece Posterior::piece_at(size_t first, size_t before) const {
  Piece piece{first, std::min(step_, rows_ - first), std::min(before, first), {}};
  const size_t rows = piece.before + std::min(step_ + margin_, rows_ - first);
  piece.states.resize(rows * width_);
  read_(first - piece.before, rows, piece.states.data());
  return piece;
}

// A blackout in which nothing is wanted is not solved, and parts the window.
void Posterior::for_each_part(const Piece& piece,
                              const std::function<void(size_t, size_t)>& solve) const {
  const size_t rows = piece.states.size() / width_;
  const auto is_needed = [&](size_t row) {
    const uint8_t* own = &piece.states[row * width_];
    return std::any_of(own, own + width_, [](uint8_t state) { return state <= kWanted; });
  };
  for (size_t start = 0, stop; start < rows && level_.order(); start = stop + 1) {
    for (stop = start; stop < rows && is_needed(stop);) ++stop;
    const size_t from = std::max(start, piece.before);
    const size_t to = std::min(stop, piece.before + piece.count);
    if (from < to && has_wanted(&piece.states[from * width_], (to - from) * width_)) {
      solve(start, stop);
    }
  }
}

// In long gaps, only the quick part of this level's error is left. A draw shows its size.
std::vector<double> Posterior::quick_variances() const {
  std::vector<RunningMean> squares(width_);
  std::vector<uint8_t> states(step_ * width_);
  Draw draw(*this, 0, true);
  for (size_t first = 0; first < rows_; first += step_) {
    const Rows drawn = draw.next(std::min(step_, rows_ - first));
    read_(first, drawn.count, states.data());
    const std::vector<uint8_t> means = states_of_means(states.data(), drawn.count);
    for (size_t row = 0; row < drawn.count; ++row) {
      for (size_t c = 0; c < width_; ++c) {
        const bool is_inside = means[row / factor_ * width_ + c] == kWanted;
        if (is_inside && states[row * width_ + c]) squares[c].add(squared(drawn[row][c]));
      }
    }
  }
  return values_of(squares);
}

void Posterior::visit_piece(size_t first, const std::vector<double>& quick, Factors& recent,
                            const Visit& visit, double* totals) const {
  const Piece piece = piece_at(first, margin_);
  const uint8_t* own = &piece.states[piece.before * width_];
  if (!has_wanted(own, piece.count * width_)) return;
  const size_t size = solved_.size();
  std::vector<double> variances(piece.count * width_);
  for_each_part(piece, [&](size_t start, size_t stop) {
    std::vector<uint8_t> lost((stop - start) * size);
    for (size_t row = start; row < stop; ++row) {
      for (size_t c = 0; c < size; ++c) {
        lost[(row - start) * size + c] = piece.states[row * width_ + solved_[c]] != kMeasured;
      }
    }
    std::vector<double> found(lost.size());
    level_.solver->variances(lost.data(), stop - start, recent, found.data());
    stop = std::min(stop, piece.before + piece.count);
    for (size_t row = std::max(start, piece.before); row < stop; ++row) {
      for (size_t c = 0; c < size; ++c) {
        variances[(row - piece.before) * width_ + solved_[c]] =
            found[(row - start) * size + c] * squared(units_[c]);
      }
    }
  });
  const std::vector<uint8_t> means = means_ ? states_of_means(own, piece.count) : decltype(means){};
  for (size_t row = 0; row < piece.count; ++row) {
    double* values = &variances[row * width_];
    for (size_t c = 0; c < width_ && means_; ++c) {
      if (means[row / factor_ * width_ + c] == kWanted) values[c] = std::fmin(values[c], quick[c]);
    }
    for (int c : constant_) values[c] = 1;
    for (size_t c = 0; c < width_; ++c) values[c] *= own[row * width_ + c] & kWanted;
  }
  visit(first, {variances.data(), piece.count, int(width_)}, totals);
}

std::vector<double> Posterior::variances(Jobs& jobs, const Visit& visit,
                                         const Factors& shared) const {
  std::vector<double> totals(width_), quick;
  if (means_) {
    quick = quick_variances();
    totals = means_->variances(jobs, [&](size_t first, Rows means, double* sums) {
      const size_t stop = std::min((first + means.count) * factor_, rows_);
      std::vector<uint8_t> states(step_ * width_);
      std::vector<double> rows(states.size());
      for (size_t top = first * factor_; top < stop; top += step_) {
        const size_t count = std::min(step_, stop - top);
        read_(top, count, states.data());
        for (size_t row = 0; row < count; ++row) {
          const double* mean = means[(top + row) / factor_ - first];
          for (size_t c = 0, i = row * width_; c < width_; ++c, ++i) {
            rows[i] = mean[c] * (states[i] & kWanted);
          }
        }
        visit(top, {rows.data(), count, int(width_)}, sums);
      }
    });
  }
  std::vector<double> pieces(blocks_in(rows_, step_) * width_);
  std::vector<Factors> recent(jobs.threads(), shared);
  jobs.for_each(pieces.size() / width_, [&](size_t n, int thread) {
    visit_piece(n * step_, quick, recent[thread], visit, &pieces[n * width_]);
  });
  for (size_t i = 0; i < pieces.size(); ++i) totals[i % width_] += pieces[i];
  return totals;
}

Posterior::Draw::Draw(const Posterior& of, uint64_t seed, bool quick)
    : of_(of),
      quick_(quick),
      random_(seed),
      last_(std::max<int>(of.solved_.size(), 1)),
      ready_(of.width_),
      waiting_(of.width_),
      corrections_(of.width_) {
  if (of.means_ && !quick) slow_ = std::make_unique<Draw>(*of.means_, random_.bits());
  std::fill_n(corrections_.extend(kMeansBeside), kMeansBeside * of.width_, 0);
}

Rows Posterior::Draw::next(size_t count) {
  ready_.drop(std::exchange(taken_, count));
  while (ready_.count() - waiting_.count() < count) draw_piece();
  return ready_.rows().part(0, count);
}

void Posterior::Draw::draw_piece() {
  const size_t width = of_.width_, size = of_.solved_.size(), order = of_.level_.order();
  const Piece piece = of_.piece_at(drawn_, order);
  const uint8_t* own = &piece.states[piece.before * width];
  const size_t rows = piece.states.size() / width;
  const auto means = of_.means_ ? of_.states_of_means(own, piece.count) : std::vector<uint8_t>{};

  double* window = last_.extend(rows - piece.before);
  for (size_t row = 0; row < rows - piece.before; ++row) {
    const double marks[] = {0, kLost};
    for (int c : of_.solved_) *window++ = marks[own[row * width + c] != kMeasured];
  }
  if (!quick_ || has_wanted(means.data(), means.size())) {
    of_.for_each_part(piece, [&](size_t start, size_t stop) {
      const std::vector<double> part(last_[start], last_[stop]);
      const size_t lost = std::count_if(part.begin(), part.end(), [](double x) { return x != x; });
      std::vector<double> noise(lost + (order - std::min(order, stop - start)) * size);
      for (double& value : noise) value = random_.normal();
      of_.level_.solver->fill(part.data(), stop - start, noise.data(), noise.size(), recent_,
                              last_[start]);
    });
  }
  double* drawn = ready_.extend(piece.count);
  std::fill_n(drawn, piece.count * width, 0);
  for (size_t row = 0; row < piece.count; ++row) {
    const double* solved = last_[piece.before + row];
    for (size_t c = 0; c < size; ++c) {
      drawn[row * width + of_.solved_[c]] = std::isnan(solved[c]) ? 0 : solved[c] * of_.units_[c];
    }
    for (int c : of_.constant_) {
      if (own[row * width + c] == kWanted) drawn[row * width + c] = random_.normal();
    }
  }
  const size_t end = piece.before + piece.count, kept = std::min(order, end);
  RowQueue last(last_.channels());
  last.append(last_[end - kept], kept);
  last_ = std::move(last), drawn_ += piece.count;
  if (!of_.means_) return;
  waiting_.append(own, piece.count);
  add_slow_part(means, {drawn, piece.count, int(width)});
}

// In long gaps, the draw is bent so that its block means are those that the next level draws.
void Posterior::Draw::add_slow_part(const std::vector<uint8_t>& gaps, Rows piece) {
  const size_t width = of_.width_, factor = of_.factor_, count = gaps.size() / width;
  const size_t padding = drawn_ == of_.rows_ ? kMeansBeside : 0;
  double* corrections = corrections_.extend(count + padding);
  std::fill_n(corrections, (count + padding) * width, 0);
  if (slow_) std::copy_n(slow_->next(count).data, count * width, corrections);
  for (size_t row = 0; row < piece.count; ++row) {
    const size_t block = row / factor, length = std::min(factor, piece.count - block * factor);
    for (size_t c = 0, i = block * width; c < width; ++c, ++i) {
      if (gaps[i]) corrections[i] -= piece[row][c] / length;
    }
  }
  const size_t blocks = std::max(corrections_.count(), 2 * kMeansBeside) - 2 * kMeansBeside;
  const size_t rows = std::min(blocks * factor, waiting_.count());
  add_curve(corrections_.rows(), factor, waiting_[0], rows,
            ready_[ready_.count() - waiting_.count()]);
  waiting_.drop(rows), corrections_.drop(blocks);
}

}  // namespace shmfast
