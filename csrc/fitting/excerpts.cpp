#include "fitting/excerpts.h"

#include "linear/baseline.h"
#include "linear/outliers.h"

namespace shmfast {
namespace {

constexpr size_t kPieceValues = 1 << 15, kShortestPiece = 256;

}  // namespace

std::vector<Excerpts::Piece> Excerpts::pieces(size_t multiple) const {
  const size_t length = std::max(kPieceValues / channels_, kShortestPiece);
  const size_t step = blocks_in(length, multiple) * multiple;
  std::vector<Piece> found;
  for (size_t excerpt = 0; excerpt < spans_.size(); ++excerpt) {
    for (auto [first, end] = spans_[excerpt]; first < end; first += found.back().count) {
      // The last takes the rest too, which alone might be too short to judge a spike by.
      found.push_back({excerpt, first, end - first < step + kShortestPiece ? end - first : step});
    }
  }
  return found;
}

bool Excerpts::remove_spikes(const double* scales, Jobs& jobs) {
  const std::vector<Piece> all = pieces(1);
  std::atomic<bool> any{false};
  jobs.for_each(all.size(), [&](size_t n, int) {
    const auto spikes = shmfast::remove_spikes(row(all[n].first), all[n].count, channels_, scales);
    if (!spikes.empty()) any = true;
  });
  return any;
}

std::vector<double> Excerpts::remove_baselines(const std::vector<double>& offsets, int spacing,
                                               Jobs& jobs) {
  const std::vector<Piece> all = pieces(spacing);
  std::vector<Baseline> baselines(spans_.size(), Baseline(offsets, spacing));
  std::vector<std::vector<double>> sums(all.size());
  jobs.for_each(all.size(),
                [&](size_t n, int) { sums[n] = baselines[all[n].excerpt].sums(rows(all[n])); });
  for (size_t n = 0; n < all.size(); ++n) baselines[all[n].excerpt].add(sums[n]);

  std::vector<Knots> knots;
  std::vector<double> least;
  for (Baseline& baseline : baselines) {
    const std::vector<double> own = knots.emplace_back(std::move(baseline).knots()).least_sizes();
    least.insert(least.end(), own.begin(), own.end());
  }
  jobs.for_each(all.size(), [&](size_t n, int) {
    const Piece& piece = all[n];
    const size_t within = piece.first - spans_[piece.excerpt].first;
    knots[piece.excerpt].subtract(within, rows(piece), row(piece.first));
  });
  return least;
}

void Excerpts::scale(const double* scales, double* out, Jobs& jobs) {
  std::vector<int> varying;
  for (int c = 0; c < channels_; ++c) {
    if (scales[c] > 0) varying.push_back(c);
  }
  const std::vector<Piece> all = pieces(kShortestPiece);
  const size_t width = varying.size();
  std::vector<double> factors;
  for (int c : varying) factors.push_back(1 / scales[c]);
  jobs.for_each(all.size(), [&](size_t n, int) {
    const Rows own = rows(all[n]);
    double* scaled = out + all[n].first * width;
    for (size_t t = 0; t < own.count; ++t) {
      for (size_t i = 0; i < width; ++i) scaled[t * width + i] = own[t][varying[i]] * factors[i];
    }
    remove_excursions(scaled, own.count, width);
  });
}

}  // namespace shmfast
