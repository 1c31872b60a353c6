#include "signal/proportions.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace shmfast {
namespace {

// Less than g over m/s², and more than modes and loads move a healthy channel by.
constexpr double kStray = 6;
// An earthquake reaches some sensors first, so one that was just in proportion gets more room.
constexpr double kSuddenStray = 30;
constexpr int kEnoughSamples = 32;

// A glance at some rows clears the channels that it sees enough of, within half of their room.
constexpr size_t kGlancedRows = 96;
constexpr int kGlancedSamples = 16;
// The others are compared with at most this many, which is plenty for a median.
constexpr size_t kPeers = 48;

// The nth of `few` places among `all`, in order. They are uneven, so that they keep step with no
// mode of vibration and no pattern of axes.
size_t spread(size_t n, size_t few, size_t all) {
  const size_t first = n * all / few, room = (n + 1) * all / few - first;
  return first + (room * (n * n * 40503 % 65536) >> 16);
}

bool has_samples(Rows rows, int channel, int wanted) {
  for (size_t t = 0; t < rows.count && wanted > 0; ++t) wanted -= !std::isnan(rows[t][channel]);
  return wanted <= 0;
}

bool is_size(double value) { return value > 0 && std::isfinite(value); }

// Halfway between the middle two by ratio, and 1 for none.
double median_ratio(std::vector<double>& ratios) {
  if (ratios.empty()) return 1;
  const auto middle = ratios.begin() + ratios.size() / 2;
  std::nth_element(ratios.begin(), middle, ratios.end());
  if (ratios.size() % 2) return *middle;
  return std::sqrt(*middle) * std::sqrt(*std::max_element(ratios.begin(), middle));
}

// Each channel's mean size in some of the rows, and the number of samples behind it.
struct Glance {
  std::vector<double> sizes, counts;

  Glance(Rows vibration, const double* least) : sizes(vibration.channels), counts(sizes) {
    const size_t rows = std::min(vibration.count, kGlancedRows);
    double* __restrict sum = sizes.data(), * __restrict count = counts.data();
    for (size_t n = 0; n < rows; ++n) {
      const double* row =
          vibration[spread(n, kGlancedRows, std::max(vibration.count, kGlancedRows))];
      for (int c = 0; c < vibration.channels; ++c) {
        const double size = std::max(std::abs(row[c]), least[c]);
        sum[c] += size == size ? size : 0;
        count[c] += size == size ? 1.0 : 0.0;
      }
    }
    for (int c = 0; c < vibration.channels; ++c) sum[c] /= count[c];
  }
};

// Each pair is compared over the instants that both measured, so that a sensor that died just
// before an earthquake is not taken for a quiet one.
class Peers {
 public:
  Peers(Rows vibration, const double* scales, const double* least, const std::vector<int>& live)
      : vibration_(vibration),
        scales_(scales),
        least_(least),
        count_(std::min(live.size(), kPeers)),
        sizes_(vibration.count * count_) {
    int peers[kPeers];
    for (size_t p = 0; p < count_; ++p) peers[p] = live[spread(p, count_, live.size())];
    for (size_t t = 0; t < vibration.count; ++t) {
      for (size_t p = 0; p < count_; ++p) sizes_[t * count_ + p] = size(t, peers[p]);
    }
  }

  double gain(int channel, double stray) const {
    double mine[kPeers] = {}, theirs[kPeers] = {}, samples = 0;
    for (size_t t = 0; t < vibration_.count; ++t) {
      const double own = size(t, channel), *others = &sizes_[t * count_];
      if (std::isnan(own)) continue;
      ++samples;
      for (size_t p = 0; p < count_; ++p) {
        mine[p] += others[p] == others[p] ? own : 0;
        theirs[p] += others[p] == others[p] ? others[p] : 0;
      }
    }
    std::vector<double> ratios;
    for (size_t p = 0; p < count_; ++p) {
      if (is_size(mine[p] / theirs[p])) ratios.push_back(mine[p] / theirs[p]);
    }
    // A few samples may all lie at a peak of the vibration, or all near zero.
    const double ratio = median_ratio(ratios);
    const double room = std::max(stray, 4 * (1 + kEnoughSamples / samples));
    return ratio > room || ratio < 1 / room ? ratio : 1;
  }

 private:
  double size(size_t row, int channel) const {
    return std::max(std::abs(vibration_[row][channel]), least_[channel]) / scales_[channel];
  }

  Rows vibration_;
  const double *scales_, *least_;
  size_t count_;
  std::vector<double> sizes_;  // (rows, peers)
};

}  // namespace

std::vector<double> changed_gains(Rows vibration, const double* scales, int fewest,
                                  const double* least_sizes, const uint8_t* was_sound) {
  const std::vector<double> zeros(least_sizes ? 0 : vibration.channels);
  const double* least = least_sizes ? least_sizes : zeros.data();
  const Glance glance(vibration, least);
  const auto glanced_size = [&](int c) {
    return glance.counts[c] >= kGlancedSamples ? glance.sizes[c] / scales[c] : kLost;
  };

  std::vector<int> live;
  std::vector<double> sizes;
  live.reserve(vibration.channels), sizes.reserve(vibration.channels);
  for (int c = 0; c < vibration.channels; ++c) {
    if (!(scales[c] > 0 && (glance.counts[c] >= fewest || has_samples(vibration, c, fewest)))) {
      continue;
    }
    live.push_back(c);
    if (is_size(glanced_size(c))) sizes.push_back(glanced_size(c));
  }
  // Channels that are too sparse for a glance may be the majority, and then it clears none.
  const double usual = 2 * sizes.size() > live.size() ? median_ratio(sizes) : kLost;

  std::vector<double> gains(vibration.channels, kLost);
  std::optional<Peers> peers;
  for (const int c : live) {
    const double stray = was_sound && was_sound[c] ? kSuddenStray : kStray;
    const double ratio = glanced_size(c) / usual;
    if (ratio < stray / 2 && ratio > 2 / stray) {
      gains[c] = 1;
      continue;
    }
    if (!peers) peers.emplace(vibration, scales, least, live);
    gains[c] = peers->gain(c, stray);
  }
  return gains;
}

Proportions::Proportions(std::vector<double> stored_scales)
    : stored_(std::move(stored_scales)), scales_(stored_), sound_(stored_.size()) {}

const std::vector<double>& Proportions::scales(Rows vibration, const double* least_sizes,
                                               const uint8_t* stuck) {
  const std::vector<double> gains = measure(vibration, least_sizes, stuck);
  for (size_t c = 0; c < gains.size(); ++c) {
    if (!std::isnan(gains[c])) scales_[c] = stored_[c] * gains[c];
    sound_[c] = gains[c] == 1;
  }
  return scales_;
}

double Proportions::preview(Rows vibration, const double* least_sizes, const uint8_t* stuck,
                            int channel) {
  const double gain = measure(vibration, least_sizes, stuck)[channel];
  if (!std::isnan(gain)) scales_[channel] = stored_[channel] * gain;
  return scales_[channel];
}

std::vector<double> Proportions::measure(Rows vibration, const double* least_sizes,
                                         const uint8_t* stuck) const {
  std::vector<double> moving = stored_;
  for (size_t c = 0; c < moving.size(); ++c) moving[c] *= !stuck[c];
  std::vector<double> gains =
      changed_gains(vibration, moving.data(), kEnoughSamples, least_sizes, sound_.data());
  for (size_t c = 0; c < gains.size(); ++c) {
    if (stuck[c] && stored_[c] > 0 && has_samples(vibration, c, kEnoughSamples)) gains[c] = 0;
  }
  return gains;
}

}  // namespace shmfast
