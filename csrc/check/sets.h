// Small operations on sets of channels, on bins and on short lists of numbers.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <vector>

#include "check/kernels.h"

namespace shmfast::check {

constexpr double kPi = 3.14159265358979323846;

template <class T>
using ForChannels = std::array<T, kWidestGroup>;

constexpr Channels only(int channel) { return Channels{1} << channel; }
constexpr bool has(Channels set, int channel) { return set >> channel & 1; }
inline int size_of(Channels set) { return __builtin_popcountll(set); }

inline std::vector<int> members(Channels set) {
  std::vector<int> list;
  for (; set; set &= set - 1) list.push_back(__builtin_ctzll(set));
  return list;
}

inline Bins all_bins(float value) {
  Bins bins;
  std::fill_n(bins.at, kBins, value);
  return bins;
}

inline float dot(const Bins& a, const Bins& b) {
  float sums[4] = {};  // apart, so that they fill a vector
  for (int i = 0; i < kBins; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a.at[i + lane] * b.at[i + lane];
  }
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

inline std::complex<float> bin_of(const Spectrum& x, int bin) {
  return {x.re.at[bin], x.im.at[bin]};
}

inline void set_bin(Spectrum& x, int bin, std::complex<float> value) {
  x.re.at[bin] = value.real(), x.im.at[bin] = value.imag();
}

// sum += a * b, or a * conj(b).
inline void add_product(Spectrum& sum, const Spectrum& a, const Spectrum& b, bool conjugate) {
  const float sign = conjugate ? -1 : 1;
  for (int i = 0; i < kBins; ++i) {
    const float re = b.re.at[i], im = sign * b.im.at[i];
    sum.re.at[i] += a.re.at[i] * re - a.im.at[i] * im;
    sum.im.at[i] += a.re.at[i] * im + a.im.at[i] * re;
  }
}

// Of at least one value, and none that is NaN.
inline double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return values.size() % 2 ? *middle : *middle / 2 + *std::max_element(values.begin(), middle) / 2;
}

}  // namespace shmfast::check
