#include "check/cross_spectra.h"

#include <cmath>
#include <stdexcept>

#include "check/group.h"
#include "signal/rows.h"

namespace shmfast {
namespace {

using namespace check;

constexpr int kLargestStep = 64;
constexpr int kLowestBin = 2;  // those below hold what is left of the baseline

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(std::string("the model's spectra ") + problem);
}

}  // namespace

CrossSpectra::CrossSpectra(int step, std::vector<int> own_bins, std::vector<double> own_scales,
                           const std::vector<float>& matrices)
    : step(step), bins(std::move(own_bins)), scales(std::move(own_scales)) {
  const auto all = [](const auto& values, const auto& test) {
    return std::all_of(values.begin(), values.end(), test);
  };
  require(step >= 1 && step <= kLargestStep, "must have a step from 1 to 64");
  require(bins.size() == kBins &&
              all(bins, [](int bin) { return bin >= kLowestBin && bin < kHalfSegment; }),
          "must have 16 bins, each from 2 to 31");
  require(all(scales, [](double scale) { return std::isfinite(scale) && scale >= 0; }) &&
              all(matrices, [](float entry) { return std::isfinite(entry); }),
          "hold numbers that are not finite, or a negative scale");
  require(!scales.empty() && scales.size() <= matrices.size(), "do not fit its channels");

  const std::vector<int> edges = group_edges(channels());
  std::vector<size_t> starts{0};
  for (size_t g = 1; g < edges.size(); ++g) {
    const int width = edges[g] - edges[g - 1];
    starts.push_back(starts.back() + (kBins + 1) * width * width);
  }
  require(starts.back() == matrices.size(), "do not fit its channels");
  for (size_t g = 0; g + 1 < edges.size(); ++g) {
    std::vector<double> some(scales.begin() + edges[g], scales.begin() + edges[g + 1]);
    groups.push_back(
        std::make_shared<Group>(edges[g], std::move(some), bins, &matrices[starts[g]]));
  }
}

std::vector<double> CrossSpectra::unexplained(const std::vector<bool>& dead) const {
  if (dead.size() != scales.size()) throw std::invalid_argument("each channel needs a flag");
  std::vector<double> powers(dead.size(), kLost);
  for (const auto& group : groups) {
    const int n = group->channels;
    Channels live = 0;
    for (int c = 0; c < n; ++c) live |= dead[group->first + c] ? 0 : only(c);
    if (size_of(live) == n) continue;
    std::vector<Spectrum> swept = group->matrix;
    sweep_with_floor(group->kernels, swept.data(), n, live);
    for (int c : members((only(n) - 1) & ~live)) {
      double left = 0, power = 0;
      for (int bin = 0; bin < kBins; ++bin) {
        left -= swept[c * n + c].re.at[bin], power += group->matrix[c * n + c].re.at[bin];
      }
      const double share = left / std::max(power, 1e-30) + kNoiseFloor, scale = group->scales[c];
      powers[group->first + c] = share * group->overall[c * n + c] * scale * scale;
    }
  }
  return powers;
}

std::vector<int> group_edges(int channels) {
  const int64_t count = (int64_t{channels} + kWidestGroup - 1) / kWidestGroup;
  std::vector<int> edges{0};
  for (int64_t g = 1; g <= count; ++g) edges.push_back(g * channels / count);
  return edges;
}

}  // namespace shmfast
